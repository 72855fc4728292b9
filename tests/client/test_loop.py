import numpy as np
import pytest
import torch

from glioma_client.learning import loop
from glioma_client.learning.augmentation import drop_sequences
from glioma_client.learning.hardware import Hardware, best_hardware
from glioma_client.learning.loop import seed_for, train
from glioma_common.plan import Training


def fitted(seed, **settings):
    """The weights of a small convolution that is taught to double its input."""
    torch.manual_seed(0)
    network, images = torch.nn.Conv2d(2, 2, 1, bias=False), torch.randn(21, 2, 4, 4)
    torch.nn.init.zeros_(network.weight)

    def loss(batch):
        inputs = images[batch].to(network.weight.device)
        return torch.nn.functional.mse_loss(network(inputs), 2 * inputs)

    training = Training(**{"epochs": 30, "batch_size": 4, "learning_rate": 0.05} | settings)
    train(network, loss, len(images), training, round_index=0, seed=seed)
    return network.weight.detach().cpu().squeeze().numpy()


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(("optimiser", "rate"), [("sgd", 0.05), ("adamw", 0.05), ("adagrad", 0.5)])
def test_the_loop_learns_in_either_precision(monkeypatch, bf16, optimiser, rate):
    monkeypatch.setattr(loop, "best_hardware", lambda: Hardware(best_hardware().device, bf16))
    weights = fitted(1, optimiser=optimiser, learning_rate=rate)
    np.testing.assert_allclose(weights, 2 * np.eye(2), atol=0.1)


def test_training_repeats_for_a_site_and_round_and_differs_between_them():
    first = fitted(seed_for(0, "a", 1), epochs=1)
    np.testing.assert_array_equal(first, fitted(seed_for(0, "a", 1), epochs=1))
    assert not np.array_equal(first, fitted(seed_for(0, "b", 1), epochs=1))
    assert not np.array_equal(first, fitted(seed_for(0, "a", 2), epochs=1))


def test_fedprox_settles_between_the_shared_weights_and_the_sites_own_best():
    # Each diagonal weight minimises (w - 2)^2 / 2 + w^2 / 2.
    np.testing.assert_allclose(fitted(1, proximal_mu=1), np.eye(2), atol=0.15)


def test_sequence_dropout_leaves_every_slice_a_sequence_that_it_has():
    torch.manual_seed(0)
    present = torch.tensor([[True, False, True, False]] * 500)
    kept = drop_sequences(present, 0.5)
    assert kept.any(1).all()
    assert not (kept & ~present).any()
    assert kept.sum() < present.sum()

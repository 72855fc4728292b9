import random
from copy import deepcopy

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


@pytest.mark.parametrize("seed", range(40))
def test_bf16_gives_fp32s_gradients_on_maps_of_any_size(seed):
    draw, hardware = random.Random(seed), Hardware(best_hardware().device, bf16=True)
    torch.manual_seed(seed)
    axes = draw.choice([2, 3, 3])
    kind = getattr(torch.nn, f"Conv{draw.choice(['', 'Transpose'])}{axes}d")
    plain = torch.nn.Sequential(kind(8, 16, 3, draw.choice([1, 2]), 1), torch.nn.GroupNorm(2, 16))
    images = torch.randn(2, 8, *draw.choices([1, 2, 2, 3, 4, 5], k=axes))
    hardware.place(fast := deepcopy(plain))
    direction = torch.randn_like(expected := plain(images))
    with hardware.precision():
        output = fast(images.to(hardware.device)).float().cpu()
    (expected * direction).sum().backward()
    (output * direction).sum().backward()
    for ours, right in [(output, expected), (fast[0].weight.grad.cpu(), plain[0].weight.grad)]:
        assert (ours - right).norm() <= 0.05 * right.norm()


@pytest.mark.parametrize(("optimiser", "plain"), [("sgd", "SGD"), ("adamw", "AdamW")])
def test_fused_steps_on_rearranged_weights_are_the_plain_ones(optimiser, plain):
    torch.manual_seed(0)
    networks = [first := torch.nn.Conv3d(3, 5, 3), deepcopy(first)]
    Hardware(torch.device("cpu"), bf16=False).place(first)
    training = Training(optimiser=optimiser, weight_decay=0.1)
    options = {"momentum": 0.9} if optimiser == "sgd" else {}
    optimisers = [
        loop._optimiser(first.parameters(), training, 0.01),
        getattr(torch.optim, plain)(networks[1].parameters(), 0.01, weight_decay=0.1, **options),
    ]
    for images in torch.randn(3, 2, 3, 5, 5, 5):
        for network, stepper in zip(networks, optimisers, strict=True):
            stepper.zero_grad()
            network(images).square().mean().backward()
            stepper.step()
    torch.testing.assert_close(first.weight, networks[1].weight, atol=1e-4, rtol=0)

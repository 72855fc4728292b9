import random
import weakref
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


def test_a_placed_network_is_freed_as_soon_as_it_is_dropped():
    network, hardware = torch.nn.Conv3d(2, 2, 3), Hardware(torch.device("cpu"), bf16=True)
    hardware.place(network)
    hardware.place(network)
    weights = weakref.ref(network.weight)
    del network
    assert weights() is None


@pytest.mark.parametrize(
    ("optimiser", "plain"), [("sgd", "SGD"), ("adamw", "AdamW"), ("adagrad", "Adagrad")]
)
def test_our_steps_are_the_plain_ones_though_a_stream_sits_some_out(optimiser, plain):
    torch.manual_seed(0)
    ours = torch.nn.ModuleList(torch.nn.Conv3d(3, 5, 3) for _ in range(2))
    theirs = deepcopy(ours)
    Hardware(torch.device("cpu"), bf16=False).place(ours)
    training = Training(optimiser=optimiser, weight_decay=0.1)
    options = {"weight_decay": 0.1} | ({"momentum": 0.9} if optimiser == "sgd" else {})
    steppers = {
        ours: loop._optimiser(list(ours.parameters()), training, 0.01),
        theirs: getattr(torch.optim, plain)(theirs.parameters(), 0.01, **options),
    }
    for used, images in zip([1, 2, 1, 2], torch.randn(4, 2, 3, 5, 5, 5), strict=True):
        for streams, stepper in steppers.items():
            stepper.zero_grad()
            sum(stream(images).square().mean() for stream in streams[:used]).backward()
            stepper.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)

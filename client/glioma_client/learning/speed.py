"""How fast this machine trains, for a rehearsal's estimate of the time."""

import time

import torch
from torch import nn

from glioma_client.learning.hardware import best_hardware

_CHANNELS, _SIDE_PX, _BATCH, _SECONDS = 32, 48, 16, 0.5
_FLOP_PER_STEP = 3 * 2 * 9 * _CHANNELS**2 * _SIDE_PX**2 * _BATCH


def gigaflops() -> float:
    """Of training steps on one small convolution."""
    hardware = best_hardware()
    hardware.place(layer := nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1))
    images = torch.ones(_BATCH, _CHANNELS, _SIDE_PX, _SIDE_PX, device=hardware.device)

    def step() -> None:
        with hardware.precision():
            loss = layer(images.requires_grad_()).relu().sum()
        loss.backward()
        loss.item()

    step()
    started, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _SECONDS:
        step()
        steps += 1
    return steps * _FLOP_PER_STEP / seconds / 1e9

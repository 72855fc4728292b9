"""Ge's pairwise GAN: a generator for each direction between paired sequences, and its critic."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glioma_common.specs import GanSpec


def _convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.LeakyReLU(0.2, inplace=True))


def _joined(skip: Tensor, coarse: Tensor) -> Tensor:
    return torch.cat([skip, functional.interpolate(coarse, skip.shape[2:])], 1)


class Generator(nn.Module):
    """A U-Net that gives each pixel of the source a gain and an offset, and so keeps its detail."""

    def __init__(self, width: int) -> None:
        super().__init__()
        middle, deep = width * 3 // 2, width * 2
        self.down1, self.down2 = _convolution(2, width, 2), _convolution(width, middle, 2)
        self.bottom = nn.Sequential(_convolution(middle, deep, 2), _convolution(deep, deep))
        self.up2, self.up1 = (
            _convolution(middle + deep, middle),
            _convolution(width + middle, width),
        )
        self.out = nn.Conv2d(width, 2 * 4, 3, 1, 1)
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, source: Tensor, mask: Tensor) -> Tensor:
        half = self.down1(torch.cat([source, mask], 1))
        quarter = self.down2(half)
        half = self.up1(_joined(half, self.up2(_joined(quarter, self.bottom(quarter)))))
        gain, offset = functional.pixel_shuffle(self.out(half), 2).chunk(2, 1)
        return (gain + 0.5) * source + offset


class PairwiseGenerators(nn.Module):
    def __init__(self, spec: GanSpec) -> None:
        super().__init__()
        self.parts = nn.ModuleDict({name: Generator(spec.width) for name in spec.directions()})


class Critic(nn.Module):
    """A patch discriminator, which sees the source beside the real or generated target."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _convolution(2, 8, 2), _convolution(8, 16, 2), nn.Conv2d(16, 1, 3, 1, 1)
        )

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        realness: Tensor = self.layers(torch.cat([source, target], 1))
        return realness

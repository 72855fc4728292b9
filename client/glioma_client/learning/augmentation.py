"""Random changes to a batch of slices, made on the training device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from glioma_common.channels import IMAGES

_SHIFT, _ZOOM, _TURN, _INTENSITY = 0.1, 0.1, math.radians(15), 0.1


def augment(slices: Tensor, *, strong: bool) -> Tensor:
    """Ge's left-right flips and shifts up to 10%, and if `strong` turns, zooms and intensities."""

    def jitter(limit: float, *shape: int) -> Tensor:
        return (torch.rand(len(slices), *shape, device=slices.device) * 2 - 1) * limit

    angle, zoom, flip = (
        jitter(_TURN * strong),
        1 + jitter(_ZOOM * strong),
        torch.where(jitter(1) < 0, -1, 1),
    )
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    # The grid runs from -1 to 1, and its second coordinate is the left-right one.
    rows = [cos, -sin, jitter(2 * _SHIFT), flip * sin, flip * cos, jitter(2 * _SHIFT)]
    # In bf16 the grid would be too coarse to address single pixels.
    with torch.autocast(slices.device.type, enabled=False):
        matrices = torch.stack(rows, 1).view(-1, 2, 3)
        grid = functional.affine_grid(matrices, list(slices.shape), align_corners=False)
        moved = functional.grid_sample(slices, grid, padding_mode="border", align_corners=False)
    gain, offset = (jitter(_INTENSITY * strong, IMAGES.stop, 1, 1) for _ in range(2))
    moved[:, IMAGES] = moved[:, IMAGES] * (1 + gain) + offset
    return moved


def mirror(slices: Tensor) -> Tensor:
    flipped = torch.rand(len(slices), 1, 1, 1, device=slices.device) < 0.5
    return torch.where(flipped, slices.flip(2), slices)


def drop_sequences(present: Tensor, chance: float) -> Tensor:
    """Hide sequences at random, but never all of a slice's."""
    kept = present & (torch.rand(present.shape, device=present.device) >= chance)
    return torch.where(kept.any(1, keepdim=True), kept, present)

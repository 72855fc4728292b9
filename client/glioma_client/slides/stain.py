"""Augmentation of H&E patches, since hospitals stain and scan differently."""

import torch
from torch import Tensor

# Optical densities in R, G and B of haematoxylin and of eosin (Ruifrok and Johnston, 2001).
HAEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)
LUMA = (0.299, 0.587, 0.114)

# The most by which each quantity changes, either way.
STAIN_AMOUNT = 0.25
STAIN_HUE = 0.05
SATURATION = 0.15
BRIGHTNESS = 0.06
WHITE_BALANCE = 0.03


def augment_patches(pixels: Tensor) -> Tensor:
    """Restain, recolour and turn each patch of [n, 3, s, s] in 0..1 in a way of its own."""
    # bf16 has fewer steps than the pixels do.
    with torch.autocast(pixels.device.type, enabled=False):
        colours = _recoloured(_restained(pixels.float().flatten(2)))
    return _turned(colours.clamp_(0, 1).unflatten(2, pixels.shape[2:])).to(pixels.dtype)


def _restained(rgb: Tensor) -> Tensor:
    """Stains add up in optical density, so unmixing and remixing them is one matrix per patch."""
    haematoxylin, eosin = rgb.new_tensor([HAEMATOXYLIN, EOSIN])
    stains = torch.stack([haematoxylin, eosin, torch.linalg.cross(haematoxylin, eosin)], dim=1)
    others = (stains + _jitter(rgb, STAIN_HUE, 3, 3)) * (1 + _jitter(rgb, STAIN_AMOUNT, 1, 3))
    return (others @ stains.inverse() @ rgb.clamp(min=1 / 255).log_()).exp_()


def _recoloured(rgb: Tensor) -> Tensor:
    identity = torch.eye(3, device=rgb.device)
    saturation = identity + _jitter(rgb, SATURATION, 1, 1) * (identity - rgb.new_tensor(LUMA))
    gain = 1 + _jitter(rgb, BRIGHTNESS, 1, 1) + _jitter(rgb, WHITE_BALANCE, 3, 1)
    return (gain * saturation) @ rgb


def _turned(pixels: Tensor) -> Tensor:
    """Three mirrorings, each at even odds, give all eight flips and quarter turns."""
    across, down, diagonal = torch.rand(3, len(pixels), 1, 1, 1, device=pixels.device) < 0.5
    pixels = torch.where(across, pixels.flip(3), pixels)
    pixels = torch.where(down, pixels.flip(2), pixels)
    return torch.where(diagonal, pixels.transpose(2, 3), pixels)


def _jitter(rgb: Tensor, most: float, rows: int, columns: int) -> Tensor:
    return rgb.new_empty(len(rgb), rows, columns).uniform_(-most, most)

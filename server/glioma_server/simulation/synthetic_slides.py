"""Small whole-slide files of drawn H&E tissue, with glass around it and a pen mark."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from numpy.random import Generator
from PIL import Image, ImageDraw

from glioma_common.arrays import Array

MPP = 2.0
_WIDTH, _HEIGHT = 616, 448
_TILE_PX = 256
_GLASS = 246
# Optical densities in red, green and blue.
_HAEMATOXYLIN = (0.95, 1.35, 0.55)
_EOSIN = (0.14, 0.85, 0.36)
_PENS = ((35, 140, 105), (30, 75, 175), (38, 38, 36))


@dataclass(frozen=True)
class _Tissue:
    nuclei_per_px: float
    radius_px: tuple[float, float]
    elongation: float
    eosin: float
    halo_px: float = 0


# They differ in structure, not only in colour, which stain augmentation would erase.
_KINDS = (
    _Tissue(0.004, (1.6, 2.2), 1.5, 0.50),  # astrocytoma: sparse oval nuclei
    _Tissue(0.006, (1.8, 2.2), 1.0, 0.62, halo_px=2.6),  # oligodendroglioma: "fried eggs"
    _Tissue(0.015, (1.8, 3.6), 1.25, 0.58),  # glioblastoma: crowded, large and varied
    _Tissue(0.0005, (1.0, 1.4), 2.2, 0.66),  # stroma: wavy collagen with few cells
)
_STROMA = 3


def write_pyramid(path: Path, rgb: Array, mpp: float) -> None:
    """A tiled JPEG TIFF whose levels shrink fourfold until one fits a tile."""
    picture, downsample = Image.fromarray(rgb), 1
    with tifffile.TiffWriter(path) as writer:
        while True:
            writer.write(
                np.asarray(picture),
                photometric="rgb",
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                compressionargs={"level": 90},
                subsampling=(1, 1),
                subfiletype=int(downsample > 1),
                resolution=(1e4 / (mpp * downsample),) * 2,
                resolutionunit="centimeter",
                metadata=None,
                maxworkers=1,
            )
            if max(picture.size) <= _TILE_PX:
                return
            picture, downsample = picture.reduce(4), downsample * 4


def write_synthetic_slide(path: Path, shares: Array, stain: Array, random: Generator) -> None:
    """`shares` of the tissue are like astrocytoma, oligodendroglioma, glioblastoma and stroma.

    `stain` is the hospital's log-gain on the tissue's red, green and blue.
    """
    y, x = np.ogrid[:_HEIGHT, :_WIDTH]
    y, x = y.astype(np.float32), x.astype(np.float32)
    section = np.abs(2 * x / _WIDTH - 1) ** 3 + np.abs(2 * y / _HEIGHT - 1) ** 3
    inside = section + 0.07 * _clouds(64, random) < 0.62
    kinds = _regions(x, y, inside, shares, random)

    eosin = np.array([kind.eosin for kind in _KINDS], np.float32)[kinds]
    fibres = np.sin(0.45 * y + 0.2 * x + 2.5 * _clouds(32, random))
    eosin *= 1 + 0.13 * _clouds(3, random) + np.float32(0.5) * fibres * (kinds == _STROMA)
    haematoxylin = np.full_like(eosin, 0.06)
    for index, kind in enumerate(_KINDS):
        _draw_cells(kind, np.flatnonzero(inside & (kinds == index)), haematoxylin, eosin, random)

    channels = []
    for blue_dye, pink_dye, gain in zip(_HAEMATOXYLIN, _EOSIN, stain.tolist(), strict=True):
        light = _GLASS * np.exp((gain - blue_dye * haematoxylin - pink_dye * eosin) * inside)
        channels.append(Image.fromarray(np.minimum(light, 255).astype(np.uint8)))
    picture = Image.merge("RGB", channels)
    _draw_pen_mark(picture, random)
    write_pyramid(path, np.asarray(picture), MPP)


def _clouds(grain_px: int, random: Generator) -> Array:
    """Smooth noise over the slide, with a deviation near 1."""
    coarse = random.standard_normal((_HEIGHT // grain_px, _WIDTH // grain_px), np.float32)
    smoothing = Image.Resampling.BICUBIC if grain_px > 8 else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(coarse).resize((_WIDTH, _HEIGHT), smoothing))


def _regions(x: Array, y: Array, inside: Array, shares: Array, random: Generator) -> Array:
    """Each pixel's kind. Broad bands, so that most patches hold a single kind."""
    angle = random.uniform(0, 2 * np.pi)
    depth = x * float(np.cos(angle)) + y * float(np.sin(angle)) + 14 * _clouds(96, random)
    reached = np.cumsum(shares)[:-1] / np.sum(shares)
    borders = np.quantile(depth[::4, ::4][inside[::4, ::4]], reached.clip(0, 1))
    kinds = np.zeros(depth.shape, np.uint8)
    for border in borders.tolist():
        kinds += depth > border
    return kinds


def _draw_cells(
    kind: _Tissue, region: Array, haematoxylin: Array, eosin: Array, random: Generator
) -> None:
    """Stamp soft-edged ellipses around some of the flat indices in `region`."""
    count = round(kind.nuclei_per_px * len(region))
    rows, columns = np.divmod(random.choice(region, (count, 1)), _WIDTH)
    radius = random.uniform(*kind.radius_px, (count, 1)).astype(np.float32)
    angle = random.uniform(0, np.pi, (count, 1)).astype(np.float32)
    reach = int(kind.radius_px[1] * kind.elongation + kind.halo_px + 0.5)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).astype(np.int16)
    along = (across * np.cos(angle) + down * np.sin(angle)) / kind.elongation
    aside = (down * np.cos(angle) - across * np.sin(angle)) * kind.elongation**0.5
    depth = radius + 0.5 - np.sqrt(along**2 + aside**2)
    at = ((rows + down) % _HEIGHT * _WIDTH + (columns + across) % _WIDTH).ravel()
    darkness = random.uniform(0.75, 1.15, (count, 1)).astype(np.float32)
    np.maximum.at(haematoxylin.reshape(-1), at, (depth.clip(0, 1) * darkness).ravel())
    if kind.halo_px:
        np.minimum.at(eosin.reshape(-1), at, 1 - 0.92 * (depth + kind.halo_px).clip(0, 1).ravel())


def _draw_pen_mark(picture: Image.Image, random: Generator) -> None:
    """An arc along the section's edge, as a pathologist rings a tumour."""
    start = random.uniform(0, 360)
    ring = (20, 8, _WIDTH - 20, _HEIGHT - 8)
    ImageDraw.Draw(picture).arc(ring, start, start + 45, _PENS[random.integers(len(_PENS))], 20)

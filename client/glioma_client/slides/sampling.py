"""A slide's patches: of one physical size, spread over the tissue, and always the same ones."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from glioma_client.slides.patch_filter import FILTERS
from glioma_client.slides.reader import THREADS, Slide
from glioma_client.slides.tissue import TissueMask
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.plan import PatchSettings

# The tile grid leaves gaps, so it serves only slides with this many places per patch wanted.
_PLENTY = 4
# Below this many pixels in all, starting threads and their handles costs more than it saves.
_LEAST_THREADED_PX = 2**21


@dataclass(frozen=True)
class Patches:
    pixels: Array
    """uint8 [patch, row, column, 3], in reading order."""
    places: Array
    """int64 [patch, (x, y)]: the top left corners, in pixels of level 0."""
    side_px: int
    """A patch's side in pixels of level 0."""
    corrupt: int
    """Patches that were tried, and skipped for a corrupt tile."""


def sample_patches(slide: Slide, settings: PatchSettings) -> Patches:
    """Up to `settings.per_slide` patches that pass the filter and do not overlap."""
    side_um = settings.size_px * settings.um_per_px
    side_px = max(1, round(side_um / slide.mpp))
    if side_px > min(slide.size_px):
        width, height = (side * slide.mpp for side in slide.size_px)
        raise GliomaError(
            f"{slide.name} covers {width:.0f} by {height:.0f} micrometres, less than one patch of "
            f"{side_um:.0f}. Use the whole scan, or correct the sheet's `mpp` column."
        )
    dense = _grid(slide, side_px, (side_px, side_px))
    if len(dense) <= settings.per_slide:  # All will be read, so a mask would save nothing.
        patches = _take(slide, dense, side_px, settings)
    else:
        patches = _take_from_tissue(slide, dense, side_px, settings)
    if not len(patches.places):
        raise GliomaError(_why_none(slide.name, patches.corrupt, settings))
    return patches


def _take_from_tissue(slide: Slide, dense: Array, side_px: int, settings: PatchSettings) -> Patches:
    mask = TissueMask(slide, side_px)
    pitch = _tile_pitch(slide, side_px, settings.size_px)
    aligned = mask.select(_grid(slide, side_px, pitch))
    if len(aligned) < _PLENTY * settings.per_slide:
        return _take(slide, mask.select(dense), side_px, settings)
    patches = _take(slide, aligned, side_px, settings)
    if len(patches.places) in (0, settings.per_slide):
        return patches
    # There is little tissue after all, so fill the gaps around what was found.
    found = np.zeros((np.array(slide.size_px) // pitch).astype(int) + 3, bool)
    for x, y in (patches.places / pitch).round().astype(int):
        found[max(0, x - 1) : x + 2, max(0, y - 1) : y + 2] = True
    nearby = dense[found[*(dense / pitch).round().astype(int).T]]
    denser = _take(slide, nearby, side_px, settings)
    best = max(patches, denser, key=lambda taken: len(taken.places))
    return replace(best, corrupt=max(patches.corrupt, denser.corrupt))


def _tile_pitch(slide: Slide, side_px: int, size_px: int) -> tuple[float, float]:
    """A patch that starts where a tile does needs a quarter of the decoding, at best."""
    level = slide.level_for(side_px / size_px)

    def pitch(tile_px: int, level_px: int) -> float:
        step = tile_px * level.downsample
        return side_px if tile_px >= level_px else step * ceil(side_px / step)

    return pitch(level.tile_px[0], level.size_px[0]), pitch(level.tile_px[1], level.size_px[1])


def _grid(slide: Slide, side_px: int, pitch: tuple[float, float]) -> Array:
    """The corners [n, (x, y)] of all whole patches, from the origin, in reading order."""
    across, down = (
        np.ceil(np.arange((length - side_px) // step + 1) * step).astype(np.int64)
        for length, step in zip(slide.size_px, pitch, strict=True)
    )
    return np.stack(np.meshgrid(across, down), -1).reshape(-1, 2)


def _take(slide: Slide, places: Array, side_px: int, settings: PatchSettings) -> Patches:
    """The first that pass, in a fixed shuffle of `places`."""
    passes, size_px = FILTERS[settings.filter], settings.size_px
    kept: dict[int, Array] = {}

    def is_readable(index: int) -> bool:
        patch = slide.read(places[index, 0], places[index, 1], side_px, size_px)
        if patch is not None and passes(patch):
            kept[index] = patch
        return patch is not None

    waiting = np.random.default_rng(0).permutation(len(places))
    is_small = min(len(places), settings.per_slide) * side_px**2 < _LEAST_THREADED_PX
    corrupt = 0
    with ThreadPoolExecutor(THREADS) as pool:
        # Never more than are missing, so that the threads' timing cannot decide which are kept.
        while len(waiting) and (missing := settings.per_slide - len(kept)):
            batch, waiting = sorted(waiting[:missing].tolist()), waiting[missing:]
            readable = map(is_readable, batch) if is_small else pool.map(is_readable, batch)
            corrupt += len(batch) - sum(readable)
    order = sorted(kept)
    pixels = np.empty((len(order), size_px, size_px, 3), np.uint8)
    for row, index in enumerate(order):
        pixels[row] = kept.pop(index)
    return Patches(pixels, places[order], side_px, corrupt)


def _why_none(name: str, corrupt: int, settings: PatchSettings) -> str:
    if corrupt:
        return f"{name} has no usable patch, and {corrupt} are corrupt. Copy or scan it again."
    if settings.filter == "paper":
        return (
            f"{name} has no patch within the paper's limits on intensity, which reject pale "
            'tissue. Leave the slide out, or set the plan\'s patch `filter` to "tissue".'
        )
    return (
        f"{name} has no patch of tissue, only glass, ink or another stain. "
        "Check that it is an H&E scan, or leave it out."
    )

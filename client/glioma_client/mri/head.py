"""Finding the head (the brain, where the skull is stripped), and normalising within it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from glioma_client.mri.images import background, thinned
from glioma_client.mri.volumes import THREADS, Volumes
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.tasks import MriSequence

# The head is large, so a coarse grid finds it as well and far sooner.
_COARSE_MM = np.array([2, 2, 4])
_ABOVE_BACKGROUND = 0.15
_SCALP_AND_SKULL_MM, _TUMOUR_MARGIN_MM = 15, 4
_FEWEST_VOXELS = 100
_IQR_PER_SD = 1.349
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[:, :, None]


@dataclass(frozen=True)
class Head:
    step: Array
    """Voxels of the scan per voxel of `inside`, along each axis."""
    inside: Array

    def coarse(self, volume: Array) -> Array:
        return thinned(volume, self.step)

    def fine(self, shape: tuple[int, ...]) -> Array:
        """`inside`, on the scan's own grid."""
        inside = self.inside
        for axis, size in enumerate(shape):
            inside = inside.take(np.arange(size) // self.step[axis], axis)
        return inside

    def outline(self, tumour: Array) -> tuple[Array, Array]:
        """The head's in-plane centre and radii at the tumour's height, in voxels of the scan."""
        levels = np.unique(np.flatnonzero(tumour.any((0, 1))) // self.step[2])
        inside = self.inside[:, :, levels] if self.inside[:, :, levels].any() else self.inside
        points = np.argwhere(inside)[:, :2] * self.step[:2]
        # A filled ellipse's radius is twice its standard deviation.
        return points.mean(0), np.maximum(2 * points.std(0), 1)


def find_head(volumes: Volumes) -> Head:
    step = np.maximum(np.round(_COARSE_MM / volumes.spacing_mm), 1).astype(int)
    contrast = np.mean([_contrast(thinned(v, step)) for v in volumes.sequences.values()], axis=0)
    filled = _without_holes(contrast > _ABOVE_BACKGROUND)
    inside = ndimage.binary_opening(filled, _IN_PLANE, iterations=2)
    if not inside.any():
        raise GliomaError("no head stands out from the background. Check the scans.")
    return Head(step, inside | thinned(volumes.tumour, step))


def normalised(volumes: Volumes, head: Head) -> Volumes:
    """Z-scores from the median and quartiles of the healthy brain.

    Scalp, skull, tumour and what a sequence did not cover are left out, so that none of them
    moves the scale.
    """
    healthy = _healthy_brain(volumes, head)

    def scores(name: MriSequence) -> Array:
        volume = volumes.sequences[name]
        values = head.coarse(volume)[healthy]
        if scanned := volumes.fields.get(name):
            held = scanned.holds(np.argwhere(healthy) * head.step, volumes.affine)
            values = values[held] if held.any() else values
        low, median, high = np.percentile(values, [25, 50, 75]).tolist()
        centred: Array = volume - median
        centred /= (high - low) / _IQR_PER_SD or float(values.std()) or 1
        return centred

    with ThreadPoolExecutor(THREADS) as pool:
        scored = pool.map(scores, volumes.sequences)
    return replace(volumes, sequences=dict(zip(volumes.sequences, scored, strict=True)))


def tamed(scores: Array) -> Array:
    """Fat and air lie far from the brain's range. This draws them in, and leaves that range."""
    return np.asarray(2 * np.arcsinh(scores / 2))


def depth_mm(region: Array, spacing_mm: Array) -> Array:
    """Each voxel's distance from the region's edge, within its slice: slices can be 7 mm thick."""
    depth = np.zeros(region.shape, np.float32)
    for level in np.flatnonzero(region.any((0, 1))):
        plane = region[:, :, level]
        depth[:, :, level] = (
            np.inf if plane.all() else ndimage.distance_transform_edt(plane, spacing_mm[:2])
        )
    return depth


def _healthy_brain(volumes: Volumes, head: Head) -> Array:
    spacing = volumes.spacing_mm * head.step
    deep = depth_mm(head.inside, spacing) > _SCALP_AND_SKULL_MM
    healthy = deep & (depth_mm(~head.coarse(volumes.tumour), spacing) > _TUMOUR_MARGIN_MM)
    return healthy if healthy.sum() >= _FEWEST_VOXELS else head.inside


def _without_holes(region: Array) -> Array:
    """As `binary_fill_holes` within each slice, in one pass instead of one per voxel of depth."""
    parts, count = ndimage.label(~region, np.pad(_IN_PLANE, [(0, 0), (0, 0), (1, 1)]))
    outside = np.zeros(count + 1, bool)
    outside[parts[[0, -1]]] = outside[parts[:, [0, -1]]] = True
    return np.asarray(region | ~outside[parts])


def _contrast(volume: Array) -> Array:
    distance = np.abs(volume - background(volume))
    return np.asarray(distance / (np.percentile(distance, 99) or 1))

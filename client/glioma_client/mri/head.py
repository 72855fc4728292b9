"""Finding the head (the brain, where the skull is stripped), and normalising within it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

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
        return _thinned(volume, self.step)

    def fine(self, shape: tuple[int, ...]) -> Array:
        """`inside`, on the scan's own grid."""
        axes = [np.arange(size) // step for size, step in zip(shape, self.step, strict=True)]
        return np.asarray(self.inside[np.ix_(*axes)])

    def outline(self, tumour: Array) -> tuple[Array, Array]:
        """The head's in-plane centre and radii at the tumour's height, in voxels of the scan."""
        levels = np.unique(np.flatnonzero(tumour.any((0, 1))) // self.step[2])
        inside = self.inside[:, :, levels] if self.inside[:, :, levels].any() else self.inside
        points = np.argwhere(inside)[:, :2] * self.step[:2]
        # A filled ellipse's radius is twice its standard deviation.
        return points.mean(0), np.maximum(2 * points.std(0), 1)


def find_head(volumes: Volumes) -> Head:
    step = np.maximum(np.round(_COARSE_MM / volumes.spacing_mm), 1).astype(int)
    contrast = np.mean([_contrast(_thinned(v, step)) for v in volumes.sequences.values()], axis=0)
    filled = ndimage.binary_fill_holes(contrast > _ABOVE_BACKGROUND, _IN_PLANE)
    inside = ndimage.binary_opening(filled, _IN_PLANE, iterations=2)
    if not inside.any():
        raise GliomaError("no head stands out from the background. Check the scans.")
    return Head(step, inside | _thinned(volumes.tumour, step))


def normalised(volumes: Volumes, head: Head) -> Volumes:
    """Z-scores from the median and quartiles of the healthy brain.

    Scalp, skull and tumour are left out, so that none of them moves the scale.
    """
    healthy = _healthy_brain(volumes, head)
    sequences = {}
    for name, volume in volumes.sequences.items():
        values = head.coarse(volume)[healthy]
        low, median, high = np.percentile(values, [25, 50, 75]).tolist()
        sequences[name] = (volume - median) / (
            (high - low) / _IQR_PER_SD or float(values.std()) or 1
        )
    return replace(volumes, sequences=sequences)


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


def _thinned(volume: Array, step: Array) -> Array:
    return volume[:: step[0], :: step[1], :: step[2]]


def _contrast(volume: Array) -> Array:
    """Distance from the background, which is not zero in a scan that was normalised already."""
    distance = np.abs(volume - np.median(volume[[0, 0, -1, -1], [0, -1, 0, -1]]))
    return np.asarray(distance / (np.percentile(distance, 99) or 1))

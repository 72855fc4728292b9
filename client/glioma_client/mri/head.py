"""Finding the head (the brain, where the skull is stripped), and normalising over it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

# The head is large, so a coarse grid finds it as well and far sooner.
_COARSE_MM = np.array([2, 2, 4])
_ABOVE_BACKGROUND = 0.15
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[:, :, None]


@dataclass(frozen=True)
class Head:
    step: Array
    """Voxels of the scan per voxel of `inside`, along each axis."""
    inside: Array

    def coarse(self, volume: Array) -> Array:
        return _thinned(volume, self.step)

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


def z_scored(volumes: Volumes, head: Head) -> Volumes:
    sequences = {}
    for name, volume in volumes.sequences.items():
        values = head.coarse(volume)[head.inside].astype(np.float64)
        sequences[name] = (volume - float(values.mean())) / (float(values.std()) or 1)
    return replace(volumes, sequences=sequences)


def _thinned(volume: Array, step: Array) -> Array:
    return volume[:: step[0], :: step[1], :: step[2]]


def _contrast(volume: Array) -> Array:
    """Distance from the background, which is not zero in a scan that was normalised already."""
    distance = np.abs(volume - np.median(volume[[0, 0, -1, -1], [0, -1, 0, -1]]))
    return np.asarray(distance / (np.percentile(distance, 99) or 1))

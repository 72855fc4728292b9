"""What lies opposite each voxel, across the midline. A scanner's shading is alike on both sides,
and a tumour is not.
"""

import numpy as np
from scipy import ndimage

from glioma_common.arrays import Array

# No brain is symmetric in its detail.
_SMOOTHING_MM = 3
_TILTS = np.radians(sorted(np.arange(-20, 21, 2), key=abs))


def with_mirror(images: Array, voxel_mm: tuple[float, float, float]) -> Array:
    """The sequences, [sequence, x, y, z], and after them their smoothed mirror images."""
    head = images.any(0)
    matrix, offset = np.eye(3), np.zeros(3)
    matrix[:2, :2], offset[:2] = _midline(head.mean(2))
    sigmas = _SMOOTHING_MM / np.array(voxel_mm)
    mirrored = np.zeros_like(images)
    for index in np.flatnonzero(images.any((1, 2, 3))):
        smooth = ndimage.gaussian_filter(images[index].astype(np.float32), sigmas)
        mirrored[index] = ndimage.affine_transform(smooth, matrix, offset, order=0) * head
    return np.concatenate([images, mirrored])


def _midline(outline: Array) -> tuple[Array, Array]:
    """The reflection, through the head's centre, that best maps its outline onto itself."""
    centre = np.array(ndimage.center_of_mass(outline))
    cosines, sines = np.cos(2 * _TILTS), np.sin(2 * _TILTS)
    reflections = [
        (matrix, centre - matrix @ centre)
        for matrix in np.array([[-cosines, sines], [sines, cosines]]).transpose(2, 0, 1)
    ]

    def mismatch(reflection: tuple[Array, Array]) -> float:
        return float(
            np.square(ndimage.affine_transform(outline, *reflection, order=1) - outline).sum()
        )

    return min(reflections, key=mismatch)

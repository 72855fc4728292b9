"""Axial slices through the tumour, cut to a square of fixed physical size."""

import numpy as np
from scipy import ndimage

from glioma_client.mri.head import Head, tamed
from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array, evenly
from glioma_common.channels import CHANNELS, IMAGES, MASK, PLACE
from glioma_common.plan import SliceSettings
from glioma_common.tasks import SEQUENCES

_LARGEST_PX = 256
# The tumour's tips show too little of it.
_LEAST_SHARE_OF_LARGEST_AREA = 0.25


def cut_slices(volumes: Volumes, head: Head, settings: SliceSettings) -> Array:
    """[slice, channel, x, y] at about the scan's own resolution. A thin tumour gives fewer."""
    levels = _levels(volumes.tumour, settings.count)
    grid = _grid(volumes, settings.field_mm)
    slices = np.zeros((len(levels), CHANNELS, *grid.shape[1:]), np.float32)
    sources = {SEQUENCES.index(name): volume for name, volume in volumes.sequences.items()}
    for channel, volume in (sources | {MASK.start: volumes.tumour}).items():
        for row, level in enumerate(levels):
            plane = volume[:, :, level].astype(np.float32)
            slices[row, channel] = ndimage.map_coordinates(plane, grid, order=1, mode="nearest")
    slices[:, IMAGES] = tamed(slices[:, IMAGES])
    centre, radii = head.outline(volumes.tumour)
    across, forward = 2 * (grid - centre[:, None, None]) / radii[:, None, None]
    slices[:, PLACE] = np.abs(across) - 1, forward
    return slices.astype(np.float16)


def _levels(tumour: Array, count: int) -> Array:
    areas = tumour.sum((0, 1))
    large = np.flatnonzero(areas >= _LEAST_SHARE_OF_LARGEST_AREA * areas.max())
    return np.asarray(large[evenly(len(large), count)])


def _grid(volumes: Volumes, field_mm: float) -> Array:
    """[axis, x, y]: each pixel's place in the scan's voxels, around the tumour's centre."""
    spacing = volumes.spacing_mm[:2]
    size = int(np.clip(round(field_mm / spacing.min()), 8, _LARGEST_PX))
    offsets_mm = (np.arange(size) - (size - 1) / 2) * field_mm / size
    centre = ndimage.center_of_mass(volumes.tumour.sum(2))
    axes = [middle + offsets_mm / mm for middle, mm in zip(centre, spacing, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij"))

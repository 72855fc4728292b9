"""A few numbers that describe a tumour: its brightness in each sequence, its size and its place."""

import numpy as np
from scipy import ndimage

from glioma_client.mri.head import Head
from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array
from glioma_common.descriptors import IMAGE_DESCRIPTORS, PERCENTILES

# Normalised intensities have no bound of their own, and sums need one.
_LARGEST = 100


def describe(volumes: Volumes, head: Head) -> Array:
    """In the order of IMAGE_DESCRIPTORS, with NaN for a missing sequence.

    Height in the head is left out: a scan may cover only the slices around the tumour.
    """
    centre, radii = head.outline(volumes.tumour)
    across, forward = (ndimage.center_of_mass(volumes.tumour.sum(2)) - centre) / radii
    values = {
        "log_volume": np.log(volumes.tumour.sum() * volumes.spacing_mm.prod()),
        "from_midline": abs(across),
        "forward": forward,
    }
    for sequence, volume in volumes.sequences.items():
        levels = np.percentile(volume[volumes.tumour], PERCENTILES)
        values |= {f"{sequence}_p{p}": level for p, level in zip(PERCENTILES, levels, strict=True)}
    found = np.array([values.get(name, np.nan) for name in IMAGE_DESCRIPTORS], np.float64)
    return found.clip(-_LARGEST, _LARGEST)

"""A scan as the segmenter sees it: upright, at its voxel size, normalised and cut to the head."""

from dataclasses import dataclass

import nibabel
import numpy as np
from scipy import ndimage

from glioma_client.mri.head import find_head, normalised, tamed
from glioma_client.mri.images import Image, box_of, moved, start_of
from glioma_client.mri.mirror import with_mirror
from glioma_client.mri.nifti import LARGEST_FIELD_MM, corners_mm
from glioma_client.mri.volumes import Volumes
from glioma_common.arrays import Array, Arrays
from glioma_common.errors import GliomaError
from glioma_common.regions import regions_of
from glioma_common.tasks import SEQUENCES

# Linear interpolation already averages two voxels.
_FINER_NEEDS_SMOOTHING = 2.2


@dataclass(frozen=True)
class Brain:
    images: Array
    """[sequence, x, y, z]. Zero outside the head, and for a missing sequence."""
    affine: Array

    def regions(self, volumes: Volumes) -> Array:
        """The share of each voxel that lies in each region of the mask of `volumes`."""
        shape = self.images.shape[1:]
        masks = regions_of(volumes.labels).astype(np.float32)
        return np.stack([Image(mask, volumes.affine).on(shape, self.affine) for mask in masks])


def brain_of(volumes: Volumes, voxel_mm: tuple[float, float, float]) -> Brain:
    """The mask plays no part, so that training and prediction see the same."""
    shape, affine = _upright_grid(volumes, np.array(voxel_mm))
    ratios = voxel_mm / volumes.spacing_mm
    sigmas = np.where(ratios > _FINER_NEEDS_SMOOTHING, (ratios - 1) / 2, 0)
    covered = Image(np.ones(volumes.labels.shape, bool, "F"), volumes.affine).on(
        shape, affine, order=0
    )
    sequences = {}
    for name, stored in volumes.sequences.items():
        voxels = stored.astype(np.float32, copy=False)
        smooth = ndimage.gaussian_filter(voxels, sigmas) if sigmas.any() else voxels
        inside = Image(smooth, volumes.affine).on(shape, affine, mode="nearest")
        sequences[name] = np.where(covered, inside, voxels[0, 0, 0])
    upright = Volumes(sequences, affine, np.zeros(shape, np.uint8), fields=volumes.fields)
    head = find_head(upright)
    inside = ndimage.binary_dilation(head.fine(shape))
    box = box_of(inside)
    images = np.zeros((len(SEQUENCES), *inside[box].shape), np.float16)
    for name, voxels in normalised(upright, head).sequences.items():
        images[SEQUENCES.index(name)] = tamed(voxels[box]) * inside[box]
    return Brain(images, moved(affine, start_of(box)))


def brain_arrays(bare: Volumes, masked: Volumes, voxel_mm: tuple[float, float, float]) -> Arrays:
    """What the segmenter trains on: `channels`, and the tumour's `centre` in them.

    The channels are the sequences, their mirror images and the regions. They are the last axis,
    where a patch is sampled from them fastest.
    """
    brain = brain_of(bare, voxel_mm)
    regions = brain.regions(masked).astype(np.float16)
    marked = np.argwhere(regions[0] > 0)
    channels = np.concatenate([with_mirror(brain.images, voxel_mm), regions])
    return {
        "channels": np.moveaxis(channels, 0, -1),
        "centre": marked.mean(0) if len(marked) else np.array(regions.shape[1:]) / 2,
    }


def _upright_grid(volumes: Volumes, voxel_mm: Array) -> tuple[tuple[int, ...], Array]:
    """Along the patient's axes and about the scan's centre, however the scan was stored."""
    corners = corners_mm(volumes.labels.shape, volumes.affine)
    if (field_mm := np.ptp(corners, axis=0)).max() > LARGEST_FIELD_MM:
        raise GliomaError(
            f"the scan spans {field_mm.max():.0f} mm. Correct the voxel size in its header."
        )
    shape = np.maximum(np.round(field_mm / voxel_mm), 1).astype(int)
    origin = corners.mean(0) - (shape - 1) / 2 * voxel_mm
    return tuple(shape.tolist()), nibabel.affines.from_matvec(np.diag(voxel_mm), origin)

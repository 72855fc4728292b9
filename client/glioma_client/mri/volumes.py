"""A patient's NIfTI files, on one grid with axes left to right, back to front and upwards."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.orientations import OrientationError
from nibabel.spatialimages import HeaderDataError
from scipy import ndimage

from glioma_client.cohort.folder import MASK
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.tasks import SEQUENCES, MriSequence

MOST_VOXELS = 2**28
_DAMAGE = (ImageFileError, HeaderDataError, OrientationError, EOFError, OSError, zlib.error)


@dataclass(frozen=True)
class Volumes:
    sequences: dict[MriSequence, Array]
    tumour: Array
    spacing_mm: Array


def read_volumes(files: Mapping[str, Path]) -> Volumes:
    """The sequences are brought onto the mask's grid. A blank one counts as missing."""
    labels, grid = _read(files[MASK])
    if not (tumour := labels > 0.5).any():
        raise GliomaError(f"{files[MASK].name} marks no tumour. Check the mask.")
    sequences = {}
    for name in (name for name in SEQUENCES if name in files):
        voxels, affine = _read(files[name])
        if voxels.min() == voxels.max():
            continue
        if voxels.shape != tumour.shape or not np.allclose(affine, grid, atol=1e-3):
            to_source = np.linalg.solve(affine, grid)
            voxels = ndimage.affine_transform(voxels, to_source, output_shape=tumour.shape, order=1)
        if not voxels[tumour].any():
            raise GliomaError(
                f"{files[name].name} is blank where {files[MASK].name} marks the tumour. "
                "Align the two."
            )
        sequences[name] = voxels
    if not sequences:
        raise GliomaError("every sequence is blank. Export the scans again.")
    return Volumes(sequences, tumour, np.linalg.norm(grid[:3, :3], axis=0))


def _read(path: Path) -> tuple[Array, Array]:
    try:
        image = nibabel.load(path)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ImageFileError("not a NIfTI volume")
        shape = image.shape
        if len(shape) < 3 or math.prod(shape[3:]) != 1 or math.prod(shape) > MOST_VOXELS:
            raise GliomaError(
                f"{path.name} has the shape {shape}. It must be one 3D volume of at most "
                f"{MOST_VOXELS:,} voxels."
            )
        voxels = image.get_fdata(dtype=np.float32).reshape(shape[:3])
        turn = nibabel.io_orientation(image.affine)
        affine = image.affine @ nibabel.orientations.inv_ornt_aff(turn, shape[:3])
        voxels = nibabel.apply_orientation(voxels, turn)
    except (*_DAMAGE, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise GliomaError(f"{path.name} cannot be read ({cause}). Copy it again.") from None
    return np.nan_to_num(voxels, posinf=0, neginf=0), affine

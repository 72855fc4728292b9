"""A patient's NIfTI files, on one grid with axes left to right, back to front and upwards."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class _Image:
    voxels: Array
    affine: Array

    def covered_ml(self) -> int:
        return round(self.voxels.size * abs(float(np.linalg.det(self.affine))) / 1000)

    def on(self, grid: "_Image") -> Array:
        shape = grid.voxels.shape
        if self.voxels.shape == shape and np.allclose(self.affine, grid.affine, atol=1e-3):
            return self.voxels
        to_source = np.linalg.solve(self.affine, grid.affine)
        return np.asarray(
            ndimage.affine_transform(
                self.voxels, to_source, output_shape=shape, order=1, mode="grid-constant"
            )
        )


def read_volumes(files: Mapping[str, Path]) -> Volumes:
    """On the grid of the sequence that covers most: a mask may be cropped to the tumour.

    A blank sequence counts as missing.
    """
    images = {name: _read(files[name]) for name in SEQUENCES if name in files}
    images = {name: image for name, image in images.items() if np.ptp(image.voxels)}
    if not images:
        raise GliomaError("every sequence is blank. Export the scans again.")
    grid = max(images.values(), key=_Image.covered_ml)
    labels = _read(files[MASK])
    tumour = replace(labels, voxels=(labels.voxels > 0.5).astype(np.float32)).on(grid) > 0.5
    if not tumour.any():
        raise GliomaError(f"{files[MASK].name} marks no tumour within the scans. Check the mask.")
    sequences = {name: image.on(grid) for name, image in images.items()}
    for name, voxels in sequences.items():
        if not voxels[tumour].any():
            raise GliomaError(
                f"{files[name].name} is blank where {files[MASK].name} marks the tumour. "
                "Align the two."
            )
    return Volumes(sequences, tumour, np.linalg.norm(grid.affine[:3, :3], axis=0))


def _read(path: Path) -> _Image:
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
    return _Image(np.nan_to_num(voxels, posinf=0, neginf=0), affine)

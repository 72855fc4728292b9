"""One NIfTI file, with axes left to right, back to front and upwards."""

import gzip
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.orientations import OrientationError, axcodes2ornt, ornt_transform
from nibabel.spatialimages import HeaderDataError
from scipy import ndimage

from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.files import write_file

MOST_VOXELS = 2**28
_DAMAGE = (ImageFileError, HeaderDataError, OrientationError, EOFError, OSError, zlib.error)


@dataclass(frozen=True)
class Image:
    voxels: Array
    affine: Array

    def covered_ml(self) -> int:
        return round(self.voxels.size * abs(float(np.linalg.det(self.affine))) / 1000)

    def is_on(self, shape: tuple[int, ...], affine: Array) -> bool:
        return self.voxels.shape == shape and np.allclose(self.affine, affine, atol=1e-3)

    def on(
        self, shape: tuple[int, ...], affine: Array, *, order: int = 1, mode: str = "grid-constant"
    ) -> Array:
        """The voxels on another grid."""
        if self.is_on(shape, affine):
            return self.voxels
        to_source = np.linalg.solve(self.affine, affine)
        return np.asarray(
            ndimage.affine_transform(
                self.voxels, to_source, output_shape=shape, order=order, mode=mode
            )
        )


def moved(affine: Array, start: Array) -> Array:
    """The affine of a part that starts at the voxel `start`."""
    return np.asarray(affine @ nibabel.affines.from_matvec(np.eye(3), start))


def read_image(path: Path) -> Image:
    return read_images(path)[0]


def read_images(path: Path, channels: Sequence[int] = ()) -> list[Image]:
    """The file's one volume, or those at `channels` along its fourth axis."""
    try:
        image = nibabel.load(path)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ImageFileError("not a NIfTI volume")
        shape = image.shape
        count = math.prod(shape[3:])
        if len(shape) < 3 or (count != 1 and not channels) or math.prod(shape) > MOST_VOXELS:
            raise GliomaError(
                f"{path.name} has the shape {shape}. It must be one 3D volume of at most "
                f"{MOST_VOXELS:,} voxels."
            )
        if not all(0 <= channel < count for channel in channels):
            raise GliomaError(f"{path.name} holds only {count} volumes. Correct dataset.json.")
        voxels = image.get_fdata(dtype=np.float32).reshape(*shape[:3], count)
        turn = nibabel.io_orientation(image.affine)
        affine = image.affine @ nibabel.orientations.inv_ornt_aff(turn, shape[:3])
        voxels = nibabel.apply_orientation(voxels, turn)
    except (*_DAMAGE, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise GliomaError(f"{path.name} cannot be read ({cause}). Copy it again.") from None
    voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    return [Image(voxels[..., channel], affine) for channel in channels or [0]]


def write_like(path: Path, voxels: Array, reference: Path) -> None:
    """Save `voxels`, which lie as `read_image(reference)` does, on that file's own grid."""
    affine = nibabel.Nifti1Image.from_filename(reference).affine
    back = ornt_transform(axcodes2ornt("RAS"), nibabel.io_orientation(affine))
    image = nibabel.Nifti1Image(nibabel.apply_orientation(voxels, back), affine)
    image.set_qform(affine, "aligned")
    image.header.set_xyzt_units("mm")
    write_file(path, gzip.compress(image.to_bytes(), compresslevel=1))

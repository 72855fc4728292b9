"""One patient's scans and mask as NIfTI files on one grid, with nothing else in their headers."""

from collections.abc import Mapping
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from glioma_client.cohort.names import MASK
from glioma_client.importing.conversion import convert
from glioma_client.importing.niftis import Nifti
from glioma_client.importing.registration import apart_mm, register, resample
from glioma_client.importing.series import Series
from glioma_client.mri.images import Image
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError

Scans = Mapping[str, Series | Nifti]

_BEST_FIRST = ("t1ce", "t1", "flair", "t2")
_SAME_MM = 2


def align(scans: Scans, scratch: Path, notes: list[str]) -> dict[str, bytes]:
    """The reference comes first. What had to be left out is added to `notes`."""
    images = _read(scans, scratch, notes)
    mask = images.pop(MASK, None)
    if not images:
        raise GliomaError("no scan could be read.")
    first, *others = images
    reference = images[first]
    motions = {first: np.eye(4)}
    for name in others:
        try:
            motions[name] = register(reference, images[name])
        except GliomaError as error:
            notes.append(
                f"{name} is left out: it could not be aligned with {first} ({error}). "
                "See that both show this patient's head."
            )
    if len(others) > 1 and len(motions) == 1:
        raise GliomaError(f"nothing aligns with {first}. If that scan is at fault, leave it out.")
    files = {first: _nifti(reference.voxels, reference, reference.affine)}
    for name in list(motions)[1:]:
        voxels = resample(images[name], motions[name], reference)
        files[name] = _nifti(voxels, images[name], reference.affine)
    if mask and (motion := _motion_of(mask, images, motions, notes)) is not None:
        files[MASK] = _nifti(resample(mask, motion, reference, labels=True), mask, reference.affine)
    return files


def _read(scans: Scans, scratch: Path, notes: list[str]) -> dict[str, Image]:
    images = {}
    for name in (*_BEST_FIRST, MASK):
        if (scan := scans.get(name)) is None:
            continue
        try:
            image = scan.read() if isinstance(scan, Nifti) else convert(scan, scratch)
            if not np.ptp(image.voxels):
                raise GliomaError("it is blank.")
            images[name] = image
        except GliomaError as error:
            notes.append(f"{name} is left out: {error}")
    return images


def _motion_of(
    mask: Image, images: dict[str, Image], motions: dict[str, Array], notes: list[str]
) -> Array | None:
    """That of the sequence on whose grid the mask was drawn."""
    grid = mask.voxels.shape, mask.affine
    hosts = [name for name in motions if images[name].is_on(*grid)]
    if not hosts:
        notes.append(
            "the mask is left out: it shares its grid with no scan that was aligned. "
            "Save it on the grid of the scan that it was drawn on."
        )
        return None
    tumour = nibabel.affines.apply_affine(mask.affine, np.argwhere(mask.voxels > 0.5))
    if any(apart_mm(motions[hosts[0]], motions[name], tumour) > _SAME_MM for name in hosts[1:]):
        notes.append(
            f"the mask has the grid of {' and '.join(hosts)}, which were not aligned with each "
            f"other. It was taken to be drawn on {hosts[0]}: look at it."
        )
    return motions[hosts[0]]


def _nifti(voxels: Array, source: Image, affine: Array) -> bytes:
    """A new header, since the old one's text fields and extensions may name the patient."""
    if np.abs(source.voxels).max() < 2**15 and (np.rint(source.voxels) == source.voxels).all():
        voxels = np.rint(voxels).astype(np.int16)
    image = nibabel.Nifti1Image(voxels, affine)
    image.set_qform(affine, "aligned")
    image.header.set_xyzt_units("mm")
    return igzip.compress(image.to_bytes(), mtime=0)

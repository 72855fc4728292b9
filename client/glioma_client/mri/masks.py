"""A supplied mask, in our values: 1 necrosis, 2 oedema, 4 enhancing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from glioma_client.mri.images import Field, Image, box_of, moved, start_of
from glioma_client.mri.nifti import read_stored
from glioma_client.mri.placing import Placed, place_mask
from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.regions import ENHANCING, NECROSIS, OEDEMA, REGIONS, Region

MaskScheme = Literal["brats", "brats2023", "decathlon", "binary"]

_VALUES: dict[MaskScheme, dict[int, int]] = {
    "brats": {1: NECROSIS, 2: OEDEMA, 4: ENHANCING},
    "brats2023": {1: NECROSIS, 2: OEDEMA, 3: ENHANCING},
    "decathlon": {1: OEDEMA, 2: NECROSIS, 3: ENHANCING},
}
_MOST_LABELS = 8
# Scaling to 8 bits leaves 0.988 for 1. Interpolation leaves anything.
_FURTHEST_FROM_WHOLE = 0.25
LEAST_SHARE_COVERED = 0.5


def read_mask(
    path: Path,
    scheme: MaskScheme | None,
    shape: tuple[int, ...],
    affine: Array,
    peers: Sequence[Placed] = (),
    scans: Sequence[Image] = (),
) -> tuple[Array, tuple[Region, ...]]:
    """The mask on a grid, and the regions that its values tell apart."""
    header, (stored,) = read_stored(path)
    box = box_of(stored > 0.5 if stored.dtype.kind == "f" else stored > 0)
    marked = stored[box] > 0.5
    values = stored[box][marked].astype(np.float32)
    if not len(values):
        raise GliomaError(f"{path.name} marks no tumour: it is empty. Draw it, or remove the file.")
    meanings, regions = _meanings(_labels_in(path.name, values, scheme), scheme)
    labels = np.zeros_like(stored, np.uint8)
    chosen = [np.rint(values) == value for value in meanings]
    labels[box][marked] = np.select(chosen, list(meanings.values()), OEDEMA)
    own = place_mask(header, stored, peers, scans)
    mask = Image.turned(labels, own)
    if mask.is_on(shape, affine):
        return mask.voxels.copy("K"), regions
    share = Field(shape, affine).holds(np.argwhere(marked), moved(own, start_of(box))).mean()
    if share < LEAST_SHARE_COVERED:
        raise GliomaError(
            f"{path.name} marks no tumour within the scans, or little: {1 - share:.0%} of it lies "
            "outside them. Save it with the header of the scan that it was drawn on."
        )
    tumour = Image((mask.voxels > 0).astype(np.float32), mask.affine).on(shape, affine) > 0.5
    nearest = mask.on(shape, affine, order=0)
    return np.where(nearest > 0, nearest, OEDEMA).astype(np.uint8) * tumour, regions


def _labels_in(name: str, values: Array, scheme: MaskScheme | None) -> set[int]:
    whole = np.rint(values)
    found = {int(value) for value in np.unique(whole)}
    between = len(found) > 1 and np.abs(values - whole).max() > _FURTHEST_FROM_WHOLE
    if between or len(found) > _MOST_LABELS:
        raise GliomaError(
            f"{name} holds {len(np.unique(values))} different values up to {values.max():g}, not "
            "labels. Check that it is a mask, and was resampled by nearest neighbour."
        )
    if scheme and not (found <= _VALUES[scheme].keys() if scheme in _VALUES else len(found) == 1):
        allowed = sorted(_VALUES[scheme]) if scheme in _VALUES else "one value"
        raise GliomaError(
            f'{name} holds the values {sorted(found)}, but the scheme "{scheme}" has {allowed}. '
            "Correct mask_scheme in site.toml, or the mask."
        )
    return found


def _meanings(
    found: set[int], scheme: MaskScheme | None
) -> tuple[dict[int, int], tuple[Region, ...]]:
    """What the values do not settle is left unknown, never guessed."""
    if scheme is None and len(found) > 1:
        if found <= {1, 2, 4}:
            scheme = "brats"
        elif found <= {1, 2, 3}:
            # BraTS 2023 and the Decathlon swap 1 and 2.
            return {3: ENHANCING}, ("whole", "enhancing")
    if scheme in _VALUES:
        return _VALUES[scheme], REGIONS
    return {1: OEDEMA}, ("whole",)

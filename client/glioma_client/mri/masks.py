"""A supplied mask, in our values: 1 necrosis, 2 oedema, 4 enhancing."""

from pathlib import Path
from typing import Literal

import numpy as np

from glioma_client.mri.images import Image, read_image
from glioma_common.arrays import Array
from glioma_common.regions import ENHANCING, NECROSIS, OEDEMA, REGIONS, Region

MaskScheme = Literal["brats", "brats2023", "decathlon", "binary"]

_VALUES: dict[MaskScheme, dict[int, int]] = {
    "brats": {1: NECROSIS, 2: OEDEMA, 4: ENHANCING},
    "brats2023": {1: NECROSIS, 2: OEDEMA, 3: ENHANCING},
    "decathlon": {1: OEDEMA, 2: NECROSIS, 3: ENHANCING},
}


def read_mask(
    path: Path, scheme: MaskScheme | None, shape: tuple[int, ...], affine: Array
) -> tuple[Array, tuple[Region, ...]]:
    """The mask on a grid, and the regions that its values tell apart."""
    stored = read_image(path)
    marked = stored.voxels > 0.5
    values = np.rint(stored.voxels[marked])
    meanings, regions = _meanings(set(np.unique(values).tolist()), scheme)
    labels = np.zeros(marked.shape, np.uint8)
    labels[marked] = np.select([values == v for v in meanings], list(meanings.values()), OEDEMA)
    mask = Image(labels, stored.affine)
    if mask.is_on(shape, affine):
        return labels, regions
    tumour = Image(marked.astype(np.float32), stored.affine).on(shape, affine) > 0.5
    nearest = mask.on(shape, affine, order=0)
    return np.where(nearest > 0, nearest, OEDEMA).astype(np.uint8) * tumour, regions


def _meanings(
    found: set[float], scheme: MaskScheme | None
) -> tuple[dict[int, int], tuple[Region, ...]]:
    """What the values do not settle is left unknown, never guessed."""
    if scheme is None and len(found) > 1:
        if found <= {1, 2, 4}:
            scheme = "brats"
        elif found <= {1, 2, 3}:
            # BraTS 2023 and the Decathlon swap 1 and 2.
            return {3: ENHANCING}, ("whole", "enhancing")
    if scheme in _VALUES and found <= _VALUES[scheme].keys():
        return _VALUES[scheme], REGIONS
    return {1: OEDEMA}, ("whole",)

"""Telling H&E tissue from glass and ink by colour.

Haematoxylin and eosin both absorb green most, so tissue lies between blue-purple and pink
however dark it is. The rules are ratios of channels, not limits on brightness, which would lose
cell-dense tumour.
"""

import numpy as np

from glioma_client.slides.reader import Slide
from glioma_common.arrays import Array

_MASK_PX_PER_PATCH = 4
_LARGEST_MASK_PX = 2048
_MOST_READ_FOR_MASK_PX = 2**26
# Lenient: the mask only saves reads, and the filter decides.
_LEAST_MASK_SHARE = 0.25
_PINK = (220, 150, 200)


def tissue_and_ink(rgb: Array) -> tuple[Array, Array]:
    """Which pixels of [..., 3] are stained tissue, and which are pen. The rest are glass."""
    red, green, blue = (rgb[..., channel].astype(np.float32) for channel in range(3))
    stained = ((red + blue) / 2 > 1.03 * green + 1) & (green < 230)
    # Haematoxylin, the bluer stain, absorbs as much green as red, and is never a pure blue.
    blue_or_green = (green > 1.15 * red + 4) | ((green >= red) & (blue > 2 * red + 4))
    # Eosin lets much blue through; red ink absorbs it as it does green.
    pure_red = (blue < red / 3) & (blue < green + 0.1 * red)
    black = ~stained & (green < 100)
    ink = blue_or_green | pure_red | black
    return stained & ~ink, ink


class TissueMask:
    """Where patches of `side_px` are worth reading."""

    def __init__(self, slide: Slide, side_px: int) -> None:
        self._side_px = side_px
        self._table: Array | None = None
        longest = max(slide.size_px)
        mask_px = min(_LARGEST_MASK_PX, _MASK_PX_PER_PATCH * longest // side_px)
        # Without a coarse level, trying patches is far cheaper than decoding the whole slide.
        if slide.level_for(longest / mask_px).area_px <= _MOST_READ_FOR_MASK_PX:
            # Damage counts as tissue: a finer level may be sound, and if not it is counted.
            tissue, _ = tissue_and_ink(slide.thumbnail(mask_px, unreadable=_PINK))
            self._table = np.pad(tissue.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
            self._scale = np.array(tissue.shape[::-1]) / slide.size_px

    def select(self, places: Array) -> Array:
        """Those of the corners [n, (x, y)] whose patch may be tissue."""
        if (table := self._table) is None:
            return places
        left, top = np.floor(places * self._scale).astype(int).T
        ends = np.ceil((places + self._side_px) * self._scale).astype(int)
        right, bottom = np.minimum(ends, np.array(table.shape[::-1]) - 1).T
        tissue = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        selected: Array = places[tissue >= _LEAST_MASK_SHARE * (right - left) * (bottom - top)]
        return selected

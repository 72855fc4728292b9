"""Whether a patch, uint8 [row, column, 3], is worth learning from."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageStat

from glioma_client.slides.tissue import tissue_and_ink
from glioma_common.arrays import Array

_JUDGED_PX = 32
_LEAST_TISSUE = 0.5
_MOST_INK = 0.1
_LEAST_CONTRAST = 2


def is_tissue(patch: Array) -> bool:
    """At least half is stained, little is ink, and it is not flat, as tinted glass is."""
    # Averaging removes JPEG's colour noise, which would look like ink in dark nuclei.
    if (factor := len(patch) // _JUDGED_PX) > 1:
        patch = np.asarray(Image.fromarray(patch).reduce(factor))
    tissue, ink = tissue_and_ink(patch)
    return bool(
        np.count_nonzero(tissue) >= _LEAST_TISSUE * tissue.size
        and np.count_nonzero(ink) <= _MOST_INK * ink.size
        and patch[..., 1].std() >= _LEAST_CONTRAST
    )


def meets_paper_limits(patch: Array) -> bool:
    """Hsu et al.: mean in 50-150, each channel's deviation above 20, means under 100 apart."""
    channels = ImageStat.Stat(Image.fromarray(patch))
    return (
        50 <= sum(channels.mean) / 3 <= 150
        and min(channels.stddev) > 20
        and max(channels.mean) - min(channels.mean) < 100
    )


FILTERS: dict[str, Callable[[Array], bool]] = {"tissue": is_tissue, "paper": meets_paper_limits}

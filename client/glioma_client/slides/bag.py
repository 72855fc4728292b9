"""One slide as the slide predictors see it."""

from dataclasses import dataclass
from pathlib import Path

from glioma_common.arrays import Array


@dataclass(frozen=True)
class Bag:
    source: Path
    """The slide, or its feature file."""
    features: Array
    """[patch, feature]"""
    places: Array | None
    """[patch, (x, y)]: top left corners at level 0."""
    side_px: int
    corrupt: int = 0
    """Patches that were skipped for a corrupt tile."""

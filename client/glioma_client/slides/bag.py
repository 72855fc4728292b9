"""One slide as the slide predictors see it."""

from dataclasses import dataclass
from pathlib import Path

from glioma_common.arrays import Array, Arrays


@dataclass(frozen=True)
class Bag:
    source: Path
    """The slide, or its feature file."""
    features: Array
    """[patch, feature]"""
    places: Array | None
    """[patch, (x, y)]: top left corners at level 0."""
    side_px: int
    corrupt: int
    """Patches that were skipped for a corrupt tile."""

    @classmethod
    def of(cls, source: Path, arrays: Arrays) -> "Bag":
        """From the form in which it is cached."""
        side_px, corrupt = (int(arrays.get(name, 0)) for name in ("side_px", "corrupt"))
        return cls(source, arrays["features"], arrays.get("places"), side_px, corrupt)

"""Feature files as CLAM and TRIDENT write them: HDF5 with `features`, one row per patch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from glioma_common.arrays import Array
from glioma_common.errors import GliomaError
from glioma_common.model import MOST_FEATURES

_ROWS_AT_ONCE = 4096


def feature_width(files: Sequence[Path]) -> int:
    """Check every value in a patient's files, so that no later stage trips over one."""
    widths = {}
    for path in files:
        with _features(path) as features:
            widths[features.shape[1]] = path.name
            for start in range(0, len(features), _ROWS_AT_ONCE):
                if not np.isfinite(features[start : start + _ROWS_AT_ONCE]).all():
                    raise GliomaError(f"{path.name} holds NaN or infinity. Extract it again.")
    if len(widths) > 1:
        found = " and ".join(f"{name} has {width}" for width, name in widths.items())
        raise GliomaError(f"{found} features. Extract all slides with one encoder.")
    return int(next(iter(widths)))


def read_features(files: Sequence[Path], patches_per_slide: int) -> Array:
    """The patches of all of a patient's slides, [patch, feature]."""
    slides = []
    for path in files:
        with _features(path) as features:
            rows = np.linspace(0, len(features) - 1, patches_per_slide).round().astype(int)
            slides.append(features[rows] if len(features) > patches_per_slide else features[()])
    return np.concatenate(slides).astype(np.float32)


@contextmanager
def _features(path: Path) -> Iterator[h5py.Dataset]:
    try:
        # Locking fails on read-only network shares.
        with h5py.File(path, "r", locking=False) as file:
            features = file.get("features")
            if not isinstance(features, h5py.Dataset) or features.dtype.kind not in "fiu":
                raise GliomaError(
                    f"{path.name} has no numeric dataset `features`, only {list(file)[:5]}. "
                    "Use the file that the feature extractor wrote."
                )
            if features.ndim != 2 or not features.size or features.shape[1] > MOST_FEATURES:
                raise GliomaError(
                    f"{path.name} has features of shape {features.shape}. It needs a row per "
                    f"patch, of at most {MOST_FEATURES} numbers."
                )
            yield features
    except OSError as error:
        raise GliomaError(f"{path.name} cannot be read as HDF5 ({error}). Copy it again.") from None

"""Feature files as CLAM and TRIDENT write them: HDF5 with `features`, one row per patch."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from glioma_common.arrays import Array, Arrays, evenly
from glioma_common.errors import GliomaError
from glioma_common.specs import ENCODER_TAGS, MOST_FEATURES, FeatureFileSpec

_ROWS_AT_ONCE = 4096
_USUAL_SIDE_PX = 256


def encoder_tag(name: object) -> int:
    """A name's hash, whatever its case and punctuation. The name could be a path, so it stays."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name or "")
    if not (letters := re.sub(r"[\W_]", "", text.casefold())):
        return 0
    return 1 + int.from_bytes(hashlib.sha256(letters.encode()).digest()) % (ENCODER_TAGS - 1)


def read_feature_file(path: Path, most: int) -> Arrays:
    """At most so many rows, for `Bag.of`. All are checked, so that no stage trips over one."""
    with _features(path) as features:
        rows = evenly(len(features), most)
        kept = []
        for start in range(0, len(features), _ROWS_AT_ONCE):
            if not np.isfinite(block := features[start : start + _ROWS_AT_ONCE]).all():
                raise GliomaError(f"{path.name} holds NaN or infinity. Extract it again.")
            kept.append(block[rows[(rows >= start) & (rows < start + len(block))] - start])
        declared = features.attrs.get("encoder") or features.file.attrs.get("encoder")
        arrays = {
            "features": np.concatenate(kept, dtype=np.float32),
            "encoder_tag": np.array(encoder_tag(declared)),
        }
        coords = features.file.get("coords")
        if isinstance(coords, h5py.Dataset) and coords.shape == (len(features), 2):
            places = coords[()].astype(np.int64)
            arrays |= {"places": places[rows], "side_px": np.array(_side_px(coords, places))}
        return arrays


def kind_in(arrays: Arrays, site_encoder: str | None) -> FeatureFileSpec:
    tag = int(arrays["encoder_tag"]) or encoder_tag(site_encoder)
    return FeatureFileSpec(width=arrays["features"].shape[1], encoder_tag=tag)


def difference(kind: FeatureFileSpec, wanted: FeatureFileSpec, other: str) -> str | None:
    """Files that declare no encoder cannot be told from any other of their width."""
    if kind.width != wanted.width:
        return f"{kind.width} features per patch, but {other} has {wanted.width}"
    if kind.encoder_tag and wanted.encoder_tag and kind.encoder_tag != wanted.encoder_tag:
        return f"features of another encoder than {other}"
    return None


def _side_px(coords: h5py.Dataset, places: Array) -> int:
    """TRIDENT states it. CLAM's feature files do not, but their patches lie side by side."""
    if stated := coords.attrs.get("patch_size_level0"):
        return int(stated)
    steps = np.abs(np.diff(places, axis=0)).max(1, initial=0)
    return int(np.median(steps)) if len(steps) else _USUAL_SIDE_PX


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

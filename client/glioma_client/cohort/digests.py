"""Digests of files' contents, which a copy shares with its original."""

import hashlib
from pathlib import Path

LARGEST_READ_WHOLE = 2**24
_SAMPLES, _SAMPLE_BYTES = 64, 2**16


def whole_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def sampled_digest(path: Path) -> bytes:
    """A slide is too large to read through, so its size and evenly spread pieces stand for it."""
    if (size := path.stat().st_size) <= LARGEST_READ_WHOLE:
        return whole_digest(path)
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()

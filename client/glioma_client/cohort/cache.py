"""Preprocessed arrays on disk, under a key of the files' contents and the settings."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from glioma_common.arrays import Arrays, from_bytes, to_bytes
from glioma_common.files import write_file
from glioma_common.version import VERSION

_LARGEST_READ_WHOLE, _END_BYTES = 2**24, 2**20


def cached(
    folder: Path | None, files: Mapping[str, Path], settings: str, make: Callable[[], Arrays]
) -> Arrays:
    """`make()`, unless its result for these `files` (by role) and `settings` is in `folder`."""
    if folder is None:
        return make()
    key = hashlib.sha256(f"{VERSION}/{settings}".encode())
    for role, path in sorted(files.items()):
        key.update(role.encode() + fingerprint(path))
    entry = folder / f"{key.hexdigest()}.safetensors"
    with suppress(FileNotFoundError, ValueError):
        return from_bytes(entry.read_bytes())
    arrays = make()
    write_file(entry, to_bytes(arrays), private=True)
    return arrays


def fingerprint(path: Path) -> bytes:
    """A slide is too large to read through, so its size, time and both ends stand for it."""
    with path.open("rb") as file:
        if (stat := os.fstat(file.fileno())).st_size <= _LARGEST_READ_WHOLE:
            return hashlib.file_digest(file, "sha256").digest()
        head = file.read(_END_BYTES)
        file.seek(-_END_BYTES, os.SEEK_END)
        stamp = f"{stat.st_size}/{stat.st_mtime_ns}".encode()
        return hashlib.sha256(stamp + head + file.read()).digest()

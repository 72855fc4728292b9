"""Preprocessed arrays on disk, under a key of the files' contents and the settings."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from glioma_common.arrays import Arrays, from_bytes, to_bytes
from glioma_common.files import write_file
from glioma_common.version import VERSION


def cached(
    folder: Path | None, files: Mapping[str, Path], settings: str, make: Callable[[], Arrays]
) -> Arrays:
    """`make()`, unless its result for these `files` (by role) and `settings` is in `folder`."""
    if folder is None:
        return make()
    key = hashlib.sha256(f"{VERSION}/{settings}".encode())
    for role, path in sorted(files.items()):
        with path.open("rb") as file:
            key.update(role.encode() + hashlib.file_digest(file, "sha256").digest())
    entry = folder / f"{key.hexdigest()}.safetensors"
    with suppress(FileNotFoundError, ValueError):
        return from_bytes(entry.read_bytes())
    arrays = make()
    write_file(entry, to_bytes(arrays), private=True)
    return arrays

"""The MR series below a folder, however their files are arranged and named."""

import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from glioma_client.importing.headers import Header, Instance, read_header
from glioma_client.importing.work import digest, in_parallel, stamp
from glioma_common.errors import GliomaError
from glioma_common.schema import Strict, read_json, write_json
from glioma_common.version import VERSION

_BATCH = 500


class Series(Strict):
    header: Header
    instances: dict[str, Instance]
    """By UID, so that a file that was exported twice counts once."""

    @property
    def key(self) -> str:
        return _key(self.header)

    @property
    def slices(self) -> int:
        return sum(instance.frames for instance in self.instances.values())

    @property
    def depths_mm(self) -> list[float]:
        return sorted(i.depth_mm for i in self.instances.values() if i.depth_mm is not None)


class _Batch(Strict):
    stamp: str
    series: dict[str, Series]
    unreadable: list[str]


def find_series(source: Path, cache: Path) -> tuple[list[Series], list[str]]:
    """The series, in order of patient and time, and the files that could not be read."""
    found: dict[str, Series] = {}
    unreadable: list[str] = []
    batches = list(_batches(source, unreadable))
    with warnings.catch_warnings():
        # Scanners break the standard's rules for values all the time.
        warnings.filterwarnings("ignore", module="pydicom")
        for batch in in_parallel(partial(_read, cache), batches, "Reading headers"):
            unreadable += batch.unreadable
            for key, series in batch.series.items():
                found.setdefault(key, series).instances.update(series.instances)

    def order(series: Series) -> tuple[object, ...]:
        header = series.header
        return header.patient, str(header.day), header.time, header.study, header.number, series.key

    return sorted(found.values(), key=order), unreadable


def _key(header: Header) -> str:
    """One UID may hold several stacks: two echoes, magnitude and phase, or a picture of the plan.

    The letter keeps a spreadsheet from reading the key as a number.
    """
    stack = header.patient, header.series, header.te_ms, header.image_type, header.plane
    return f"s{digest(stack)[:12]}"


def _batches(source: Path, unreadable: list[str]) -> Iterator[list[Path]]:
    seen = set()
    walk = os.walk(source, onerror=lambda e: unreadable.append(e.filename), followlinks=True)
    for folder, inner, names in walk:
        if (real := Path(folder).resolve()) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        files = [path for path in paths if path.is_file()]
        yield from (files[start : start + _BATCH] for start in range(0, len(files), _BATCH))


def _read(cache: Path, files: list[Path]) -> _Batch:
    kept, now = cache / f"{digest(files[0])}.json", digest((VERSION, [*map(stamp, files)]))
    with suppress(OSError, GliomaError):
        if (batch := read_json(_Batch, kept)).stamp == now and not batch.unreadable:
            return batch
    batch = _Batch(stamp=now, series={}, unreadable=[])
    for path in files:
        try:
            read = read_header(path)
        # A damaged file can raise nearly anything in the parser.
        except Exception:
            batch.unreadable.append(str(path))
            continue
        if read:
            header, uid, instance = read
            if (key := _key(header)) not in batch.series:
                batch.series[key] = Series(header=header, instances={})
            batch.series[key].instances[uid] = instance
    # JSON cannot hold a file name that is not valid Unicode.
    with suppress(ValueError):
        write_json(kept, batch, private=True)
    return batch

"""What was learned from a patient's files, kept until one of them changes."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from glioma_client.cohort.case import Case
from glioma_client.cohort.digests import preprocessing_version, stamp
from glioma_common.errors import GliomaError
from glioma_common.schema import Schema, read_json, write_json


def remembered(
    cache: Path | None, case: Case, schema: type[Schema], make: Callable[[Case], Schema]
) -> Schema:
    """By the files' sizes and times, so that no file is opened a second time."""
    if cache is None:
        return make(case)
    files = [*(p for own in case.volumes.values() for p in own), *case.feature_files]
    facts = [preprocessing_version(), list(case.volumes), case.channels, case.entry.mpp]
    facts += [case.settings.mask_scheme, case.settings.encoder]
    facts += map(stamp, [*files, *case.slide_files])
    key = hashlib.sha256(ascii(facts).encode()).hexdigest()
    path = cache / schema.__name__.lower() / f"{key}.json"
    with suppress(OSError, GliomaError):
        return read_json(schema, path)
    record = make(case)
    # A file's name may hold bytes that JSON cannot. Then it is only read again next time.
    with suppress(ValueError):
        write_json(path, record, private=True)
    return record

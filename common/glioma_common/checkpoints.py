"""Checkpoints: a record and its arrays in one file, which is replaced whole or not at all."""

import json
from pathlib import Path

from pydantic import BaseModel

from glioma_common.arrays import Arrays, from_bytes, text_as_array, to_bytes
from glioma_common.errors import GliomaError
from glioma_common.files import write_file
from glioma_common.schema import Schema, validate

_RECORD = "record.json"


def save_checkpoint(path: Path, record: BaseModel, arrays: Arrays) -> None:
    write_file(
        path, to_bytes(arrays | {_RECORD: text_as_array(record.model_dump_json())}), private=True
    )


def load_checkpoint(path: Path, schema: type[Schema]) -> tuple[Schema, Arrays] | None:
    if not path.exists():
        return None
    try:
        arrays = from_bytes(path.read_bytes())
        values = json.loads(arrays.pop(_RECORD).tobytes())
    except (ValueError, KeyError) as error:
        raise GliomaError(
            f"{path} is damaged ({error}). Restore it, or remove it and what rests on it."
        ) from None
    return validate(schema, values, path), arrays

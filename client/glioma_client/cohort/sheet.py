"""What the sheet says about each patient."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from glioma_client.cohort.table import Row, read_table
from glioma_common.errors import GliomaError
from glioma_common.tasks import SPLITS, Split, Task

SHEET_NAMES = ("cases.csv", "cases.tsv", "cases.xlsx")
# Not "none" or "-": in a column of mutations those may mean wildtype.
_UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "unknown", "?"}
_OLDEST = 120

Choice = TypeVar("Choice", bound=str)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Entry:
    label: int | None = None
    age: float | None = None
    mpp: float | None = None
    split: Split | None = None
    cells: dict[str, str] = field(default_factory=dict, compare=False)
    notes: tuple[str, ...] = ()


def find_sheet(data: Path) -> Path | None:
    found = sorted(path for path in data.iterdir() if path.name.casefold() in SHEET_NAMES)
    if len(found) > 1:
        raise GliomaError(f"{data} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def read_sheet(path: Path, task: Task, *, lenient: bool = False) -> dict[str, Entry]:
    """If `lenient`, as in prediction, a cell that is not understood is only noted."""
    entries: dict[str, Entry] = {}
    for row in read_table(path, key="id"):
        try:
            patient, entry = _patient_id(row), _entry(row, task, lenient)
            first = entries.setdefault(patient, entry)
            if (first, first.cells.get("site")) != (entry, entry.cells.get("site")):
                raise ValueError(f"{patient} has an earlier row that says otherwise. Keep one.")
        except ValueError as error:
            raise GliomaError(f"{path}, line {row.line}: {error}") from None
    return entries


def _patient_id(row: Row) -> str:
    if not (patient := row.cells["id"]):
        raise ValueError("the id is blank. Fill it in, or remove the row.")
    if "/" in patient or "\\" in patient:
        raise ValueError(f"the id {patient!r} holds a slash. Use only the name of the folder.")
    if (
        ";" in patient
        or "\t" in patient
        or ("," in patient and sum(map(bool, row.cells.values())) == 1)
    ):
        raise ValueError(f"the id {patient!r} looks like a whole row. Use the header's separator.")
    return patient


def _entry(row: Row, task: Task, lenient: bool) -> Entry:
    notes = []

    def read(what: str, parse: Callable[[], Value | None]) -> Value | None:
        try:
            return parse()
        except ValueError as error:
            if not lenient:
                raise
            notes.append(f"{what} not used: {error}")
            return None

    label = None if task.segments else read("Label", lambda: _one_of(task.classes, row, task.name))
    return Entry(
        label=None if label is None else task.classes.index(label),
        age=read("Age", lambda: _age(row.cells.get("age", ""))),
        mpp=read("Resolution", lambda: _mpp(row.cells.get("mpp", ""))),
        split=None if lenient else _one_of(SPLITS, row, "split"),
        cells=row.cells,
        notes=tuple(notes),
    )


def _one_of(choices: tuple[Choice, ...], row: Row, column: str) -> Choice | None:
    cell = row.cells.get(column.casefold(), "")
    for choice in choices:
        if cell.casefold() == choice.casefold():
            return choice
    if cell.casefold() in _UNKNOWN:
        return None
    raise ValueError(f"{column} is {cell!r}. Write {', '.join(choices)}, or leave it blank.")


def _age(cell: str) -> float | None:
    if cell.casefold() in _UNKNOWN | {"-", "none"}:
        return None
    try:
        # No age reaches a thousand, so a comma can only be the decimal mark.
        if 0 <= (age := float(cell.replace(",", "."))) <= _OLDEST:
            return age
    except ValueError:
        pass
    raise ValueError(f"age is {cell!r}. Write years from 0 to {_OLDEST}, or leave it blank.")


def _mpp(cell: str) -> float | None:
    if cell.casefold() in _UNKNOWN | {"-", "none"}:
        return None
    with suppress(ValueError):
        if 0 < (mpp := float(cell.replace(",", "."))) < math.inf:
            return mpp
    raise ValueError(f"mpp is {cell!r}. Write micrometres per pixel, such as 0.5, or nothing.")

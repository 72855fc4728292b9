"""CSV files that a spreadsheet opens as they are meant."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from glioma_common.files import write_file

Cells = dict[str, str]


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, such as `+C T1`."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def as_csv(columns: Sequence[str], rows: Iterable[Cells], *, marked: bool = True) -> bytes:
    """Excel takes a file for UTF-8 only if it is `marked` so."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig" if marked else "utf-8", errors="replace")


def write_rows(path: Path, rows: Sequence[Cells], *, for_spreadsheets: bool = True) -> None:
    """With every column that any row has."""
    if for_spreadsheets:
        rows = [{as_text(column): as_text(cell) for column, cell in row.items()} for row in rows]
    columns = list(dict.fromkeys(column for row in rows for column in row)) or ["id"]
    write_file(path, as_csv(columns, rows, marked=False))

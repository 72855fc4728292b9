"""The cells of a CSV, TSV or Excel file, as text."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

from glioma_common.errors import GliomaError


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """By column name in lower case."""


def read_table(path: Path, key: str) -> list[Row]:
    """The rows below the header, which is the first row with a cell named `key`."""
    lines = _excel_lines(path) if path.suffix.lower() == ".xlsx" else _text_lines(path, key)
    lines = [[cell.strip() for cell in line] for line in lines]
    start = _header_index(lines, key)
    if start is None:
        raise GliomaError(
            f"{path} has no column named `{key}`. Give that name to the column that holds "
            "the names of the patients' folders."
        )
    header = [cell.casefold() for cell in lines[start]]
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise GliomaError(f"{path} has two columns named `{twice[0]}`. Rename one.")
    rows = []
    for number, line in enumerate(lines[start + 1 :], start=start + 2):
        if any(line[len(header) :]):
            raise GliomaError(
                f"{path}, line {number} has {len(line)} cells, but the header has {len(header)}. "
                "Put quotes around a value that holds the separator."
            )
        if any(line) and [cell.casefold() for cell in line] != header:
            padded = line + [""] * len(header)
            rows.append(Row(number, dict(zip(header, padded, strict=False))))
    return rows


def _header_index(lines: Iterable[list[str]], key: str) -> int | None:
    named = (any(cell.strip().casefold() == key for cell in line) for line in lines)
    return next((index for index, found in enumerate(named) if found), None)


def _text_lines(path: Path, key: str) -> list[list[str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise GliomaError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from None
    for separator in ",;\t":
        reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        try:
            if _header_index(reader(io.StringIO(text)), key) is not None:
                # Strictly, or a quote that is never closed would swallow the rows below it.
                return _without_swallowed_rows(reader(io.StringIO(text), strict=True), separator)
        except csv.Error as error:
            raise GliomaError(
                f"{path} cannot be read as a table ({error}). Look for a stray quote."
            ) from None
    return []


def _without_swallowed_rows(reader: Iterable[list[str]], separator: str) -> list[list[str]]:
    """Two stray quotes make one cell of the rows between them, and shift a label to another id."""
    lines = list(reader)
    for line in lines:
        if any("\n" in cell and cell.count(separator) >= len(line) - 1 > 0 for cell in line):
            raise csv.Error(f"a cell in the row of {line[0][:40]!r} seems to hold further rows")
    return lines


def _excel_lines(path: Path) -> list[list[str]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
            # Some programs state a wrong size, which would cut rows off.
            sheet.reset_dimensions()
            return [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
    except (BadZipFile, KeyError) as error:
        raise GliomaError(f"{path} is not an Excel workbook ({error}). Save it again.") from None

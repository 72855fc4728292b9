"""CSV files that a spreadsheet opens as they are meant."""

import csv
import io
from collections.abc import Iterable, Sequence

Cells = dict[str, str]


def as_csv(columns: Sequence[str], rows: Iterable[Cells], *, marked: bool = True) -> bytes:
    """Excel takes a file for UTF-8 only if it is `marked` so."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig" if marked else "utf-8", errors="replace")


def inert(text: str) -> str:
    """A spreadsheet would run a description such as `+C T1` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

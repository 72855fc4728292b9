"""Excel shows a merged cell beside each of its rows, but stores it only in the first."""

import re
from typing import Any

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


def fill_merged(lines: list[list[str]], worksheet: Any, header: int) -> None:
    """Give its value to those of its rows that lie below the header and are not blank."""
    from openpyxl.utils import column_index_from_string

    # openpyxl lists merged cells only if it loads the whole workbook into memory.
    with worksheet._get_source() as source:
        ranges = _MERGED.findall(source.read())
    for letters, first, last in ranges:
        column, top = column_index_from_string(letters.decode()) - 1, int(first) - 1
        if header < top < len(lines) and column < len(lines[top]):
            for line in filter(None, lines[top + 1 : int(last)]):
                line.extend([""] * (column + 1 - len(line)))
                line[column] = lines[top][column]

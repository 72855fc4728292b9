"""Excel shows a merged cell beside each of its rows, but stores it only in the first."""

import re
from typing import Any

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


def fill_merged(lines: list[list[str]], worksheet: Any, header: int) -> None:
    """Give its value to its other rows, unless they are blank or part of a header."""
    from openpyxl.utils import column_index_from_string

    # openpyxl lists merged cells only if it loads the whole workbook into memory.
    with worksheet._get_source() as source:
        ranges = _MERGED.findall(source.read())
    names = lines[header] if lines else []
    for letters, first, last in ranges:
        column, top = column_index_from_string(letters.decode()) - 1, int(first) - 1
        if not header < top < len(lines) or column >= min(len(names), len(lines[top])):
            continue
        if names[column] and (value := lines[top][column]) != names[column]:
            for line in lines[top + 1 : int(last)]:
                if any(map(str.strip, line)):
                    line.extend([""] * (column + 1 - len(line)))
                    line[column] = value

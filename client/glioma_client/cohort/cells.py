"""The value of one cell. A ValueError says what to write instead."""

import math
import re
from contextlib import suppress
from datetime import date, datetime

from glioma_client.cohort.settings import AgeUnit
from glioma_client.cohort.spellings import is_unknown, meaning

OLDEST = 120
_PER_YEAR = {"years": 1, "months": 12, "days": 365.25}


def choice(cell: str, column: str, classes: tuple[str, ...]) -> str | None:
    if (found := meaning(cell, column, classes)) or is_unknown(cell):
        return found
    raise ValueError(f"Write {', '.join(classes)}, or leave it blank.")


def number(cell: str) -> float | None:
    found = re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", cell, re.IGNORECASE)
    return float(cell.replace(",", ".")) if found else None


def age(cell: str, unit: AgeUnit) -> float | None:
    if _is_blank(cell):
        return None
    if unit == "years":
        cell = re.sub(r"(?i)\s*(y|yrs?|years?)$", "", cell)
    if unit == "days":
        # Nobody counts thousandths of a day, and `days_to_birth` counts backwards.
        cell = re.sub(r"^(\d\d?)[.,'\s](\d{3})(?!\d)", r"\1\2", cell.removeprefix("-"))
    if (value := number(cell)) is not None and 0 <= value / _PER_YEAR[unit] <= OLDEST:
        return value / _PER_YEAR[unit]
    raise ValueError(f"Write {unit} from 0 to {OLDEST * _PER_YEAR[unit]:.0f}, or leave it blank.")


def mpp(cell: str) -> float | None:
    if _is_blank(cell):
        return None
    if (value := number(cell)) and 0 < value < math.inf:
        return value
    raise ValueError("Write micrometres per pixel, such as 0.5, or nothing.")


def day(cell: str, pattern: str | None = None) -> date | None:
    """01/02/2024 is never guessed at."""
    if _is_blank(cell):
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(cell).date()
    for known in [pattern] if pattern else ["%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d"]:
        with suppress(ValueError, re.error):
            return datetime.strptime(cell, known).date()
    raise ValueError('Write it as 2024-01-31, or give its format: "%d/%m/%Y" or "%m/%d/%Y".')


def _is_blank(cell: str) -> bool:
    return is_unknown(cell) or cell.casefold() in ("-", "none")

"""Comparing ids. Patient_1 is never Patient_10."""

import re
import unicodedata


def folded(patient: str) -> str:
    """Without letter case, or the prefix that BIDS adds."""
    return unicodedata.normalize("NFC", patient).casefold().removeprefix("sub-")


def loose(patient: str) -> tuple[str, ...]:
    """Without punctuation and leading zeros too, which spreadsheets and exports change."""
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", folded(patient)))
    return tuple(part.lstrip("0") for part in parts)


def id_fault(patient: str) -> str | None:
    if "/" in patient or "\\" in patient or not patient.strip("."):
        return f"the id {patient!r} holds a slash or is a path. Use only the name of the folder."
    if ";" in patient or "\t" in patient:
        return f"the id {patient!r} looks like a whole row. Use the header's separator."
    if not patient.isprintable():
        return f"the id {patient!r} holds an invisible character. Type it again."
    return None

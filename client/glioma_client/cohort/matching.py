"""Which of the sheet's rows belong to which patient's files."""

from collections.abc import Callable, Collection, Hashable, Mapping

from glioma_client.cohort.findings import proposal
from glioma_client.cohort.holdings import Holding
from glioma_client.cohort.ids import folded, loose


def match_rows(
    ids: Collection[str], patients: Mapping[str, Holding], *, loosely: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each patient's rows, and a note for each patient who has a row that only nearly matches."""
    rows: dict[str, list[str]] = {}
    doubts: dict[str, str] = {}
    left = list(ids)
    keys: tuple[Callable[[str], Hashable], ...] = (str, folded, loose)
    for key in keys:
        owners: dict[Hashable, set[str]] = {}
        for patient, holding in patients.items():
            for name in (
                (patient, *holding.folders) if key is not loose or patient not in rows else ()
            ):
                owners.setdefault(key(name), set()).add(patient)
        unmatched = []
        for row in left:
            found = owners.get(key(row), set())
            if len(found) == 1 and (key is not loose or loosely):
                rows.setdefault(min(found), []).append(row)
                continue
            unmatched.append(row)
            for patient in found if key is loose else ():
                doubts[patient] = (
                    f"The sheet has the id {row!r}, but the folder is named {patient!r}. Write "
                    "them alike (format the column as text to keep leading zeros)."
                )
                if len(found) == 1:
                    doubts[patient] += " Or, if they are one patient:"
                    doubts[patient] += proposal("sheet.loose_ids = true")
        left = unmatched
    return rows, doubts

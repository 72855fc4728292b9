"""What the hospital's sheet says about each patient, and the part of it that may go into DATA."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from glioma_client.cohort.columns import Columns
from glioma_client.cohort.findings import proposal, setting, some
from glioma_client.cohort.holdings import Holding
from glioma_client.cohort.matching import match_rows
from glioma_client.cohort.settings import SiteSettings
from glioma_client.cohort.sheet import Entry, entry_of, read_sheet
from glioma_client.cohort.spellings import CODELETION, CODELETION_CLASSES, is_unknown, plain
from glioma_client.cohort.spreadsheets import Cells
from glioma_client.cohort.table import Table
from glioma_common.errors import GliomaError
from glioma_common.tasks import TASKS, Task
from glioma_common.terminal import say

ACCESSION = "accession"
_TASKS = (
    *(task for task in TASKS.values() if not task.segments),
    Task(name=CODELETION, classes=CODELETION_CLASSES),
)
_LABELS = tuple(task.name for task in _TASKS)
_CARRIED = ("age", "split", "mpp", "site", *_LABELS)
_PRIVATE = ("id", "surgery_date")


@dataclass
class Labels:
    """All by hospital number."""

    cells: dict[str, Cells] = field(default_factory=dict)
    surgery: dict[str, date | None] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Why it cannot be told which visit to use."""

    def surgery_of(self, number: str) -> date | None:
        if number in self.doubts:
            raise GliomaError(self.doubts[number])
        return self.surgery.get(number)

    def with_slides(self) -> list[str]:
        return [number for number, cells in self.cells.items() if cells.get(ACCESSION)]


def read_labels(
    source: Path, site: SiteSettings, present: Mapping[str, Holding], earlier: Iterable[str]
) -> Labels:
    """For the patients who are `present` in SOURCE, and those of `earlier` imports."""
    patients = {number: Holding() for number in earlier} | dict(present)
    names = {name for number, own in patients.items() for name in (number, *own.folders)}
    sheet = read_sheet(source, site, _TASKS, names)
    if stopping := [finding for finding in sheet.findings if finding.stops]:
        raise GliomaError("\n".join(map(str, stopping)))
    for finding in sheet.findings:
        say(str(finding))
    if not sheet.entries:
        return Labels()
    header = {name: name for name in next(iter(sheet.entries.values())).cells if name}
    columns = Columns("the sheet", Table(header, set(), []), site)
    further = _further_columns(columns)

    rows, doubts = match_rows(sheet.entries, patients, loosely=site.sheet.loose_ids)
    if lacking := [number for number in present if number not in rows]:
        say(f"The sheet has no row for {some(lacking)}.")
    claimed = {row for own in rows.values() for row in own}
    if spare := [row for row in sheet.entries if row not in claimed]:
        say(f"The sheet has {some(spare)}, of whom there are no scans.")
    # While an id is in doubt, such a row may be the second of a patient who has scans.
    rows |= {row: [row] for row in spare if sheet.entries[row].accessions and not doubts}

    labels, dates = Labels(doubts=doubts), columns.find("surgery_date")
    for number, own in rows.items():
        held = patients.get(number, Holding())
        entries = {row: sheet.entries[row] for row in own}
        entry = entry_of(entries, held.folders, held.row_of(site.visit, own))
        notes = entry.notes
        if dates and notes and not entry.surgery_date and not is_unknown(entry.cells[dates]):
            labels.doubts[number] = " ".join(notes)
        elif notes:
            say(f"{number} stays unlabelled: {' '.join(notes)}")
        if dates:
            labels.surgery[number] = entry.surgery_date
        labels.cells[number] = _carried(entry, columns, further)
        if notes:
            labels.cells[number] |= dict.fromkeys([*_LABELS, *further], "")
    return labels


def _further_columns(columns: Columns) -> dict[str, str]:
    """Those that the settings name beside the usual ones. Says which stay behind."""
    site = columns.settings
    private = set(map(columns.find, _PRIVATE))
    named = {ours: columns.find(ours) for ours in site.columns if ours not in _CARRIED + _PRIVATE}
    further = {ours: theirs for ours, theirs in named.items() if theirs}
    taken = {*further.values(), *filter(None, map(columns.find, _CARRIED))}
    if site.slides and site.slides.column:
        taken.add(columns.named(site.slides.column))
    if exposed := private & taken:
        raise GliomaError(
            f"The settings would carry `{some(exposed)}` into DATA, which must hold no hospital "
            "number or date. Correct them."
        )
    if left := [name for name in columns.table.names if name not in taken | private]:
        say(
            f"These columns stay behind, since they may identify patients: {', '.join(left)}. "
            "To carry one, name it." + proposal(setting("columns.my_label", None))
        )
    return further


def _carried(entry: Entry, columns: Columns, further: dict[str, str]) -> Cells:
    """In our own spelling, so that no free text comes along and DATA needs no settings to read."""
    age = None if entry.age is None else round(entry.age, 1)
    # A column that is only called `site` stays behind if the settings disown it.
    site = entry.cells[name] if (name := columns.find("site")) else None
    values = {"age": age, "split": entry.split, "mpp": entry.mpp, "site": site}
    cells = {name: "" if value is None else str(value) for name, value in values.items()}
    cells |= {name: entry.labels.get(name, "") for name in _LABELS}
    for ours, theirs in further.items():
        meanings = {plain(k): v for k, v in columns.settings.values.get(ours, {}).items()}
        cells[ours] = meanings.get(plain(entry.cells[theirs]), entry.cells[theirs])
    return cells | ({ACCESSION: "; ".join(entry.accessions)} if columns.settings.slides else {})

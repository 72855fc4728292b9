"""The DATA folder: a folder per patient, and at most one sheet. It is only ever read."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from glioma_client.cohort.settings import SiteSettings, read_settings
from glioma_client.cohort.sheet import Entry, find_sheet, read_sheet
from glioma_client.slides.formats import slide_files
from glioma_common.errors import GliomaError
from glioma_common.tasks import SEQUENCES, Task

MASK = "seg"
_VOLUME = re.compile(rf"(?:.*_)?({'|'.join((*SEQUENCES, MASK))})\.nii(?:\.gz)?", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    id: str
    entry: Entry
    volumes: dict[str, list[Path]]
    """The candidates for each sequence and for the mask."""
    feature_files: list[Path]
    slide_files: list[Path]
    settings: SiteSettings

    @property
    def has_mri(self) -> bool:
        return bool(self.volumes.keys() - {MASK})

    @property
    def has_mask(self) -> bool:
        return self.has_mri and MASK in self.volumes

    @property
    def has_slide(self) -> bool:
        return bool(self.feature_files or self.slide_files)

    @property
    def has_files(self) -> bool:
        return self.has_mri or self.has_slide

    def labelled(self, label: int | None) -> "Case":
        return replace(self, entry=replace(self.entry, label=label))


def read_cohort(data: Path, task: Task, *, lenient: bool = False) -> list[Case]:
    """Every patient who has files or a row, in order of id. If `lenient`, a bad cell is a note."""
    if not data.is_dir():
        raise GliomaError(f"{data} is not a folder. Give the one that holds a folder per patient.")
    sheet = find_sheet(data)
    entries = read_sheet(sheet, task, lenient=lenient) if sheet else {}
    settings = read_settings(data)
    folders = {path.name: path for path in _visible(data) if path.is_dir()}
    cases = [
        _case(patient, entries.get(patient, Entry()), folders.get(patient), settings)
        for patient in sorted(entries.keys() | folders.keys())
    ]
    if not any(case.has_files for case in cases):
        raise GliomaError(
            f"{data} holds no patient. It needs a folder per patient, with files such as "
            "ID_flair.nii.gz and ID_seg.nii.gz, slides, or slide features (.h5)."
        )
    _refuse_near_misses(entries.keys() - folders.keys(), folders.keys() - entries.keys(), sheet)
    if task.segments:
        cases = [case.labelled(0 if case.has_mask else None) for case in cases]
    return [case for case in cases if case.has_files or case.id in entries]


def _case(patient: str, entry: Entry, folder: Path | None, settings: SiteSettings) -> Case:
    # A disk's own folders, such as lost+found, are closed to users.
    files = _visible(folder) if folder and os.access(folder, os.R_OK) else []
    volumes: dict[str, list[Path]] = {}
    for path in files:
        if match := _VOLUME.fullmatch(path.name):
            volumes.setdefault(match[1].lower(), []).append(path)
    feature_files = [path for path in files if path.suffix.lower() == ".h5"]
    return Case(patient, entry, volumes, feature_files, slide_files(files), settings)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _refuse_near_misses(rows: set[str], folders: set[str], sheet: Path | None) -> None:
    """A spreadsheet drops leading zeros, which would silently cost a patient their label."""
    loose = {name.casefold().lstrip("0"): name for name in folders}
    for patient in sorted(rows):
        if folder := loose.get(patient.casefold().lstrip("0")):
            raise GliomaError(
                f"{sheet} has the id {patient!r}, but the folder is named {folder!r}. "
                "Write them alike (format the column as text to keep leading zeros)."
            )

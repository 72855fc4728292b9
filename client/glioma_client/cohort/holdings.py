"""The files that were found for each patient, before a visit is chosen."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from glioma_client.cohort.findings import Finding
from glioma_client.mri.masks import MaskScheme
from glioma_common.schema import Stored

LISTING_FILE = "listed-files.json"


@dataclass
class Holding:
    visits: dict[str, dict[str, list[Path]]] = field(default_factory=dict)
    """The candidates for each sequence and for the mask, by the visit's name, which may be ""."""
    slides: list[Path] = field(default_factory=list)
    """Feature files too."""
    folders: dict[str, str] = field(default_factory=dict)
    """The names of visits' own folders, by which a sheet may know the patient."""
    channels: dict[str, int] = field(default_factory=dict)
    mask_scheme: MaskScheme | None = None
    grades: set[str] = field(default_factory=set)
    group: str | None = None

    def add(self, visit: str, role: str, path: Path) -> None:
        self.visits.setdefault(visit, {}).setdefault(role, []).append(path)


class Listing(Stored):
    """Files that lie elsewhere: a simulated site's share of another DATA folder."""

    patients: dict[str, Holding]


@dataclass
class Holdings:
    patients: dict[str, Holding] = field(default_factory=dict)
    loose_slides: list[Path] = field(default_factory=list)
    """In no patient's folder."""
    findings: list[Finding] = field(default_factory=list)

    def of(self, patient: str) -> Holding:
        return self.patients.setdefault(patient, Holding())

    def visible(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """The files and the folders in `folder`."""
        try:
            with os.scandir(folder) as entries:
                found = sorted((e.name, e.is_dir()) for e in entries if not _is_hidden(e.name))
        except OSError as error:
            message = f"{folder} cannot be opened ({error.strerror}). Check its permissions."
            self.findings.append(Finding(None, "error", message))
            return [], []
        files = [folder / name for name, is_folder in found if not is_folder]
        return files, [folder / name for name, is_folder in found if is_folder]


def _is_hidden(name: str) -> bool:
    disks = ("lost+found", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
    return name.startswith(".") or name in disks

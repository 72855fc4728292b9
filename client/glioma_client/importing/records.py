"""What imports keep in the site's home. All of it is private, since it names patients."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from glioma_client.cohort.spreadsheets import as_csv, as_text
from glioma_client.importing.work import digest
from glioma_common.errors import GliomaError
from glioma_common.files import write_file
from glioma_common.schema import Stored, read_json, write_json

# No vowels, so that no id spells a name, and no digits, so that none looks like a number or date.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


class _Ids(Stored):
    by_number: dict[str, str] = {}


class _Surgery(Stored):
    by_number: dict[str, date | None] = {}


class Written(Stored):
    """What went into DATA for one patient, or for a file of DATA's own."""

    digests: list[str] = []
    """Of every file ever written. Any other content is the user's."""
    source: str = ""
    recipe: str = ""
    sizes: dict[str, int] = {}
    notes: list[str] = []

    def owns(self, path: Path) -> bool:
        return not path.is_symlink() and digest(path.read_bytes()) in self.digests

    def including(self, contents: Iterable[bytes]) -> "Written":
        return Written(digests=sorted({*self.digests, *map(digest, contents)}))


@dataclass(frozen=True)
class Records:
    folder: Path

    @property
    def series_table(self) -> Path:
        return self.folder / "series.csv"

    @property
    def id_table(self) -> Path:
        return self.folder / "ids.csv"

    @property
    def headers(self) -> Path:
        return self.folder / "headers"

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def ids(self, numbers: Iterable[str] = ()) -> dict[str, str]:
        """Everyone's id by hospital number. New ones are random, so none can be derived."""
        path = self.folder / "ids.json"
        if not path.exists() and self.id_table.exists():
            raise GliomaError(f"{path} is gone. Restore it, or every patient gets a second id.")
        ids = read_json(_Ids, path).by_number if path.exists() else {}
        if new := set(numbers) - ids.keys():
            ids |= {n: "".join(secrets.choice(_LETTERS) for _ in range(12)) for n in sorted(new)}
            write_json(path, _Ids(by_number=ids), private=True)
            # Only a copy to look things up in: a spreadsheet that saves it drops leading zeros.
            rows = [{"hospital_number": as_text(number), "id": ids[number]} for number in ids]
            write_file(self.id_table, as_csv(("hospital_number", "id"), rows), private=True)
        return ids

    def surgery_dates(self, news: dict[str, date | None]) -> dict[str, date | None]:
        """Remembered, or an import without the sheet would go back to the earliest visit."""
        path = self.folder / "surgery.json"
        dates = (read_json(_Surgery, path).by_number if path.exists() else {}) | news
        if news:
            write_json(path, _Surgery(by_number=dates), private=True)
        return dates

    def written(self, name: str) -> Written:
        path = self.folder / "written" / f"{name}.json"
        return read_json(Written, path) if path.exists() else Written()

    def remember(self, name: str, written: Written) -> None:
        write_json(self.folder / "written" / f"{name}.json", written, private=True)

    def write_own(self, path: Path, content: bytes) -> bool:
        """Write one of DATA's own files, unless the user has made or changed it."""
        written = self.written(path.name)
        if path.exists() and path.read_bytes() == content:
            return True
        if path.exists() and not written.owns(path):
            return False
        self.remember(path.name, written.including([content]))
        write_file(path, content)
        return True

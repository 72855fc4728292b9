"""The ledger: a line for each release, written before it is sent, in a chain of hashes."""

import hashlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from glioma_common.errors import GliomaError
from glioma_common.files import naming_write_faults
from glioma_common.schema import Stored, read_json, write_json


class Release(Stored):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    study: str
    what: Literal["greeting", "notice", "masked reply", "seeds", "shortfall"]
    request: str = ""
    sum: str = ""
    roster: tuple[str, ...] = ()
    shapes: dict[str, int] = {}
    """How many arrays there were of each shape."""
    patients: int = 0
    """Of this site, behind the reply."""
    named: dict[str, float] = {}
    """Figures that went unmasked, under this site's name."""
    sha256: str
    """Of what was sent."""
    previous: str = ""


class _End(Stored):
    """Kept apart, so that lines cut off the end are missed."""

    lines: int = 0
    sha256: str = ""


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.path, self._end_file = folder / "ledger.jsonl", folder / "ledger-end.json"
        self.end, self._size = _End(), 0

    def read(self) -> Iterator[Release]:
        """Every release, verified as it is read. Must come to its end before `record`."""
        # Before the ledger, which a running site may add to meanwhile.
        stated = read_json(_End, self._end_file) if self._end_file.exists() else None
        self.end, self._size = _End(), 0
        for line in self._whole_lines():
            try:
                release = Release.model_validate_json(line)
            except ValidationError:
                raise self._edited(f"line {self.end.lines + 1} is not a record") from None
            if release.previous != self.end.sha256:
                raise self._edited(f"line {self.end.lines + 1} does not follow the line before it")
            self._advance(line)
            if stated and stated.lines == self.end.lines and stated != self.end:
                raise self._edited(f"line {stated.lines} is not the one that was written")
            yield release
        if stated and stated.lines > self.end.lines:
            raise self._edited(f"it has {self.end.lines} lines of {stated.lines}")
        if not stated and self.end.lines:
            raise self._edited(f"{self._end_file.name} is gone")

    def record(self, release: Release) -> None:
        chained = release.model_copy(update={"previous": self.end.sha256})
        line = chained.model_dump_json().encode() + b"\n"
        if not self.end.lines:
            write_json(self._end_file, self.end, private=True)
        with (
            naming_write_faults(self.path),
            open(self.path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            # A line that a crash cut short was never sent.
            file.truncate(self._size)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._advance(line)
        write_json(self._end_file, self.end, private=True)

    def _whole_lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def _advance(self, line: bytes) -> None:
        self.end = _End(lines=self.end.lines + 1, sha256=hashlib.sha256(line).hexdigest())
        self._size += len(line)

    def _edited(self, finding: str) -> GliomaError:
        return GliomaError(
            f"The ledger {self.path} has been edited or damaged: {finding}. Restore it, or move "
            f"it and {self._end_file.name} away as evidence to begin a new one."
        )

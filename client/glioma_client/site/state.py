"""What a running site knows between requests."""

import statistics
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar, cast

from glioma_client.cohort.folder import read_cohort
from glioma_client.cohort.patient import Patient, prepare_patient
from glioma_client.cohort.splits import keep_splits, remember_splits
from glioma_client.mri.scan import Scan
from glioma_client.site.home import Home, Membership
from glioma_common.errors import GliomaError
from glioma_common.requests import Terms
from glioma_common.tasks import SPLITS, Split
from glioma_common.terminal import progress, say
from glioma_common.wire import Refusal

Kept = TypeVar("Kept")


class RefusedError(GliomaError):
    """The code goes to the coordinator. The message stays here."""

    def __init__(self, code: Refusal, message: str) -> None:
        super().__init__(message)
        self.code = code


class Site:
    def __init__(self, home: Home, membership: Membership, terms: Terms) -> None:
        self.home, self.membership, self.terms = home, membership, terms
        self.folder = home.study(membership)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.classes = len(terms.task.classes)
        self._kept: tuple[Hashable, Any] | None = None

    def patients(self, split: Split) -> list[Patient]:
        return self._patients[split]

    def labelled(self, split: Split) -> list[tuple[int, Patient]]:
        return [(p.label, p) for p in self.patients(split) if p.label is not None]

    def keep(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """`make()`, held in memory from round to round until another key is asked for."""
        if self._kept is None or self._kept[0] != key:
            self._kept = None
            self._kept = key, make()
        return cast(Kept, self._kept[1])

    @cached_property
    def training_scans(self) -> list[tuple[Patient, Scan]]:
        """With or without a label. From here on, none of these patients can be tested on."""
        scans = [(patient, patient.scan) for patient in self.patients("train") if patient.scan]
        remember_splits(self.home.splits, {patient.case.id: "train" for patient, _ in scans})
        return scans

    def feature_width(self) -> int | None:
        """That of most training patients."""
        widths = [p.feature_width for p in self.patients("train") if p.feature_width]
        return statistics.mode(widths) if widths else None

    @cached_property
    def _patients(self) -> dict[Split, list[Patient]]:
        listed = read_cohort(self.membership.data, self.terms.task)
        cases = [case for case in listed if case.has_files]
        if len(cases) < len(listed):
            first = next(case.id for case in listed if not case.has_files)
            say(f"{len(listed) - len(cases)} patients have a row but no files, such as {first}")
        if all(case.entry.label is None for case in cases):
            say(f"No patient here has a label in a column `{self.terms.task.name}`")
        splits = keep_splits(self.home.splits, cases, self.terms.split, self.terms.seed)
        patients: dict[Split, list[Patient]] = {split: [] for split in SPLITS}
        for case in progress(cases, "Reading patients"):
            patient = prepare_patient(case, self.terms.slices, self.home.cache)
            patients[splits[case.id]].append(patient)
            for problem in patient.problems:
                say(f"{case.id}: {problem}")
        say("Patients: " + ", ".join(f"{len(patients[split])} {split}" for split in SPLITS))
        return patients

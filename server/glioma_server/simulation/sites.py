"""Simulated hospitals, each with a home and DATA of its own."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glioma_client.cohort.folder import Case
from glioma_client.cohort.settings import SETTINGS_FILE
from glioma_client.predict.table import write_rows
from glioma_client.site.home import Home
from glioma_client.site.policy import Policy, write_policy
from glioma_common.tasks import Task
from glioma_server.simulation.design import Splits


@dataclass(frozen=True)
class SimulatedSite:
    folder: Path

    @property
    def home(self) -> Home:
        return Home(self.folder / "home")

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def log(self) -> Path:
        return self.folder / "site.log"

    def stock(self, source: Path, cases: Sequence[Case], splits: Splits, task: Task) -> None:
        """Link to this site's patients in `source`, and write its sheet."""
        self.data.mkdir(parents=True, exist_ok=True)
        # The one who runs a simulation holds all its data, so every site consents to any sum.
        write_policy(self.home.policy, Policy(fewest_sites=1, fewest_patients=1))
        # Each fold has splits of its own.
        self.home.splits.unlink(missing_ok=True)
        for case in cases:
            if not (link := self.data / case.id).is_symlink():
                link.symlink_to((source / case.id).absolute(), target_is_directory=True)
        if (source / SETTINGS_FILE).exists():
            shutil.copyfile(source / SETTINGS_FILE, self.data / SETTINGS_FILE)
        rows = [
            {
                "id": case.id,
                "age": "" if case.entry.age is None else str(case.entry.age),
                "mpp": "" if case.entry.mpp is None else str(case.entry.mpp),
                "split": splits[case.id],
                task.name: "" if case.entry.label is None else task.classes[case.entry.label],
            }
            for case in cases
        ]
        write_rows(self.data / "cases.csv", rows, for_spreadsheets=False)

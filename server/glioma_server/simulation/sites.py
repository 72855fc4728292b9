"""Simulated hospitals: real `glioma-client` processes, each with a home and DATA of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from glioma_client.cohort.folder import Case
from glioma_client.predict.table import write_rows
from glioma_client.site.home import Home
from glioma_client.site.join import join_study
from glioma_common.enrolment import Invite
from glioma_common.errors import GliomaError
from glioma_common.schema import read_json
from glioma_common.tasks import Task
from glioma_server.simulation.design import Splits

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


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
        # Each fold has splits of its own.
        self.home.splits.unlink(missing_ok=True)
        for case in cases:
            if not (link := self.data / case.id).is_symlink():
                link.symlink_to((source / case.id).absolute(), target_is_directory=True)
        rows = [
            {
                "id": case.id,
                "age": "" if case.entry.age is None else str(case.entry.age),
                "split": splits[case.id],
                task.name: "" if case.entry.label is None else task.classes[case.entry.label],
            }
            for case in cases
        ]
        write_rows(self.data / "cases.csv", rows, for_spreadsheets=False)


class SiteProcesses:
    """Starts the sites once the coordinator is waiting, and leaves none of them behind."""

    def __init__(self, invites: dict[SimulatedSite, Path]) -> None:
        self._invites = invites
        self._running: dict[SimulatedSite, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._running.values():
            process.kill()
        for process in self._running.values():
            process.communicate()

    def watch(self) -> None:
        for site, invite in self._invites.items():
            if site not in self._running:
                join_study(site.home, read_json(Invite, invite), site.data)
                self._running[site] = self._start(site)
        if failure := self.failure():
            raise GliomaError(failure)

    def failure(self, patience: float = 0) -> str | None:
        """What a site that has stopped said last. `patience` is the time it gets to stop."""
        for site, process in self._running.items():
            try:
                code = process.wait(patience)
            except subprocess.TimeoutExpired:
                continue
            if code:
                last_words = site.log.read_text(errors="replace").rpartition("Error: ")[2]
                return (
                    f"The site {site.folder.name} stopped with code {code}: "
                    f"{last_words.strip()[-600:]}\nIts output is in {site.log}."
                )
        return None

    def _start(self, site: SimulatedSite) -> subprocess.Popen[bytes]:
        threads = str(max(1, _cores() // len(self._invites)))
        command = [sys.executable, "-P", "-m", "glioma_client", "run", "--exit-with-stdin"]
        with site.log.open("ab") as log:
            return subprocess.Popen(
                [*command, "--home", str(site.home.folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | dict.fromkeys(_THREAD_SETTINGS, threads),
                # Ctrl-C reaches only the simulation, which then stops its sites.
                start_new_session=True,
            )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""Where a run has got to: shown as it goes, and kept in a file for `glioma-server status`."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from pydantic import ConfigDict
from rich.live import Live
from rich.text import Text

from glioma_common.schema import Stored, write_json
from glioma_common.terminal import say

STATUS_FILE = "status.json"
_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_LINES = 0.5, 10


class Status(Stored):
    model_config = ConfigDict(frozen=False)

    stage: str = "Waiting for the sites"
    work: str = ""
    round: int = 0
    rounds: int = 0
    seconds_left: float | None = None
    """Of this training."""
    sites: dict[str, str] = {}

    def lines(self) -> list[str]:
        parts = [f"{self.work}: round {self.round} of {self.rounds}"] if self.rounds else []
        if self.seconds_left is not None:
            parts.append(f"about {timedelta(seconds=round(self.seconds_left))} left")
        states = [
            f"{state}: {', '.join(site for site in self.sites if self.sites[site] == state)}"
            for state in sorted(set(self.sites.values()))
        ]
        return [line for line in (", ".join(parts), "; ".join(states)) if line]


class Board:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._status = folder, Status()
        self._written, self._said = -_SECONDS_BETWEEN_WRITES, time.monotonic()
        self._live: Live | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        """On a terminal, as lines that change in place. Elsewhere, as a line now and then."""
        if not sys.stdout.isatty():
            yield
            return
        with Live(transient=True) as self._live:
            yield

    def stage(self, title: str) -> None:
        say(title)
        self._status = Status(stage=title, sites=self._status.sites)
        self._said = time.monotonic()
        self._publish(at_once=True)

    def rounds(self, work: str, first: int, count: int, extra: int = 0) -> Iterator[int]:
        status, started = self._status, time.monotonic()
        status.work, status.rounds, status.seconds_left = work, count, None
        for index in range(first, count + extra):
            status.round = min(index + 1, count)
            self._publish()
            yield index
            now = time.monotonic()
            # The first round also prepares the data, so it says little about the others.
            if index == first:
                started = now
            else:
                status.seconds_left = (now - started) / (index - first) * max(count - index - 1, 0)
        status.rounds, status.seconds_left = 0, None

    def sites(self, states: Mapping[str, str]) -> None:
        self._status.sites = dict(states)
        self._publish()

    def _publish(self, *, at_once: bool = False) -> None:
        if (now := time.monotonic()) - self._written < _SECONDS_BETWEEN_WRITES and not at_once:
            return
        self._written, lines = now, self._status.lines()
        if self._folder:
            write_json(self._folder / STATUS_FILE, self._status)
        if self._live:
            self._live.update(Text("\n".join(f"  {line}" for line in lines)))
        elif now - self._said >= _SECONDS_BETWEEN_LINES * (1 if self._status.rounds else 6):
            self._said = now
            say(f"  {'; '.join(lines)}")

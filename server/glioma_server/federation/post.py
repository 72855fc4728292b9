"""Messages to sites by name, and their replies or refusals."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from flwr.app import Message, RecordDict

from glioma_common import wire

# A message waits for its site until it is withdrawn. Flower's default would drop it in 12 hours.
_TIME_TO_LIVE = 365 * 24 * 3600


class Grid(Protocol):
    """Flower's Grid, with one addition."""

    def push_messages(self, messages: list[Message]) -> Iterable[str]: ...
    def pull_messages(self, message_ids: list[str]) -> Iterable[Message]: ...
    def withdraw(self, message_id: str) -> None: ...


@dataclass(frozen=True)
class Refused:
    code: int

    @property
    def cause(self) -> str:
        return wire.REFUSALS.get(self.code, "sent no usable reply")


class Post:
    """A site has at most one message at a time: a new one replaces the last."""

    def __init__(self, grid: Grid, nodes: Callable[[], Mapping[str, int]]) -> None:
        self._grid, self.nodes = grid, nodes
        self._awaited: dict[str, str] = {}
        self._sent_to: dict[str, int] = {}

    def send(self, contents: Mapping[str, RecordDict]) -> None:
        nodes = self.nodes()
        known = [site for site in contents if site in nodes]
        for site in contents:
            self.withdraw(site)
        messages = [
            Message(contents[site], nodes[site], wire.MESSAGE_TYPE, ttl=_TIME_TO_LIVE)
            for site in known
        ]
        self._sent_to |= {site: nodes[site] for site in known}
        self._awaited |= zip(known, self._grid.push_messages(messages), strict=True)

    def withdraw(self, site: str) -> None:
        if message := self._awaited.pop(site, None):
            self._grid.withdraw(message)

    def awaits(self, site: str) -> bool:
        # A site that was revoked and invited again is another node.
        return site in self._awaited and self._sent_to[site] == self.nodes().get(site)

    def receive(self, site: str) -> RecordDict | Refused | None:
        for reply in self._grid.pull_messages([self._awaited[site]] if self.awaits(site) else []):
            del self._awaited[site]
            return Refused(reply.error.code) if reply.has_error() else reply.content
        return None

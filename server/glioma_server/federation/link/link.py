"""The running link: which sites it knows, and which of them are online."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from glioma_common.enrolment import Application
from glioma_common.terminal import say
from glioma_server.federation.link.grid import MailboxGrid
from glioma_server.federation.link.mailbox import Mailbox
from glioma_server.federation.link.port import public_app, serving
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster


class Link:
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.grid = MailboxGrid(Mailbox())
        self.nodes: dict[str, int] = {}
        for site, member in roster.members().items():
            if member.public_key:
                self._admit(site, member.public_key)

    def enrol(self, application: Application) -> None:
        self._admit(application.site, self.roster.enrol(application))
        say(f"{application.site} has joined")

    def online(self) -> set[str]:
        alive = set(self.grid.get_node_ids())
        return {site for site, node in self.nodes.copy().items() if node in alive}

    def _admit(self, site: str, key: str) -> None:
        self.nodes[site] = self.grid.mailbox.admit(key.encode(), self.nodes.get(site))


@contextmanager
def open_link(folder: StudyFolder, listener: socket.socket) -> Iterator[Link]:
    link = Link(Roster(folder))
    with serving(public_app(link.grid.factory, link.enrol), listener, folder.tls):
        try:
            yield link
        finally:
            link.grid.mailbox.close()

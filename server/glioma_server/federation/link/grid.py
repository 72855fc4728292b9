"""Flower's Grid, straight onto the mailbox. No Control or Runtime API is served to anyone."""

from collections.abc import Iterable

from flwr.app import Message
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid.inmemory_grid import InMemoryGrid

from glioma_server.federation.link.mailbox import Mailbox


class MailboxGrid(InMemoryGrid):
    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self.factory = LinkStateFactory("", mailbox.federation_manager, ObjectStoreFactory())
        self.factory.state_instance = mailbox
        super().__init__(self.factory)
        (run,) = mailbox.get_run_info(run_ids=[mailbox.start_run()])
        self.set_run(run)
        # A Message cannot be made without these.
        TaskIdentity.run_id, TaskIdentity.node_id = run.run_id, SUPERLINK_NODE_ID
        TaskIdentity.task_id = run.primary_task_id or 0

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        return self.mailbox.post(messages, self.run.run_id)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [reply for sent in message_ids if (reply := self.mailbox.collect(sent))]

    def withdraw(self, message_id: str) -> None:
        self.mailbox.withdraw(message_id)

"""`federation.sum`: the only way in which a stage learns anything about the sites."""

import time
from collections.abc import Callable, Mapping

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from glioma_common import wire
from glioma_common.arrays import Arrays, Layout, fault_in
from glioma_common.errors import GliomaError
from glioma_common.requests import Order, Request, Terms

# A request waits for its site as long as it takes. Flower's default would drop it after 12 hours.
_TIME_TO_LIVE = 365 * 24 * 3600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05


class Federation:
    def __init__(
        self,
        grid: Grid,
        nodes: Mapping[str, int],
        terms: Terms,
        while_waiting: Callable[[list[str]], object] = lambda sites: None,
    ) -> None:
        """`nodes` has each site's Flower node. `while_waiting` gets the sites yet to reply."""
        self._grid, self._nodes, self._terms = grid, nodes, terms
        self._while_waiting = while_waiting

    def sum(self, request: Request, arrays: Arrays | None = None) -> Arrays:
        """Ask every site, check each reply against the request's layout, and add them up."""
        arrays = arrays or {}
        layout = request.reply_layout(len(self._terms.task.classes), arrays)
        replies = self._ask(
            Order.model_validate({"terms": self._terms, "request": request}), arrays
        )
        total = {
            name: np.zeros(spec.shape, "int64" if spec.dtype == "int64" else "float64")
            for name, spec in layout.items()
        }
        # A fixed order, so that rounding does not depend on who was quickest.
        for site in sorted(replies):
            for name, array in _checked(site, replies.pop(site), layout).items():
                total[name] += array
        return total

    def _ask(self, order: Order, arrays: Arrays) -> dict[str, Message]:
        content = wire.pack_order(order, arrays)
        messages = [
            Message(content, node, wire.MESSAGE_TYPE, ttl=_TIME_TO_LIVE)
            for node in self._nodes.values()
        ]
        awaited = dict(zip(self._grid.push_messages(messages), self._nodes, strict=True))
        replies, pause = {}, _SHORTEST_PAUSE
        while True:
            for reply in self._grid.pull_messages(list(awaited)):
                site = awaited.pop(reply.metadata.reply_to_message_id)
                if reply.has_error():
                    cause = wire.REFUSALS.get(reply.error.code, "sent no usable reply")
                    raise _stopped(site, f"{cause}. Its own output has the details")
                replies[site] = reply
            if not awaited:
                return replies
            self._while_waiting(sorted(awaited.values()))
            time.sleep(pause)
            pause = min(pause * 1.1, _LONGEST_PAUSE)


def _checked(site: str, reply: Message, layout: Layout) -> Arrays:
    try:
        arrays = wire.arrays_of(reply.content)
    except (KeyError, ValueError):
        raise _stopped(site, "sent a reply that cannot be read") from None
    if fault := fault_in(arrays, layout):
        raise _stopped(site, f"sent a reply in which {fault}")
    return arrays


def _stopped(site: str, cause: str) -> GliomaError:
    return GliomaError(f"The site {site} {cause}.")

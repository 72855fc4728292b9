"""The site's ClientApp: check the order, answer it, check the reply. Only codes leave on error."""

import traceback

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from glioma_client.site.handlers.table import HANDLERS
from glioma_client.site.home import Home, Membership
from glioma_client.site.state import RefusedError, Site
from glioma_common import wire
from glioma_common.arrays import Arrays, fault_in
from glioma_common.errors import GliomaError
from glioma_common.files import write_file
from glioma_common.requests import Deliver, Order, Survey
from glioma_common.version import VERSION, compatible, mismatch
from glioma_common.wire import Refusal


class SiteApp(ClientApp):
    def __init__(self, home: Home, membership: Membership) -> None:
        super().__init__()
        self.query()(self._reply)
        self._home, self._membership = home, membership
        self._site: Site | None = None
        self.failure: RefusedError | None = None
        self.complete = False

    def _reply(self, message: Message, context: Context) -> Message:
        try:
            return Message(wire.pack_arrays(self._answer(message.content)), reply_to=message)
        except RefusedError as error:
            self.failure = error
        except GliomaError as error:
            self.failure = RefusedError(Refusal.DATA, str(error))
        except Exception as error:
            details = self._home.study(self._membership) / "last-error.txt"
            write_file(details, traceback.format_exc(), private=True)
            self.failure = RefusedError(Refusal.FAILED, f"{error!r}. Details are in {details}.")
        return Message(Error(self.failure.code.value), reply_to=message)

    def _answer(self, content: RecordDict) -> Arrays:
        order, arrays = self._open(content)
        # The first survey begins a study, so it reads the cohort afresh.
        if not self._site or self._site.terms != order.terms or order.request == Survey():
            self._site = Site(self._home, self._membership, order.terms)
        reply = HANDLERS[type(order.request)](self._site, order.request, arrays)
        if fault := fault_in(reply, order.request.reply_layout(self._site.classes, arrays)):
            raise RefusedError(Refusal.BAD_REPLY, f"This site withheld its reply: {fault}.")
        self.complete = isinstance(order.request, Deliver)
        return reply

    def _open(self, content: RecordDict) -> tuple[Order, Arrays]:
        try:
            if not compatible(theirs := wire.version_of(content), VERSION):
                raise RefusedError(Refusal.VERSION, mismatch(coordinator=theirs, site=VERSION))
            order, arrays = wire.order_of(content), wire.arrays_of(content)
        except (KeyError, ValueError) as error:
            raise RefusedError(Refusal.BAD_REQUEST, f"The request is invalid: {error}") from None
        if order.terms.study != (joined := self._membership.coordinator.study):
            message = f"The request is for the study {order.terms.study!r}, not for {joined!r}."
            raise RefusedError(Refusal.BAD_REQUEST, message)
        if order.terms.task != (agreed := self._membership.task):
            raise RefusedError(
                Refusal.TASK,
                f"This site joined to predict {agreed}, but the study now predicts "
                f"{order.terms.task}. Ask for a new invite, and join again.",
            )
        return order, arrays

"""A request that this site does not answer."""

from glioma_common.errors import GliomaError
from glioma_common.wire import Refusal


class RefusedError(GliomaError):
    """The code goes to the coordinator. The message stays here."""

    def __init__(self, code: Refusal, message: str) -> None:
        super().__init__(message)
        self.code = code

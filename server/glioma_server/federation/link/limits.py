"""What the public port refuses before it reads a body."""

import time
from collections import deque

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Scope

from glioma_common.enrolment import ENROL_PATH

# Flower sends arrays in chunks of 5 MiB.
MOST_BYTES, MOST_BYTES_TO_ENROL = 8 * 2**20, 8 * 2**10
MOST_FAILURES_PER_MINUTE = 10
_MOST_REMEMBERED = 10_000


class Limits:
    def __init__(self) -> None:
        self._failures: deque[tuple[float, str]] = deque(maxlen=_MOST_REMEMBERED)

    def refusal(self, scope: Scope) -> Response | None:
        headers, enrols = Headers(scope=scope), scope["path"] == ENROL_PATH
        if "transfer-encoding" in headers:
            return Response(status_code=411)
        if int(headers.get("content-length", 0)) > (MOST_BYTES_TO_ENROL if enrols else MOST_BYTES):
            return Response(status_code=413)
        if enrols and self._recent_failures(scope) >= MOST_FAILURES_PER_MINUTE:
            message = "Too many attempts have failed from this address. Try again in a minute."
            return PlainTextResponse(message, status_code=429)
        return None

    def note_failure(self, scope: Scope) -> None:
        self._failures.append((time.monotonic(), scope["client"][0]))

    def _recent_failures(self, scope: Scope) -> int:
        while self._failures and self._failures[0][0] < time.monotonic() - 60:
            self._failures.popleft()
        return sum(host == scope["client"][0] for _, host in self._failures)

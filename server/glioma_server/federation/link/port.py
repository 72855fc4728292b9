"""The coordinator's only port: enrolment and the Fleet paths that a site needs, over TLS."""

import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request, Response
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router as fleet_router
from pydantic import ValidationError
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from glioma_common.enrolment import ENROL_PATH, Application
from glioma_common.errors import GliomaError
from glioma_server.federation.link.limits import Limits
from glioma_server.study.roster import EnrolmentError

_FLEET_CALLS = (
    "activate-node",
    "send-node-heartbeat",
    "pull-messages",
    "pull-object",
    "push-messages",
    "push-object",
)
PUBLIC_PATHS = {ENROL_PATH, *(f"/v1/fleet/{call}" for call in _FLEET_CALLS)}
# Each waiting site holds a thread, and the default is 40.
_THREADS = 1000


def public_app(state: LinkStateFactory, enrol: Callable[[Application], None]) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        yield

    app = FastAPI(
        lifespan=lifespan,
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
            Middleware(ProtobufTranslationMiddleware),
            Middleware(NodeAuthMiddleware),
        ],
    )
    app.state.linkstate_factory = state
    app.include_router(fleet_router)
    limits = Limits()

    # On the event loop, so that two applications cannot both spend one token.
    @app.post(ENROL_PATH)
    async def apply(request: Request) -> Response:
        try:
            enrol(Application.model_validate_json(await request.body()))
        except ValidationError:
            limits.note_failure(request.scope)
            return Response(status_code=400)
        except EnrolmentError as error:
            limits.note_failure(request.scope)
            return PlainTextResponse(str(error), status_code=403)
        return Response(status_code=204)

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        served: ASGIApp = app if scope["type"] == "lifespan" else Response(status_code=404)
        if scope.get("method") == "POST" and scope["path"] in PUBLIC_PATHS:
            served = limits.refusal(scope) or app
        await served(scope, receive, send)

    return gate


@contextmanager
def serving(app: ASGIApp, listener: socket.socket, tls: Path) -> Iterator[None]:
    # Without this, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        ssl_certfile=tls / "server.crt",
        ssl_keyfile=tls / "server.key",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise GliomaError(f"The certificate in {tls} cannot be loaded: {error}") from None
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()

"""The standard gRPC health service. `python -m glioma_common.health HOST:PORT` probes it."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# gRPC reads this at import. Otherwise it logs a page of its own beside our error.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from glioma_common.address import Address
from glioma_common.errors import GliomaError, UsageError
from glioma_common.terminal import run_command, say

_TIMEOUT_SECONDS = 5


@contextmanager
def serving_health(address: str) -> Iterator[None]:
    """Answer SERVING inside the block. That says the process lives, not that the study advances."""
    Address.parse(address)
    with ThreadPoolExecutor(max_workers=2) as workers:
        # By default gRPC shares a taken port, and one process would answer for another.
        server = grpc.server(workers, options=[("grpc.so_reuseport", 0)])
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
        try:
            server.add_insecure_port(address)
        except RuntimeError:
            raise GliomaError(
                f"The health service cannot listen on {address}: the port is taken, or the "
                "address is not this machine's. Give --health another."
            ) from None
        server.start()
        try:
            yield
        finally:
            server.stop(grace=None).wait()


def is_serving(address: str) -> bool:
    Address.parse(address)
    # A site's HTTPS_PROXY is for the coordinator, and gRPC would use it even for loopback.
    with grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        try:
            reply = check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError:
            return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)


def _probe() -> None:
    address = " ".join(sys.argv[1:])
    try:
        serving = is_serving(address)
    except UsageError as error:
        # Docker reserves a health check's exit code 2.
        raise GliomaError(str(error)) from None
    if not serving:
        raise GliomaError(f"Nothing is serving at {address}. Was `run` started with --health?")
    say("SERVING")


if __name__ == "__main__":
    run_command(_probe)

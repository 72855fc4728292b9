import os
import socket
import subprocess
import sys

import pytest

from glioma_common.errors import GliomaError, UsageError
from glioma_common.health import is_serving, serving_health
from support.proxy import Proxy


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def probe(address, **environment):
    command = [sys.executable, "-m", "glioma_common.health", address]
    return subprocess.run(command, env=os.environ | environment, capture_output=True).returncode


def test_the_probe_follows_the_service_and_ignores_proxies(address):
    with Proxy(refuse=403) as proxy, serving_health(address):
        assert probe(address, grpc_proxy=proxy.url, **proxy.environment) == 0
    assert not proxy.targets
    assert probe(address) == 1


def test_a_taken_port_is_an_error_until_it_is_given_up(address):
    with (
        serving_health(address),
        pytest.raises(GliomaError, match=f"cannot listen on {address}"),
        serving_health(address),
    ):
        pass
    with serving_health(address):
        assert is_serving(address)


@pytest.mark.parametrize("text", ["8081", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:99999"])
def test_a_wrong_address_is_explained(text):
    with pytest.raises(UsageError, match="HOST:PORT"), serving_health(text):
        pass

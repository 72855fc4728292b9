"""The connection check, against real TLS servers and a proxy on loopback."""

import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from glioma_client.check import knock
from glioma_client.check.connection import check_connection
from glioma_client.site import node
from glioma_client.site.tls import trust_only
from glioma_common.address import Address
from glioma_common.enrolment import Coordinator, Invite
from glioma_common.errors import GliomaError
from glioma_common.presets import new_plan
from glioma_common.schema import read_json
from glioma_server.federation.link.link import open_link
from glioma_server.study import certificates
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster
from support.proxy import Proxy

PLAN = new_plan({"preset": "quick"})
ALL_WELL = [(name, True) for name in ("proxy", "name", "port", "certificate", "clock")]
NAME = "study.invalid"


@pytest.fixture(autouse=True)
def closed_network(monkeypatch):
    """No proxy is inherited, and no name reaches a resolver."""
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def tls(tmp_path):
    def write(study="ours-1", host="127.0.0.1"):
        certificates.write_ca(tmp_path / study, study)
        certificates.write_server_certificate(tmp_path / study, Address(host, 1))
        return tmp_path / study

    return write


@pytest.fixture
def serve(stack):
    """Start a stand-in for the coordinator's port. `heard` has each request that it got."""

    def start(tls, clock_s=0, newest=ssl.TLSVersion.TLSv1_3):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.heard.append(f"{self.requestline}\n{self.headers}")
                self.send_response_only(404)
                self.send_header("Date", self.date_time_string(time.time() + clock_s))
                self.end_headers()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                self.send_response_only(200)
                self.end_headers()
                self.wfile.write(body)

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.heard = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.maximum_version = newest
        context.load_cert_chain(tls / "server.crt", tls / "server.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return start


@pytest.fixture
def behind(stack, monkeypatch):
    def start(**settings):
        proxy = stack.enter_context(Proxy(**settings))
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ann:hunter2@"))
        return proxy

    return start


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def invite(tls, port, host="127.0.0.1"):
    ca = (tls / "ca.crt").read_text()
    coordinator = Coordinator(study=tls.name, address=f"{host}:{port}", ca=ca)
    return Invite(coordinator=coordinator, site="north", token="the-token", task=PLAN.task)


def verdicts(invite):
    probes = check_connection(invite)
    assert "hunter2" not in str(probes)
    return [(probe.name, probe.ok) for probe in probes]


def fault(invite, name):
    probes = check_connection(invite)
    assert "hunter2" not in str(probes)
    (failed,) = [probe for probe in probes if not probe.ok]
    assert failed.name == name, failed
    return failed.message


def test_the_real_port_passes_and_no_token_is_spent(tmp_path, behind):
    with Address("127.0.0.1", 0).listen() as listener:
        address = Address("127.0.0.1", listener.getsockname()[1])
        folder = StudyFolder.create(tmp_path / "study", PLAN, address)
        (path,) = Roster(folder).invite(["north"])
        with open_link(folder, listener):
            assert verdicts(read_json(Invite, path)) == ALL_WELL
            proxy = behind()
            assert verdicts(read_json(Invite, path)) == ALL_WELL
    assert proxy.targets == [str(address)]
    assert not Roster(folder).members()["north"].token_used


def test_a_name_need_not_resolve_behind_a_proxy(tls, serve, behind):
    server = serve(ours := tls(host=NAME))
    assert "set HTTPS_PROXY" in fault(invite(ours, server.server_port, NAME), "name")
    behind(aliases=[NAME])
    assert verdicts(invite(ours, server.server_port, NAME)) == ALL_WELL
    (heard,) = server.heard
    assert "the-token" not in heard
    assert "authorization" not in heard.lower()


@pytest.mark.parametrize(
    ("no_proxy", "proxied"),
    [("127.0.0.1", False), ("*", False), ("a.invalid, 127.0.0.1", False), ("127.0.0.0/8", True)],
)
def test_it_reports_the_route_that_httpx_takes(tls, serve, behind, monkeypatch, no_proxy, proxied):
    server, proxy = serve(ours := tls()), behind()
    monkeypatch.setenv("NO_PROXY", no_proxy)
    probes = check_connection(invite(ours, server.server_port))
    assert all(probe.ok for probe in probes)
    assert bool(proxy.targets) == proxied == ("direct" not in probes[0].message)


def test_a_closed_port(tls, closed_port, behind):
    ours = invite(tls(), closed_port)
    assert "allow outbound TCP" in fault(ours, "port")
    behind()
    assert "The proxy cannot reach" in fault(ours, "port")


def test_a_silent_port(tls, monkeypatch):
    monkeypatch.setattr(knock, "_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "handshake" in fault(invite(tls(), silent.getsockname()[1]), "certificate")


@pytest.mark.parametrize(("status", "fix"), [(407, "USER:PASSWORD"), (403, "allow CONNECT")])
def test_a_proxy_that_refuses(tls, closed_port, behind, status, fix):
    behind(refuse=status)
    assert fix in fault(invite(tls(), closed_port), "proxy")


@pytest.mark.parametrize(
    "setting",
    [
        "http://ann:hunter2@127.0.0.1:{}",
        "ann:hunter2@proxy.invalid:{}",
        "http://ann:hunter2@proxy..invalid:{}",
        "socks5://ann:hunter2@127.0.0.1:{}",
        "http://ann:hunter2/x@127.0.0.1:{}",
        "http://hunter2:22#x@127.0.0.1:{}",
    ],
)
def test_a_wrong_proxy_setting_never_shows_the_password(tls, closed_port, monkeypatch, setting):
    monkeypatch.setenv("HTTPS_PROXY", setting.format(closed_port))
    assert "HTTPS_PROXY" in fault(invite(tls(), closed_port), "proxy")


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_inspection_is_named(tls, serve, behind, newest):
    inspector = serve(tls("Hospital Firewall"), newest=newest)
    behind()
    said = fault(invite(tls(), inspector.server_port), "certificate")
    assert "Hospital Firewall" in said
    assert "inspects TLS" in said
    assert "the-token" not in str(inspector.heard)


def test_another_study(tls, serve):
    said = fault(invite(tls(), serve(tls("theirs-2")).server_port), "certificate")
    assert "serves the study theirs-2, and this invite is for ours-1" in said


def test_a_wrong_host_name(tls, serve):
    server = serve(ours := tls(host=NAME))
    assert f"but for {NAME}" in fault(invite(ours, server.server_port), "certificate")


def test_an_expired_certificate(tls, serve, monkeypatch):
    monkeypatch.setattr(certificates, "_SERVER_DAYS", -0.5)
    server = serve(ours := tls())
    assert "has expired" in fault(invite(ours, server.server_port), "certificate")
    assert verdicts(invite(ours, server.server_port))[-1] == ("clock", True)


def test_a_damaged_ca(tls, closed_port):
    ((ours := tls()) / "ca.crt").write_text("damaged")
    assert "new invite" in fault(invite(ours, closed_port), "certificate")


def test_the_clock(tls, serve):
    ours = tls()
    assert "ahead of" in fault(invite(ours, serve(ours, clock_s=-6).server_port), "clock")
    assert "s behind" in fault(invite(ours, serve(ours, clock_s=320).server_port), "clock")
    assert verdicts(invite(ours, serve(ours, clock_s=280).server_port)) == ALL_WELL


def test_the_node_takes_the_proxy_and_no_ca_from_the_environment(tls, serve, behind, monkeypatch):
    inspector = serve(foreign := tls("Hospital Firewall"))
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(foreign / "ca.crt"))
    proxy, coordinator = behind(), invite(tls(), inspector.server_port).coordinator
    with pytest.raises(GliomaError, match="invite's CA"):
        node.serve(None, coordinator, ec.generate_private_key(ec.SECP256R1()), lambda: True)
    assert proxy.targets == [coordinator.address]


def test_it_needs_neither_torch_nor_flower():
    code = (
        "import sys, glioma_client.check.connection; assert not {'torch', 'flwr'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_proxy_delays_without_throttling(tls, serve, behind):
    coordinator = invite(ours := tls(), serve(ours).server_port).coordinator
    behind(delay_s=0.2)
    body, began = os.urandom(10_000_000), time.monotonic()
    url = f"https://{coordinator.address}"
    assert httpx.post(url, content=body, verify=trust_only(coordinator)).content == body
    # CONNECT, the handshake and the request. A delay for each chunk in turn would take 8 s.
    assert 0.6 <= time.monotonic() - began < 5


def test_an_outage_cuts_connections_and_ends(tls, serve, behind):
    ours = invite(folder := tls(), serve(folder).server_port)
    proxy = behind()
    with socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port), timeout=5) as tunnel:
        tunnel.sendall(f"CONNECT {ours.coordinator.address} HTTP/1.1\r\n\r\n".encode())
        assert b" 200 " in tunnel.recv(100)
        proxy.outage(60)
        assert tunnel.recv(100) == b""
    assert "cannot be used" in fault(ours, "proxy")
    proxy.outage(0)
    assert verdicts(ours) == ALL_WELL

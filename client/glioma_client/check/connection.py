"""Whether this machine can reach an invite's coordinator. The token is never sent."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import httpx
from cryptography import x509

from glioma_client.check.knock import Knock
from glioma_client.site.proxy import proxy_for
from glioma_client.site.tls import trust_only
from glioma_common.enrolment import Coordinator, Invite
from glioma_common.errors import GliomaError

# Flower refuses a signed time outside these.
_MOST_SECONDS_AHEAD, _MOST_SECONDS_BEHIND = 5, 305
# OpenSSL's verification codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME, _WRONG_IP = 9, 10, 62, 64
_STUDY_CA = re.compile(r"CN=CA of ([a-z0-9-]+)")
_ASK_IF_RUNNING = "Ask whether `glioma-server run` has been started"


@dataclass(frozen=True)
class Probe:
    name: str
    ok: bool
    message: str


def check_connection(invite: Invite) -> list[Probe]:
    """Proxy, name, port, certificate and clock, less those that a failure puts out of reach."""
    return list(_probes(invite.coordinator))


def _probes(coordinator: Coordinator) -> Iterator[Probe]:
    address = coordinator.address
    try:
        url = httpx.URL(f"https://{address}/")
    except httpx.InvalidURL:
        yield Probe("name", False, f"{address} is not an address. Ask for a new invite.")
        return
    try:
        proxy = proxy_for(url)
    except GliomaError as error:
        yield Probe("proxy", False, str(error))
        return
    try:
        trust = trust_only(coordinator)
    except GliomaError as error:
        yield Probe("certificate", False, str(error))
        return

    if proxy:
        knock = Knock.to(url, trust, proxy)
        route = _through_proxy(knock, proxy, address)
    else:
        yield Probe("proxy", True, f"None applies to {url.host}: the connection is direct.")
        yield (name := _name(url.host))
        if not name.ok:
            return
        knock = Knock.to(url, trust, None)
        route = [_direct(knock, address)]
    yield from route
    if not knock.reached_port:
        return

    if knock.certificate:
        until = f"{knock.certificate.not_valid_after_utc:%Y-%m-%d}"
        yield Probe("certificate", True, f"Issued by this study's CA, and valid until {until}.")
        yield _clock(knock, address)
        return
    # A refused certificate is not handed over, so look again. Nothing seen there is trusted.
    look = Knock.to(url, False, proxy)
    yield Probe("certificate", False, _certificate_fault(knock, look.certificate, coordinator))
    if look.response and knock.verify_code in (_NOT_YET_VALID, _EXPIRED):
        yield _clock(look, address)


def _name(host: str) -> Probe:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        return Probe(
            "name",
            False,
            f"{host} cannot be looked up ({error}). If this hospital reaches the internet through "
            "a proxy, set HTTPS_PROXY. Otherwise ask the coordinator whether the name is right.",
        )
    return Probe("name", True, f"{host} is at {found[0][4][0]}.")


def _direct(knock: Knock, address: str) -> Probe:
    if knock.reached_port:
        return Probe("port", True, f"{address} accepts connections.")
    return Probe(
        "port",
        False,
        f"{address} cannot be reached ({knock.error}). {_ASK_IF_RUNNING}. If it has, ask your "
        "network team to allow outbound TCP to that address, or set HTTPS_PROXY.",
    )


def _through_proxy(knock: Knock, proxy: httpx.URL, address: str) -> list[Probe]:
    the_proxy = f"The proxy {proxy.netloc.decode()}"
    answers = Probe("proxy", True, f"{the_proxy} answers.")
    if knock.reached_port:
        return [
            answers,
            Probe("name", True, "The proxy looks it up."),
            Probe("port", True, f"{address} accepts connections from the proxy."),
        ]
    status = str(knock.error)[:3] if isinstance(knock.error, httpx.ProxyError) else ""
    asked = "http11.receive_response_headers.started" in knock.steps
    if status.startswith("5") or (asked and isinstance(knock.error, httpx.TimeoutException)):
        fault = (
            f"The proxy cannot reach {address} ({f'HTTP {status}' if status else 'timed out'}). "
            f"{_ASK_IF_RUNNING}, and whether the name is right. If so, ask your network team to "
            "let the proxy connect to it."
        )
        return [answers, Probe("port", False, fault)]
    if status == "407":
        fault = (
            "wants a valid user name and password (HTTP 407). Set HTTPS_PROXY to "
            "http://USER:PASSWORD@HOST:PORT. If it takes only NTLM or Kerberos, ask your network "
            f"team to let this machine reach {address} without logging in."
        )
    elif status:
        fault = (
            f"refuses to connect to {address} (HTTP {status}). Ask your network team to allow "
            "CONNECT to that host and port: many proxies allow only port 443."
        )
    else:
        fault = (
            f"cannot be used ({knock.error}). Correct HTTPS_PROXY, which usually starts with "
            "http://, or add the coordinator's name to NO_PROXY if no proxy is needed."
        )
    return [Probe("proxy", False, f"{the_proxy} {fault}")]


def _certificate_fault(
    knock: Knock, shown: x509.Certificate | None, coordinator: Coordinator
) -> str:
    address = coordinator.address
    if not shown:
        return (
            f"{address} does not complete a TLS handshake ({knock.error}). {_ASK_IF_RUNNING} on "
            "that port. If it has, ask your network team whether a firewall cuts the connection."
        )
    issuer = shown.issuer.rfc4514_string()
    if shown.issuer != x509.load_pem_x509_certificate(coordinator.ca.encode()).subject:
        if other := _STUDY_CA.fullmatch(issuer):
            return (
                f"{address} serves the study {other[1]}, and this invite is for "
                f"{coordinator.study}. Ask the coordinator for the right invite."
            )
        return (
            f"The certificate was issued by {issuer!r}, not by the study's CA. If that is your "
            f"hospital's, it inspects TLS: ask your network team to exempt {address}. Otherwise "
            "tell the coordinator that another server answers there: TLS must end at its own."
        )
    if knock.verify_code in (_NOT_YET_VALID, _EXPIRED):
        return (
            f"The certificate {'has expired' if knock.verify_code == _EXPIRED else 'is too new'}: "
            f"it is valid from {shown.not_valid_before_utc:%Y-%m-%d} to "
            f"{shown.not_valid_after_utc:%Y-%m-%d}, and this machine's date is "
            f"{time.strftime('%Y-%m-%d')}. If that date is right, ask the coordinator to run "
            "`glioma-server renew`."
        )
    if knock.verify_code in (_WRONG_NAME, _WRONG_IP):
        return (
            f"The certificate is this study's, but for {_hosts(shown)}, and the invite names "
            f"{address}. Ask the coordinator for an invite with the certificate's host name."
        )
    return (
        f"The certificate names this study's CA, but the handshake fails ({knock.error}). Ask "
        f"your network team to exempt {address} from TLS inspection, or ask for a new invite."
    )


def _hosts(certificate: x509.Certificate) -> str:
    with suppress(x509.ExtensionNotFound):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return ", ".join(str(name.value) for name in names.value)
    return "no host"


def _clock(knock: Knock, address: str) -> Probe:
    date = knock.response.headers.get("date", "") if knock.response else ""
    try:
        ahead = knock.ended - parsedate_to_datetime(date).timestamp()
    except ValueError:
        cause = knock.error or "no Date header"
        return Probe("clock", False, f"{address} did not tell its time ({cause}). Check again.")
    # The header lags by up to 2 s. Both limits err towards failing a clock that is on the edge.
    if 2 - _MOST_SECONDS_BEHIND < ahead < _MOST_SECONDS_AHEAD:
        return Probe("clock", True, "Close enough to the coordinator's.")
    return Probe(
        "clock",
        False,
        f"This machine's clock is about {abs(ahead - 1):.0f} s "
        f"{'ahead of' if ahead > 0 else 'behind'} the coordinator's, which reads {date}. It must "
        "be less than 5 s ahead and 5 minutes behind. Turn on time synchronisation (on Linux, "
        "`timedatectl set-ntp true`) on whichever machine is wrong.",
    )

"""Trading an invite's one-time token for a place in the study."""

import time
from pathlib import Path

import httpx

from glioma_client.site.home import Home, Membership
from glioma_client.site.tls import refuse_bad_certificate, trust_only
from glioma_common.enrolment import ENROL_PATH, Application, Invite, public_pem
from glioma_common.errors import GliomaError
from glioma_common.terminal import say
from glioma_common.version import VERSION

_PATIENCE_SECONDS = 30


def join_study(home: Home, invite: Invite, data: Path) -> Membership:
    application = Application(
        site=invite.site,
        token=invite.token,
        public_key=public_pem(home.key().public_key()),
        version=VERSION,
    )
    response = _apply(invite, application)
    if response.status_code == httpx.codes.FORBIDDEN:
        raise GliomaError(f"The coordinator refused this site. {response.text[:500]}")
    if not response.is_success:
        raise GliomaError(
            f"{invite.coordinator.address} answered HTTP {response.status_code}. Check that the "
            f"coordinator runs the same version of glioma-federation as this site ({VERSION})."
        )
    membership = Membership(
        coordinator=invite.coordinator, site=invite.site, task=invite.task, data=data.absolute()
    )
    home.remember(membership)
    return membership


def _apply(invite: Invite, application: Application) -> httpx.Response:
    address = invite.coordinator.address
    deadline, told = time.monotonic() + _PATIENCE_SECONDS, False
    with httpx.Client(verify=trust_only(invite.coordinator), timeout=15) as client:
        while True:
            try:
                return client.post(f"https://{address}{ENROL_PATH}", json=application.model_dump())
            except httpx.TransportError as error:
                refuse_bad_certificate(error, invite.coordinator)
                if time.monotonic() > deadline:
                    raise GliomaError(
                        f"No coordinator answers at {address} ({error}). Ask whether "
                        "`glioma-server run` has been started, then join with the same invite."
                    ) from None
            if not told:
                say(f"Waiting for the coordinator at {address}")
                told = True
            time.sleep(0.5)

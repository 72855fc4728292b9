"""The invite, and the one exchange in which a site trades its token for a place in the study."""

from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pydantic import Field, StringConstraints

from glioma_common.schema import Stored, Strict
from glioma_common.tasks import Task

ENROL_PATH = "/v1/enrol"
SITE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


class Coordinator(Strict):
    """How a site reaches a study and recognises it."""

    study: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]{1,80}$")]
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d{1,5}$")]
    ca: str


class Invite(Stored):
    coordinator: Coordinator
    site: Annotated[str, StringConstraints(pattern=SITE_NAME)]
    token: str | None
    """None for a site whose key the coordinator has from an earlier study."""
    task: Task


class Application(Strict):
    site: Annotated[str, StringConstraints(pattern=SITE_NAME)]
    token: str = Field(max_length=200)
    public_key: str = Field(max_length=2000)
    version: str = Field(max_length=50)


def public_pem(key: EllipticCurvePublicKey) -> str:
    """Flower knows a node by exactly these bytes."""
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

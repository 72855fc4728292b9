"""A CA for each study, and the coordinator's certificate from it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from glioma_common.address import Address
from glioma_common.files import write_file

_CA_DAYS, _SERVER_DAYS = 3650, 825


def write_ca(folder: Path, study: str) -> None:
    key, name = ec.generate_private_key(ec.SECP256R1()), _named(f"CA of {study}"[:64])
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    draft = (
        _draft(name, key, name, _CA_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    _write_key(folder / "ca.key", key)
    _sign(folder / "ca.crt", draft, key)


def write_server_certificate(folder: Path, address: Address) -> None:
    """From the study's CA, which is all that sites trust, so they notice no renewal."""
    # The key stays, so that a crash cannot leave a certificate beside the wrong one.
    if not (folder / "server.key").exists():
        _write_key(folder / "server.key", ec.generate_private_key(ec.SECP256R1()))
    ca = x509.load_pem_x509_certificate((folder / "ca.crt").read_bytes())
    host = x509.IPAddress(address.ip) if address.ip else x509.DNSName(address.host)
    draft = (
        _draft(_named("Coordinator"), _read_key(folder / "server.key"), ca.subject, _SERVER_DAYS)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    _sign(folder / "server.crt", draft, _read_key(folder / "ca.key"))


def server_expiry(folder: Path) -> datetime:
    return x509.load_pem_x509_certificate((folder / "server.crt").read_bytes()).not_valid_after_utc


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=subject,
        issuer_name=issuer,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _sign(path: Path, draft: x509.CertificateBuilder, ca_key: ec.EllipticCurvePrivateKey) -> None:
    authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    certificate = draft.add_extension(authority, critical=False).sign(ca_key, hashes.SHA256())
    write_file(path, certificate.public_bytes(Encoding.PEM))


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_file(path, pem, private=True)


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = load_pem_private_key(path.read_bytes(), password=None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key

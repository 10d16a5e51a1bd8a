"""The certificate that Tenon makes for its expander."""

import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from tenon.model.errors import InvalidInput
from tenon.server.rpc.certificates import PemFile, TlsFiles

# Cluster Autoscaler reads the certificate once, so it has to outlast any pod.
_LIFETIME = timedelta(days=3650)


def ensure_certificate(chain: PemFile, key: PemFile, host: str) -> tuple[bytes, bytes]:
    """The key and the certificate. Those in the files are kept if they still serve."""
    files = TlsFiles(chain, key, chain)
    with suppress(InvalidInput, x509.ExtensionNotFound):
        certificate, private, _ = content = files.read()
        files.check(*content)
        extensions = x509.load_pem_x509_certificate(certificate).extensions
        if _name(host) in list(extensions.get_extension_for_class(x509.SubjectAlternativeName).value):
            return private, certificate
    private, certificate = _issue(host)
    # The key first, so that a certificate which anyone has read never lacks it.
    _write(key, private, 0o600)
    _write(chain, certificate, 0o644)
    return private, certificate


def _name(host: str) -> x509.GeneralName:
    return x509.DNSName(host) if host == "localhost" else x509.IPAddress(ip_address(host))


def _issue(host: str) -> tuple[bytes, bytes]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tenon-expander")])
    hosts = dict.fromkeys([host, "localhost", "127.0.0.1", "::1"])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private, certificate.public_bytes(Encoding.PEM)


def _write(file: PemFile, content: bytes, mode: int) -> None:
    """A reader sees all of it or none."""
    path = Path(file.path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            draft.chmod(mode)
            os.replace(draft, path)
    except OSError as error:
        raise file.fault(f"cannot be written: {error.strerror}") from None

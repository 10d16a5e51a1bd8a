"""Certificates and keys from PEM files, checked so that a fault is told by flag and file."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tenon.model.errors import InvalidInput

_MOST_BYTES = 1 << 20


class PemFile(NamedTuple):
    flag: str
    path: str

    def read(self) -> bytes:
        # The path is shown in errors, so it must not be the key itself.
        if "-----" in self.path or len(self.path) > 255:
            raise InvalidInput("takes the path of a file, not its content", field=self.flag)
        try:
            with open(self.path, "rb") as stream:
                return stream.read(_MOST_BYTES)
        except OSError as error:
            raise self.fault(f"cannot be read: {error.strerror}") from None

    def fault(self, problem: str) -> InvalidInput:
        return InvalidInput(problem, file=self.path, field=self.flag)


@dataclass(frozen=True)
class TlsFiles:
    """One end's certificate chain and key, and the authorities that it trusts to sign the other end's."""

    chain: PemFile
    key: PemFile
    authorities: PemFile

    def __post_init__(self) -> None:
        if missing := [file.flag for file in (self.chain, self.key, self.authorities) if not file.path]:
            raise InvalidInput(f"mutual TLS also needs {' and '.join(missing)}")

    def read(self) -> tuple[bytes, bytes, bytes]:
        return self.chain.read(), self.key.read(), self.authorities.read()

    def check(self, chain: bytes, key: bytes, authorities: bytes) -> datetime:
        """When the certificate expires."""
        certificate = _certificates(self.chain, chain)[0]
        _certificates(self.authorities, authorities)
        try:
            private = load_pem_private_key(key, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise self.key.fault("is not a PEM private key without a password") from None
        if not isinstance(private, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
            raise self.key.fault("must be an RSA or ECDSA key")
        if private.public_key() != certificate.public_key():
            raise self.key.fault(f"is not the key of {self.chain.path}")
        if (expiry := certificate.not_valid_after_utc) < datetime.now(UTC):
            raise self.chain.fault(f"expired on {expiry:%Y-%m-%d}")
        return expiry


def _certificates(file: PemFile, content: bytes) -> list[x509.Certificate]:
    try:
        certificates = x509.load_pem_x509_certificates(content)
        certificates[0].public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise file.fault("holds no usable PEM certificate") from None
    # The parser passes over a last certificate that is only half written.
    if content.count(b"-----BEGIN CERTIFICATE") != len(certificates):
        raise file.fault("ends in the middle of a certificate")
    return certificates

"""The webhook's certificate. It signs itself, so there is no authority's key to guard."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=90)
_SKEW = timedelta(hours=1)
"""How far an API server's clock may be behind."""
_PEM = serialization.Encoding.PEM


class KeyPair(NamedTuple):
    """A certificate and its private key, both in PEM."""

    certificate: bytes
    key: bytes


def issue(host: str, now: datetime) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    # The host may be longer than a common name's 64 characters.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "berth-webhook")])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - _SKEW, now + LIFETIME
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(certificate.public_bytes(_PEM), private)


def time_left(pair: KeyPair, host: str, now: datetime) -> timedelta:
    """How long the pair stays valid for the host. It is zero if the pair is unusable for any reason."""
    try:
        certificate = x509.load_pem_x509_certificate(pair.certificate)
        key = serialization.load_pem_private_key(pair.key, None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        usable = key.public_key() == certificate.public_key() and x509.DNSName(host) in names
    except (TypeError, ValueError, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return timedelta()
    if not usable or now < certificate.not_valid_before_utc:
        return timedelta()
    return max(certificate.not_valid_after_utc - now, timedelta())

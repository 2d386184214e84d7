"""The certificate authority of an install that names none. Each pair is the data of a kubernetes.io/tls Secret."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Pair = Mapping[str, bytes]

AUTHORITY_LIFE, CERTIFICATE_LIFE = timedelta(days=3650), timedelta(days=90)
RENEW_BEFORE = timedelta(days=30)
_CLOCK_SKEW = timedelta(hours=1)


def new_authority(now: datetime) -> Pair:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name("evalplane authority")
    usage = x509.KeyUsage(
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
        _draft(name, name, key, now, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _pair(draft.sign(key, hashes.SHA256()), key)


def new_certificate(authority: Pair, hosts: Sequence[str], now: datetime) -> Pair:
    signer = serialization.load_pem_private_key(authority["tls.key"], None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise ValueError("the authority's key is not one that the operator made")
    key = ec.generate_private_key(ec.SECP256R1())
    draft = (
        _draft(_name("evalplane"), _certificate(authority).subject, key, now, CERTIFICATE_LIFE)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return {**_pair(draft.sign(signer, hashes.SHA256()), key), "ca.crt": authority["tls.crt"]}


def is_due(pair: Pair, now: datetime) -> bool:
    return _certificate(pair).not_valid_after_utc - now < RENEW_BEFORE


def hosts_of(pair: Pair) -> list[str]:
    names = _certificate(pair).extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return names.get_values_for_type(x509.DNSName)


def _certificate(pair: Pair) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pair["tls.crt"])


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    serial, public = x509.random_serial_number(), key.public_key()
    draft = x509.CertificateBuilder(issuer, subject, public, serial, now - _CLOCK_SKEW, now + life)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"tls.crt": certificate.public_bytes(pem), "tls.key": private}

"""A statement in a DSSE envelope, signed and checked with keys in PEM files."""

import json
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey

from evalplane.api.documents import read_bytes
from evalplane.api.errors import InputError
from evalplane.results.attestation.statement import Statement

PAYLOAD_TYPE = "application/vnd.in-toto+json"
MAX_BYTES = 2**20


class NotVerified(InputError):
    """The weights may not be served."""

    exit_status = 1


def read_private_key(path: Path) -> CryptoSigner:
    pem = read_bytes(path, MAX_BYTES)
    try:
        return CryptoSigner(load_pem_private_key(pem, password=None))
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        fix = "`openssl genpkey -algorithm ed25519` makes one."
        raise InputError(f"--key: {path} is not a private key in PEM with no password. {fix}") from error


def read_public_key(path: Path) -> SSlibKey:
    pem = read_bytes(path, MAX_BYTES)
    try:
        return SSlibKey.from_crypto(load_pem_public_key(pem))
    except (ValueError, UnsupportedAlgorithm) as error:
        fix = "`openssl pkey -pubout` makes one from the private key."
        raise InputError(f"--key: {path} is not a public key in PEM. {fix}") from error


def signed(statement: Statement, signer: CryptoSigner) -> bytes:
    envelope = Envelope(json.dumps(statement.document()).encode(), PAYLOAD_TYPE, {})
    envelope.sign(signer)
    return json.dumps(envelope.to_dict()).encode() + b"\n"


def opened(raw: bytes, keys: list[SSlibKey], origin: str) -> Statement:
    """The statement, if one of the keys signed it."""
    try:
        envelope = Envelope.from_dict(json.loads(raw))
        envelope.verify(list(keys), threshold=1)
        if envelope.payload_type != PAYLOAD_TYPE:
            raise ValueError(envelope.payload_type)
        return Statement.decode(envelope.payload)
    except VerificationError:
        raise NotVerified(f"{origin} was signed with another key, or has been changed since.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, FormatError) as error:
        raise NotVerified(f"{origin} is not an attestation. `evalplane sign` writes one.") from error

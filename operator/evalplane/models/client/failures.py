"""The ways in which a request fails, and which of them are worth another try."""

import email.utils
import math
import time
from contextlib import suppress
from datetime import UTC
from enum import Enum, auto

import aiohttp
import pydantic_core

from evalplane.api.errors import Reason
from evalplane.api.redaction import redact
from evalplane.models.client.wire import Response

_EXCERPT = 400


class GaveUp(Exception):
    """This question gets no answer, though others may."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Rejected(Exception):
    """The server refuses the request as it stands, so sending it again would not help."""

    def __init__(self, status: int, url: str, said: str) -> None:
        super().__init__(f"{url} answered {status}: {said}")
        self.status = status
        self.url = url
        self.said = said


class Kind(Enum):
    UNREACHABLE = auto()  # the request never left
    THROTTLED = auto()
    DROPPED = auto()  # the connection broke, or a gateway says that the model is away
    BUSY = auto()
    HUNG = auto()
    FAILED = auto()


class Setback(Exception):
    """A failure that may pass."""

    def __init__(self, kind: Kind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


def from_status(response: Response | aiohttp.ClientResponse, raw: bytes) -> Setback | Rejected:
    status, said = response.status, excerpt(raw)
    out_of_credit = b"insufficient_quota" in raw
    if out_of_credit or status == 501 or (status < 500 and status not in (408, 409, 425, 429)):
        return Rejected(402 if out_of_credit else status, str(response.url.with_query(None)), said)
    kind = {429: Kind.THROTTLED, 502: Kind.DROPPED, 503: Kind.BUSY, 504: Kind.DROPPED}.get(status, Kind.FAILED)
    return Setback(kind, f"HTTP {status}: {said}", retry_after(response.headers.get("Retry-After", "")))


def from_error(error: aiohttp.ClientError | TimeoutError) -> Setback:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its text holds the proxy's URL, password included
        return Setback(Kind.UNREACHABLE, f"the proxy answered {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Setback(Kind.UNREACHABLE, redact(f"no connection to {error.host}:{error.port} ({error.os_error})"))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Setback(Kind.UNREACHABLE, "connecting timed out")
    if isinstance(error, aiohttp.ClientError):
        return Setback(Kind.DROPPED, f"the connection broke before the reply was whole ({type(error).__name__})")
    return Setback(Kind.HUNG, "no reply came in time (model.requestTimeout sets the limit)")


def excerpt(raw: bytes) -> str:
    """The message of an error reply, or the start of whatever else it is, with no credential in it."""
    said: object = raw.decode(errors="replace")
    with suppress(ValueError):
        found = pydantic_core.from_json(raw)
        for name in ("error", "detail", "message"):
            if isinstance(found, dict) and name in found:
                said = found = found[name]
    return " ".join(redact(str(said)).split())[:_EXCERPT] or "(an empty reply)"


def retry_after(header: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, seconds) if math.isfinite(seconds := float(header)) else None
    with suppress(ValueError):
        date = email.utils.parsedate_to_datetime(header)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None

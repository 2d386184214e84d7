"""The ways in which a request fails, and which of them are worth another try."""

import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto

import aiohttp
import pydantic_core

from evalplane.api.errors import Reason
from evalplane.api.redaction import redact
from evalplane.net.retry_after import retry_after
from evalplane.net.transport import HttpResponse, ReplyTooLargeError

FILTERED = "The service's content filter withheld the answer."
_EXCERPT = 400


class RequestFailedError(Exception):
    """This question gets no answer, though others may."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class RejectionCause(Enum):
    """Why a request is refused, where services do not agree on a status for it."""

    BAD_KEY = auto()
    NO_CREDIT = auto()
    DAILY_QUOTA = auto()
    OVER_TOKEN_RATE = auto()  # this one request has more tokens than the key may use in a minute
    FILTERED = auto()
    WEB_PAGE = auto()


class RejectedError(Exception):
    """The server refuses the request as it stands, so sending it again would not help."""

    def __init__(
        self, status: int, url: str, said: str, cause: RejectionCause | None = None, code: str = "", param: str = ""
    ) -> None:
        """`code` and `param` are the fields of that name in OpenAI's error object."""
        super().__init__(f"{url} answered {status}: {said}")
        self.status = status
        self.url = url
        self.said = said
        self.cause = cause
        self.code = code
        self.param = param


class FailureKind(Enum):
    UNREACHABLE = auto()  # the request never left
    THROTTLED = auto()
    DROPPED = auto()  # the connection broke, or a gateway says that the model is away
    BUSY = auto()
    HUNG = auto()
    FAILED = auto()


class RetryableError(Exception):
    """A failure that may pass."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


# The first row that has the reply's status, and whose pattern is in its body, gives the cause.
_CAUSES = (
    ((401,), rb"", RejectionCause.BAD_KEY),
    ((400,), rb"API key (not valid|expired)|API_KEY_INVALID", RejectionCause.BAD_KEY),  # Gemini
    ((400, 403, 429), rb"insufficient_quota|credit balance is too low", RejectionCause.NO_CREDIT),  # OpenAI, Anthropic
    ((402,), rb"", RejectionCause.NO_CREDIT),
    ((429,), rb'"quotaId":\s*"[^"]*PerDay', RejectionCause.DAILY_QUOTA),  # Gemini
    ((413, 429), rb"Request too large for .{0,300}tokens per", RejectionCause.OVER_TOKEN_RATE),  # OpenAI
    ((400,), rb'"code":\s*"content_(filter|policy_violation)"', RejectionCause.FILTERED),  # Azure, OpenAI
    ((403,), rb'"flagged_input"|input was flagged', RejectionCause.FILTERED),  # OpenRouter
)
_KINDS = {402: FailureKind.THROTTLED, 429: FailureKind.THROTTLED, 502: FailureKind.DROPPED, 504: FailureKind.DROPPED}
_KINDS |= {503: FailureKind.BUSY, 529: FailureKind.BUSY}
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"([\d.]+)s"')


def from_status(response: HttpResponse | aiohttp.ClientResponse, raw: bytes) -> RetryableError | RejectedError:
    status, pause = response.status, _pause(response.headers, raw)
    cause = next((cause for statuses, sign, cause in _CAUSES if status in statuses and re.search(sign, raw)), None)
    may_pass = not cause and (status in (408, 409, 425, 429) or (status >= 500 and status != 501))
    # A 402 with a pause says that requests in flight hold the rest of the credit.
    if may_pass or (status == 402 and pause is not None):
        return RetryableError(_KINDS.get(status, FailureKind.FAILED), f"HTTP {status}: {excerpt(raw)}", pause)
    error = _error_in(raw)
    code, param = (str(error.get(name) or "") if isinstance(error, dict) else "" for name in ("code", "param"))
    return RejectedError(status, str(response.url.with_query(None)), excerpt(raw), cause, code, param)


def from_error(error: aiohttp.ClientError | TimeoutError) -> RetryableError:
    if isinstance(error, ReplyTooLargeError):
        return RetryableError(FailureKind.FAILED, str(error))
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its text holds the proxy's URL, password included
        return RetryableError(FailureKind.UNREACHABLE, f"the proxy answered {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return RetryableError(
            FailureKind.UNREACHABLE, redact(f"no connection to {error.host}:{error.port} ({error.os_error})")
        )
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return RetryableError(FailureKind.UNREACHABLE, "connecting timed out")
    if isinstance(error, aiohttp.ClientError):
        return RetryableError(
            FailureKind.DROPPED, f"the connection broke before the reply was whole ({type(error).__name__})"
        )
    return RetryableError(FailureKind.HUNG, "no reply came in time (model.requestTimeout sets the limit)")


def excerpt(raw: bytes) -> str:
    """The message of an error reply, or the start of whatever else it is, with no credential in it."""
    said = _error_in(raw)
    for name in ("detail", "message"):
        if isinstance(said, dict) and name in said:
            said = said[name]
    return " ".join(redact(str(said)).split())[:_EXCERPT] or "(an empty reply)"


def _error_in(raw: bytes) -> object:
    """The reply's error object, or its text if it has none."""
    with suppress(ValueError):
        match pydantic_core.from_json(raw):
            case {"error": error} | [{"error": error}, *_]:  # Gemini's is in a list.
                return error
            case {"detail": _} | {"message": _} as error:
                return error
    return raw.decode(errors="replace")


def _pause(headers: Mapping[str, str], raw: bytes) -> float | None:
    """The seconds that a reply asks the client to wait."""
    if milliseconds := retry_after(headers.get("retry-after-ms", "")):
        return milliseconds / 1000
    in_body = _RETRY_DELAY.search(raw)
    return retry_after(headers.get("Retry-After") or (in_body[1].decode() if in_body else ""))

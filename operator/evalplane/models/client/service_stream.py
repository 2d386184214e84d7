"""Finding the answer in a service's streamed reply."""

import json
from contextlib import suppress
from typing import Any

from evalplane.api.errors import Reason
from evalplane.api.paths import follow
from evalplane.api.redaction import redact
from evalplane.api.service import StreamSpec
from evalplane.models.client.failures import FailureKind, RequestFailedError, RetryableError
from evalplane.net.event_stream import EventStream, ServerEvent

_DONE = "[DONE]"


def check_whole(events: EventStream, spec: StreamSpec) -> None:
    """The status is sent before the answer is made, so a failure shows only in the events."""
    for event in events:
        document = None
        if spec.data == "json":
            with suppress(ValueError):
                document = json.loads(event.data)
        if event.name == "error" or (
            isinstance(document, dict) and (document.get("error") or document.get("type") == "error")
        ):
            raise RetryableError(FailureKind.FAILED, f"the stream has an error: {redact(event.data)[:400]}")
    if spec.end and not any(spec.end in event for event in events):
        raise RetryableError(FailureKind.FAILED, f"the stream stopped before {spec.end!r} (service.stream.end)")


def values_at(events: EventStream, path: str, spec: StreamSpec, *, is_answer: bool) -> list[Any]:
    """What each event has at a path. Raises ValueError, as `follow` does, if none has anything."""
    as_text = is_answer and spec.data == "text"
    found, problems = [], []
    for event in events:
        is_named = is_answer and spec.event is not None
        if event.data in (_DONE, spec.end) or (is_named and event.name != spec.event):
            continue
        if as_text and event.name != (spec.event or "message"):
            continue
        try:
            value = follow(event.data if as_text else _document(event, must_be_json=is_answer, spec=spec), path)
        except ValueError as error:
            problems.append(str(error))
        else:
            found += [] if value is None else [value]
    if not found:
        names = ", ".join(sorted({event.name[:40] for event in events})[:10]) or "none"
        raise ValueError(f"no event has a value there (the events: {names}){''.join(f'; {p}' for p in problems[:1])}")
    return found


def _document(event: ServerEvent, spec: StreamSpec, *, must_be_json: bool) -> Any:
    """A ping may be plain text. To pass over an event that may hold a piece of the answer would change the answer."""
    try:
        return json.loads(event.data)
    except ValueError:
        if must_be_json and event.data.strip() and event.name == (spec.event or "message"):
            message = "An event of the stream is not JSON. If its data is plain text, set service.stream.data to text."
            raise RequestFailedError(Reason.REQUEST_FAILED, message) from None
        raise ValueError("an event is not JSON") from None

"""The calls of a model among OpenTelemetry's spans, by the GenAI conventions or OpenInference's.

A file holds OTLP's JSON, as the Collector writes it, or a span in each row, as the console exporter prints them.
"""

import base64
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalplane.data.cells import structured
from evalplane.data.logs.calls import REQUEST_COLUMNS, RESPONSE_COLUMNS, Call
from evalplane.data.logs.messages import Message, chat_messages, chat_tools, system_messages
from evalplane.data.table import Row, RowTable, bad_data

log = logging.getLogger(__name__)

_OPERATIONS = ("chat", "text_completion", "generate_content")
_KIND = "openinference.span.kind"
_REDACTED = "__REDACTED__"
_TO_CAPTURE = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the application."
_TO_REVEAL = "Unset OPENINFERENCE_HIDE_{0}S, OPENINFERENCE_HIDE_{0}_MESSAGES and OPENINFERENCE_HIDE_{0}_TEXT."
_CONVENTIONS = re.compile(r"(gen_ai|openinference|llm|input|output|openai|anthropic|server|error|exception)\.")
_NOT_COLUMNS = {*REQUEST_COLUMNS, *RESPONSE_COLUMNS, "id", "prompt", "question", "user_input", "turns", "error"}
"""An application's attributes of these names would be taken for the conversation's own."""
_RENAMED = {
    "gen_ai.request.model": "model",
    "llm.model_name": "model",
    "gen_ai.conversation.id": "session_id",
    "session.id": "session_id",
    "user.id": "user_id",
}


@dataclass(frozen=True)
class Span:
    number: int
    trace: str
    id: str
    parent: str
    attributes: Row
    error: str | None

    @property
    def is_call(self) -> bool:
        return self.attributes.get("gen_ai.operation.name") in _OPERATIONS or self.attributes.get(_KIND) == "LLM"


def is_span(row: Row) -> bool:
    return "resourceSpans" in row or ("attributes" in row and not {"context", "traceId", "trace_id"}.isdisjoint(row))


def calls_in_spans(table: RowTable) -> list[Call]:
    spans: dict[tuple[str, str], Span] = {}  # An exporter that retries sends a span twice.
    for index, row in enumerate(table.rows):
        try:
            spans |= {(span.trace, span.id or str(index)): span for span in _spans(row, table.numbers[index])}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise bad_data(table.place(index), "this is no span, in OTLP's JSON or as the console prints it.") from None
    calls, hidden = [], []
    for span in _of_a_model(spans):
        place = f"{table.origin}, {table.unit} {span.number}"
        try:
            call = _call(span, spans)
        except ValueError as error:
            raise bad_data(place, f"the span {span.id} cannot be read: {error}.") from None
        if fix := _why_hidden(span):
            hidden.append((place, fix))
        else:
            calls.append(call)
    if hidden:  # With only its text hidden, a conversation would seem to have stopped at a tool call.
        calls = [call for call in calls if not any("tool_calls" in last for last in call.messages[-1:])]
    if hidden and not calls:
        raise bad_data(table.origin, f"its spans were recorded without their messages. {hidden[0][1]}")
    if not calls:
        raise bad_data(table.origin, f"no span is a call of a model, by gen_ai.operation.name or {_KIND}.")
    if hidden:
        place, fix = hidden[0]
        log.warning("warning: %s: a span without its messages is left out (%d in all). %s", place, len(hidden), fix)
    return calls


def _spans(row: Row, number: int) -> Iterator[Span]:
    listed = [row]
    if "resourceSpans" in row:
        scopes = (scope for each in row["resourceSpans"] for scope in each.get("scopeSpans", ()))
        listed = [span for scope in scopes for span in scope.get("spans", ())]
    for span in listed:
        fields = span | (structured(span.get("context")) or {})
        trace = _hex(fields.get("traceId") or fields["trace_id"])
        own = _hex(fields.get("spanId") or fields.get("span_id"))
        parent = _hex(fields.get("parentSpanId") or fields.get("parent_id") or fields.get("parent_span_id"))
        attributes = structured(span.get("attributes")) or {}
        attributes = _pairs(attributes) if isinstance(attributes, list) else dict(attributes)
        yield Span(number, trace, own, parent, attributes, _error(structured(span.get("status"))))


def _hex(identifier: Any) -> str:
    """Protobuf's own JSON has ids in base64."""
    text = str(identifier or "").removeprefix("0x")
    return base64.b64decode(text).hex() if text.endswith("=") else text


def _pairs(attributes: list[Any]) -> Row:
    return {each["key"]: _value(each.get("value", {})) for each in attributes}


def _value(value: Row) -> Any:
    match value:
        case {"intValue": number}:
            return int(number)
        case {"arrayValue": array}:
            return [_value(each) for each in array.get("values", ())]
        case {"kvlistValue": pairs}:
            return _pairs(pairs.get("values", []))
    return next(iter(value.values()), None)


def _error(status: Any) -> str | None:
    if isinstance(status, dict) and status.get("code", status.get("status_code")) in (2, "STATUS_CODE_ERROR", "ERROR"):
        return str(status.get("message") or status.get("description") or "the call failed")
    return None


def _of_a_model(spans: Mapping[tuple[str, str], Span]) -> Iterator[Span]:
    """A framework's span around its client's is the same call. An agent's counts where none is inside it."""
    calls = [span for span in spans.values() if span.is_call]
    traced, outer = {span.trace for span in calls}, {(span.trace, span.parent) for span in calls}
    for key, span in spans.items():
        is_lone_agent = span.trace not in traced and "gen_ai.input.messages" in span.attributes
        if is_lone_agent or (span.is_call and key not in outer):
            yield span


def _call(span: Span, spans: Mapping[tuple[str, str], Span]) -> Call:
    attributes = span.attributes
    if _KIND in attributes and "gen_ai.input.messages" not in attributes:
        asked, said = (_flattened(attributes, f"llm.{side}_messages.") for side in ("input", "output"))
        tools = [each.get("tool.json_schema") for each in _numbered(attributes, "llm.tools.")]
        reason = attributes.get("llm.finish_reason")
    else:
        asked, said = (structured(attributes.get(f"gen_ai.{side}.messages")) or [] for side in ("input", "output"))
        said = said[:1] if isinstance(said, list) else said  # The others are further choices.
        tools = attributes.get("gen_ai.tool.definitions", [])
        reasons = attributes.get("gen_ai.response.finish_reasons")
        reason = reasons[0] if isinstance(reasons, list) and reasons else None
    messages = system_messages(attributes.get("gen_ai.system_instructions")) + chat_messages(asked)
    own = {"span_id": span.id, "trace_id": span.trace, "tools": chat_tools(tools) or None}
    own |= {"finish_reason": reason, "error": span.error}
    return Call(span.number, messages + chat_messages(said), _columns(span, spans) | own, span.trace)


def _flattened(attributes: Row, prefix: str) -> list[Message]:
    """OpenInference's messages, each of whose fields is an attribute."""

    def fields(each: Row, *prefixes: str) -> Row:
        return {name.rpartition(".")[2]: value for name, value in each.items() if name.startswith(prefixes)}

    return [
        {
            "role": message.get("message.role"),
            "content": message.get("message.content")
            or [fields(part, "message_content.", "tool_call.") for part in _numbered(message, "message.contents.")],
            "tool_calls": [fields(call, "tool_call.") for call in _numbered(message, "message.tool_calls.")],
            "tool_call_id": message.get("message.tool_call_id"),
        }
        for message in _numbered(attributes, prefix)
    ]


def _numbered(attributes: Row, prefix: str) -> list[Row]:
    """The items of a list, from attributes such as PREFIX0.name."""
    items: dict[int, Row] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, name = key.removeprefix(prefix).partition(".")
            items.setdefault(int(number), {})[name] = value
    return [items[number] for number in sorted(items)]


def _columns(span: Span, spans: Mapping[tuple[str, str], Span]) -> Row:
    """What the application set on the span, or on one around it."""
    attributes, seen, around = dict(span.attributes), {span.id}, span
    while around.parent not in seen and (span.trace, around.parent) in spans:
        around = spans[span.trace, around.parent]
        attributes = around.attributes | attributes
        seen.add(around.id)
    with suppress(ValueError):
        if isinstance(metadata := structured(attributes.get("metadata")), dict):
            attributes = metadata | {name: value for name, value in attributes.items() if name != "metadata"}
    renamed = ((_RENAMED.get(name, name), value) for name, value in attributes.items())
    return {name: value for name, value in renamed if name not in _NOT_COLUMNS and not _CONVENTIONS.match(name)}


def _why_hidden(span: Span) -> str | None:
    """The setting that keeps a span's messages out of it."""
    attributes = span.attributes
    if _KIND not in attributes or "gen_ai.input.messages" in attributes:
        return None if attributes.get("gen_ai.input.messages") else _TO_CAPTURE
    for side in ("input",) if span.error else ("input", "output"):
        values = [value for name, value in attributes.items() if name.startswith(f"llm.{side}_messages.")]
        if not values or _REDACTED in values:
            return _TO_REVEAL.format(side.upper())
    return None

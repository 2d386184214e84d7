"""Any live HTTP service as the system under test."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from evalplane.api.base import CredentialsRef, ShortStr, Spec, ValidationRule, exactly_one, only_with
from evalplane.api.paths import PATH_PATTERN

SERVICE_URL_PATTERN = r"^https?://[^/@?#\s]+([/?][^#\s]*)?$"
HEADER_NAME_PATTERN = r"^[-_.A-Za-z0-9]+$"
HEADER_VALUE_PATTERN = r"^[ -~]*$"
SESSION = "sessionId"
PLACEHOLDERS = ("prompt", "messages", "history", "maxTokens", "temperature", SESSION)
ROW = "row."
"""Starts a placeholder that stands for a row's column."""

_COLUMN = r"row\.[^{}]*[^{}\s]"
_PLACEHOLDER = re.compile(rf"\{{\{{ *({_COLUMN}|[\w.]+) *\}}\}}")
OUTSIDE_THE_BODY = re.compile(rf"\{{\{{ *({_COLUMN}|{SESSION}) *\}}\}}")
"""The placeholders of a URL or a header, where any other text in braces is only text."""
_SECRET_HEADER = "(?i)(authorization|cookie|(api|access|functions|subscription)[-_]?key|token|secret|password)$"
SECRET_PARAMETER = "(?i)[?&](key|code|sig|[-_a-z]*(api[-_]?key|token|secret|password))="
_FRAMING_HEADER = "(?i)^(connection|content-length|transfer-encoding)$"

JsonPath = Annotated[str, Field(max_length=253, pattern=PATH_PATTERN)]
HeaderValue = Annotated[str, Field(max_length=2048, pattern=HEADER_VALUE_PATTERN)]


class Header(Spec):
    name: str = Field(max_length=128, pattern=HEADER_NAME_PATTERN)
    """The header's name."""
    value: HeaderValue | None = None
    """Its value. This is stored with the run, so it cannot be a credential."""
    credentials_ref: CredentialsRef | None = None
    """Where to read its value: env:NAME on a laptop, secret:name/key on a cluster."""
    prefix: HeaderValue | None = None
    """Text to put before the credential, such as "Bearer " with its space."""

    rules = (
        exactly_one("value", "credentials_ref"),
        only_with("prefix", "credentials_ref"),
        ValidationRule(
            "a credential cannot be written in the manifest: use credentialsRef",
            f"!has(self.value) || !self.name.matches('{_SECRET_HEADER}')",
            lambda s: s.value is None or not re.search(_SECRET_HEADER, s.name),
        ),
        ValidationRule(
            "Connection, Content-Length and Transfer-Encoding are set by the client",
            f"!self.name.matches('{_FRAMING_HEADER}')",
            lambda s: not re.search(_FRAMING_HEADER, s.name),
        ),
    )


class StreamSpec(Spec):
    """A reply of server-sent events. The service's paths apply to each event's data."""

    event: ShortStr | None = None
    """Only events of this name hold the answer. By default any in which answerPath finds it."""
    data: Literal["json", "text"] = "json"
    """With text, the data of those events is the answer's text itself, and answerPath is $."""
    answer: Literal["pieces", "whole"] = "pieces"
    """Whether their texts are pieces to join, or each is the whole answer so far, of which the last counts."""
    end: ShortStr | None = None
    """The name or the data of the event that ends a stream, such as [DONE]. One without it is asked for again."""


class ServiceSpec(Spec):
    """An HTTP service that takes and gives JSON, such as a RAG application or an agent."""

    url: str = Field(max_length=2048, pattern=SERVICE_URL_PATTERN)
    """The whole address that a request goes to. Its path and query may hold {{sessionId}} and {{row.COLUMN}}."""
    method: Literal["POST", "PUT", "GET"] = "POST"
    """With GET, the fields of request are sent in the query."""
    request: dict[str, Any]
    """The JSON body. Its texts may hold {{prompt}}, {{messages}}, {{history}}, {{maxTokens}}, {{temperature}},
    {{sessionId}} and {{row.COLUMN}}."""
    headers: list[Header] = Field([], max_length=16, json_schema_extra={"x-kubernetes-list-map-keys": ["name"]})
    """Headers to send with each request. A value may hold {{sessionId}} and {{row.COLUMN}}."""
    answer_path: JsonPath
    """Where the reply has the answer, such as choices[0].message.content."""
    contexts_path: JsonPath | None = None
    """Where the reply has the retrieved passages, such as sources[*].text."""
    trace_path: JsonPath | None = None
    """Where the reply has an agent's messages, in OpenAI's format."""
    requests_per_minute: int | None = Field(None, ge=1, le=100_000_000)
    """A rate limit that all of the run's benchmarks share."""
    stream: StreamSpec | None = None
    """Read a reply of server-sent events. Write {} for the defaults."""

    # CEL cannot see into a request, which has no schema.
    rules = (
        ValidationRule(
            f"the placeholders are {', '.join('{{' + name + '}}' for name in (*PLACEHOLDERS, 'row.COLUMN'))}",
            "",
            lambda s: all(name in PLACEHOLDERS or name.startswith(ROW) for name in s.placeholders),
            lambda _: ("request",),
        ),
        ValidationRule(
            'put "{{prompt}}" or "{{messages}}" where the question goes, in quotes',
            "",
            lambda s: s.placeholders & {"prompt", "messages"},
            lambda _: ("request",),
        ),
        ValidationRule(
            "a placeholder cannot choose the host",
            "",
            lambda s: not re.match(r"https?://[^/?]*[{]", s.url),
            lambda _: ("url",),
        ),
        ValidationRule(
            "with stream.data text, write $ here",
            "",
            lambda s: not (s.stream and s.stream.data == "text") or s.answer_path == "$",
            lambda _: ("answerPath",),
        ),
        ValidationRule(
            "name each header once",
            "",
            lambda s: len({header.name.lower() for header in s.headers}) == len(s.headers),
            lambda _: ("headers",),
        ),
        ValidationRule(
            "url cannot hold a credential: send it in a header, with credentialsRef",
            f"!self.url.matches('{SECRET_PARAMETER}')",
            lambda s: not re.search(SECRET_PARAMETER, s.url),
        ),
    )

    @property
    def placeholders(self) -> set[str]:
        used: defaultdict[str, str] = defaultdict(str)
        fill(self.request, used)
        texts = (self.url, *(header.value or "" for header in self.headers))
        return {*used, *(name for text in texts for name in OUTSIDE_THE_BODY.findall(text))}

    @property
    def columns(self) -> list[str]:
        """Those of a row that are sent."""
        return sorted(name.removeprefix(ROW) for name in self.placeholders if name.startswith(ROW))

    @property
    def behaviour(self) -> dict[str, Any]:
        """All that can change an answer."""
        fields = self.model_dump(exclude={"headers", "requests_per_minute"}, exclude_none=True)
        return fields | {"headers": stated_headers(self.headers)}


def stated_headers(headers: Iterable[Header]) -> dict[str, str]:
    """Those that can change an answer. A header may choose a tenant or a version, but a key is only a key."""
    return {header.name.lower(): header.value for header in headers if header.value is not None}


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A text that is only a placeholder becomes its value, of whatever type. What is put in is not looked at again."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), template)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def transcript(messages: Sequence[Mapping[str, Any]]) -> str:
    """A conversation as one text, for a system that takes no more."""
    has_dialogue = any(message["role"] == "assistant" for message in messages)
    return "\n\n".join(f"{one['role']}: " * has_dialogue + as_text(one.get("content") or "") for one in messages)

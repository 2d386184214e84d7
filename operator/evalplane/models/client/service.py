"""Asking a service that has an API of its own."""

import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from yarl import URL

from evalplane.api.answers import Answer, Choices, Generate, Request, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.paths import describe, follow, passage_texts
from evalplane.api.redaction import redact, register_secret
from evalplane.api.service import OUTSIDE_THE_BODY, ROW, SESSION, Header, ServiceSpec, as_text, fill, transcript
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.error_classifier import REFUSALS_BEFORE_ANY_ANSWER, check_quota, no_logprobs
from evalplane.models.client.failures import RejectedError, RejectionCause, RequestFailedError
from evalplane.models.client.provider import ModelProvider
from evalplane.models.client.replies import JsonBody
from evalplane.models.client.sender import OwnRoute, RetryingSender, Route
from evalplane.models.client.service_stream import check_whole, values_at
from evalplane.net.event_stream import MEDIA_TYPE, EventStream

T = TypeVar("T")


def service_headers(spec: ServiceSpec, credentials: Mapping[str, str]) -> dict[str, str]:
    """Those that are the same in every request."""
    fixed = [header for header in spec.headers if not OUTSIDE_THE_BODY.search(header.value or "")]
    accepts = spec.stream and not any(header.name.lower() == "accept" for header in spec.headers)
    return ({"Accept": MEDIA_TYPE} if accepts else {}) | header_values(fixed, credentials, "service.headers")


def header_values(headers: Iterable[Header], credentials: Mapping[str, str], field: str) -> dict[str, str]:
    """`credentials` are by the header's name."""
    values = {}
    for header in headers:
        value = header.value or ""
        if header.credentials_ref:
            register_secret(value := credentials.get(header.name, value).strip())
            if not (value and value.isascii() and value.isprintable()):
                problem = "is empty, or holds a line break or a character outside ASCII"
                raise InputError(f"{field}: the credential for {header.name} {problem}.", Reason.UNAUTHORIZED)
        values[header.name] = (header.prefix or "") + value
    return values


class HttpService(ModelProvider):
    """The provider for model.service, whose templates and paths say how to translate."""

    def __init__(self, sender: RetryingSender, spec: ServiceSpec | None = None) -> None:
        super().__init__(sender)
        spec = spec or self.config.service
        assert spec is not None
        if "messages" in spec.placeholders:
            self.features = {"images"}
        self._spec = spec
        self._takes_turns = bool(spec.placeholders & {"messages", "history"})
        self._has_sessions = SESSION in spec.placeholders
        self._columns = spec.columns
        self._headers = {
            each.name: each.value or "" for each in spec.headers if OUTSIDE_THE_BODY.search(each.value or "")
        }
        self._has_answered = False
        self._failures = 0

    @classmethod
    def headers(cls, config: ClientConfig) -> dict[str, str]:
        own = service_headers(config.service, config.header_credentials) if config.service else {}
        return own | super().headers(config)

    async def loglikelihood(self, request: Choices) -> Answer:
        raise no_logprobs("a service gives only text")

    async def explain(self, refusal: RejectedError, request: Request) -> Unanswered:
        self._check_refusal(refusal)
        return self._unanswered(Reason.REQUEST_FAILED, str(refusal))

    async def generate(self, request: Generate) -> Answer:
        values = self._values(request)
        route, data = self._compose(values)
        document, latency = await self._sender.exchange(route, data, request.max_tokens, JsonBody, self._check_stream)
        answer = self._read(document.root)
        answer.latency_ms, answer.session, self._has_answered = latency * 1000, values[SESSION], True
        return answer

    def _values(self, request: Generate) -> dict[str, Any]:
        prompt, context = request.prompt, request.context
        if self._columns and context is None:
            raise InputError(
                "model.service: {{row.COLUMN}} needs a file of rows or a judge pack, with no simulated user."
            )
        messages: list[dict[str, Any]]
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [dict(one) for one in prompt]
        last = max((index for index, one in enumerate(messages) if one["role"] == "user"), default=len(messages) - 1)
        session = context.get("session") if context else None
        return {
            # Where the service neither takes nor remembers earlier turns, leaving them out would ask another question.
            "prompt": as_text(messages[last]["content"]) if self._takes_turns or session else transcript(messages),
            "messages": messages,
            "history": messages[:last],
            "maxTokens": request.max_tokens,
            "temperature": request.temperature,
            SESSION: session or (str(uuid.uuid4()) if self._has_sessions else None),
            **{ROW + name: cell for name, cell in (context["row"] if context else {}).items()},
        }

    def _compose(self, values: Mapping[str, Any]) -> tuple[Route, bytes | None]:
        body, is_get = fill(self._spec.request, values), self._spec.method == "GET"
        try:
            query = urlencode({name: as_text(value) for name, value in body.items()}) if is_get else ""
            route: Route = query and f"?{query}"
            if self._headers or OUTSIDE_THE_BODY.search(self._spec.url):
                headers = {name: _header(name, template, values) for name, template in self._headers.items()}
                route = OwnRoute(_url(self._spec.url, query, values), headers)
            return route, None if is_get else as_text(body).encode()
        except UnicodeEncodeError:
            raise RequestFailedError(
                Reason.INVALID_DATA, "The prompt holds half of a character, and cannot be sent."
            ) from None

    def _check_stream(self, reply: JsonBody) -> None:
        if isinstance(reply.root, EventStream):
            if self._spec.stream is None:
                raise InputError("model.service: the reply is a stream of events. To read it, add `stream: {}`.")
            check_whole(reply.root, self._spec.stream)

    def _find(self, document: Any, path: str, *, is_answer: bool) -> Any:
        """Of a stream, the answer's pieces are joined, and otherwise the last value counts."""
        if not (isinstance(document, EventStream) and (stream := self._spec.stream)):
            return follow(document, path)
        found = values_at(document, path, stream, is_answer=is_answer)
        if is_answer and stream.answer == "pieces":
            return "".join(map(_text, found))
        return next((value for value in reversed(found) if value not in ("", [])), found[-1])

    def _read(self, document: Any) -> Answer:
        def at(field: str, path: str, convert: Callable[[Any], T]) -> T:
            try:
                return convert(self._find(document, path, is_answer=convert is _text))
            except ValueError as error:
                message = f"service.{field} is {path!r}, which does not fit the reply: {error}."
                if isinstance(document, dict) and (said := document.get("error")):
                    message += f" The service said: {redact(as_text(said))[:400]}"
                raise RequestFailedError(Reason.REQUEST_FAILED, redact(message)) from None

        spec = self._spec
        return Answer(
            text=at("answerPath", spec.answer_path, _text),
            contexts=at("contextsPath", spec.contexts_path, _contexts) if spec.contexts_path else None,
            trace=at("tracePath", spec.trace_path, _trace) if spec.trace_path else None,
        )

    def _check_refusal(self, refusal: RejectedError) -> None:
        """Once the service has answered, all but a lost key may be its verdict on one prompt."""
        status, first = refusal.status, not self._sender.has_answered
        check_quota(refusal)
        if refusal.cause is RejectionCause.BAD_KEY or (
            first and status == 403 and refusal.cause is not RejectionCause.FILTERED
        ):
            # The reply is left out, as it may quote the key.
            message = f"{refusal.url} refused access (HTTP {status}). Check service.headers and their credentialsRef."
            raise Fault(Reason.UNAUTHORIZED, message)
        if first and status in (405, 407, 501):
            raise Fault(Reason.ENDPOINT_UNREACHABLE, f"{refusal}. Check service.url and service.method, and any proxy.")

    def _unanswered(self, reason: Reason, message: str) -> Unanswered:
        self._failures += 1
        if self._failures >= REFUSALS_BEFORE_ANY_ANSWER and not self._has_answered:
            raise Fault(reason, f"Every request fails; check model.service. The last time: {message}")
        return Unanswered(reason, message)


def _url(template: str, query: str, values: Mapping[str, Any]) -> URL:
    """A value is escaped, so that it stays within its part of the path, or its parameter."""

    def escaped(found: re.Match[str]) -> str:
        text = as_text(values[found[1]])
        if text in ("", ".", "..") and "?" not in template[: found.start()]:
            raise RequestFailedError(Reason.INVALID_DATA, f"{found[0]} is {text!r}, which would change the URL's path.")
        return quote(text, safe="")

    url = OUTSIDE_THE_BODY.sub(escaped, template)
    return URL(f"{url}{'&' if '?' in url else '?'}{query}" if query else url)


def _header(name: str, template: str, values: Mapping[str, Any]) -> str:
    value = OUTSIDE_THE_BODY.sub(lambda found: as_text(values[found[1]]), template)
    if not value.isprintable():
        message = (
            f"The header {name} would hold a line break, or another control character. Send that cell in the body."
        )
        raise RequestFailedError(Reason.INVALID_DATA, message)
    return value


def _text(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise ValueError(f"the answer must be text, and is {describe(value)}")
    return as_text(value)


def _contexts(value: Any) -> list[str]:
    return [] if value is None else passage_texts(value)


def _trace(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(message, dict) and "role" in message for message in value):
        raise ValueError(f"the trace must be a list of messages, each with a role, and is {describe(value)}")
    return value

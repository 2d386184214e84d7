"""Asking a service that has an API of its own."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from evalplane.api.answers import Answer, Choices, Generate, Request, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.paths import describe, follow, passage_texts
from evalplane.api.redaction import redact, register_secret
from evalplane.api.service import Header, ServiceSpec, as_text, fill, transcript
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.error_classifier import REFUSALS_BEFORE_ANY_ANSWER, check_quota, no_logprobs
from evalplane.models.client.failures import RejectedError, RejectionCause, RequestFailedError
from evalplane.models.client.provider import ModelProvider
from evalplane.models.client.replies import JsonBody
from evalplane.models.client.sender import RetryingSender

T = TypeVar("T")


def service_headers(spec: ServiceSpec, credentials: Mapping[str, str]) -> dict[str, str]:
    return header_values(spec.headers, credentials, "service.headers")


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
        route, data = self._compose(request)
        document, latency = await self._sender.exchange(route, data, request.max_tokens, JsonBody)
        answer = self._read(document.root)
        answer.latency_ms, self._has_answered = latency * 1000, True
        return answer

    def _compose(self, request: Generate) -> tuple[str, bytes | None]:
        prompt = request.prompt
        messages: list[dict[str, Any]]
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [dict(one) for one in prompt]
        last = max((index for index, one in enumerate(messages) if one["role"] == "user"), default=len(messages) - 1)
        values = {
            # Where the service takes no earlier turns, leaving them out would ask it another question.
            "prompt": as_text(messages[last]["content"]) if self._takes_turns else transcript(messages),
            "messages": messages,
            "history": messages[:last],
            "maxTokens": request.max_tokens,
            "temperature": request.temperature,
        }
        body = fill(self._spec.request, values)
        try:
            if self._spec.method == "GET":
                return f"?{urlencode({name: as_text(value) for name, value in body.items()})}", None
            return "", as_text(body).encode()
        except UnicodeEncodeError:
            raise RequestFailedError(
                Reason.INVALID_DATA, "The prompt holds half of a character, and cannot be sent."
            ) from None

    def _read(self, document: Any) -> Answer:
        def at(field: str, path: str, convert: Callable[[Any], T]) -> T:
            try:
                return convert(follow(document, path))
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

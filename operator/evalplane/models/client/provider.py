"""What translates between evalplane's requests and one kind of API.

A provider builds a body and reads a reply. It never retries, sleeps or opens a connection: `post` sends within the
limiter, through the address guard, and as often as it takes.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from yarl import URL

from evalplane.api.answers import Answer, Choices, Feature, Generate, Reply, Request, Unanswered, prompt_text
from evalplane.api.errors import InputError, Reason
from evalplane.api.finish_reasons import FinishKind, finish_of
from evalplane.api.messages import is_tool_call
from evalplane.api.reasoning import answer_span, begins_with_reasoning
from evalplane.api.redaction import redact
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.error_classifier import ErrorClassifier, no_logprobs
from evalplane.models.client.failures import FILTERED, FailureKind, RejectedError, RequestFailedError, RetryableError
from evalplane.models.client.replies import JsonBody
from evalplane.models.client.sender import RetryingSender, encode_body

GenerateCall = Callable[[Generate], Awaitable[Answer]]

_LIMIT_REACHED = "max_tokens or model output limit was reached"
_ONLY_TOOL_CALLS = (
    "The model called a tool and wrote no answer, though the request offered it no tools."
    " Turn off the server's own tools, or its parser of tool calls."
)
_MOST_UNCOUNTED_TOKENS = 16


class ModelProvider(ABC):
    """Subclass it, write `generate`, and register the class under the entry point group `evalplane.providers`."""

    features: Collection[Feature] = ()
    """A request that needs any other ends the run, since leaving it out would ask another question."""

    def __init__(self, sender: RetryingSender) -> None:
        self.config = sender.target
        self._sender = sender
        self._errors = ErrorClassifier(sender)

    @classmethod
    def headers(cls, config: ClientConfig) -> dict[str, str]:
        """Those of every request."""
        return {"Authorization": f"Bearer {config.key}"} if config.key else {}

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        """What routes lie under, given the address that the user wrote."""
        return url

    @abstractmethod
    async def generate(self, request: Generate) -> Answer:
        """Raises RequestFailedError if this request can get no answer, and Fault if none can."""

    async def loglikelihood(self, request: Choices) -> Answer:
        raise no_logprobs(f"the provider {self.config.provider} gives only text")

    async def explain(self, refusal: RejectedError, request: Request) -> Unanswered:
        """What an HTTP error means that a retry would not mend. Raises Fault if it would meet every request."""
        return await self._errors.explain(refusal, request)

    async def looks_unusable(self) -> bool:
        """Whether the address, the key or the model's name seems wrong. It must cost nothing."""
        return False

    async def post(
        self, route: str, body: Mapping[str, Any], request: Generate, read: Callable[[Any], Answer]
    ) -> Answer:
        """Send `body` to a route under the endpoint's URL, and `read` the JSON that comes back.

        The request is sent again if `read` finds a part missing or of the wrong type, or the reply was broken off.
        """
        answers = []

        def check(reply: JsonBody) -> None:
            answers.append(read_answer(read, reply.root))

        data = encode_body(self.config.with_extra_body(body))
        _, latency = await self._sender.exchange(route, data, request.max_tokens, JsonBody, check)
        answers[-1].latency_ms = latency * 1000
        return answers[-1]

    async def reply(self, request: Request, generate: GenerateCall | None = None) -> Reply:
        """What the client calls, for any provider. `generate` stands in for the provider's own, as a batch does."""
        try:
            return await self.answer(request, generate)
        except RequestFailedError as failure:
            return self._unanswered(failure.reason, str(failure))
        except RejectedError as refusal:
            if _LIMIT_REACHED in refusal.said:  # OpenAI's way to say that reasoning used up every token
                return Answer(finish_reason="length")
            return await self.explain(refusal, request)

    async def answer(self, request: Request, generate: GenerateCall | None = None) -> Answer:
        """Every provider's answers are checked here, once. Whatever is not whole raises RequestFailedError."""
        if not isinstance(request, Generate):
            return _whole(await self.loglikelihood(request))
        self.check_features(request)
        answer = _whole(await (generate or self.generate)(request))
        if any(stop in answer.text for stop in request.stop) and (text := up_to_stop(answer, request)) != answer.text:
            answer.text, answer.finish_reason = text, "stop"
        if answer.tool_calls:
            _check_tool_calls(answer, request)
        if answer.truncated:
            answer.finish_reason = "length"
            _check_context(answer, request)
        return answer

    def check_features(self, request: Generate) -> None:
        if (needed := request.features) and (lacking := needed.difference(self.features)):
            raise InputError(
                f"The benchmark's requests need {' and '.join(sorted(lacking))}, which cannot be sent to this "
                "model. Use an endpoint with a chat route, and a provider that has the feature."
            )

    def _unanswered(self, reason: Reason, message: str) -> Unanswered:
        return Unanswered(reason, message)


def read_answer(read: Callable[[Any], Answer], reply: Any) -> Answer:
    """Raises RetryableError for a reply that holds no answer, or one that was broken off."""
    try:
        answer = read(reply)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = redact(f"the reply holds no answer ({error!r:.100}): {reply}")
        raise RetryableError(FailureKind.FAILED, problem[:400]) from None
    check_finish(answer.finish_reason)
    return answer


def check_finish(reason: str | None) -> None:
    if finish_of(reason) is FinishKind.UNKNOWN:
        raise RetryableError(
            FailureKind.FAILED, redact(f"the server broke off its reply, with the finish reason {reason!r:.80}")
        )


def _whole(answer: Answer) -> Answer:
    if defect := answer.defect:
        known = {FinishKind.FILTERED: FILTERED, FinishKind.TOOL_CALLS: _ONLY_TOOL_CALLS}
        raise RequestFailedError(Reason.REQUEST_FAILED, known.get(answer.finish, f"The reply is no answer: {defect}."))
    return answer


def _check_tool_calls(answer: Answer, request: Generate) -> None:
    offered = request.tools or {"tools", "functions"}.intersection(request.extra or ())
    if not (offered or answer.final_text.strip()):
        raise RequestFailedError(Reason.REQUEST_FAILED, _ONLY_TOOL_CALLS)
    if request.tools and not all(map(is_tool_call, answer.tool_calls or ())):
        raise RequestFailedError(Reason.REQUEST_FAILED, "A tool call in the reply lacks its id, name or arguments.")


def up_to_stop(answer: Answer, request: Generate) -> str:
    """The server writes on past a stop string that it was not sent. One inside reasoning ends nothing."""
    text, start = answer.text, 0
    if begins_with_reasoning(text) and (span := answer_span(text, prompt_text(request.prompt))):
        start = span[0] or len(text)
    if start or answer.reasoning:
        start = len(text) - len(text[start:].lstrip())
    for stop in filter(None, request.stop):
        text = text[:start] + text[start:].partition(stop)[0]
    return text


def _check_context(answer: Answer, request: Generate) -> None:
    """An answer that was cut off well before its limit met the end of the context."""
    written = answer.completion_tokens
    # Services leave a few tokens of their own, such as the markers of reasoning, out of the count.
    slack = min(max(1, request.max_tokens // 20), _MOST_UNCOUNTED_TOKENS)
    if written is not None and written < request.max_tokens - slack:
        message = (
            f"The context ran out after {written} of the {request.max_tokens} tokens allowed. Serve the model"
            " with a longer context, use fewer examples, or lower generation.maxTokens."
        )
        raise RequestFailedError(Reason.CONTEXT_TOO_SMALL, message)

"""What a server's refusal means: one question lost, or a fault that would fail them all."""

import difflib
import re
from urllib.parse import urlsplit

from evalplane.api.answers import Choices, Generate, Request, Unanswered
from evalplane.api.errors import Fault, Reason, suggest
from evalplane.api.providers import HOSTED_APIS
from evalplane.models.client.failures import FILTERED, RejectedError, RejectionCause, RequestFailedError
from evalplane.models.client.replies import ModelCard, ModelList
from evalplane.models.client.sender import RetryingSender
from evalplane.models.client.tasks import Once

# More than the first burst: refusals come back sooner than answers, so a few of them prove nothing.
REFUSALS_BEFORE_ANY_ANSWER = 40

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|max(imum)?[ _]model[ _]len|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens"
    r"|max_tokens must be at least 1, got (0|-)",  # vLLM has lowered the limit to the room that the prompt leaves
    re.I,
)
_CONTEXT = re.compile(r"(?:context (?:length|size|window)|model[ _]len(?:gth)?)\D{0,24}(\d+)", re.I)
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens.*(too large|at most|greater than|less than|maximum)", re.I)
_NO_SUCH_MODEL = re.compile(
    r"model.*(not (be )?found|not exist)|(invalid|unknown|no such) model"
    r"|deployment.*not exist|model identifier is invalid",  # Azure, Bedrock
    re.I,
)
_CHAT_ONLY = re.compile(r"is a chat model|completions api is only available", re.I)  # OpenAI, DeepSeek
_NO_LOGPROBS = re.compile(r"echo|logprob", re.I)


def no_logprobs(why: str) -> Fault:
    fix = (
        "Use a server that echoes log-probabilities on /v1/completions, such as vLLM, or give the weights as"
        " model.source, or choose a generative form of the task, such as mmlu_generative."
    )
    return Fault(Reason.LOGPROBS_UNSUPPORTED, f"This benchmark needs log-likelihoods, but {why}. {fix}")


def check_quota(refusal: RejectedError) -> None:
    if refusal.cause is RejectionCause.NO_CREDIT:
        raise Fault(Reason.UNAUTHORIZED, f"The account is out of credit. {refusal}")
    if refusal.cause is RejectionCause.DAILY_QUOTA:
        message = "The key's quota for the day is used up. Run again once it is renewed, or raise it."
        raise Fault(Reason.REQUEST_FAILED, f"{message} {refusal}")


class ErrorClassifier:
    def __init__(self, sender: RetryingSender) -> None:
        self._sender = sender
        self._models: Once[ModelList | None] = Once()
        self._refusals = 0

    async def explain(self, refusal: RejectedError, request: Request) -> Unanswered:
        if refusal.cause is RejectionCause.FILTERED:
            return Unanswered(Reason.REQUEST_FAILED, FILTERED)
        self._check_access(refusal)
        if refusal.cause is RejectionCause.OVER_TOKEN_RATE:
            fix = "Lower generation.maxTokens, use fewer examples, or raise the key's limit."
            return self._lost(f"The request alone is over the key's token rate. {fix} The server said: {refusal.said}")
        if refusal.status == 413 or _TOO_LONG.search(f"{refusal.code} {refusal.said}"):
            return await self._too_long(refusal, request)
        if _CHAT_ONLY.search(refusal.said):
            raise _wrong_route(refusal, request)
        if (
            refusal.status in (404, 405, 501)
            or refusal.cause is RejectionCause.WEB_PAGE
            or _NO_SUCH_MODEL.search(refusal.said)
        ):
            raise await self._not_found(refusal, request)
        if "--tool-call-parser" in refusal.said:
            raise _no_tool_parser(managed=self._sender.target.managed)
        if isinstance(request, Choices) and _NO_LOGPROBS.search(refusal.said):
            raise no_logprobs(str(refusal))
        if isinstance(request, Generate) and _LIMIT_TOO_HIGH.search(refusal.said):
            raise Fault(Reason.CONTEXT_TOO_SMALL, f"Lower generation.maxTokens. The server said: {refusal.said}")
        return self._lost(str(refusal), refusal.status)

    async def looks_unusable(self) -> bool:
        """By the list of models, which costs nothing. Only a question can prove it: a key may lack just that right."""
        try:
            names = [card.id for card in (await self._sender.call("models", None, ModelList, attempts=1)).data]
        except RejectedError as refusal:
            missing = refusal.status == 404 or refusal.cause is RejectionCause.WEB_PAGE
            lacks_v1 = missing and urlsplit(refusal.url).path == "/models"
            return (
                refusal.cause in (RejectionCause.BAD_KEY, RejectionCause.NO_CREDIT)
                or refusal.status in (403, 407)
                or lacks_v1
            )
        except RequestFailedError:
            return False
        except Fault as fault:
            return fault.reason is Reason.ENDPOINT_UNREACHABLE
        model = self._sender.target.model
        if any(model in (name, name.removeprefix("models/"), name.removesuffix(":latest")) for name in names):
            return False
        # A server with one model may answer to any name.
        return len(names) > 1 or bool(difflib.get_close_matches(model, names))

    def _lost(self, why: str, status: int | None = None) -> Unanswered:
        self._refusals += 1
        if self._refusals >= REFUSALS_BEFORE_ANY_ANSWER and not self._sender.has_answered:
            raise Fault(Reason.REQUEST_FAILED, f"Every request is refused; check the generation settings. {why}")
        return Unanswered(Reason.REQUEST_FAILED, why, status)

    def _check_access(self, refusal: RejectedError) -> None:
        check_quota(refusal)
        if refusal.status == 407:
            raise Fault(Reason.ENDPOINT_UNREACHABLE, "The proxy wants a valid user and password in its URL.")
        # Once the key has worked, a 403 is a verdict on one prompt. The reply is left out, as it may quote the key.
        if refusal.cause is RejectionCause.BAD_KEY or (refusal.status == 403 and not self._sender.has_answered):
            problem = "refused the API key" if self._sender.target.key else "wants an API key"
            fix = "Point endpoint.credentialsRef at a valid one."
            raise Fault(Reason.UNAUTHORIZED, f"{refusal.url} {problem} (HTTP {refusal.status}). {fix}")

    async def _cards(self) -> list[ModelCard]:
        models = await self._models.get(lambda: self._sender.probe("models", None, ModelList))
        return models.data if models else []

    async def _too_long(self, refusal: RejectedError, request: Request) -> Unanswered:
        fix = "Serve the model with a longer context, or"
        if isinstance(request, Generate):
            model = self._sender.target.model
            stated = [card.max_model_len for card in await self._cards() if card.id == model and card.max_model_len]
            context = next(map(int, [*stated, *_CONTEXT.findall(refusal.said)]), None)
            if context and request.max_tokens >= context:
                message = f"generation.maxTokens is {request.max_tokens}, but the context holds {context} tokens."
                raise Fault(Reason.CONTEXT_TOO_SMALL, f"{message} {fix} lower it.")
        message = f"The prompt does not fit the context. {fix} use fewer examples. The server said: {refusal.said}"
        return Unanswered(Reason.CONTEXT_TOO_SMALL, message)

    async def _not_found(self, refusal: RejectedError, request: Request) -> Fault:
        model, names = self._sender.target.model, [card.id for card in await self._cards()]
        about_model = _NO_SUCH_MODEL.search(refusal.said)
        if model not in names and (about_model or (names and model in refusal.said)):
            offer = suggest(model, names) or (f" It serves {', '.join(names[:8])} and others." if names else "")
            return Fault(Reason.MODEL_NOT_FOUND, f"The endpoint serves no model named {model!r}.{offer}")
        if (provider := self._sender.target.provider) in HOSTED_APIS:
            fix = f"Check the URL, and that the service has the API of the provider {provider}."
            return Fault(Reason.ENDPOINT_UNREACHABLE, f"{str(refusal).rstrip('.')}. {fix}")
        if names:
            return _wrong_route(refusal, request)
        fix = "Check the URL: it is the API's base address, which usually ends in /v1."
        return Fault(Reason.ENDPOINT_UNREACHABLE, f"{str(refusal).rstrip('.')}. {fix}")


def _no_tool_parser(*, managed: bool) -> Fault:
    cause = (
        "The model's chat template shows no format of tool calls that evalplane knows"
        if managed
        else "The server has no parser of tool calls"
    )
    where = "Add to model.server.args" if managed else "Start vLLM with"
    fix = "--enable-auto-tool-choice and --tool-call-parser NAME, and --chat-template if the model's own drops tools"
    return Fault(Reason.REQUEST_FAILED, f"{cause}, and the benchmark sends tools. {where} {fix}.")


def _wrong_route(refusal: RejectedError, request: Request) -> Fault:
    """The other route is not tried: a chat template makes another prompt, and so another score."""
    if isinstance(request, Choices):
        return no_logprobs(str(refusal))
    other = "completions" if refusal.url.endswith("/chat/completions") else "chat"
    fix = f"If the service has only the {other} route, set endpoint.api to {other} (--set model.endpoint.api={other})."
    return Fault(Reason.ENDPOINT_UNREACHABLE, f"{str(refusal).rstrip('.')}. {fix}")

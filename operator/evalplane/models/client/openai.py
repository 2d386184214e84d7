"""The provider for OpenAI's API, which vLLM and most hosted services have too."""

from collections.abc import Collection
from typing import Any

from evalplane.api.answers import TOOL_MODES, Answer, Choices, Feature, Generate
from evalplane.api.finish_reasons import FinishKind, finish_of
from evalplane.api.reasoning import begins_with_reasoning, open_marker
from evalplane.models.client.failures import RejectedError
from evalplane.models.client.likelihood import LoglikelihoodScorer
from evalplane.models.client.provider import ModelProvider, check_finish
from evalplane.models.client.refused_fields import can_omit, refused_field, with_advice
from evalplane.models.client.replies import Generation, TokenUsage
from evalplane.models.client.sender import RetryingSender
from evalplane.models.client.tokenizer import RemoteTokenizer, chat_fields

_LIMIT_REACHED = "max_tokens or model output limit was reached"
_STOPS_SENT = 4  # the most that OpenAI and vLLM take; every stop string is applied to the reply


class OpenAIProvider(ModelProvider):
    features: Collection[Feature] = {"tools", "images", "response_schema"}

    def __init__(self, sender: RetryingSender, tokenizer: RemoteTokenizer | None = None) -> None:
        super().__init__(sender)
        if self.config.api == "completions":
            self.features = {"response_schema"}
        self._tokenizer = tokenizer or RemoteTokenizer(sender)
        self._scorer = LoglikelihoodScorer(sender, self._tokenizer)
        self._limit_field = "max_tokens"
        self._refused: set[str] = set()

    async def loglikelihood(self, request: Choices) -> Answer:
        return await self._scorer.answer(request)

    async def looks_unusable(self) -> bool:
        return await self._errors.looks_unusable()

    async def generate(self, request: Generate) -> Answer:
        route, body = await self._compose(request)
        omitted = self._refused & body.keys()
        while True:
            kept = {name: value for name, value in body.items() if name not in omitted} if omitted else body
            sent = {self._limit_field: request.max_tokens, **kept}
            try:
                answer = _read(*await self._sender.infer(route, sent, Generation, _check_reply))
                break
            except RejectedError as refusal:
                if _LIMIT_REACHED in refusal.said:  # OpenAI's way to say that reasoning used up every token
                    return Answer(finish_reason="length", omitted_fields=sorted(omitted) or None)
                # OpenAI's reasoning models take the limit under a newer name, which many other servers ignore.
                if "max_tokens" in sent.keys() - body.keys() and "Use 'max_completion_tokens'" in refusal.said:
                    self._limit_field = "max_completion_tokens"
                elif not (field := refused_field(refusal, sent)):
                    raise
                elif can_omit(field, refusal):
                    omitted.add(field)
                else:
                    raise with_advice(refusal, field) from None
        if omitted:
            self._refused |= omitted  # Only an answer proves that these were the cause.
            answer.omitted_fields = sorted(omitted)
        # Some templates open the reasoning themselves. Without the marker, a cut-off draft would earn credit.
        marker = await self._open_marker(request) if answer.reasoning is None else None
        if marker and not begins_with_reasoning(answer.text):
            answer.text = marker + answer.text
        return answer

    async def _open_marker(self, request: Generate) -> str | None:
        prompt = request.prompt
        if isinstance(prompt, str) and self.config.api != "chat" and not request.tools:
            before = prompt
        elif not isinstance(prompt, str) and prompt[-1].get("role") == "assistant":
            before = str(prompt[-1].get("content"))
        else:
            before = await self._tokenizer.answer_opening(request.chat_template_kwargs)
        return open_marker(before)

    async def _compose(self, request: Generate) -> tuple[str, dict[str, Any]]:
        api, prompt = self.config.api, request.prompt
        body: dict[str, Any]
        if api == "chat" or (api == "auto" and (request.tools or not isinstance(prompt, str))):
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            route, body = "chat/completions", chat_fields(messages, request.chat_template_kwargs)
        elif isinstance(prompt, str):
            route, body = "completions", {"prompt": prompt}
        else:
            tokens = await self._tokenizer.encode_chat(prompt, request.chat_template_kwargs)
            route, body = "completions", {"prompt": tokens}
        settings = {"temperature": request.temperature, "top_p": request.top_p, "seed": request.seed}
        body |= {name: value for name, value in settings.items() if value is not None}
        if stop := [string for string in dict.fromkeys(request.stop) if string][:_STOPS_SENT]:
            body["stop"] = stop
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if choice := request.tool_choice:
            body["tool_choice"] = choice if choice in TOOL_MODES else {"type": "function", "function": {"name": choice}}
        if (schema := request.response_schema) is not None:
            shape = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        body.update(request.extra or ())
        return route, body


def _check_reply(reply: Generation) -> None:
    check_finish(reply.choices[0].finish_reason)


def _read(reply: Generation, latency: float) -> Answer:
    choice, usage = reply.choices[0], reply.usage or TokenUsage()
    return Answer(
        text=choice.content or "",
        reasoning=choice.reasoning,
        tool_calls=choice.tool_calls,
        finish_reason="length" if finish_of(choice.finish_reason) is FinishKind.TRUNCATED else choice.finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.tokens_written,
        latency_ms=latency * 1000,
        model=reply.model,
        system_fingerprint=reply.system_fingerprint,
    )

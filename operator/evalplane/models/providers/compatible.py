"""The default provider, for any server that has OpenAI's chat and completions routes, such as vLLM."""

from collections.abc import Collection
from functools import partial
from typing import Any

from evalplane.api.answers import Answer, Choices, Feature, Generate
from evalplane.api.reasoning import begins_with_reasoning, open_marker
from evalplane.models.client.failures import RejectedError
from evalplane.models.client.likelihood import LoglikelihoodScorer
from evalplane.models.client.provider import ModelProvider, check_finish
from evalplane.models.client.refused_fields import RefusedFields
from evalplane.models.client.replies import Generation
from evalplane.models.client.sender import RetryingSender
from evalplane.models.client.tokenizer import RemoteTokenizer, chat_fields
from evalplane.models.providers.conversation import messages_of, with_images_after_results
from evalplane.models.providers.openai import read_completion, tool_and_schema_fields
from evalplane.models.providers.translating import STOPS_SENT


class CompatibleProvider(ModelProvider):
    features: Collection[Feature] = {"tools", "images", "response_schema", "reasoning_effort"}

    def __init__(self, sender: RetryingSender, tokenizer: RemoteTokenizer | None = None) -> None:
        super().__init__(sender)
        if self.config.api == "completions":
            self.features = {"response_schema"}
        self._tokenizer = tokenizer or RemoteTokenizer(sender)
        self._scorer = LoglikelihoodScorer(sender, self._tokenizer)
        self._refused = RefusedFields()
        self._renames_limit = False

    async def loglikelihood(self, request: Choices) -> Answer:
        return await self._scorer.answer(request)

    async def looks_unusable(self) -> bool:
        return await self._errors.looks_unusable()

    async def generate(self, request: Generate) -> Answer:
        route, body = await self._compose(request)
        answer = await self._refused.ask(body, partial(self._send, route))
        # Some templates open the reasoning themselves. Without the marker, a cut-off draft would earn credit.
        marker = await self._open_marker(request) if answer.reasoning is None else None
        if marker and not begins_with_reasoning(answer.text):
            answer.text = marker + answer.text
        return answer

    async def _send(self, route: str, body: dict[str, Any]) -> Answer:
        if renamed := self._renames_limit:
            body = {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}
        try:
            reply, latency = await self._sender.infer(route, body, Generation, _check_reply)
        except RejectedError as refusal:
            # OpenAI's reasoning models take the limit under a newer name, which many other servers ignore.
            if renamed or "Use 'max_completion_tokens'" not in refusal.said:
                raise
            self._renames_limit = True
            return await self._send(route, body)
        return read_completion(reply, latency * 1000)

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
            messages = with_images_after_results(messages_of(request))
            route, body = "chat/completions", chat_fields(messages, request.chat_template_kwargs)
        elif isinstance(prompt, str):
            route, body = "completions", {"prompt": prompt}
        else:
            tokens = await self._tokenizer.encode_chat(prompt, request.chat_template_kwargs)
            route, body = "completions", {"prompt": tokens}
        body |= {"max_tokens": request.max_tokens, "temperature": request.temperature}
        optional = ("top_p", request.top_p), ("seed", request.seed), ("reasoning_effort", self.config.reasoning_effort)
        for name, value in optional:
            if value is not None:
                body[name] = value
        if stop := list(filter(None, dict.fromkeys(request.stop))):
            body["stop"] = stop[:STOPS_SENT]
        body |= tool_and_schema_fields(request)
        body.update(request.extra or ())
        return route, body


def _check_reply(reply: Generation) -> None:
    check_finish(reply.choices[0].finish_reason)

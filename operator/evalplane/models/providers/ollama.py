"""Ollama's own API. Its OpenAI routes cut a long prompt, and put a plain one in the chat template; these need not."""

from collections.abc import Mapping
from typing import Any

from yarl import URL

from evalplane.api.answers import Answer, Generate
from evalplane.api.errors import InputError
from evalplane.models.client.config import ClientConfig
from evalplane.models.providers import conversation
from evalplane.models.providers.translating import Json, TranslatingProvider, given, same_names


class OllamaProvider(TranslatingProvider):
    setting_names = {"max_tokens": "num_predict", "repetition_penalty": "repeat_penalty"} | same_names(
        "temperature", "top_p", "top_k", "min_p", "seed", "stop", "presence_penalty", "frequency_penalty"
    )
    continues_answers = True

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        """The models are listed under /v1, and /api lies beside it."""
        return url.with_path(url.path.rstrip("/").removesuffix("/api").removesuffix("/v1") + "/v1")

    async def looks_unusable(self) -> bool:
        return await self._errors.looks_unusable()

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        effort, api = self.config.reasoning_effort, self.config.api
        body = {"model": self.config.model, "options": settings, "stream": False, "truncate": False, "shift": False}
        body |= given(think=False if effort == "none" else effort, format=request.response_schema)
        if isinstance(request.prompt, str) and api != "chat" and not request.tools:
            return "/api/generate", body | {"prompt": request.prompt, "raw": True}
        if api == "completions":
            raise InputError("endpoint.api: Ollama takes messages only on its chat route. Write auto.")
        if request.tool_choice not in (None, "auto"):
            raise InputError("The benchmark says whether or which tool must be called, which Ollama cannot be told.")
        messages = [_message(request, message) for message in conversation.messages_of(request)]
        tools = [{"type": "function", "function": tool} for tool in request.tools or ()]
        return "/api/chat", body | given(messages=messages, tools=tools or None)

    def read(self, reply: Any) -> Answer:
        message = reply.get("message") or {"content": reply["response"], "thinking": reply.get("thinking")}
        return Answer(
            text=message["content"],
            reasoning=message.get("thinking") or None,
            tool_calls=[
                conversation.tool_call(call.get("id") or f"call_{n}", function["name"], function["arguments"])
                for n, call in enumerate(message.get("tool_calls") or ())
                if (function := call["function"])
            ]
            or None,
            finish_reason=reply["done_reason"],
            prompt_tokens=reply.get("prompt_eval_count"),
            completion_tokens=reply.get("eval_count"),
            model=reply.get("model"),
        )


def _message(request: Generate, message: Mapping[str, Any]) -> Json:
    images = [part.inline()[1] for part in conversation.parts_of(message) if not isinstance(part, str)]
    calls = [
        {"function": {"name": call["function"]["name"], "arguments": conversation.arguments_of(call)}}
        for call in conversation.calls_of(message)
    ]
    return given(
        role=message["role"],
        content=conversation.text_of(message),
        images=images or None,
        tool_calls=calls or None,
        tool_name=conversation.tool_name(request, message) if message["role"] == "tool" else None,
    )

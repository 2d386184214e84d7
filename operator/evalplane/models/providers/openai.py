"""OpenAI's Chat Completions API."""

from typing import Any

from yarl import URL

from evalplane.api.answers import TOOL_MODES, Answer, Generate
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.replies import Generation, TokenUsage
from evalplane.models.providers.conversation import messages_of, with_images_after_results
from evalplane.models.providers.translating import Json, TranslatingProvider, given, same_names


class OpenAIProvider(TranslatingProvider):
    setting_names = {"max_tokens": "max_completion_tokens"} | same_names(
        *("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty"),
        *("logit_bias", "response_format", "tools", "tool_choice", "parallel_tool_calls"),
    )

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        return url if url.path.strip("/") else url / "v1"

    async def looks_unusable(self) -> bool:
        return await self._errors.looks_unusable()

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        messages = with_images_after_results(messages_of(request))
        body = given(model=self.config.model, messages=messages, reasoning_effort=self.config.reasoning_effort)
        return "chat/completions", body | tool_and_schema_fields(request) | settings

    def read(self, reply: Any) -> Answer:
        return read_completion(Generation.model_validate(reply))


def tool_and_schema_fields(request: Generate) -> Json:
    fields: Json = {}
    if request.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if choice := request.tool_choice:
        fields["tool_choice"] = choice if choice in TOOL_MODES else {"type": "function", "function": {"name": choice}}
    if (schema := request.response_schema) is not None:
        shape = {"name": "reply", "strict": True, "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    return fields


def read_completion(reply: Generation, latency_ms: float | None = None) -> Answer:
    choice, usage = reply.choices[0], reply.usage or TokenUsage()
    return Answer(
        text=choice.content or "",
        reasoning=choice.reasoning,
        tool_calls=choice.tool_calls,
        finish_reason=choice.finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.tokens_written,
        latency_ms=latency_ms,
        model=reply.model,
        system_fingerprint=reply.system_fingerprint,
    )

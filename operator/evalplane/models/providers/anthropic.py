"""Anthropic's Messages API."""

from collections.abc import Iterator, Mapping
from typing import Any

from yarl import URL

from evalplane.api.answers import Answer, Generate
from evalplane.models.client.config import ClientConfig
from evalplane.models.providers import conversation
from evalplane.models.providers.translating import Json, TranslatingProvider, given, same_names

VERSION = "2023-06-01"
"""The last with a temperature, and so the last in which a model can be greedy. A run's own header replaces it."""
_TOOL_CHOICES = {"auto": {"type": "auto"}, "none": {"type": "none"}, "required": {"type": "any"}}
_PROMPT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicProvider(TranslatingProvider):
    # The newer models refuse the last three, which are then left out. The older ones need them to be greedy.
    setting_names = {"stop": "stop_sequences"} | same_names("max_tokens", "temperature", "top_p", "top_k")
    continues_answers = True

    @classmethod
    def headers(cls, config: ClientConfig) -> dict[str, str]:
        """The key goes both ways, since some servers of this API read only one."""
        return super().headers(config) | given(**{"x-api-key": config.key, "anthropic-version": VERSION})

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        return url if url.path.rstrip("/").endswith("/v1") else url / "v1"

    async def looks_unusable(self) -> bool:
        return await self._errors.looks_unusable()

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        turns = conversation.turns_of(request, _blocks)
        messages = [{"role": "assistant" if is_model else "user", "content": blocks} for is_model, blocks in turns]
        body = given(model=self.config.model, system=conversation.system_of(request), messages=messages, **settings)
        output: Json = {}
        if effort := self.config.reasoning_effort:
            body["thinking"] = {"type": "disabled" if effort == "none" else "adaptive"}
            output |= {} if effort == "none" else {"effort": effort}
        if (schema := request.response_schema) is not None:
            output["format"] = {"type": "json_schema", "schema": schema}
        if request.tools:
            body["tools"] = [
                given(name=tool["name"], description=tool.get("description"), input_schema=tool["parameters"])
                for tool in request.tools
            ]
        if choice := request.tool_choice:
            body["tool_choice"] = _TOOL_CHOICES.get(choice, {"type": "tool", "name": choice})
        return "messages", body | given(output_config=output or None)

    def read(self, reply: Any) -> Answer:
        blocks, usage = reply["content"], reply["usage"]
        thoughts = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        return Answer(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n\n".join(filter(None, (block.get("thinking") for block in thoughts))) or None,
            tool_calls=[
                conversation.tool_call(use["id"], use["name"], use["input"], thoughts=not n and thoughts)
                for n, use in enumerate(uses)
            ]
            or None,
            finish_reason=reply["stop_reason"] or "unstated",
            prompt_tokens=sum(usage.get(name) or 0 for name in _PROMPT_TOKENS),
            completion_tokens=usage["output_tokens"],
            model=reply.get("model"),
        )


def _blocks(message: Mapping[str, Any]) -> Iterator[Json]:
    content = list(map(_block, conversation.parts_of(message)))
    if message["role"] == "tool":
        yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        return
    yield from conversation.thoughts_of(message)
    yield from content
    for call in conversation.calls_of(message):
        arguments = conversation.arguments_of(call)
        yield {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}


def _block(part: str | conversation.ImageAddress) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not part.is_inline:
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    media_type, data = part.inline()
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}

"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalplane.api.answers import TOOL_MODES, Answer, Generate
from evalplane.models.providers import conversation
from evalplane.models.providers.openai import OpenAIProvider
from evalplane.models.providers.translating import Json, given, same_names


class ResponsesProvider(OpenAIProvider):
    setting_names = {"max_tokens": "max_output_tokens"} | same_names("temperature", "top_p")

    async def generate(self, request: Generate) -> Answer:
        answer = await super().generate(request)
        # llama.cpp calls a reply completed also when it has met the limit.
        if answer.finish_reason == "completed" and (answer.completion_tokens or 0) >= request.max_tokens:
            answer.finish_reason = "length"
        return answer

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        items = [item for message in conversation.messages_of(request) for item in _items(message)]
        body = {"model": self.config.model, "input": items, "store": False, **settings}
        if effort := self.config.reasoning_effort:
            body["reasoning"] = {"effort": effort}
        if request.tools:
            body["tools"] = [{"type": "function", "strict": False, **tool} for tool in request.tools]
        if choice := request.tool_choice:
            body["tool_choice"] = choice if choice in TOOL_MODES else {"type": "function", "name": choice}
        if (schema := request.response_schema) is not None:
            body["text"] = {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}}
        return "responses", body

    def read(self, reply: Any) -> Answer:
        messages, reasoning, calls = (
            [item for item in reply["output"] if item["type"] == kind]
            for kind in ("message", "reasoning", "function_call")
        )
        said = [part for item in messages for part in item["content"]]
        thought = [part["text"] for item in reasoning for part in item.get("content") or item.get("summary") or ()]
        # The service stores nothing, so only encrypted reasoning can be sent back to it.
        thoughts = [given(**item) for item in reasoning if item.get("encrypted_content")]
        usage = reply.get("usage") or {}
        return Answer(
            text="".join(part["refusal"] if part["type"] == "refusal" else part["text"] for part in said),
            reasoning="\n\n".join(thought) or None,
            tool_calls=[
                conversation.tool_call(call["call_id"], call["name"], call["arguments"], thoughts=not n and thoughts)
                for n, call in enumerate(calls)
            ]
            or None,
            finish_reason=(reply.get("incomplete_details") or {}).get("reason") or str(reply["status"]),
            prompt_tokens=usage.get("input_tokens"),
            completion_tokens=usage.get("output_tokens"),
            model=reply.get("model"),
        )


def _items(message: Mapping[str, Any]) -> Iterator[Json]:
    text, parts = conversation.text_of(message), conversation.parts_of(message)
    content = text if all(isinstance(part, str) for part in parts) else list(map(_content, parts))
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        return
    yield from conversation.thoughts_of(message)
    calls = conversation.calls_of(message)
    if content or not calls:
        yield {"type": "message", "role": message["role"], "content": content}
    yield from ({"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls)


def _content(part: str | conversation.ImageAddress) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}

"""Google's Gemini API."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from pydantic.alias_generators import to_camel
from yarl import URL

from evalplane.api.answers import Answer, Generate
from evalplane.models.client.config import ClientConfig
from evalplane.models.providers import conversation
from evalplane.models.providers.translating import Json, TranslatingProvider, given

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_OWN_ID = "evalplane-"
"""Begins the id of a call that came without one."""


class GeminiProvider(TranslatingProvider):
    setting_names = {"max_tokens": "maxOutputTokens", "stop": "stopSequences"} | {
        name: to_camel(name)
        for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
    }

    @classmethod
    def headers(cls, config: ClientConfig) -> dict[str, str]:
        return {"x-goog-api-key": config.key} if config.key else {}

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        return url if re.search(r"/v\d\w*(/|$)", url.path) else url / "v1"

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        turns = conversation.turns_of(request, partial(_parts, request))
        contents = [{"role": "model" if is_model else "user", "parts": parts} for is_model, parts in turns]
        body: Json = {"contents": contents, "generationConfig": settings}
        if system := conversation.system_of(request):
            body["systemInstruction"] = {"parts": [{"text": system}]}
        if effort := self.config.reasoning_effort:
            settings["thinkingConfig"] = (
                {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort.upper()}
            )
        if (schema := request.response_schema) is not None:
            settings |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        if request.tools:
            declarations = [
                given(name=tool["name"], description=tool.get("description"), parametersJsonSchema=tool["parameters"])
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
        if choice := request.tool_choice:
            calling = (
                {"mode": _MODES[choice]} if choice in _MODES else {"mode": "ANY", "allowedFunctionNames": [choice]}
            )
            body["toolConfig"] = {"functionCallingConfig": calling}
        model = self.config.model
        return f"{model if '/' in model else f'models/{model}'}:generateContent", body

    def read(self, reply: Any) -> Answer:
        if blocked := (reply.get("promptFeedback") or {}).get("blockReason"):
            return Answer(finish_reason=f"content_filter: {blocked}")
        candidate, usage = reply["candidates"][0], reply.get("usageMetadata") or {}
        parts = (candidate.get("content") or {}).get("parts") or []  # There are none if thoughts took every token.
        finish = candidate["finishReason"].lower()  # A continuation is offered at the limit of one request.
        written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        return Answer(
            text="".join(part.get("text", "") for part in parts if not part.get("thought")),
            reasoning="".join(part.get("text", "") for part in parts if part.get("thought")) or None,
            tool_calls=[
                conversation.tool_call(
                    call.get("id") or f"{_OWN_ID}{n}",
                    call["name"],
                    call.get("args", {}),
                    signature=part.get("thoughtSignature"),
                )
                for n, part in enumerate(parts)
                if (call := part.get("functionCall"))
            ]
            or None,
            finish_reason="length" if finish == "continuation" else finish,
            prompt_tokens=usage.get("promptTokenCount"),
            completion_tokens=written if usage else None,
            model=reply.get("modelVersion"),
        )


def _parts(request: Generate, message: Mapping[str, Any]) -> Iterator[Json]:
    parts = conversation.parts_of(message)
    if message["role"] == "tool":
        name, result = conversation.tool_name(request, message), {"output": conversation.text_of(message)}
        yield {"functionResponse": given(id=_id(message["tool_call_id"]), name=name, response=result)}
        parts = [part for part in parts if not isinstance(part, str)]
    for part in parts:
        if isinstance(part, str):
            yield {"text": part}
        else:
            media_type, data = part.inline()
            yield {"inlineData": {"mimeType": media_type, "data": data}}
    for call in conversation.calls_of(message):
        function = given(id=_id(call["id"]), name=call["function"]["name"], args=conversation.arguments_of(call))
        yield given(functionCall=function, thoughtSignature=call.get("signature"))


def _id(call_id: str) -> str | None:
    return None if call_id.startswith(_OWN_ID) else call_id

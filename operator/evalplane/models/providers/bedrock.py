"""Amazon Bedrock's Converse API, with an API key or with AWS credentials."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from evalplane.api.answers import Answer, Generate, Request, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.models.client.failures import RejectedError
from evalplane.models.client.sender import RetryingSender
from evalplane.models.providers import conversation
from evalplane.models.providers.aws_signer import AwsSigner
from evalplane.models.providers.translating import Json, TranslatingProvider, given

_TOOL_CHOICES: Json = {"auto": {"auto": {}}, "required": {"any": {}}}
_PROMPT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


class BedrockProvider(TranslatingProvider):
    setting_names = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
    continues_answers = True

    def __init__(self, sender: RetryingSender) -> None:
        super().__init__(sender)
        own_headers = (header.name.lower() for header in self.config.options.headers or ())
        if not self.config.key and "authorization" not in own_headers:
            sender.sign = AwsSigner("bedrock").headers

    async def explain(self, refusal: RejectedError, request: Request) -> Unanswered:
        if refusal.status == 403:  # Only its words tell a wrong key from a model that the account may not use.
            fix = "Check the credentials, and that they may call bedrock:InvokeModel on this model."
            raise Fault(Reason.UNAUTHORIZED, f"{str(refusal).rstrip('.')}. {fix}")
        return await super().explain(refusal, request)

    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        turns = conversation.turns_of(request, _blocks)
        messages = [{"role": "assistant" if is_model else "user", "content": blocks} for is_model, blocks in turns]
        body: Json = {"messages": messages, "inferenceConfig": settings}
        if system := conversation.system_of(request):
            body["system"] = [{"text": system}]
        output = given(effort=self.config.reasoning_effort)
        if (schema := request.response_schema) is not None:
            structure = {"jsonSchema": {"name": "reply", "schema": json.dumps(schema)}}
            output["textFormat"] = {"type": "json_schema", "structure": structure}
        if request.tools:
            body["toolConfig"] = _tool_config(request)
        return f"model/{quote(self.config.model, safe='')}/converse", body | given(outputConfig=output or None)

    def read(self, reply: Any) -> Answer:
        blocks, usage = reply["output"]["message"]["content"], reply["usage"]
        thoughts = [block for block in blocks if "reasoningContent" in block]
        thought = (block["reasoningContent"].get("reasoningText", {}).get("text") for block in thoughts)
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        return Answer(
            text="".join(block.get("text", "") for block in blocks),
            reasoning="\n\n".join(filter(None, thought)) or None,
            tool_calls=[
                conversation.tool_call(use["toolUseId"], use["name"], use["input"], thoughts=not n and thoughts)
                for n, use in enumerate(uses)
            ]
            or None,
            finish_reason=reply["stopReason"] or "unstated",
            prompt_tokens=sum(usage.get(name) or 0 for name in _PROMPT_TOKENS),
            completion_tokens=usage["outputTokens"],
        )


def _tool_config(request: Generate) -> Json:
    if (choice := request.tool_choice) == "none":
        raise InputError("The benchmark offers tools and forbids calling them, which Bedrock cannot be told.")
    specs = (
        given(name=tool["name"], description=tool.get("description") or None, inputSchema={"json": tool["parameters"]})
        for tool in request.tools or ()
    )
    chosen = choice and _TOOL_CHOICES.get(choice, {"tool": {"name": choice}})
    return given(tools=[{"toolSpec": spec} for spec in specs], toolChoice=chosen)


def _blocks(message: Mapping[str, Any]) -> Iterator[Json]:
    content = list(map(_block, conversation.parts_of(message)))
    if message["role"] == "tool":
        yield {"toolResult": {"toolUseId": message["tool_call_id"], "content": content}}
        return
    yield from conversation.thoughts_of(message)
    yield from content
    for call in conversation.calls_of(message):
        arguments = conversation.arguments_of(call)
        yield {"toolUse": {"toolUseId": call["id"], "name": call["function"]["name"], "input": arguments}}


def _block(part: str | conversation.ImageAddress) -> Json:
    if isinstance(part, str):
        return {"text": part}
    media_type, data = part.inline()
    return {"image": {"format": media_type.removeprefix("image/"), "source": {"bytes": data}}}

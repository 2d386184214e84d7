"""A provider for version 2 of Cohere's chat API, with text and tools."""

from evalplane.api.answers import Answer, Generate
from evalplane.models.client import ModelProvider


class CohereProvider(ModelProvider):
    features = {"tools"}

    async def generate(self, request: Generate) -> Answer:
        prompt, choice = request.prompt, request.tool_choice
        # The API cannot name the tool that must be called, so it is offered no other.
        tools = [tool for tool in request.tools or () if choice in (None, "auto", "none", "required", tool["name"])]
        body = {
            "model": self.config.model,
            "messages": [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "p": request.top_p,
            "seed": request.seed,
            "tools": [{"type": "function", "function": tool} for tool in tools] or None,
            "tool_choice": {None: None, "auto": None, "none": "NONE"}.get(choice, "REQUIRED"),
        }
        body = {name: value for name, value in body.items() if value is not None}
        return await self.post("chat", body | dict(request.extra or {}), request, read)


def read(reply) -> Answer:
    message, tokens = reply["message"], reply["usage"]["tokens"]
    return Answer(
        text="".join(part["text"] for part in message.get("content") or () if part["type"] == "text"),
        tool_calls=message.get("tool_calls") or None,
        finish_reason=reply["finish_reason"],
        prompt_tokens=tokens["input_tokens"],
        completion_tokens=tokens["output_tokens"],
    )

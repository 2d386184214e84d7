"""The types of a conversation. Each is a plain dict at run time, so it is hashed and stored as it is written."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class ImageUrl(TypedDict):
    url: str
    """A data: URL, or an address that the model's server fetches."""


class ImagePart(TypedDict):
    type: Literal["image_url"]
    image_url: ImageUrl


class FunctionCall(TypedDict):
    name: str
    arguments: str
    """As the model wrote them. They should be a JSON object, and may not be."""


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: FunctionCall


class Message(TypedDict):
    """One turn, in OpenAI's format."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str | Sequence[TextPart | ImagePart] | None
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    """With the role tool, the call that this is the result of."""


class Tool(TypedDict):
    """A function that the model may call."""

    name: str
    description: NotRequired[str]
    parameters: Mapping[str, Any]
    """The JSON Schema of its arguments."""
    strict: NotRequired[bool]
    """Asks the server to keep the arguments to that schema."""


def image_part(content: bytes, media_type: str) -> ImagePart:
    """An image that travels in the request, so that its bytes are part of the answer's key."""
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{base64.b64encode(content).decode()}"}}


def has_image(message: Mapping[str, Any]) -> bool:
    content = message.get("content")
    return isinstance(content, list | tuple) and any(isinstance(part, dict) and "image_url" in part for part in content)


def plain_text(content: Any) -> str:
    """A message's content without its images."""
    if isinstance(content, list | tuple):
        return "\n".join(str(part["text"]) for part in content if isinstance(part, dict) and part.get("text"))
    return "" if content is None else str(content)


def since_the_user(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """What follows the user's last message, since an agent's trace may repeat the whole conversation."""
    asked = [place for place, message in enumerate(messages) if message.get("role") == "user"]
    return list(messages[asked[-1] + 1 :] if asked else messages)


def is_tool_call(value: object) -> bool:
    match value:
        case {"id": str(), "function": {"name": str(), "arguments": str()}}:
            return True
    return False

"""Taking a conversation in OpenAI's format apart, for the APIs that have another."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple, cast

from evalplane.api.answers import Generate, Messages
from evalplane.api.errors import InputError, Reason
from evalplane.api.images import url_of
from evalplane.api.messages import ToolCall, has_image
from evalplane.models.client.failures import RequestFailedError
from evalplane.models.providers.translating import Json

_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_SYSTEM_ROLES = ("system", "developer")


class ImageAddress(NamedTuple):
    url: str

    @property
    def is_inline(self) -> bool:
        return self.url.startswith("data:")

    def inline(self) -> tuple[str, str]:
        """Its media type, and its bytes in base64."""
        if not (found := _DATA_URL.fullmatch(self.url)):
            raise InputError("This provider fetches no images. Put each in the data, as a data: URL in base64.")
        return found[1], found[2]


def messages_of(request: Generate) -> Messages:
    return [{"role": "user", "content": request.prompt}] if isinstance(request.prompt, str) else request.prompt


def with_images_after_results(messages: Messages) -> Messages:
    """OpenAI's chat route takes only text from a tool. Its images follow the step's results, as the user's."""
    if not any(each["role"] == "tool" and has_image(each) for each in messages):
        return messages
    moved: list[Mapping[str, Any]] = []
    for are_results, stretch in groupby(messages, key=lambda each: each["role"] == "tool"):
        shown: list[Any] = []
        for message in stretch:
            if are_results and has_image(message):
                shown += [part for part in message["content"] or () if url_of(part)]
                moved.append({**message, "content": text_of(message) or "The image follows."})
            else:
                moved.append(message)
        moved += [{"role": "user", "content": shown}] if shown else []
    return moved


def parts_of(message: Mapping[str, Any]) -> list[str | ImageAddress]:
    """Without empty texts, which most APIs refuse."""
    content = message.get("content") or []
    return [part for part in ([content] if isinstance(content, str) else map(_part, content)) if part]


def _part(part: Mapping[str, Any]) -> str | ImageAddress:
    if part["type"] not in ("text", "image_url"):
        raise InputError(f"A prompt holds {part['type']}, and this provider is sent only text and images.")
    return str(part["text"]) if part["type"] == "text" else ImageAddress(part["image_url"]["url"])


def text_of(message: Mapping[str, Any]) -> str:
    return "".join(part for part in parts_of(message) if isinstance(part, str))


def system_of(request: Generate) -> str | None:
    return "\n\n".join(text_of(each) for each in messages_of(request) if each["role"] in _SYSTEM_ROLES) or None


def turns_of(request: Generate, blocks: Callable[[Mapping[str, Any]], Iterable[Json]]) -> list[tuple[bool, list[Json]]]:
    """Turns that alternate, each with whether it is the model's. The results of tools are the user's."""
    spoken = (each for each in messages_of(request) if each["role"] not in _SYSTEM_ROLES)
    turns = groupby(spoken, key=lambda each: each["role"] == "assistant")
    return [(is_model, [block for each in messages for block in blocks(each)]) for is_model, messages in turns]


def calls_of(message: Mapping[str, Any]) -> list[Json]:
    return message.get("tool_calls") or []


def arguments_of(call: Json) -> Json:
    try:
        return dict(json.loads(call["function"]["arguments"] or "{}"))
    except (ValueError, TypeError):
        message = f"The arguments of an earlier call of {call['function']['name']} are no JSON object."
        raise RequestFailedError(Reason.INVALID_DATA, f"{message} This provider cannot send them.") from None


def tool_name(request: Generate, result: Mapping[str, Any]) -> str:
    """Of the call that a message is the result of. An id may recur in a later turn."""
    names: dict[str, str] = {}
    for message in messages_of(request):
        if message is result:
            break
        names |= {call["id"]: call["function"]["name"] for call in calls_of(message)}
    if result["tool_call_id"] not in names:
        raise RequestFailedError(Reason.INVALID_DATA, "The conversation has a tool's result without its call.")
    return names[result["tool_call_id"]]


def tool_call(call_id: str, name: str, arguments: object, **own: Any) -> ToolCall:
    """`own` is what the service wants back with the call, such as its signed reasoning."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
    return cast(ToolCall, call | {key: value for key, value in own.items() if value})


def thoughts_of(message: Mapping[str, Any]) -> list[Json]:
    """The service's own blocks of reasoning, which the turn's first call carries as `thoughts`."""
    return [block for call in calls_of(message)[:1] for block in call.get("thoughts", ())]

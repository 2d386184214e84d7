"""Messages of OpenAI's two APIs, of Anthropic's and of OpenTelemetry, all put in OpenAI's chat format.

What has none of these forms raises ValueError, with a message for the user.
"""

from typing import Any

from evalplane.api.service import as_text
from evalplane.data.cells import structured

Message = dict[str, Any]

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def chat_messages(value: Any) -> list[Message]:
    items = structured(value)
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise ValueError("the messages are not a list of objects, each with a role and content")
    messages: list[Message] = []
    for item in items:
        for message in _translated(item):
            # The Responses API gives each call of one turn an item of its own.
            if "role" not in item and "tool_calls" in message and messages and messages[-1]["role"] == "assistant":
                messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
            else:
                messages.append(message)
    return messages


def system_messages(value: Any) -> list[Message]:
    """For the APIs that keep the system prompt apart, as a text or a list of parts."""
    try:
        content = structured(value)
    except ValueError:
        content = value
    return _translated({"role": "system", "content": content if isinstance(content, list) else value}) if value else []


def has_tool_blocks(messages: Any) -> bool:
    """Whether calls or their results are parts of a message's content, as Anthropic has them."""
    contents = (each.get("content") for each in messages if isinstance(each, dict)) if type(messages) is list else ()
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return any(isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result") for part in parts)


def chat_tools(value: Any) -> list[dict[str, Any]]:
    """The functions among a request's tools."""
    tools = structured(value)
    functions = (structured(tool) for tool in tools) if isinstance(tools, list) else ()
    found = []
    for function in (each.get("function") or each for each in functions if isinstance(each, dict)):
        if isinstance(function, dict) and "name" in function:
            schema = function.get("parameters") or function.get("input_schema")
            fields = {"name": function["name"], "description": function.get("description"), "parameters": schema}
            found.append({"type": "function", "function": {name: each for name, each in fields.items() if each}})
    return found


def _translated(item: Message) -> list[Message]:
    """Each result of a tool becomes a message of its own, before the rest."""
    if "role" not in item and "type" not in item:
        raise ValueError("a message has no role")
    role = str(item.get("role", "assistant")).strip().lower()
    role = _ROLES.get(role, role)
    if role not in ("system", "user", "assistant", "tool"):
        raise ValueError(f"{role!r:.40} is no role. Use system, user, assistant or tool")
    parts = _parts(item.get("parts") or item.get("content") or item.get("refusal")) if "role" in item else [item]
    results = [_result(part) for part in parts if part.get("type") in _RESULTS]
    calls = _parts(item.get("tool_calls") or item.get("function_call"))
    calls = calls or [part for part in parts if part.get("type") in _CALLS]
    text = _text(parts)
    if role == "tool":
        return results or [{"role": "tool", "tool_call_id": item.get("tool_call_id") or "", "content": text}]
    if calls:
        return [*results, {"role": role, "content": text or None, "tool_calls": list(map(_call, calls))}]
    return results if not text and (results or "role" not in item) else [*results, {"role": role, "content": text}]


def _parts(content: Any) -> list[dict[str, Any]]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in listed]


def _text(parts: list[dict[str, Any]]) -> str:
    """An image or a file leaves only its kind, in brackets."""
    texts = []
    for part in parts:
        kind = part.get("type", "text" if "text" in part else None)
        if kind in _TEXTS:
            texts.append(as_text(_first(part, "text", "content", "refusal")))
        elif kind is None:
            texts.append(as_text(part))
        elif kind not in (*_CALLS, *_RESULTS, *_THOUGHTS):
            texts.append(f"[{part.get('modality') or kind}]")
    return "\n".join(texts)


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    if not isinstance(name := function.get("name"), str):
        raise ValueError("a tool call has no name")
    arguments = as_text(_first(function, "arguments", "input") or {})
    return {"id": _first(call, "call_id", "id"), "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(part: dict[str, Any]) -> Message:
    value = _first(part, "content", "response", "result", "output")
    are_parts = isinstance(value, list) and any(isinstance(each, dict) and each.get("type") in _TEXTS for each in value)
    content = _text(_parts(value)) if are_parts else as_text(value)
    return {"role": "tool", "tool_call_id": _first(part, "tool_use_id", "call_id", "id"), "content": content}


def _first(item: dict[str, Any], *names: str) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), "")

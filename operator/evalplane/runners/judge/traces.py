"""An agent's trace, in OpenAI's message format, and how its tool calls compare with the expected ones.

What the agent got wrong lowers a score. Data of the wrong shape raises ValueError, with a message for the user.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from evalplane.api.messages import plain_text
from evalplane.runners.judge.schemas import check_schema, meets_schema, strict_json

ROLES = ("system", "developer", "user", "assistant", "tool", "function")

Message = dict[str, Any]


@dataclass(frozen=True)
class TracedCall:
    name: str
    arguments: dict[str, Any] | None
    """None if the agent wrote something other than a JSON object."""
    message: int | None = field(default=None, compare=False)
    """Its message's position. Calls in one message are parallel, and have no order."""

    @property
    def key(self) -> Hashable:
        return self.name, _comparable(self.arguments)


def tool_calls(messages: Any) -> list[TracedCall]:
    return [call for number, message in enumerate(checked(messages), 1) for call in _calls_in(message, number)]


def expected_calls(value: Any) -> list[TracedCall]:
    """The calls of a reference trace, or of a list of {name, arguments}."""
    if not isinstance(value, list):
        raise ValueError('expected calls are a list of messages, or of calls such as {"name": "f", "arguments": {}}')
    if any(isinstance(item, dict) and "role" in item for item in value):
        calls = tool_calls(value)
    else:
        calls = [_call(item, f"call {number}") for number, item in enumerate(value, 1)]
    if broken := next((call for call in calls if call.arguments is None), None):
        raise ValueError(f"the arguments of the expected call to {broken.name!r} are not a JSON object")
    return calls


def final_answer(messages: Any) -> str:
    """The last assistant message's text. Empty if there is none, or if the agent stopped at a tool call."""
    turns = [(number, one) for number, one in enumerate(checked(messages), 1) if one["role"] == "assistant"]
    if not turns or _calls_in(turns[-1][1], turns[-1][0]):
        return ""
    last = turns[-1][1]
    content = last.get("content")
    parts = content if isinstance(content, list) else [{"text": content, "refusal": last.get("refusal")}]
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)


def steps_after(trace: Sequence[Message], prompt: str | None) -> list[Message]:
    """What the agent did once it had the prompt, or with None the user's last message. A trace may repeat either."""
    asked = [
        place
        for place, message in enumerate(trace)
        if message.get("role") == "user" and prompt in (None, plain_text(message.get("content")))
    ]
    return list(trace[asked[-1] + 1 :] if asked else trace)


def for_a_judge(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    """Without the model's reasoning, which earns no credit, in the open or as a service signs it."""
    shown = [{name: value for name, value in each.items() if name != "reasoning"} for each in messages]
    for message in (each for each in shown if isinstance(each.get("tool_calls"), list)):
        message["tool_calls"] = [
            {k: v for k, v in call.items() if k not in ("thoughts", "signature")} for call in message["tool_calls"]
        ]
    return shown


def tool_schemas(tools: Any) -> dict[str, Any]:
    """The schema of each tool's arguments, by the tool's name."""
    if not isinstance(tools, list):
        raise ValueError('tools are a list, such as [{"type": "function", "function": {"name": "f"}}]')
    schemas = {}
    for number, tool in enumerate(tools, 1):
        function = _function(tool, f"tool {number}")
        schema = function.get("parameters") or function.get("input_schema") or function.get("inputSchema") or {}
        if problem := check_schema(schema):
            raise ValueError(f"the parameters of the tool {function['name']!r} are no JSON schema: {problem}")
        schemas[function["name"]] = schema
    return schemas


def score_calls(
    made: Sequence[TracedCall], expected: Sequence[TracedCall], tools: list[Any] | None = None
) -> dict[str, float]:
    right = (Counter(call.key for call in made) & Counter(call.key for call in expected)).total()
    named = (Counter(call.name for call in made) & Counter(call.name for call in expected)).total()
    scores = {
        "trajectory_exact": float(_same_order(made, expected)),
        "trajectory_any_order": float(right == len(made) == len(expected)),
        "trajectory_superset": float(right == len(expected)),
        "tool_name_accuracy": _share(named, max(len(made), len(expected))),
        "tool_call_precision": right / len(made) if made else float(not expected),
        "tool_call_recall": _share(right, len(expected)),
        "tool_call_f1": _share(2 * right, len(made) + len(expected)),
    }
    if tools is not None:
        schemas = tool_schemas(tools)
        readable = [call for call in made if call.name in schemas and call.arguments is not None]
        valid = sum(meets_schema(call.arguments, schemas[call.name]) for call in readable)
        scores["tool_schema_validity"] = _share(valid, len(made))
    return scores


def checked(messages: Any) -> list[Message]:
    if not isinstance(messages, list):
        raise ValueError('a trace is a list of messages, such as {"role": "assistant", "content": "..."}')
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise ValueError(f"message {number} needs a role, one of {', '.join(ROLES)}")
        content = message.get("content")
        if message["role"] != "assistant" or content is None or isinstance(content, str):
            continue
        if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
            raise ValueError(f"the content of message {number} must be text, or a list of parts")
        # Read as it is, such a trace would seem to call no tool.
        if any(part.get("type") == "tool_use" for part in content):
            raise ValueError(f"message {number} has a tool_use part. Give calls in tool_calls, as OpenAI's format does")
    return messages


def _calls_in(message: Message, number: int) -> list[TracedCall]:
    if message["role"] != "assistant":
        return []
    calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    if not isinstance(calls, list):
        raise ValueError(f"the tool_calls of message {number} must be a list")
    return [_call(call, f"a call in message {number}", number) for call in calls]


def _function(item: Any, place: str) -> dict[str, Any]:
    function = item.get("function") or item if isinstance(item, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f"{place} must be an object with a name, or with a function that has one")
    return function


def _call(item: Any, place: str, message: int | None = None) -> TracedCall:
    function = _function(item, place)
    arguments: Any = next((function[key] for key in ("arguments", "args") if function.get(key) is not None), {})
    if isinstance(arguments, str):
        try:
            arguments = strict_json(arguments.strip() or "{}")
        except ValueError:
            arguments = None
    return TracedCall(function["name"], arguments if isinstance(arguments, dict) else None, message)


def _comparable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return isinstance(value, bool), value  # Python holds True equal to 1.


def _same_order(made: Sequence[TracedCall], expected: Sequence[TracedCall]) -> bool:
    """Whether parallel calls, on either side, can be so ordered that the two sequences are the same."""
    ours, theirs = _steps(made), _steps(expected)
    while ours and theirs and (common := ours[-1] & theirs[-1]):
        for steps in (ours, theirs):
            if left := steps.pop() - common:
                steps.append(left)
    return not ours and not theirs


def _steps(calls: Sequence[TracedCall]) -> list[Counter[Hashable]]:
    groups = groupby(calls, lambda call: object() if call.message is None else call.message)
    return [Counter(call.key for call in group) for _, group in groups]


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 1.0

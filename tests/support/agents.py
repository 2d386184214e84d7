"""A shop's tools, and a scripted agent that uses them."""

import json
import re

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ("find", "cancel")]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def call(name, order, **more):
    return {"name": name, "arguments": {"order": order}} | more


def calling(name, arguments):
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}


def clerk(messages):
    """Does each order of the user's last message, such as `find 7`, and then reports the last result."""
    asked = max(place for place, message in enumerate(messages) if message["role"] == "user")
    results = [message["content"] for message in messages[asked:] if message["role"] == "tool"]
    if orders := re.findall(r"(\w+) (\d+)", str(messages[asked]["content"]))[len(results) :]:
        return calling(orders[0][0], {"order": int(orders[0][1])})
    return {"content": f"It is {results[-1]}." if results else "Which order?"}

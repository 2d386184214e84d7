"""What traced_app.py says and is told, and so what its spans must give."""

import json

from aiohttp import web

CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
WEATHER = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is it raining in Oslo?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "rain"},
    {"role": "assistant", "content": "Yes."},
]
ORDER = [{"role": "user", "content": "Where is my order?"}, {"role": "assistant", "content": "I do not know."}]


def reply(_prompt, body):
    """For the scripted server."""
    if not body.get("stream"):
        return "Yes." if body["messages"][-1]["role"] == "tool" else {"content": None, "tool_calls": [CALL]}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    chunks = (
        head | {"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": reason}]}
        for text, reason in (("I do ", None), ("not know.", "stop"))
    )
    events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
    return web.Response(text=events, content_type="text/event-stream")

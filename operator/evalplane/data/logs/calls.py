"""One call of a model, and how a row of a message log gives it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalplane.data.cells import structured
from evalplane.data.logs.messages import Message, chat_messages, chat_tools, has_tool_blocks, system_messages
from evalplane.data.table import Row, error_in

REQUEST_COLUMNS = ("request", "messages", "trace", "input")
RESPONSE_COLUMNS = ("response", "completion", "output", "answer")
_SYSTEM = ("system", "instructions")
_SESSIONS = ("session_id", "conversation_id", "thread_id", "user_id")


@dataclass
class Call:
    number: int
    """Of its line in the file."""
    messages: list[Message]
    """The whole history, and then the reply if there was one."""
    columns: Row
    trace: str = ""
    response_id: str = ""
    previous_id: str = ""
    """The response that it goes on from, where the server kept the history."""

    @property
    def session(self) -> str:
        return next((str(self.columns[name]) for name in _SESSIONS if self.columns.get(name) not in (None, "")), "")


def is_call(row: Row) -> bool:
    """Whether a row has a request with an API's whole response, or an answer after tool calls in Anthropic's form."""
    request = _request(row)
    history = _history(request)
    if has_tool_blocks(history) and (is_answered(history) or not row.keys().isdisjoint(RESPONSE_COLUMNS)):
        return True
    return bool(history) and any(_reply(_body(row.get(name))) is not None for name in RESPONSE_COLUMNS)


def has_messages(row: Row) -> bool:
    """And no question apart from them."""
    return isinstance(_history(_request(row)), list) and row.keys().isdisjoint(("prompt", "question", "user_input"))


def call_of(row: Row, number: int) -> Call:
    request = _request(row)
    history = _history(request)
    messages = [{"role": "user", "content": history}] if isinstance(history, str) else chat_messages(history)
    messages = [*(each for name in _SYSTEM for each in system_messages(request.get(name))), *messages]
    used = {*REQUEST_COLUMNS, *RESPONSE_COLUMNS, *_SYSTEM, "previous_response_id"}
    columns = {name: request.get(name) for name in ("model", "metadata")}
    columns |= {name: cell for name, cell in row.items() if name not in used}
    columns["tools"] = chat_tools(request.get("tools")) or None
    call = Call(number, messages, columns, previous_id=str(request.get("previous_response_id") or ""))
    given = [row[name] for name in RESPONSE_COLUMNS if name in row]
    said = next((each for each in given if each not in (None, "")), None)
    body = _body(said)
    if failure := _failure(body):
        columns["error"] = error_in(row) or failure
    elif (reply := _reply(body)) is not None:
        messages += chat_messages(reply)
        call.response_id = str(body.get("id") or "")
        columns["finish_reason"] = _finish_reason(body)
    elif isinstance(said, dict) and "error" in body:
        columns["error"] = error_in(row) or error_in(body)
    elif isinstance(said, dict | list):
        raise ValueError("the response is not one of OpenAI's or Anthropic's. Name its text with recorded.answerField")
    elif said is not None and not (is_answered(messages) and messages[-1]["content"] == said):
        messages.append({"role": "assistant", "content": str(said)})
    elif not (given or error_in(row)):
        _drop_last_words(messages)
    return call


def is_answered(messages: list[Any]) -> bool:
    return bool(messages) and isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant"


def _drop_last_words(messages: list[Message]) -> None:
    """A transcript may end with the user's thanks, which is not what the last answer replies to."""
    if any(each["role"] == "assistant" for each in messages):
        while messages[-1]["role"] == "user":
            messages.pop()


def _request(row: Row) -> Row:
    return _body(row.get("request")) or row


def _history(request: Row) -> Any:
    cell = next((request[name] for name in REQUEST_COLUMNS[1:] if request.get(name)), None)
    try:
        value = structured(cell)
    except ValueError:
        return cell
    return value if isinstance(value, list) else cell


def _body(cell: Any) -> Row:
    """A request or a response, which a gateway may wrap with its status."""
    with suppress(ValueError):
        if isinstance(value := structured(cell), dict):
            return _body(value.get("body")) or value
    return {}


def _reply(body: Row) -> list[Any] | None:
    match body:
        case {"choices": [{"message": dict() as message}, *_]}:
            return [{"role": "assistant"} | message]
        case {"role": "assistant"}:
            return [body]
        case {"output": list() as items, "object": "response"} | {"output": [{"type": _}, *_] as items}:
            return list(items)
    return None


def _failure(body: Row) -> str | None:
    """An error in the services' own form, which CSV holds as text. Part of an answer may have come with it."""
    match body:
        case {"error": {"message": _}}:
            return error_in(body)
        case {"object": "response", "status": "failed" | "cancelled" | "in_progress" | "queued" as status}:
            return f"the response is {status}"
    return None


def _finish_reason(body: Row) -> Any:
    match body:
        case {"choices": [{"finish_reason": reason}, *_]} | {"stop_reason": reason}:
            return reason
        case {"incomplete_details": {"reason": reason}}:
            return reason
    return None

"""Rows that hold the model's calls of tools, with no trace around them."""

from typing import Any

from evalplane.data.cells import structured
from evalplane.data.table import Row, RowTable, bad_data
from evalplane.runners.judge.traces import Message, tool_calls
from evalplane.runners.recorded.columns import ANSWER_COLUMNS

_TEXTS = ("content", *ANSWER_COLUMNS)


def move_calls_into_traces(table: RowTable) -> None:
    """A row is one reply, with `tool_calls`, text or both, or else has `turns`, each a list of such replies."""
    if not {"trace", "messages"}.isdisjoint(table.columns()):
        return
    for index, row in enumerate(table.rows):
        cells = {name: row.pop(name, None) for name in ("turns", "tool_calls", *_TEXTS)}
        given = {name: cell for name, cell in cells.items() if cell is not None and not (table.untyped and cell == "")}
        try:
            row["trace"] = _of_turns(structured(given["turns"])) if "turns" in given else _of_reply(given)
            tool_calls(row["trace"])  # It refuses what is not a trace.
        except ValueError as error:
            raise bad_data(table.place(index), f"its calls cannot be read: {error}.") from None


def _of_turns(turns: Any) -> list[Message]:
    """The file does not have the user's words, so an empty message stands between two turns."""
    if not (isinstance(turns, list) and all(isinstance(turn, list) for turn in turns)):
        raise ValueError('turns are lists of replies, such as [[{"tool_calls": [...]}, {"content": "Done."}]]')
    trace: list[Message] = []
    for turn in turns:
        trace += [{"role": "user", "content": ""}, *map(_message, turn or [{}])]
    return trace[1:]


def _of_reply(cells: Row) -> list[Message]:
    return [_message(cells)] if cells else []


def _message(reply: Any) -> Message:
    if not isinstance(reply, dict):
        raise ValueError('a reply is an object, such as {"content": "..."} or {"tool_calls": [...]}')
    calls = structured(reply.get("tool_calls"))
    text = next((reply[name] for name in _TEXTS if reply.get(name)), None)
    return {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}

"""From the calls in a log to conversations. Each call repeats the history, so a later one contains the earlier."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from evalplane.api.finish_reasons import FinishKind, finish_of
from evalplane.data.logs.calls import REQUEST_COLUMNS, Call, call_of, has_messages, is_answered, is_call
from evalplane.data.logs.messages import Message
from evalplane.data.logs.spans import calls_in_spans, is_span
from evalplane.data.table import Row, RowTable, bad_data, error_in

log = logging.getLogger(__name__)

LOG_COLUMNS = (*REQUEST_COLUMNS, "resourceSpans", "attributes")
"""A JSON object with one of these is one row, whatever lists it holds."""
_OF_ONE_CALL = ("id", "error", "finish_reason")


def conversations(table: RowTable, *, is_log: bool = False) -> RowTable:
    """A log's conversations, each in a column `trace`. Any other table is returned as it is.

    Rows of plain messages may as well be a benchmark's, so they count as a log only with `is_log`.
    """
    if is_span(table.rows[0]):
        calls = calls_in_spans(table)
    elif any(is_call(row) or (is_log and has_messages(row)) for row in table.rows):
        calls = _with_kept_history(list(_calls(table)))
    else:
        return table
    asked = [call for call in calls if any(message["role"] == "user" for message in call.messages)]
    if not asked:
        raise bad_data(table.origin, "no conversation in it has a message of the user's.")
    if left_out := len(calls) - len(asked):
        log.warning("warning: %s: calls with no message of the user's are left out (%d).", table.origin, left_out)
    # One trace first: two users may have said the same, and a trace tells whose call went on.
    joined = _joined(_joined(asked, lambda call: call.trace or None), lambda call: call.session)
    found = replace(table, rows=[], numbers=[])
    for call in joined:
        row = {name: cell for name, cell in call.columns.items() if cell is not None} | {"trace": call.messages}
        if not (error_in(row) or is_answered(call.messages)):
            row["error"] = "the log has no reply to its last message"
        found.add(row, call.number)
    return found


def has_failed(row: Row) -> bool:
    """Whether the log itself says that a conversation got no whole answer."""
    return bool(error_in(row)) or finish_of(str(row.get("finish_reason") or "")) is FinishKind.FILTERED


def _calls(table: RowTable) -> Iterator[Call]:
    for index, row in enumerate(table.rows):
        try:
            yield call_of(row, table.numbers[index])
        except ValueError as error:
            raise bad_data(table.place(index), f"{error}.") from None


def _with_kept_history(calls: list[Call]) -> list[Call]:
    """A call of the Responses API may name the one before it, in place of repeating it."""
    histories: dict[str, list[Message]] = {}
    for call in calls:
        if earlier := histories.get(call.previous_id):
            system = [message for message in call.messages if message["role"] == "system"]
            call.messages = [*system, *earlier, *_spoken(call.messages)]
        if call.response_id:
            histories[call.response_id] = _spoken(call.messages)
    return calls


def _joined(calls: list[Call], scope_of: Callable[[Call], str | None]) -> list[Call]:
    """Without the calls that another in the same scope goes on from. None is no scope, and "" is that of all."""
    ended: dict[tuple[str, int], list[int]] = defaultdict(list)
    kept = dict(enumerate(calls))
    for index, call in sorted(kept.items(), key=lambda each: len(_spoken(each[1].messages))):
        if (scope := scope_of(call)) is None:
            continue
        *starts, whole = _starts(call.messages)
        if start := next((each for each in reversed(starts) if ended.get((scope, each))), None):
            earlier = kept.pop(ended[scope, start].pop(0)).columns
            inherited = {name: cell for name, cell in earlier.items() if name not in _OF_ONE_CALL}
            call.columns |= {name: cell for name, cell in inherited.items() if call.columns.get(name) in (None, "")}
        # A failed call that was tried again is only known from another user's by its scope.
        if scope or is_answered(call.messages):
            ended[scope, whole].append(index)
    return list(kept.values())


def _spoken(messages: list[Message]) -> list[Message]:
    """A system prompt may change from call to call, as when it has the time in it."""
    return [message for message in messages if message["role"] != "system"]


def _starts(messages: list[Message]) -> Iterator[int]:
    """A hash of the first message, of the first two, and so on. A call's arguments may have been written anew."""
    so_far = 0
    for message in _spoken(messages):
        called = tuple(call["function"]["name"] for call in message.get("tool_calls", ()))
        yield (so_far := hash((so_far, message["role"], (message["content"] or "").strip(), called)))

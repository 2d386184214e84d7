"""A row's own results for the calls that the model may make. Data of the wrong shape raises ValueError."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from evalplane.runners.judge import traces
from evalplane.runners.judge.traces import TracedCall

_RESULT_KEYS = ("result", "output", "content", "response")
_FORMS = 'write {"NAME": RESULT}, or a list such as [{"name": "f", "arguments": {"x": 1}, "result": "..."}]'


class ToolResult(NamedTuple):
    name: str
    arguments: dict[str, Any] | None
    """None for any."""
    result: Any


def listed_results(cell: Any) -> list[ToolResult]:
    """Those of the column tool_results."""
    if isinstance(cell, dict) and not (isinstance(cell.get("name"), str) and _has_result(cell)):
        return [ToolResult(name, None, result) for name, result in cell.items() if result is not None]
    entries = cell if isinstance(cell, list) else [cell]
    if not all(map(_has_result, entries)):
        raise ValueError(_FORMS)
    return list(map(_result_of, entries))


def results_within(reference: Any) -> list[ToolResult]:
    """Those that expected calls carry, or that the tools' messages of a trace show."""
    return list(_within(reference)) if isinstance(reference, list) else []


class ResultLookup:
    """For one episode. A call with several results gets them in order, and then the last one again."""

    def __init__(self, results: Sequence[ToolResult]) -> None:
        self._results = results
        self._uses: Counter[Hashable] = Counter()

    def take(self, call: TracedCall) -> ToolResult | None:
        own = [each for each in self._results if each.name == call.name]
        exact = [each for each in own if TracedCall(each.name, each.arguments).key == call.key]
        if not (fitting := exact or [each for each in own if each.arguments is None]):
            return None
        self._uses[key := call.key if exact else call.name] += 1
        return fitting[min(self._uses[key], len(fitting)) - 1]


def _has_result(entry: Any) -> bool:
    return isinstance(entry, dict) and any(entry.get(key) is not None for key in _RESULT_KEYS)


def _result_of(entry: dict[str, Any]) -> ToolResult:
    (call,) = traces.expected_calls([{key: value for key, value in entry.items() if key != "role"}])
    has_arguments = any((entry.get("function") or entry).get(key) is not None for key in ("arguments", "args"))
    result = next(entry[key] for key in _RESULT_KEYS if entry.get(key) is not None)
    return ToolResult(call.name, call.arguments if has_arguments else None, result)


def _within(entries: list[Any]) -> Iterator[ToolResult]:
    waiting: list[tuple[object, TracedCall]] = []
    for entry in entries:
        if isinstance(entry, list):
            yield from _within(entry)
        elif not isinstance(entry, dict):
            continue
        elif entry.get("role") == "assistant":
            ids = [call.get("id") for call in entry.get("tool_calls") or [{}] if isinstance(call, dict)]
            waiting = list(zip(ids, traces.tool_calls([entry]), strict=False))
        elif entry.get("role") in ("tool", "function") and waiting:
            place = next((n for n, (id, _) in enumerate(waiting) if id == entry.get("tool_call_id")), 0)
            _, call = waiting.pop(place)
            yield ToolResult(call.name, call.arguments, entry.get("content") or "")
        elif not entry.get("role") and _has_result(entry):
            yield _result_of(entry)

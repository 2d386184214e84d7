"""A sample as one flat row, and choosing and ordering samples by its fields."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalplane.api.answers import prompt_text
from evalplane.api.errors import InputError, suggest
from evalplane.api.service import as_text
from evalplane.data.table import Row
from evalplane.results.conditions import SampleFilter, typed
from evalplane.results.matrix.builder import natural
from evalplane.results.samples import SampleRow

_AS_THEY_ARE = ("finish_reason", "truncated", "latency_ms", "prompt_tokens", "completion_tokens")


def flat(row: SampleRow) -> Row:
    """The columns of `samples -o csv`. A row's own column whose name is taken is `columns.NAME`."""
    benchmark, sample, score = row
    question = sample.prompt if isinstance(sample.prompt, str) else prompt_text(sample.prompt[-1:])
    own: Row = {"benchmark": benchmark, "id": sample.id, "repeat": sample.repeat, "category": sample.category}
    own |= {"question": question, "target": sample.target, "answer": sample.answer, "score": score}
    own |= {f"scores.{key}": value for key, value in sample.scores.items()}
    own["judge_reasoning"] = "\n".join(each.reasoning for each in sample.judgments or () if each.reasoning) or None
    own["error"] = sample.error and sample.error.message
    own |= {name: getattr(sample, name) for name in _AS_THEY_ARE}
    for name, cell in (sample.columns or {}).items():
        fills_a_gap = name in (*_AS_THEY_ARE, "category") and own[name] is None  # As a log's latency_ms does.
        own[f"columns.{name}" if name in own and not fills_a_gap else name] = cell
    return own


def narrow(
    rows: Sequence[SampleRow], where: str | None = None, sort: str | None = None, limit: int | None = None
) -> list[int]:
    """The positions of the rows that meet `where`, in the order of `sort`, up to `limit`."""
    if limit is not None and limit < 1:
        raise InputError("--limit: give 1 or more.")
    condition = SampleFilter(where) if where else None
    keys = [key.strip() for key in sort.split(",")] if sort else []
    chosen = list(range(len(rows)))
    if not (rows and (condition or keys)):
        return chosen[:limit]
    fields = list(map(_fields, rows))
    known = {name for each in fields for name in each}
    if condition:
        _check("--where", condition.names, known, " Put text in quotes.")
        chosen = [index for index in chosen if condition.holds(fields[index])]
    _check("--sort", [key.removeprefix("-") for key in keys], known)
    for key in reversed(keys):
        values = {index: fields[index].get(key.removeprefix("-")) for index in chosen}
        present = {index: _rank(value) for index, value in values.items() if value is not None}
        ordered = sorted(present, key=present.__getitem__, reverse=key.startswith("-"))
        chosen = [*ordered, *(index for index in chosen if index not in present)]
    return chosen[:limit]


def _fields(row: SampleRow) -> Row:
    """A metric also goes by its bare key, and a field of an object by a path with dots."""
    columns = dict(_paths(row.sample.columns or {}))
    return row.sample.scores | columns | flat(row) | {f"columns.{name}": value for name, value in columns.items()}


def _paths(holder: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in holder.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")


def _check(flag: str, names: Sequence[str], known: set[str], otherwise: str = "") -> None:
    if (unknown := next((name for name in names if name not in known), None)) is not None:
        offer = suggest(unknown, (name for name in known if not name.startswith("columns.")), 40)
        raise InputError(f"{flag}: no sample has a field {unknown!r}.{offer}{otherwise}")


def _rank(value: Any) -> tuple[bool, Any]:
    number = typed(value)
    return (False, number) if isinstance(number, int | float) else (True, natural(as_text(value).casefold()))

"""Which column of recorded rows holds the model's answer. The one beside it often holds the right answer."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from evalplane.api.errors import suggest
from evalplane.api.samples import Sample
from evalplane.data.table import Row, RowTable, bad_data, words

ANSWER_COLUMNS = ("answer", "response", "completion", "output")

_FLAG = "--set model.recorded.answerField"
_MOST_SHOWN = 8
_DEEPEST_PATH = 4
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")

# Words in a column's name.
_OF_A_MODEL = re.compile(r"pred|predict(ion|ed)|generat(ion|ed)|resp|hypothesis|actual|candidate")
_ANSWER = re.compile(rf"answer|response|completion|output|reply|solution|{_OF_A_MODEL.pattern}")
_REFERENCE = re.compile(r"ref|reference|gold|golden|target|truth|gt|expected|correct|right|true|label|ideal|canonical")
_QUESTION = re.compile(r"doc|question|prompt|input|query|instruction|problem|argument|choice|option|context|passage")
_REMARK = re.compile(
    r"id|idx|index|no|nr|row|unnamed|key|hash|uuid|category|subject|topic|type|level|difficulty|tag|split|source|url|"
    r"language|lang|note|comment|remark|explanation|rationale|reason|date|time|timestamp|at|created|latency|duration|"
    r"ms|second|token|count|length|cost|usage|score|confidence|status|name|version|seed|temperature|author|user|"
    r"meta|metadata|extracted|filter|metric"
)


def answer_field(table: RowTable, named: str | None, known: Collection[str]) -> str:
    """`known` are the columns that have another use."""
    if named:
        if all(nested(row, named) is None for row in table.rows):
            options = suggest(named, _possible(table, known), most=20)
            raise bad_data(table.origin, f"no row has {named!r}.{options}")
        return named
    columns = table.columns()
    if {"benchmark", "answer", "judge_reasoning"}.issubset(columns):  # `samples -o csv` wrote it.
        return "answer"
    others = [name for name in _possible(table, known) if name not in ANSWER_COLUMNS]
    found = [name for name in ANSWER_COLUMNS if name in columns]
    by_name = [name for name in others if _is_named_as_answer(name)]
    if found:
        found += by_name or (_unexplained(table, others) if found == ["answer"] else [])
    elif "logprobs" in columns:
        return "answer"
    elif len(by_name) == 1 and by_name[0] in columns and _is_named_as_a_models(by_name[0]):
        found = by_name
    if len(found) > 1:
        listed = " and ".join(found[:_MOST_SHOWN])
        raise bad_data(table.origin, f"it has {listed}. Name the column with the model's answers: {_FLAG}=NAME.")
    if not found:
        shown = (by_name or others)[:_MOST_SHOWN]
        hint = f" The model's text may be in {' or '.join(map(repr, shown))}." if shown else ""
        raise bad_data(table.origin, f"it has no answer column. Name one with {_FLAG}=NAME.{hint}")
    return found[0]


def nested(row: Row, path: str) -> Any:
    if path in row:
        return row[path]
    value: Any = row
    for name in path.split("."):
        if isinstance(value, list):
            value = {str(position): item for position, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _possible(table: RowTable, known: Collection[str]) -> list[str]:
    """The paths of values, without those that may hold the question or the right answer."""
    firsts: Row = {}
    for row in table.rows:
        firsts.update({name: value for name, value in row.items() if firsts.get(name) is None})
    own = {name: value for name, value in firsts.items() if name in ANSWER_COLUMNS or not _is_known(name, known)}
    return [
        path
        for name, value in own.items()
        for path in ([name] if name in ANSWER_COLUMNS and not isinstance(value, dict) else _paths(name, value))
        if not _may_be_the_problems(path)
    ]


def _is_known(name: str, known: Collection[str]) -> bool:
    return name in known or "_".join(words(name)) in Sample.model_fields


def _paths(path: str, value: Any, depth: int = 1) -> Iterator[str]:
    if not isinstance(value, dict | list):
        yield path
    elif depth < _DEEPEST_PATH:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _paths(f"{path}.{name}", inner, depth + 1)


def _may_be_the_problems(path: str) -> bool:
    """As `gold_answer`, `prompt_text` and `doc.answer` may, and `choices.0.text` does not."""
    if _has(path, _REFERENCE):
        return not _has(path, _OF_A_MODEL)
    if path.endswith(".answer"):
        return not _is_named_as_a_models(path)
    return _has(path, _QUESTION) and not (_is_named_as_answer(path) or path.startswith("choices."))


def _has(name: str, kind: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(word) or kind.fullmatch(word.removesuffix("s")) for word in words(name))


def _is_named_as_answer(name: str) -> bool:
    """As `model_output` and `response_b` are, and `output_tokens` and `answer_relevancy` are not."""
    parts = [word for word in words(name) if len(word) > 1 and not word.isdecimal() and word not in ("text", "content")]
    return bool(parts) and (_has(parts[-1], _ANSWER) or _has(parts[0], _OF_A_MODEL)) and not _has(name, _REMARK)


def _is_named_as_a_models(name: str) -> bool:
    return _has(name, _OF_A_MODEL) or not {"model", "llm"}.isdisjoint(words(name))


def _unexplained(table: RowTable, others: list[str]) -> list[str]:
    """Columns with values like those of `answer`, as one named after a model has.

    Where another column holds the right answer, `answer` is the model's.
    """
    if any(_has(name, _REFERENCE) and not _holds_marks(table, name) for name in table.columns()):
        return []
    kinds = {_is_number(value) for value in _values(table, "answer")}
    return [
        name
        for name in others
        if not _has(name, _REMARK)
        and len(values := _values(table, name)) > 1
        and kinds & set(map(_is_number, values))
        and not _holds_marks(table, name)
    ]


def _values(table: RowTable, path: str) -> set[str]:
    return {str(value) for row in table.rows if (value := nested(row, path)) not in (None, "")}


def _holds_marks(table: RowTable, path: str) -> bool:
    """Whether it says which answers are right, in a file whose answers are not such words themselves."""
    marks = {"0", "1", "0.0", "1.0", "true", "false"}
    own, answers = ({value.casefold() for value in _values(table, name)} for name in (path, "answer"))
    return own <= marks and not answers <= marks


def _is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None

"""Which columns or keys of a file hold its scores, and which of a benchmark's metrics they stand for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic.alias_generators import to_snake

from evalplane.api.benchmark import MAX_METRICS, BenchmarkSpec, Direction, Metric, metric_name
from evalplane.api.directions import direction_of
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.samples import Sample
from evalplane.data.ids import ID_COLUMNS, id_text
from evalplane.data.table import Row, bad_data, plain, words
from evalplane.results.importers.values import is_blank, is_verdict, looks_like_score
from evalplane.scoring import usage

COLUMNS = (*ID_COLUMNS, "repeat", "category", "prompt", "answer", "target", "error", "scores", "benchmark")

_NOT_SCORES = {*COLUMNS, *Sample.model_fields}
_ROW_NUMBER = re.compile(r"|no|nr|nº|row(_no|_number)?|index|idx|(unnamed|index_level)_\d+|.+_id|序号|编号|番号")
_OUTCOME = re.compile(r"result|outcome|verdict|status|score|grade|pass|passed|correct|success|ok|acc|accuracy|rate")
_BOOKKEEPING = re.compile(
    r"seconds?|secs?|ms|time|duration|elapsed|latency|runtime|timestamp|date|year|tokens?|length|"
    r"seed|attempt|trial|run|step|epoch|version|n|num|number|count|samples|total"
)
_FEWEST_TO_NUMBER = 3


def chosen_columns(names: Sequence[str], columns: Sequence[str], origin: str) -> list[str]:
    """Those that --metric names, in any letter case."""
    spelt = {plain(column): column for column in columns}
    if absent := next((name for name in names if plain(name) not in spelt), None):
        raise bad_data(origin, f"--metric: it has no {absent!r}.{suggest(absent, columns, 20)}")
    return list(dict.fromkeys(spelt[plain(name)] for name in names))


def score_columns(rows: Sequence[Row], spec: BenchmarkSpec, origin: str) -> list[str]:
    """The declared metrics, or with none declared, the columns in which most values are scores."""
    cells: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            cells[name] += [] if is_blank(value) else [value]
    cells = {name: values for name, values in cells.items() if not {plain(name), to_snake(name)} & _NOT_SCORES}
    if declared := [name for name in cells if declared_as(name, spec)]:
        return declared
    cells = {name: values for name, values in cells.items() if not _ROW_NUMBER.fullmatch("_".join(words(name)))}
    found = [name for name, values in cells.items() if 0 < len(values) <= 2 * sum(map(looks_like_score, values))]
    if not spec.metrics:
        _check_words({name: values for name, values in cells.items() if name not in found}, found, origin)
        if found and _counts_rows(cells[found[0]]):
            raise _unclear(origin, f"{found[0]!r} may number the rows, and not score them.", found[1:])
        check_first(found, origin)
    return found


def check_first(names: Sequence[str], origin: str) -> None:
    """The first becomes the primary metric, which a gate judges unless it names another."""
    if names and _is_bookkeeping(names[0]) and (others := [name for name in names if not _is_bookkeeping(name)]):
        raise _unclear(origin, f"{names[0]!r} comes first, so it would be the primary metric.", others)


def _check_words(left_out: Mapping[str, Sequence[Any]], found: Sequence[str], origin: str) -> None:
    """A column of outcomes that cannot be read must not leave its place to one such as `seconds`."""
    has_outcome = any(_has(name, _OUTCOME) for name in found)
    for name, values in left_out.items():
        named = _has(name, _OUTCOME)
        partly_read = any(map(looks_like_score if named else is_verdict, values))
        few_words = 0 < len(set(map(str, values))) <= 3 and bool(found) and _is_bookkeeping(found[0])
        if (named and partly_read) or ((named or partly_read or few_words) and not has_outcome):
            odd = next((repr(value)[:40] for value in values if not looks_like_score(value)), "an empty value")
            fix = "Write numbers, or pass and fail, and put failures to measure in a column `error`."
            raise _unclear(origin, f"{name!r} may hold the scores, but {odd} is none. {fix}", ())


def _counts_rows(values: Sequence[Any]) -> bool:
    """Whole numbers that all differ and leave few gaps, in any order."""
    texts = [id_text(value) for value in values if looks_like_score(value)]
    if len(texts) < _FEWEST_TO_NUMBER or not all(text.isdecimal() and len(text) < 19 for text in texts):
        return False
    numbers = set(map(int, texts))
    return len(numbers) == len(texts) and max(numbers) - min(numbers) < 1.5 * len(numbers)


def _is_bookkeeping(name: str) -> bool:
    return _has(name, _BOOKKEEPING) and not _has(name, _OUTCOME)


def _has(name: str, kind: re.Pattern[str]) -> bool:
    return any(map(kind.fullmatch, words(name)))


def _unclear(origin: str, problem: str, likely: Sequence[str]) -> InputError:
    example = f", as in --metric {likely[0]!r}" if likely else ""
    return bad_data(origin, f"{problem} Name the scores with --metric, the primary one first{example}.")


def declared_as(key: str, spec: BenchmarkSpec) -> Metric | None:
    """By key, name or label, in any letter case. An old lm-eval's `acc` is a new one's `acc,none`."""
    exact = next((metric for metric in spec.metrics if metric.key == key), None)
    spelt = metric_name(key)
    near = (m for m in spec.metrics if spelt in (m.public_name, metric_name(m.key)) or key == m.label)
    return exact or next(near, None)


def match_metrics(
    keys: Iterable[str],
    spec: BenchmarkSpec,
    origin: str,
    *,
    extras: bool,
    directions: Mapping[str, Direction | None] | None = None,
) -> dict[str, Metric]:
    """The metric of each key, in the order to report them. `extras` lets in keys that are not declared.

    `directions` are those that the file gives.
    """
    found = {key: declared_as(key, spec) for key in keys}
    if not found:
        raise bad_data(origin, "it holds no score.")
    if any(not 0 < len(key) <= 253 for key in found) or len(found) > MAX_METRICS * 8:
        raise bad_data(origin, f"give at most {MAX_METRICS * 8} metrics, each with a name of 1 to 253 characters.")
    unknown = [key for key, metric in found.items() if metric is None]
    if spec.metrics and unknown and not extras:
        known = [metric.key for metric in spec.metrics]
        message = f"{origin}: the benchmark has no metric {unknown[0]!r}.{suggest(unknown[0], known, MAX_METRICS)}"
        raise InputError(message, Reason.UNKNOWN_METRIC)
    matched = {key: metric for metric in spec.metrics for key, its in found.items() if its is metric}
    if spec.metrics and (primary := spec.primary) not in matched.values():
        message = f"{origin}: it lacks the benchmark's primary metric, {primary.key!r}.{suggest(primary.key, found)}"
        raise InputError(message, Reason.UNKNOWN_METRIC)
    matched |= {key: Metric(key=key) for key in unknown}
    _name_apart(matched, origin)
    return {key: _directed(metric, (directions or {}).get(key)) for key, metric in matched.items()}


def _directed(metric: Metric, of_the_file: Direction | None) -> Metric:
    """It stays unstated where nobody says, so that the result warns."""
    direction = direction_of(metric, "lower" if metric_name(metric.key) in usage.NAMES else of_the_file)
    return metric.model_copy(update={"direction": direction}) if direction else metric


def _name_apart(matched: dict[str, Metric], origin: str) -> None:
    first: dict[str, str] = {}
    for key, metric in matched.items():
        if (other := first.setdefault(metric.public_name, key)) != key:
            raise bad_data(origin, f"{other!r} and {key!r} would both be the metric {metric.public_name}. Rename one.")

"""A result from one row a sample."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from evalplane.api.benchmark import BenchmarkSpec, Metric
from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError, Slice
from evalplane.api.status import BenchmarkResult
from evalplane.external.metrics import declared_as, match_metrics
from evalplane.external.values import is_blank, looks_like_score, read_score
from evalplane.planning.plan import EXTERNAL, PlannedBenchmark
from evalplane.runners.contract import Description, Score
from evalplane.runners.data.table import Row, Table, bad_data, error_in, plain
from evalplane.runners.tally import Tally

ID_COLUMNS = ("id", "sample_id", "doc_id", "task_id")
COLUMNS = (*ID_COLUMNS, "repeat", "category", "prompt", "answer", "target", "error", "scores", "benchmark")
_NOT_SCORES = {*COLUMNS, *Sample.model_fields}
SUMMARIES = {"total", "totals", "grand_total", "sum", "average", "avg", "mean", "overall", "合计", "总计", "平均"}


def from_rows(
    table: Table, benchmark: PlannedBenchmark, harness: str, max_error_rate: float
) -> tuple[BenchmarkResult, list[Slice], list[Sample]]:
    rows = _own_rows(table, benchmark.name)
    _refuse_summary(*rows[-1])
    metrics = match_metrics(_score_columns(rows, benchmark.spec), benchmark.spec, table.origin, extras=True)
    samples: dict[tuple[str, int], tuple[Sample, str]] = {}
    for position, (place, row) in enumerate(rows):
        sample = _sample(row, place, position, metrics, benchmark.name)
        if (first := samples.setdefault((sample.id, sample.repeat), (sample, place)))[0] is not sample:
            raise bad_data(place, f"the id {sample.id!r} is also at {first[1]}. Number repeats in a column `repeat`.")
    repeats = max(Counter(key for key, _ in samples).values())
    description = Description(harness, {}, len(samples), repeats=repeats)
    spec = benchmark.spec.model_copy(update={"runner": EXTERNAL, "metrics": list(metrics.values())})
    tally = Tally(benchmark.name, spec, description, max_error_rate)
    for sample, place in samples.values():
        try:
            tally.add(sample)
        except Fault as fault:
            raise bad_data(place, fault.message) from None
    scored = [sample.scores for sample, _ in samples.values() if sample.error is None]
    means = {m.key: Score(math.fsum(scores[m.key] for scores in scored) / len(scored)) for m in metrics.values()}
    return tally.result(means), tally.slices(), [sample for sample, _ in samples.values()]


def _own_rows(table: Table, benchmark: str) -> list[tuple[str, Row]]:
    """The rows with their places. An export of several benchmarks gives those of the one that is submitted."""
    rows = [(table.place(index), _flat(row)) for index, row in enumerate(table.rows)]
    names = {str(row["benchmark"]) for _, row in rows if not is_blank(row.get("benchmark"))}
    if len(names) > 1 and benchmark not in names:
        raise bad_data(table.origin, f"it mixes the benchmarks {', '.join(sorted(names))}. Keep the rows of one.")
    return [(place, row) for place, row in rows if len(names) < 2 or row.get("benchmark") == benchmark]


def _refuse_summary(place: str, last: Row) -> None:
    """A spreadsheet's last row often sums up the others, and would count as one more sample."""
    column = next((column for column in ID_COLUMNS if column in last), None) or next(iter(last), "")
    if plain(label := str(last.get(column))).rstrip(":") in SUMMARIES:
        raise bad_data(place, f"the row {label!r} looks like a summary. Remove it or, if it is a sample, move it up.")


def _flat(row: Row) -> Row:
    nested = row.get("scores")
    return row | {key: value for key, value in nested.items() if key not in row} if isinstance(nested, dict) else row


def _score_columns(rows: list[tuple[str, Row]], spec: BenchmarkSpec) -> list[str]:
    """The declared metrics, or with none declared, the columns in which most values are scores."""
    votes: Counter[str] = Counter()
    for _, row in rows:
        votes.update({key: 1 if looks_like_score(value) else -1 for key, value in row.items() if not is_blank(value)})
    columns = [key for key in votes if not {plain(key), to_snake(key)} & _NOT_SCORES]
    declared = [key for key in columns if declared_as(key, spec)]
    return declared or [key for key in columns if votes[key] >= 0]


def _sample(row: Row, place: str, position: int, metrics: Mapping[str, Metric], benchmark: str) -> Sample:
    column = next((column for column in ID_COLUMNS if column in row), None)
    if column and is_blank(row[column]):
        raise bad_data(place, f"{column}: it is empty.")
    key, repeat = str(row[column]).strip() if column else str(position), str(row.get("repeat") or 0).strip()
    if not repeat.isdecimal():
        raise bad_data(place, "repeat: write a whole number from 0.")
    fields: dict[str, Any] = {
        n: str(row[n]) for n in ("category", "prompt", "answer", "target") if not is_blank(row.get(n))
    }
    problem = error_in(row)
    if lacking := next((name for name in metrics if is_blank(row.get(name))), None):
        problem = problem or f"it has no value for {lacking}"
    if problem:
        fields["error"] = SampleError(reason=Reason.ANSWER_MISSING.value, message=redact(problem)[:1000])
    else:
        fields["scores"] = {m.key: read_score(row[name], place, name, ratio=m.ratio) for name, m in metrics.items()}
    return Sample(id=key if "/" in key else f"{benchmark}/{key}", repeat=int(repeat), **fields)

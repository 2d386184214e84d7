"""A result from one row a sample."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from evalplane.api.benchmark import Metric
from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample, SampleError, Slice
from evalplane.api.status import BenchmarkResult
from evalplane.data.ids import ID_COLUMNS, id_text
from evalplane.data.table import Row, RowTable, bad_data, error_in
from evalplane.planning.plan import EXTERNAL, PlannedBenchmark
from evalplane.results.importers.metrics import chosen_columns, match_metrics, score_columns
from evalplane.results.importers.summaries import summary_rows
from evalplane.results.importers.values import FileLayout, is_blank, is_heading, read_score, readings
from evalplane.runners.contract import Description, Score
from evalplane.runners.result_builder import ResultBuilder

log = logging.getLogger(__name__)

Placed = list[tuple[str, Row]]
"""Rows, each with its place in the file."""


def from_rows(
    table: RowTable, benchmark: PlannedBenchmark, harness: str, max_error_rate: float, layout: FileLayout | None = None
) -> tuple[BenchmarkResult, list[Slice], list[Sample]]:
    layout = layout or FileLayout()
    rows = _own_rows(table, benchmark.name)
    cells = [row for _, row in rows]
    _trials_as_repeats(cells)
    present = list(dict.fromkeys(name for row in cells for name in row))
    chosen = chosen_columns(layout.metrics, present, table.origin)
    columns = chosen or score_columns(cells, benchmark.spec, table.origin)
    metrics = match_metrics(columns, benchmark.spec, table.origin, extras=True)
    for name in metrics:
        if table.untyped and is_heading(cells[0].get(name), (row[name] for row in cells[1:])):
            raise bad_data(rows[0][0], f"{name}: {cells[0][name]!r} looks like a heading. Keep one row of headings.")
    id_column = _id_column(cells, [name for name in present if name not in metrics])
    rows = _without_summaries(rows, metrics, id_column, layout.summary_rows)
    marks = {name: layout.decimal_mark(table, (row.get(name) for _, row in rows)) for name in metrics}
    if None in marks.values():  # The other columns may show it.
        shared = layout.decimal_mark(table, (row.get(name) for _, row in rows for name in metrics))
        marks = {name: mark or shared for name, mark in marks.items()}
    samples: dict[tuple[str, int], tuple[Sample, str]] = {}
    for position, (place, row) in enumerate(rows):
        if id_column and is_blank(row.get(id_column)):
            raise bad_data(place, f"{id_column}: it is empty.")
        key = str(row[id_column]).strip() if id_column else str(position)
        sample = _sample(row, place, key if "/" in key else f"{benchmark.name}/{key}", metrics, marks)
        if (first := samples.setdefault((sample.id, sample.repeat), (sample, place)))[0] is not sample:
            raise bad_data(place, f"the id {sample.id!r} is also at {first[1]}. Number repeats in a column `repeat`.")
    repeats = max(Counter(key for key, _ in samples).values())
    description = Description(harness, {}, len(samples), repeats=repeats)
    spec = benchmark.spec.model_copy(update={"runner": EXTERNAL, "metrics": list(metrics.values())})
    tally = ResultBuilder(benchmark.name, spec, description, max_error_rate)
    for sample, place in samples.values():
        try:
            tally.add(sample)
        except Fault as fault:
            raise bad_data(place, fault.message) from None
    scored = [sample.scores for sample, _ in samples.values() if sample.error is None]
    if not scored:
        raise bad_data(table.origin, "no row has a score.")
    means = {
        m.key: Score(math.fsum(scores[m.key] for scores in scored) / len(scored), higher_is_better=None)
        for m in metrics.values()
    }
    return tally.result(means), tally.slices(), [sample for sample, _ in samples.values()]


def _own_rows(table: RowTable, benchmark: str) -> Placed:
    """The rows with their places. An export of several benchmarks gives those of the one that is submitted."""
    rows = [(table.place(index), _flat(row)) for index, row in enumerate(table.rows)]
    names = {str(row["benchmark"]) for _, row in rows if not is_blank(row.get("benchmark"))}
    if len(names) > 1 and benchmark not in names:
        raise bad_data(table.origin, f"it mixes the benchmarks {', '.join(sorted(names))}. Keep the rows of one.")
    return [(place, row) for place, row in rows if len(names) < 2 or row.get("benchmark") == benchmark]


def _trials_as_repeats(rows: list[Row]) -> None:
    """Agent benchmarks number a task's tries in `trial`. Where no id recurs, that column may mean anything."""
    ids = [name for name in ID_COLUMNS if name in rows[0]]
    recurs = ids and len({tuple(str(row.get(name)) for name in ids) for row in rows}) < len(rows)
    if recurs and all("trial" in row and "repeat" not in row for row in rows):
        for row in rows:
            row["repeat"] = row.pop("trial")


def _id_column(rows: list[Row], columns: list[str]) -> str | None:
    """`id`, or else the first that tells the rows apart. With none that does, the first, whose repeat is refused."""
    names = [name for name in ID_COLUMNS if name in columns]
    apart = (name for name in names if len({(str(row.get(name)), str(row.get("repeat"))) for row in rows}) == len(rows))
    return "id" if "id" in names else next(apart, names[0] if names else None)


def _without_summaries(
    rows: Placed, metrics: Mapping[str, Metric], id_column: str | None, choice: str | None
) -> Placed:
    if choice == "keep":
        return rows
    scores = {name: [min(readings(row.get(name)).values(), default=None) for _, row in rows] for name in metrics}
    found = summary_rows([row for _, row in rows], scores, id_column)
    if found and (choice != "drop" or len(found) == len(rows)):
        place, row = rows[found[0]]
        cells = (row.get(id_column or ""), *row.values())
        label = next((str(cell).strip() for cell in cells if not is_blank(cell)), "")
        fix = "Leave such rows out with --summary-rows drop or, if they are samples, pass --summary-rows keep."
        raise bad_data(place, f"the row {label[:40]!r} looks like a summary. {fix}")
    for index in found:
        log.warning("%s: this row is left out as a summary.", rows[index][0])
    dropped = set(found)
    return [each for index, each in enumerate(rows) if index not in dropped]


def _flat(row: Row) -> Row:
    nested = row.get("scores")
    return row | {key: value for key, value in nested.items() if key not in row} if isinstance(nested, dict) else row


def _sample(row: Row, place: str, name: str, metrics: Mapping[str, Metric], marks: Mapping[str, str | None]) -> Sample:
    repeat = id_text(row.get("repeat") or 0)
    if not repeat.isdecimal():
        raise bad_data(place, "repeat: write a whole number from 0.")
    fields: dict[str, Any] = {
        n: str(row[n]) for n in ("category", "prompt", "answer", "target") if not is_blank(row.get(n))
    }
    if "category" in fields:
        fields["category"] = fields["category"].strip()
    problem = error_in(row)
    if lacking := next((column for column in metrics if is_blank(row.get(column))), None):
        problem = problem or f"it has no value for {lacking}"
    if problem:
        fields["error"] = SampleError(reason=Reason.ANSWER_MISSING.value, message=redact(problem)[:1000])
    else:
        fields["scores"] = {
            m.key: read_score(row[column], place, column, ratio=m.ratio, decimal=marks[column])
            for column, m in metrics.items()
        }
    return Sample(id=name, repeat=int(repeat), **fields)

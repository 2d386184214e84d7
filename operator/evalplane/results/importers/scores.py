"""A score file, in any of its forms, as a benchmark's outcome."""

import json
import logging
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalplane.api.documents import decode
from evalplane.api.samples import Outcome, Sample, Slice
from evalplane.api.status import BenchmarkResult
from evalplane.data.ids import ID_COLUMNS
from evalplane.data.rows import read_table
from evalplane.data.table import RowTable, bad_data
from evalplane.planning.plan import EXTERNAL, PlannedBenchmark
from evalplane.results.importers import inspect_logs, rows, totals
from evalplane.results.importers.metrics import COLUMNS, check_first, chosen_columns
from evalplane.results.importers.reports import HarnessReport, has_no_author, other_harness, read_report
from evalplane.results.importers.values import FileLayout
from evalplane.runners.result_builder import too_many_errors
from evalplane.scoring.sample_stats import sample_stats
from evalplane.scoring.score_table import ScoreTable

log = logging.getLogger(__name__)

_PAIR = ("metric", "value")
_WHOLE = ("dataset_name", "results", "eval")


def read_scores(
    path: Path,
    benchmark: PlannedBenchmark,
    *,
    max_error_rate: float = 0,
    harness: str | None = None,
    tasks: Sequence[str] = (),
    layout: FileLayout | None = None,
) -> tuple[Outcome, list[Sample]]:
    layout = layout or FileLayout()
    declared = [name for metric in benchmark.spec.metrics for name in (metric.key, metric.public_name)]
    is_archive = path.suffix.lower() == ".eval"
    expected = [*COLUMNS, *_PAIR, *declared]
    table = (
        RowTable(str(path)) if is_archive else read_table(path, expected, keep_whole=_WHOLE, encoding=layout.encoding)
    )
    slices: list[Slice] = []
    samples: list[Sample] = []
    result: BenchmarkResult
    if is_archive or (len(table.rows) == 1 and inspect_logs.is_log(table.rows[0])):
        if tasks:
            raise bad_data(table.origin, "--task: a log of Inspect holds one task. Leave it out.")
        document = None if is_archive else table.rows[0]
        result, slices, samples = inspect_logs.from_log(
            path, document, benchmark, harness, max_error_rate, layout.metrics
        )
    elif report := _report(table, harness):
        result, slices = totals.from_report(report, benchmark, table.origin, harness, tasks, layout.metrics)
        if report.errors > max_error_rate * (result.samples + report.errors):
            raise too_many_errors(table.origin, report.errors, result.samples + report.errors)
    elif tasks:
        raise bad_data(table.origin, "--task picks from a harness's result file, and this is none.")
    elif numbers := _numbers(table, path, layout.encoding):
        if layout.metrics:
            numbers = {key: numbers[key] for key in chosen_columns(layout.metrics, list(numbers), table.origin)}
        elif not benchmark.spec.metrics:
            check_first(list(numbers), table.origin)
        decimal = layout.decimal_mark(table, (value for value, _ in numbers.values()))
        result = totals.from_numbers(numbers, benchmark, table.origin, harness or EXTERNAL, decimal)
    else:
        result, slices, samples = rows.from_rows(table, benchmark, harness or EXTERNAL, max_error_rate, layout)
    result.external = True
    if result.headline and len(result.metrics) > 1 and not (layout.metrics or benchmark.spec.metrics):
        log.warning("%s: %s is primary because it comes first. --metric names another.", path, result.headline.key)
    census = sample_stats(result, ScoreTable(samples))
    return Outcome(attempt=uuid.uuid4().hex[:16], result=result, slices=slices, census=census), samples


def _report(table: RowTable, harness: str | None) -> HarnessReport | None:
    if len(table.rows) > 1:
        return None
    [document] = table.rows
    if other := other_harness(document):
        fix = f"Give its numbers by metric, or one row a sample, with --harness {other}."
        raise bad_data(table.origin, f"it is a log of {other}, which is not read. {fix}")
    try:
        report = read_report(document)
        if report and not harness and has_no_author(document):
            fix = "If `results` holds each task's numbers by metric, say what made them with --harness."
            raise bad_data(table.origin, f"it is not from lm-eval, lighteval or evalscope. {fix}")
        return report
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        problem = (
            f"it looks like a harness's result file, but is not shaped like one ({type(error).__name__}: {error})."
        )
        raise bad_data(table.origin, problem) from None


def _numbers(table: RowTable, path: Path, encoding: str | None) -> dict[str, tuple[Any, str]] | None:
    """Totals with their places: from the columns metric and value, or from one row with no id."""
    columns = set(table.columns())
    if columns & {*ID_COLUMNS, "scores"}:
        return None
    if columns.issuperset(_PAIR):
        numbers: dict[str, tuple[Any, str]] = {}
        for index, row in enumerate(table.rows):
            if (key := str(row.get("metric") or "").strip()) in numbers:
                raise bad_data(table.place(index), f"{key!r} is also at {numbers[key][1]}.")
            numbers[key] = (row.get("value"), table.place(index))
        return numbers
    if len(table.rows) > 1:
        return None
    text = decode(path.read_bytes(), table.origin, encoding) if path.suffix.lower() == ".json" else ""
    return {key: (value, _place(key, text, table)) for key, value in table.rows[0].items()}


def _place(key: str, text: str, table: RowTable) -> str:
    found = re.search(re.escape(json.dumps(key, ensure_ascii=False)) + r"\s*:", text, re.IGNORECASE)
    return f"{table.origin}, line {text.count(chr(10), 0, found.start()) + 1}" if found else table.place(0)

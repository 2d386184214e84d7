"""A score file, in any of its forms, as a benchmark's outcome."""

import json
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalplane.api.documents import decode
from evalplane.api.samples import Outcome, Sample, Slice
from evalplane.api.status import BenchmarkResult
from evalplane.external import rows, totals
from evalplane.external.reports import Report, read_report
from evalplane.planning.plan import EXTERNAL, PlannedBenchmark
from evalplane.runners.data.rows import read_table
from evalplane.runners.data.table import Table, bad_data
from evalplane.scoring.census import take_census
from evalplane.scoring.sheet import Sheet

_PAIR = ("metric", "value")


def read_scores(
    path: Path,
    benchmark: PlannedBenchmark,
    *,
    max_error_rate: float = 0,
    harness: str | None = None,
    tasks: Sequence[str] = (),
) -> tuple[Outcome, list[Sample]]:
    declared = [name for metric in benchmark.spec.metrics for name in (metric.key, metric.public_name)]
    table = read_table(path, [*rows.COLUMNS, *_PAIR, *declared], keep_whole=("dataset_name", "results"))
    slices: list[Slice] = []
    samples: list[Sample] = []
    result: BenchmarkResult
    if report := _report(table):
        result, slices = totals.from_report(report, benchmark, table.origin, harness, tasks)
        if report.errors > max_error_rate * (result.samples + report.errors):
            raise bad_data(table.origin, f"{report.errors} samples ended in an error, more than maxErrorRate allows.")
    elif tasks:
        raise bad_data(table.origin, "--task picks from a harness's result file, and this is none.")
    elif numbers := _numbers(table, path):
        result = totals.from_numbers(numbers, benchmark, table.origin, harness or EXTERNAL)
    else:
        result, slices, samples = rows.from_rows(table, benchmark, harness or EXTERNAL, max_error_rate)
    result.external = True
    census = take_census(result, Sheet(samples))
    return Outcome(attempt=uuid.uuid4().hex[:16], result=result, slices=slices, census=census), samples


def _report(table: Table) -> Report | None:
    try:
        return read_report(table.rows[0]) if len(table.rows) == 1 else None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        problem = (
            f"it looks like a harness's result file, but is not shaped like one ({type(error).__name__}: {error})."
        )
        raise bad_data(table.origin, problem) from None


def _numbers(table: Table, path: Path) -> dict[str, tuple[Any, str]] | None:
    """Totals with their places: from the columns metric and value, or from one row with no id."""
    columns = set(table.columns())
    if columns & {*rows.ID_COLUMNS, "scores"}:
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
    text = decode(path.read_bytes(), table.origin) if path.suffix.lower() == ".json" else ""
    return {key: (value, _place(key, text, table)) for key, value in table.rows[0].items()}


def _place(key: str, text: str, table: Table) -> str:
    found = re.search(re.escape(json.dumps(key, ensure_ascii=False)) + r"\s*:", text, re.IGNORECASE)
    return f"{table.origin}, line {text.count(chr(10), 0, found.start()) + 1}" if found else table.place(0)

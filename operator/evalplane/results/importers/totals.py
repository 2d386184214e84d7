"""A result from totals: a harness's result file, or plain numbers by metric."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from evalplane.api.base import digest, resource_name
from evalplane.api.benchmark import BenchmarkSpec, Metric
from evalplane.api.directions import direction_warnings
from evalplane.api.errors import suggest
from evalplane.api.samples import Slice
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.data.table import bad_data
from evalplane.planning.plan import PlannedBenchmark
from evalplane.results.importers.metrics import chosen_columns, declared_as, match_metrics
from evalplane.results.importers.reports import HarnessReport, ReportedMetric, ReportedTask
from evalplane.results.importers.values import read_score

log = logging.getLogger(__name__)


def from_numbers(
    numbers: Mapping[str, tuple[Any, str]],
    benchmark: PlannedBenchmark,
    origin: str,
    harness: str,
    decimal: str | None = "usual",
) -> BenchmarkResult:
    """`numbers` holds each metric's value as written, and its place in the file."""
    metrics = match_metrics(numbers, benchmark.spec, origin, extras=False)
    figures = {
        key: ReportedMetric(read_score(*numbers[key], key, ratio=metric.ratio, decimal=decimal))
        for key, metric in metrics.items()
    }
    return _result(benchmark, metrics, figures, harness, definition=None)


def from_report(
    report: HarnessReport,
    benchmark: PlannedBenchmark,
    origin: str,
    harness: str | None,
    wanted: Sequence[str],
    keys: Sequence[str] = (),
) -> tuple[BenchmarkResult, list[Slice]]:
    tasks = _choose(report, benchmark, origin, wanted)
    figures = tasks[0].figures if len(tasks) == 1 else _side_by_side(tasks, benchmark.spec)
    if benchmark.spec.metrics and not any(declared_as(key, benchmark.spec) for key in figures):
        log.warning("%s has none of the metrics of %s, so its own are taken.", origin, benchmark.name)
        benchmark = benchmark.model_copy(update={"spec": benchmark.spec.model_copy(update={"metrics": []})})
    if keys:
        figures = {key: figures[key] for key in chosen_columns(keys, list(figures), origin)}
    elif not benchmark.spec.metrics and (first := tasks[0].first) and first not in tasks[0].figures:
        raise bad_data(origin, f"its first metric, {first!r}, is not a number. Name the others with --metric.")
    directions = {key: figure.direction for key, figure in figures.items()}
    metrics = match_metrics(figures, benchmark.spec, origin, extras=True, directions=directions)
    for key, metric in metrics.items():
        read_score(figures[key].value, origin, key, ratio=metric.ratio)
    inner = [each for task in tasks for each in task.walk()]
    definition = sorted((task.name, str(task.settings)) for task in inner)
    result = _result(benchmark, metrics, figures, harness or report.harness, definition)
    counts = {"samples": sum(task.count for task in tasks), "errors": report.errors, "limit": report.limit}
    slices = [
        Slice(category=task.name, samples=task.count, scores={key: its.value for key, its in task.figures.items()})
        for task in inner
    ]
    return result.model_copy(update=counts), slices


def _choose(
    report: HarnessReport, benchmark: PlannedBenchmark, origin: str, wanted: Sequence[str]
) -> list[ReportedTask]:
    """The tasks that were asked for, else the benchmark's own, else for a benchmark with no metrics all of them."""
    known = {resource_name(task.name): task for root in report.tasks for task in root.walk()}
    names = [task.name for task in known.values()]
    if absent := next((name for name in wanted if resource_name(name) not in known), None):
        raise bad_data(origin, f"it has no task {absent!r}.{suggest(absent, names, 16)}")
    for choice in (wanted, benchmark.spec.suites, [benchmark.name]):
        if choice and all(resource_name(name) in known for name in choice):
            return _scored([known[resource_name(name)] for name in choice], origin)
    if benchmark.spec.metrics and benchmark.spec.runner != "external":
        suite = benchmark.spec.suites[0]
        raise bad_data(origin, f"it has no task {suite!r}. Name one with --task.{suggest(suite, names, 16)}")
    return _scored(report.tasks, origin)


def _scored(tasks: Sequence[ReportedTask], origin: str) -> list[ReportedTask]:
    """A group with no score of its own stands for its parts."""
    found = [each for task in tasks for each in ([task] if task.figures else _scored(task.parts, origin))]
    if not found:
        raise bad_data(origin, "a task in it has no score.")
    return found


def _side_by_side(tasks: Sequence[ReportedTask], spec: BenchmarkSpec) -> dict[str, ReportedMetric]:
    """Each task's figures as task/key. A declared metric that all have is also pooled over their samples."""
    figures = {}
    for key in tasks[0].figures:
        each = [task.figures[key] for task in tasks if key in task.figures and task.figures[key].count]
        if len(each) == len(tasks) and declared_as(key, spec):
            count = sum(figure.count for figure in each)
            errors = [figure.stderr * figure.count / count for figure in each if figure.stderr is not None]
            value = math.fsum(figure.value * figure.count for figure in each) / count
            stderr = math.hypot(*errors) if len(errors) == len(each) else None
            figures[key] = ReportedMetric(value, count, stderr, each[0].higher_is_better)
    return figures | {f"{task.name}/{key}": figure for task in tasks for key, figure in task.figures.items()}


def _result(
    benchmark: PlannedBenchmark,
    metrics: Mapping[str, Metric],
    figures: Mapping[str, ReportedMetric],
    harness: str,
    definition: object,
) -> BenchmarkResult:
    primary = benchmark.spec.primary if benchmark.spec.metrics else next(iter(metrics.values()))
    results = []
    for key, metric in metrics.items():
        figure = figures[key]
        seems_ratio = 0 <= figure.value <= 1 and figure.higher_is_better is not False
        ratio = seems_ratio if metric.ratio is None else metric.ratio
        low, high = figure.interval or (None, None)
        if ratio and low is not None and high is not None:
            low, high = max(0.0, low), min(1.0, high)
        results.append(
            MetricResult(
                key=metric.key,
                name=metric.public_name,
                label=metric.label,
                primary=metric.key == primary.key,
                direction=metric.direction,
                ratio=ratio,
                value=figure.value,
                low=low,
                high=high,
                card=metric.card,
            )
        )
    version = digest(["external", harness, definition], 8)
    directions = {key: each.direction for key, each in figures.items()}
    warnings = list(direction_warnings(list(metrics.values()), directions)) or None
    return BenchmarkResult(
        benchmark=benchmark.name, version=version, samples=0, harness=harness, metrics=results, warnings=warnings
    )

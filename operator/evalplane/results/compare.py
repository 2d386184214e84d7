"""How two stored runs differ, sample by sample, and whether that is what was meant to happen."""

import logging
from collections.abc import Iterator, Sequence
from typing import cast, get_args

from evalplane.api.base import Record
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.results.diff import BenchmarkRun, changes, only_reordered
from evalplane.results.formatting import in_view
from evalplane.results.reader import ResultsReader, result_of
from evalplane.results.run_file import SourceWithFiles
from evalplane.scoring.comparison import Comparison, compare
from evalplane.scoring.expectations import Expectation, ExpectedChange, TradeOff, Way, check_expectations
from evalplane.scoring.lifecycle import is_retired
from evalplane.scoring.score_table import ScoredResult
from evalplane.scoring.shared_rows import SharedRows, shared_rows

log = logging.getLogger(__name__)


class RunComparison(Record):
    """Its `document()` is what `evalplane compare -o json` prints."""

    base: str
    candidate: str
    benchmarks: list[Comparison]
    expectations: list[Expectation] | None = None
    trade_off: TradeOff | None = None
    """Present when some metrics got significantly better and others worse."""


def compare_runs(
    reader: ResultsReader,
    base: str,
    candidate: str,
    *,
    benchmark: str | None = None,
    metric: str | None = None,
    across_versions: bool = False,
    expect: Sequence[str] = (),
) -> RunComparison:
    """Compare two runs, each given by its name, UID or file, on one benchmark or on all that they share.

    `metric` is the one to slice by category, and `expect` holds texts such as `accuracy=up`. Runs that cannot be
    compared raise InputError.
    """
    reader = ResultsReader(SourceWithFiles(reader.source, base, candidate))
    runs = (reader.scored_run(base), reader.scored_run(candidate))
    shared = [each.benchmark for each in runs[1].status.results if result_of(runs[0], each.benchmark)]
    if not shared or benchmark not in (None, *shared):
        what = f"scores for {benchmark!r}" if benchmark else "a benchmark"
        raise InputError(f"{base} and {candidate} do not share {what}.{suggest(benchmark or '', shared, 32)}")
    reader.update_cards([runs[1]])
    names = _with_scores(runs, [benchmark] if benchmark else shared)
    found = [_compare(reader, runs, name, metric, across_versions) for name in names]
    results = runs[1].status.results
    expected = read_expected_changes(expect, results, found)
    hidden = {(each.benchmark, m.name) for each in results for m in each.metrics if is_retired(m, None)}
    hidden -= {change[:2] for change in expected} | {(each.benchmark, each.focus) for each in found}
    for each in found:
        each.metrics = [m for m in each.metrics if (each.benchmark, m.name) not in hidden]
    expectations, trade_off = check_expectations(found, expected)
    return RunComparison(
        base=base, candidate=candidate, benchmarks=found, expectations=expectations or None, trade_off=trade_off
    )


def _with_scores(runs: tuple[EvalRun, EvalRun], benchmarks: list[str]) -> list[str]:
    """One whose metrics were all skipped does not keep the others from being compared."""
    lacking = {
        result.benchmark: f"{run.metadata.name} has no score on {result.benchmark}. {result.why_skipped(None) or ''}"
        for run in runs
        for result in run.status.results
        if result.benchmark in benchmarks and not result.metrics
    }
    if len(lacking) == len(benchmarks):
        raise InputError("\n".join(lacking.values()))
    for why in lacking.values():
        log.warning("warning: %s", why)
    return [name for name in benchmarks if name not in lacking]


def _focus(result: BenchmarkResult, metric: str | None) -> MetricResult:
    """By default the primary metric, or the next if that one is skipped or retired."""
    if metric is None:
        return max(in_view(result) or result.metrics, key=lambda each: each.primary)
    if found := result.metric(metric):
        return found
    names = (each.name for each in result.metrics)
    hint = f" It was skipped. {why}" if (why := result.why_skipped(metric)) else suggest(metric, names, 32)
    raise InputError(f"--metric: {result.benchmark} has no {metric!r}.{hint}", Reason.UNKNOWN_METRIC)


def _compare(
    reader: ResultsReader, runs: tuple[EvalRun, EvalRun], name: str, metric: str | None, across_versions: bool
) -> Comparison:
    results = [next(each for each in run.status.results if each.benchmark == name) for run in runs]
    focus = _focus(results[1], metric)
    old, new = (
        BenchmarkRun(run, reader.source.frozen_plan(run), result, reader.source.samples(run, name))
        for run, result in zip(runs, results, strict=True)
    )
    changed = list(changes(old, new))
    sides = ScoredResult(old.result, old.sheet), ScoredResult(new.result, new.sheet)
    if (shared := shared_rows(*sides)) and (on_shared := shared.metric(focus.key)):
        return _of_shared_rows(shared, on_shared, changed)
    other_version = old.result.version != new.result.version and not only_reordered(old, new)
    if other_version and not across_versions:
        raise InputError(
            f"{name} has the version {old.result.version} in one run and {new.result.version} in the other, so their "
            f"scores measure different things. What differs: {', '.join(changed)}. "
            "--across-versions compares them anyway."
        )
    found = compare(*sides, focus)
    found.changed = changed
    cautions = {
        "The runs are of different versions of the benchmark.": other_version,
        "More than one thing differs, so the change cannot be put down to any one.": len(changed) > 1,
        "One run was stopped early, so its scores are partial.": old.result.partial or new.result.partial,
        "The runs have different limits, so their totals cover other problems.": old.result.limit != new.result.limit,
        "The runs took different samples, so their totals cover other problems.": (
            old.result.sample != new.result.sample
        ),
    }
    found.warnings += [caution for caution, applies in cautions.items() if applies]
    return found


def _of_shared_rows(shared: SharedRows, focus: MetricResult, changed: list[str]) -> Comparison:
    """Every figure is of the rows that both runs have, so the others' coming and going is no cause of a change."""
    found = compare(shared.base_of_shared_rows(), shared.candidate, focus)
    found.changed = [each for each in changed if each in ("judge", "model", "generation settings")]
    several = ["More than one thing differs, so the change cannot be put down to any one."] * (len(found.changed) > 1)
    found.changed.append("rows")
    found.warnings += [shared.warning, *several]
    return found


def read_expected_changes(
    texts: Sequence[str], results: Sequence[BenchmarkResult], comparisons: Sequence[Comparison]
) -> list[ExpectedChange]:
    """`results` are the candidate's."""
    compared = [(each.benchmark, metric.name) for each in comparisons for metric in each.metrics]
    ways: dict[tuple[str, str], Way] = {}
    for text in texts:
        name, _, way = (part.strip() for part in text.rpartition("="))
        if not name or way.lower() not in get_args(Way):
            raise InputError(f"--expect {text}: write METRIC=up, METRIC=down or METRIC=same.")
        if not (meant := [key for key in _meant(name, results) if key in compared]):
            known = ("/".join(key) if "/" in name else key[1] for key in compared)
            message = f"--expect: the runs do not share a metric {name!r}.{suggest(name, known, 32)}"
            raise InputError(message, Reason.UNKNOWN_METRIC)
        for key in meant:
            if ways.setdefault(key, cast(Way, way.lower())) != way.lower():
                raise InputError(f"--expect: {' '.join(key)} is expected both {ways[key]} and {way}. Keep one.")
    return [ExpectedChange(*key, way) for key, way in ways.items()]


def _meant(name: str, results: Sequence[BenchmarkResult]) -> Iterator[tuple[str, str]]:
    """METRIC in each benchmark that has it, BENCHMARK/METRIC, or BENCHMARK for its primary metric."""
    for result in results:
        metric = result.metric(name) or result.metric(name.removeprefix(f"{result.benchmark}/"))
        if metric := metric or (result.headline if name == result.benchmark else None):
            yield result.benchmark, metric.name

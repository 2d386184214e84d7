"""The samples on which a run did worse than its baseline."""

from collections.abc import Iterator
from typing import NamedTuple

from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Verdict
from evalplane.results.reader import ResultsReader, result_of
from evalplane.scoring.paired import differences
from evalplane.scoring.score_table import ScoredResult, ScoreTable
from evalplane.scoring.shared_rows import shared_rows


class WorseSample(NamedTuple):
    before: Sample
    after: Sample
    score_before: float
    score_after: float


def worse_samples(reader: ResultsReader, run: EvalRun) -> Iterator[tuple[str, MetricResult, list[WorseSample]]]:
    """For each benchmark that has some: the metric that they are worse on, and the problems, the largest loss first."""
    focused = [(result, metric) for result in run.status.results if (metric := _focus(run, result))]
    base = reader.baseline_of(run) if focused else None
    for result, metric in focused:
        if not (base and (earlier := result_of(base, result.benchmark)) and (before := earlier.metric(metric.key))):
            continue
        olds, news = (list(reader.source.samples(each, result.benchmark)) for each in (base, run))
        old_side, new_side = ScoredResult(earlier, ScoreTable(olds)), ScoredResult(result, ScoreTable(news))
        shared = shared_rows(old_side, new_side)
        if not ((old := (shared.base if shared else old_side).column(before)) and (new := new_side.column(metric))):
            continue
        sign = -1 if metric.direction == "lower" else 1
        losses = sorted((sign * change, id) for id, change in differences(old, new).items() if sign * change < 0)
        # Of a problem's repeats, the baseline's best is shown beside the run's worst.
        best, worst = _by_id(olds, metric, sign), _by_id(news, metric, -sign)
        if shared:
            best = {id: best[own] for id, own in shared.base_ids.items() if own in best}
        old_means, new_means = old.means, new.means
        yield (
            result.benchmark,
            metric,
            [WorseSample(best[id], worst[id], old_means[id], new_means[id]) for _, id in losses],
        )


def _focus(run: EvalRun, result: BenchmarkResult) -> MetricResult | None:
    """Of the metrics on which a problem got worse: one that the gate objects to, else the primary, else the first."""
    rules = run.status.gate.rules if run.status.gate else ()
    blamed = {rule.metric for rule in rules if rule.benchmark == result.benchmark and rule.verdict != Verdict.PASSED}
    worse = (each for each in result.metrics if each.delta and each.delta.regressed and each.direction != "neutral")
    return max(worse, key=lambda each: (each.name in blamed, each.primary), default=None)


def _by_id(samples: list[Sample], metric: MetricResult, sign: int) -> dict[str, Sample]:
    key = metric.key.removesuffix(f",{metric.aggregate}")
    scored = (sample for sample in samples if key in sample.scores)
    return {sample.id: sample for sample in sorted(scored, key=lambda sample: sign * sample.scores[key])}

"""A gate's rules as figures. Each keeps the verdict that the run stored."""

from collections.abc import Callable
from typing import Literal

from evalplane.api.base import Record
from evalplane.api.benchmark import Direction
from evalplane.api.gate import GateRule
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Delta, RuleResult, Verdict
from evalplane.results.formatting import label_of
from evalplane.results.reader import result_of
from evalplane.scoring.paired import delta_of, differences, paired_delta
from evalplane.scoring.rules import margin_of, score_judged
from evalplane.scoring.score_table import ScoredResult
from evalplane.scoring.shared_rows import shared_rows
from evalplane.scoring.usage import is_latency

Sides = Callable[[str], tuple[ScoredResult | None, ScoredResult | None]]
"""The baseline's result on a benchmark and the run's, with their samples."""

_LISTS = {"truncated_rate": "truncated", "unparsed_rate": "unparsed", "error_rate": "errors"}


class RuleFigure(Record):
    """A score against a threshold, or a change against a margin."""

    value: float
    low: float | None
    high: float | None
    limit: float
    """The worst value that passes."""
    direction: Direction
    ratio: bool
    unit: str | None = None
    improved: int | None = None
    regressed: int | None = None
    caveat: Literal["score-alone", "one-sided", "more-than-interval"] | None = None
    """Why the verdict is not the one that the interval suggests."""


class ShownRule(RuleResult):
    kind: Literal["threshold", "maxRegression", "slo"] | None = None
    label: str | None = None
    category: str | None = None
    figure: RuleFigure | None = None
    problems: int | None = None
    """How many the rule was judged on."""
    available: int | None = None
    """How many the benchmark has, if the run took a subset."""
    samples: dict[str, str] | None = None
    """The `tab` and `metric` of the samples that decided it."""


def show_rule(run: EvalRun, base: EvalRun | None, found: RuleResult, sides: Sides) -> ShownRule:
    shown, required = (
        ShownRule(**dict(found), kind="slo" if found.slo else None),
        run.spec.gate and run.spec.gate.required,
    )
    if not required or found.rule >= len(required):
        return shown
    rule, result = required[found.rule], result_of(run, found.benchmark or "")
    shown.kind, shown.category = "threshold" if rule.threshold is not None else "maxRegression", rule.category
    if not (result and (metric := result.metric(rule.metric))):
        return shown
    shown.label, shown.samples = label_of(metric), _deciding_samples(rule, metric, result)
    if not rule.category:
        shown.problems, shown.available = result.samples // (result.repeats or 1), result.available
    if found.missing == "Metric":
        return shown
    if rule.threshold is not None:
        shown.figure = _against_threshold(rule, metric, result, sides)
    elif (earlier := result_of(base, result.benchmark)) and (before := earlier.metric(metric.key)):
        shown.figure = _against_margin(rule, metric, before, result, sides)
    if shown.figure:
        shown.figure.unit = "ms" if is_latency(metric.name) else None
        shown.figure.caveat = _caveat(rule, found.verdict, shown.figure)
    return shown


def _deciding_samples(rule: GateRule, metric: MetricResult, result: BenchmarkResult) -> dict[str, str]:
    if result.is_rate(metric):
        return {"tab": _LISTS[metric.key]}
    if metric not in result.metrics:
        return {"tab": "all"}
    tab = "worse" if rule.threshold is None else "missed" if metric.ratio else "all"
    return {"tab": tab} | ({} if metric.primary else {"metric": metric.name})


def _against_threshold(
    rule: GateRule, metric: MetricResult, result: BenchmarkResult, sides: Sides
) -> RuleFigure | None:
    seen: MetricResult | None = metric
    if rule.category or rule.use_interval:
        side = sides(result.benchmark)[1]
        seen = score_judged(rule, metric, side) if side else None
    if seen is None:
        return None
    # The stored interval is that of the whole benchmark.
    low, high = (None, None) if rule.category and not rule.use_interval else (seen.low, seen.high)
    about = {"direction": metric.direction, "ratio": metric.ratio}
    return RuleFigure(value=seen.value, low=low, high=high, limit=rule.amount.value, **about)


def _against_margin(
    rule: GateRule, metric: MetricResult, before: MetricResult, result: BenchmarkResult, sides: Sides
) -> RuleFigure | None:
    delta = metric.delta if metric.delta and not rule.category else _delta(rule, metric, *sides(result.benchmark))
    if delta is None:
        return None
    limit = margin_of(rule, before) * (-1 if metric.direction == "higher" else 1)
    figures = delta.model_dump(include={"value", "low", "high", "improved", "regressed"})
    return RuleFigure(**figures, limit=limit, direction=metric.direction, ratio=metric.ratio)


def _delta(rule: GateRule, metric: MetricResult, base: ScoredResult | None, own: ScoredResult | None) -> Delta | None:
    """For what a run stores no delta of: a category, a rate, latency, tokens or cost."""
    if shared := shared_rows(base, own) if own else None:
        base, own = shared.base, shared.candidate
    elif not (base and own and base.result.version == own.result.version):
        return None
    before, after = base.result.metric(metric.key), own.result.metric(metric.key)
    if not (before and after):
        return None
    if not rule.category:
        return delta_of(base, own, after)
    old, new = base.column(before, rule.category), own.column(after, rule.category)
    changes = differences(old, new) if old and new else None
    return paired_delta(list(changes.values()), metric.direction) if changes else None


def _caveat(
    rule: GateRule, verdict: Verdict, figure: RuleFigure
) -> Literal["score-alone", "one-sided", "more-than-interval"] | None:
    if figure.low is None or figure.high is None:
        return None
    if figure.low < figure.limit < figure.high:
        if verdict == Verdict.INCONCLUSIVE:
            return None
        return "one-sided" if rule.threshold is None else "score-alone"
    return "more-than-interval" if verdict == Verdict.INCONCLUSIVE else None

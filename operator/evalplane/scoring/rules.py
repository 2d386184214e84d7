"""One rule of a gate, judged on one benchmark."""

import math
from typing import Any

from evalplane.api.errors import suggest
from evalplane.api.gate import Gate, GateRule, MetricRef
from evalplane.api.judged import NO_BASELINE
from evalplane.api.status import MetricResult
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.scoring import usage
from evalplane.scoring.intervals import mean_interval
from evalplane.scoring.paired import NORMAL, ONE_SIDED_Z, Gains, boundary, unpaired_error
from evalplane.scoring.sheet import Column, Side, mean

_ROUNDING = 1e-12
_MOST_SAMPLES = 1e9


class _MissingError(Exception):
    def __init__(self, what: str, message: str) -> None:
        self.what, self.message = what, message


def concerns(ref: MetricRef, benchmark: str) -> bool:
    return ref.benchmark in (None, benchmark)


def weigh(gate: Gate, candidate: Side, base: Side | None) -> list[RuleResult]:
    """The rules that concern a benchmark. A drop is only a failure once `verdicts.settle` has corrected its p-value."""
    results = []
    for index, rule in enumerate(gate.required):
        metric = candidate.result.metric(rule.metric)
        # A rule that names no benchmark may be meant for another one, unless its metric is one that all have.
        meant = metric or rule.benchmark or rule.metric in usage.NAMES or candidate.result.why_skipped(rule.metric)
        if concerns(rule, candidate.result.benchmark) and meant:
            results.append(
                result_of(index, rule, candidate.result.benchmark, metric, **_judge(rule, metric, candidate, base))
            )
    return results


def result_of(
    index: int, rule: GateRule, benchmark: str | None, metric: MetricResult | None, *, message: str, **fields: Any
) -> RuleResult:
    name = metric.name if metric else rule.metric
    limit = f"threshold {rule.threshold}" if rule.threshold is not None else f"maxRegression {rule.max_regression}"
    subject = " ".join(filter(None, (benchmark, name, rule.category and f"in {rule.category}")))
    message = f"{subject}, {limit}: {message}"
    return RuleResult(rule=index, benchmark=benchmark, metric=name, reason=rule.reason, message=message, **fields)


def unit_problem(rule: GateRule, name: str, ratio: bool | None) -> str | None:
    amount = rule.amount
    if amount.unit == "ms" and not usage.is_latency(name):
        return f"{name} is not a time."
    if amount.unit == "%" and rule.threshold is not None and ratio is False:
        return f"{name} is not a ratio from 0 to 1, so write its threshold as a plain number."
    if ratio and not 0 <= amount.value <= 1:
        return f"{name} is a ratio from 0 to 1. For a percentage, write it with its sign, such as 85%."
    return None


def known_ratio(metric: MetricResult) -> bool | None:
    """None for a score that may be a ratio, though no samples show it, such as a corpus's F1."""
    return metric.ratio or (None if 0 <= metric.value <= 1 else False)


def margin_of(rule: GateRule, before: MetricResult) -> float:
    """A percentage is points of a ratio, and else a share of the baseline's score."""
    return rule.amount.value * (abs(before.value) if rule.amount.unit == "%" and not before.ratio else 1)


def samples_needed(gains: Gains, margin: float) -> int | None:
    """How many problems would decide a margin either way, if the differences went on as they are."""

    def decides(count: float) -> bool:
        return abs(gains.scaled_to(count).z(-margin)) >= ONE_SIDED_Z

    return math.ceil(boundary(decides, 0, _MOST_SAMPLES)) if decides(_MOST_SAMPLES) else None


def _judge(rule: GateRule, metric: MetricResult | None, candidate: Side, base: Side | None) -> dict[str, Any]:
    try:
        if reason := candidate.result.why_skipped(rule.metric):
            raise _MissingError("Baseline" if reason == NO_BASELINE else "Metric", f"it was skipped. {reason}")
        if metric is None:
            known = (each.name for each in (*candidate.result.metrics, *(candidate.result.usage or ())))
            raise _MissingError("Metric", f"the run has no such metric.{suggest(rule.metric or '', known, 0)}")
        if metric.direction == "neutral":
            raise _MissingError("Metric", "the metric is neutral, so no score is worse than another.")
        if problem := unit_problem(rule, metric.name, known_ratio(metric)):
            raise _MissingError("Metric", problem)
        if candidate.result.partial:
            raise _MissingError("Samples", "the run was stopped early.")
        if rule.category is not None and rule.category not in candidate.sheet.categories.values():
            categories = filter(None, candidate.sheet.categories.values())
            raise _MissingError("Metric", f"no sample is in that category.{suggest(rule.category, categories)}")
        return (
            _threshold(rule, metric, candidate)
            if rule.threshold is not None
            else _regression(rule, metric, candidate, base)
        )
    except _MissingError as missing:
        return {"verdict": Verdict.INCONCLUSIVE, "missing": missing.what, "message": missing.message}


def _threshold(rule: GateRule, metric: MetricResult, side: Side) -> dict[str, Any]:
    sign = 1 if metric.direction == "higher" else -1
    seen, worst, best = _bounds(rule, metric, side)
    text = f"the score is {seen.value:.4g}"
    at_worst, at_best = (worst.value if worst else None), (best.value if best else None)
    if rule.use_interval:
        if seen.low is None or seen.high is None:
            raise _MissingError("Samples", f"{text}, with no interval.")
        text += f" ({seen.low:.4g} to {seen.high:.4g})"
        at_worst = (worst.low if sign > 0 else worst.high) if worst else None
        at_best = (best.high if sign > 0 else best.low) if best else None
    if at_worst is not None and sign * (at_worst - rule.amount.value) >= -_ROUNDING:
        return {"verdict": Verdict.PASSED, "message": f"{text}."}
    if at_best is not None and sign * (at_best - rule.amount.value) < -_ROUNDING:
        return {"verdict": Verdict.FAILED, "message": f"{text}."}
    if worst is not seen:
        raise _MissingError("Samples", f"{text}, but the samples that ended in errors could change the outcome.")
    return {"verdict": Verdict.INCONCLUSIVE, "message": f"{text}, which holds the threshold."}


def _bounds(
    rule: GateRule, metric: MetricResult, side: Side
) -> tuple[MetricResult, MetricResult | None, MetricResult | None]:
    """The score as seen, and what it would be at worst and at best if the errored samples had scores."""
    if metric.name in usage.NAMES and metric not in side.result.metrics:
        return _usage_bounds(rule, metric, side)
    column = side.column(metric, rule.category)
    if column is None and rule.category is not None:
        raise _MissingError("Samples", "the metric is not a mean of its samples, so it has no score by category.")
    if column is None:
        return (metric, None, None) if side.result.errors else (metric, metric, metric)
    if not column.scores:
        raise _MissingError("Samples", "no sample in that category has a score.")
    seen = metric if rule.category is None else _estimate(metric, column, rule.use_interval)
    if not column.errors:
        return seen, seen, seen
    if not metric.ratio:
        return seen, None, None
    worst, best = (_estimate(metric, column.assuming(value), rule.use_interval) for value in _extremes(metric))
    return seen, worst, best


def _usage_bounds(
    rule: GateRule, metric: MetricResult, side: Side
) -> tuple[MetricResult, MetricResult | None, MetricResult | None]:
    sheet = side.sheet if rule.category is None else side.sheet.within(rule.category)
    seen = _usage_in(side, metric, rule.category)
    if not (errors := sheet.errors.total()):
        return seen, seen, seen
    if metric.name not in usage.PERCENTILES or rule.use_interval:
        return seen, None, None
    share, times = usage.PERCENTILES[metric.name], usage.latencies(sheet)
    worst, best = usage.quantile(times + [math.inf] * errors, share), usage.quantile([0.0] * errors + times, share)
    return seen, seen.model_copy(update={"value": worst}), seen.model_copy(update={"value": best})


def _usage_in(side: Side, metric: MetricResult, category: str | None) -> MetricResult:
    if category is None:
        return metric
    within = usage.usage_metrics(side.sheet.within(category), side.prices)
    if found := next((each for each in within if each.name == metric.name), None):
        return found
    raise _MissingError("Samples", "no sample in that category has a value for it.")


def _estimate(metric: MetricResult, column: Column, with_interval: bool) -> MetricResult:
    low, high = (mean_interval(list(column.scores.values())) if with_interval else None) or (None, None)
    return metric.model_copy(update={"value": mean(column.values), "low": low, "high": high})


def _extremes(metric: MetricResult) -> tuple[float, float]:
    """A ratio's worst and best score."""
    return (0, 1) if metric.direction == "higher" else (1, 0)


def _regression(rule: GateRule, metric: MetricResult, candidate: Side, base: Side | None) -> dict[str, Any]:
    if base is None:
        raise _MissingError("Baseline", "there is no baseline with this benchmark.")
    if base.result.version != candidate.result.version:
        versions = f"{base.result.version}, and this run {candidate.result.version}"
        raise _MissingError("Baseline", f"the baseline has the benchmark's version {versions}.")
    if base.result.partial or (before := base.result.metric(metric.key)) is None:
        raise _MissingError("Baseline", "the baseline was stopped early, or lacks the metric.")
    margin = margin_of(rule, before)
    old, new = base.column(before, rule.category), candidate.column(metric, rule.category)
    if old is None or new is None:
        return _of_totals(rule, margin, (before, base), (metric, candidate))
    metric = metric.model_copy(update={"ratio": metric.ratio and before.ratio})
    if candidate.result.limit is None:  # Else a file of outside scores could pass by leaving out its worst rows.
        new = new.owing(old.scores)
    unknown = bool(new.errors) or any(problem in old.errors or problem not in old.scores for problem in new.scores)
    # A baseline that was limited is one to replace, or a suite that lifts its limit could never pass again.
    outgrown = base.result.limit and not new.errors and new.scores.keys() - old.scores.keys() - old.errors.keys()
    lacking = "Baseline" if outgrown else "Samples"
    if unknown and not metric.ratio:
        raise _MissingError(lacking, "some samples have no score in one of the runs.")
    worst, best = _extremes(metric)
    at_worst = _gains(metric, old, new, own=worst, theirs=best)
    at_best = _gains(metric, old, new, own=best, theirs=worst) if unknown else at_worst
    change = at_worst.mean * (1 if metric.direction == "higher" else -1)
    text = f"the score moved by {change:+.4g}{' at worst' if unknown else ''} on {at_worst.count:,.0f} problems"
    found = _tested(text, at_worst.z(-margin), at_best.z(-margin))
    if found["verdict"] != Verdict.PASSED and unknown:
        return found | {"missing": lacking, "message": f"{text}, since some have no score in one of the runs."}
    return found | {"samples_needed": None if found["verdict"] == Verdict.PASSED else samples_needed(at_worst, margin)}


def _gains(metric: MetricResult, old: Column, new: Column, *, own: float, theirs: float) -> Gains:
    """Over the candidate's problems, with these scores assumed where a run has none."""
    if not (new.scores or new.errors):
        raise _MissingError("Samples", "no sample in that category has a score.")
    sign, before, after = (
        (1 if metric.direction == "higher" else -1),
        old.assuming(theirs).means,
        new.assuming(own).means,
    )
    scores = [*before.values(), *after.values()]
    reach = 1 if metric.ratio else (max(scores) - min(scores)) or abs(scores[0]) or 1
    return Gains.of([sign * (score - before.get(problem, theirs)) for problem, score in after.items()], reach)


def _of_totals(rule: GateRule, margin: float, *runs: tuple[MetricResult, Side]) -> dict[str, Any]:
    if rule.category is not None and rule.metric not in usage.NAMES:
        raise _MissingError("Samples", "one of the runs has no samples to take the category from.")
    before, after = (_usage_in(side, metric, rule.category) for metric, side in runs)
    error = unpaired_error(before, after)
    if len({side.result.limit for _, side in runs}) > 1:
        raise _MissingError("Baseline", "only totals can be compared, and the baseline has another limit.")
    if error is None or any(side.result.errors for _, side in runs):
        raise _MissingError("Samples", "only totals can be compared, and these lack intervals or have errors.")
    change = after.value - before.value
    z = ((change if after.direction == "higher" else -change) + margin) / error
    found, result = _tested(f"the score moved by {change:+.4g}, unpaired", z, z), runs[1][1].result
    if found["verdict"] != Verdict.PASSED and rule.category is None and abs(z) > _ROUNDING:
        needed = result.samples / (result.repeats or 1) * (ONE_SIDED_Z / z) ** 2
        found["samples_needed"] = math.ceil(needed) if 0 < needed <= _MOST_SAMPLES else None
    return found


def _tested(text: str, z_at_worst: float, z_at_best: float) -> dict[str, Any]:
    passed = z_at_worst >= ONE_SIDED_Z
    return {
        "verdict": Verdict.PASSED if passed else Verdict.INCONCLUSIVE,
        "message": f"{text}.",
        "p_value": NORMAL.cdf(z_at_best),
    }

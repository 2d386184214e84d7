"""One rule of a gate, judged on one benchmark."""

import math
from collections.abc import Iterator
from typing import Any

from evalplane.api.benchmark import Direction
from evalplane.api.errors import suggest
from evalplane.api.gate import Gate, GateRule, MetricRef
from evalplane.api.judged import NO_BASELINE
from evalplane.api.status import RATES, MetricResult
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.scoring import usage
from evalplane.scoring.fitness import coverage, handicap, unmeasured, why_unfit
from evalplane.scoring.intervals import interval_of
from evalplane.scoring.paired import NORMAL, ONE_SIDED_Z, PairedDifferences, boundary, unpaired_error
from evalplane.scoring.scales import Scale, known_scale, largest_change
from evalplane.scoring.score_table import ScoreColumn, ScoredResult, ScoreTable, mean
from evalplane.scoring.shared_rows import SharedRows, shared_rows

OF_EVERY_BENCHMARK = (*usage.NAMES, *RATES)
"""What a rule can name besides a benchmark's own metrics."""

EARLY_PASS_ALPHA = 0.01
"""Of the 5% chance that a model which is worse by the margin passes, what earlyPass spends before the last look."""

_ROUNDING = 1e-12
_MOST_SAMPLES = 1e9


class _MissingError(Exception):
    def __init__(self, what: str, message: str) -> None:
        self.what, self.message = what, message


def concerns(ref: MetricRef, benchmark: str) -> bool:
    return ref.benchmark in (None, benchmark)


def passing_z(gate: Gate) -> float:
    """How many standard errors inside its margin a whole run must be."""
    return NORMAL.inv_cdf(0.95 + EARLY_PASS_ALPHA) if gate.early_pass else ONE_SIDED_Z


def evaluate_rules(gate: Gate, candidate: ScoredResult, base: ScoredResult | None) -> list[RuleResult]:
    """The rules that concern a benchmark. A drop is only a failure once `verdicts.settle` has corrected its p-value."""
    results, shared = [], shared_rows(base, candidate)
    for index, rule in enumerate(gate.required):
        metric = candidate.result.metric(rule.metric)
        # A rule that names no benchmark may be meant for another one, unless its metric is one that all have.
        meant = (
            metric or rule.benchmark or rule.metric in OF_EVERY_BENCHMARK or candidate.result.why_skipped(rule.metric)
        )
        if concerns(rule, candidate.result.benchmark) and meant:
            if shared and metric and rule.max_regression is not None:
                found = _judge_shared(rule, metric, candidate, shared, passing_z(gate))
            else:
                found = _judge(rule, metric, candidate, base, passing_z(gate))
            results.append(result_of(index, rule, candidate.result.benchmark, metric, **found))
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


def cannot_fail(rule: GateRule, name: str, direction: str, scale: Scale | None) -> str | None:
    """Why no score could break a rule. `scale` holds the values that the metric can take, if they are known."""
    amount = rule.amount
    if rule.threshold is None and amount.unit == "%" and amount.value >= 1 and direction == "higher":
        return f"it cannot fail, since it allows {name} to fall to zero. Write a smaller margin."
    if scale is None or direction == "neutral":
        return None
    low, high = scale
    lead = f"it cannot fail, since {name} is from {low:g} to {high:g}"
    if rule.threshold is not None:
        lax = amount.value <= low if direction == "higher" else amount.value >= high
        return f"{lead} and {direction} is better. Write a threshold that some score would miss." if lax else None
    if amount.value >= high - low and (amount.unit is None or scale == (0, 1)):
        return f"{lead}. Write a smaller margin{', such as 0.01 or 1% for one point' * (scale == (0, 1))}."
    return None


def rule_problem(rule: GateRule, metric: MetricResult) -> str | None:
    """Why a rule makes no sense for a metric that has been scored."""
    return unit_problem(rule, metric.name, known_ratio(metric)) or cannot_fail(
        rule, metric.name, metric.direction, known_scale(metric)
    )


def known_ratio(metric: MetricResult) -> bool | None:
    """None for a score that may be a ratio, though no samples show it, such as a corpus's F1."""
    return metric.ratio or (None if 0 <= metric.value <= 1 else False)


def margin_of(rule: GateRule, before: MetricResult) -> float:
    """A percentage is points of a ratio, and else a share of the baseline's score."""
    return rule.amount.value * (abs(before.value) if rule.amount.unit == "%" and not before.ratio else 1)


def samples_needed(gains: PairedDifferences, margin: float, bar: float = ONE_SIDED_Z) -> int | None:
    """How many problems would decide a margin either way, if the differences went on as they are."""

    def decides(count: float) -> bool:
        return abs(gains.scaled_to(count).z(-margin)) >= bar

    return math.ceil(boundary(decides, 0, _MOST_SAMPLES)) if decides(_MOST_SAMPLES) else None


def score_judged(rule: GateRule, metric: MetricResult, side: ScoredResult) -> MetricResult | None:
    """The score that a threshold is held against, in the rule's category and with its interval."""
    try:
        return _bounds(rule, metric, side)[0]
    except _MissingError:
        return None


def _judge(
    rule: GateRule, metric: MetricResult | None, candidate: ScoredResult, base: ScoredResult | None, bar: float
) -> dict[str, Any]:
    try:
        if reason := candidate.result.why_skipped(rule.metric):
            raise _MissingError("Baseline" if reason == NO_BASELINE else "Metric", f"it was skipped. {reason}")
        if metric is None:
            known = (each.name for each in (*candidate.result.metrics, *(candidate.result.usage or ())))
            raise _MissingError("Metric", f"the run has no such metric.{suggest(rule.metric or '', known, 0)}")
        if metric.direction == "neutral":
            raise _MissingError("Metric", "the metric is neutral, so no score is worse than another.")
        if problem := rule_problem(rule, metric):
            raise _MissingError("Metric", problem)
        if rule.category and not (candidate.sheet.within(rule.category).categories or candidate.result.partial):
            categories = filter(None, candidate.sheet.categories.values())
            raise _MissingError("Metric", f"no sample is in that category.{suggest(rule.category, categories)}")
        unfit = why_unfit(rule, metric, candidate, base)
        if unfit and not unfit.can_fail:
            raise _MissingError(unfit.missing, unfit.message)
        if rule.threshold is not None:
            return _threshold(rule, metric, candidate)
        assert base is not None
        found = _regression(rule, metric, candidate, base, bar)
        if unfit:
            message = f"{found['message'].rstrip('.')}, but {unfit.message}"
            found |= {"verdict": Verdict.INCONCLUSIVE, "missing": unfit.missing, "message": message}
            found["samples_needed"] = None
        return found
    except _MissingError as missing:
        return {"verdict": Verdict.INCONCLUSIVE, "missing": missing.what, "message": missing.message}


def _judge_shared(
    rule: GateRule, metric: MetricResult, whole: ScoredResult, shared: SharedRows, bar: float
) -> dict[str, Any]:
    """A row that only the baseline has counts as an error, so a change cannot pass by dropping what it broke."""
    on_shared, rerun = shared.metric(metric.key), "Run the baseline's model on this version, without this rule."
    if unfit := why_unfit(rule, metric, whole, shared.base):
        return {"verdict": Verdict.INCONCLUSIVE, "missing": unfit.missing, "message": unfit.message}
    if on_shared is None or (rule.category and not shared.candidate.sheet.within(rule.category).categories):
        why = "the runs have no totals of the same rows" if on_shared is None else "no shared row is in that category"
        return {"verdict": Verdict.INCONCLUSIVE, "missing": "Baseline", "message": f"{why}. {shared.summary} {rerun}"}
    found = _judge(rule, on_shared, shared.candidate, shared.base, bar)
    notes = [found["message"], shared.summary]
    if shared.gone:
        notes.append("Each that was changed or removed counts with the worst score.")
        if found.get("missing") == "Samples" and not shared.candidate.result.errors:
            found["missing"] = "Baseline"
            notes.append(rerun)
    return found | {"message": " ".join(notes)}


def reaches(value: float, bound: float, direction: Direction) -> bool:
    """Whether a score is as good as a bound. A mean that misses it only in its last bits is."""
    return (value - bound if direction == "higher" else bound - value) >= -_ROUNDING


def _threshold(rule: GateRule, metric: MetricResult, side: ScoredResult) -> dict[str, Any]:
    sign = 1 if metric.direction == "higher" else -1
    seen, worst, best = _bounds(rule, metric, side)
    text = f"the score is {_in_unit_of(rule, seen.value)}"
    at_worst, at_best = (worst.value if worst else None), (best.value if best else None)
    if rule.use_interval:
        if seen.low is None or seen.high is None:
            raise _MissingError("Samples", f"{text}, with no interval.")
        text += f" ({_in_unit_of(rule, seen.low)} to {_in_unit_of(rule, seen.high)})"
        at_worst = (worst.low if sign > 0 else worst.high) if worst else None
        at_best = (best.high if sign > 0 else best.low) if best else None
    if taken := coverage(side.result):
        text += f" on {taken}"
    if at_worst is not None and reaches(at_worst, rule.amount.value, metric.direction):
        return {"verdict": Verdict.PASSED, "message": f"{text}."}
    if at_best is not None and not reaches(at_best, rule.amount.value, metric.direction):
        return {"verdict": Verdict.FAILED, "message": f"{text}."}
    if worst is not seen:
        sheet = side.sheet.within(rule.category)
        if metric not in side.result.metrics and (count := usage.unmeasured(sheet, metric.name)):
            raise _MissingError("Samples", f"{text}, but {unmeasured(count, len(sheet.usage), metric)}")
        raise _MissingError("Samples", f"{text}, but the samples that ended in errors could change the outcome.")
    return {"verdict": Verdict.INCONCLUSIVE, "message": f"{text}, which holds the threshold."}


def _in_unit_of(rule: GateRule, value: float) -> str:
    """Beside a threshold of 2%, a score of 0.33 would read as the smaller one."""
    return f"{100 * value:.4g}%" if rule.amount.unit == "%" else f"{value:.4g}"


def _bounds(
    rule: GateRule, metric: MetricResult, side: ScoredResult
) -> tuple[MetricResult, MetricResult | None, MetricResult | None]:
    """The score as seen, and what it would be at worst and at best if the errored samples had scores."""
    if metric.name in usage.NAMES and metric not in side.result.metrics:
        return _usage_bounds(rule, metric, side)
    column = side.column(metric, rule.category)
    if column is None and rule.category is not None:
        raise _MissingError("Samples", "the metric is not a mean of its samples, so it has no score by category.")
    if column is None:
        seen = _estimate(metric, None, side.sheet, rule)
        return (seen, None, None) if side.result.errors else (seen, seen, seen)
    if not column.scores:
        raise _MissingError("Samples", "no sample in that category has a score.")
    seen = _estimate(metric, column, side.sheet, rule)
    if not column.errors:
        return seen, seen, seen
    if not metric.ratio:
        return seen, None, None
    worst, best = (
        _estimate(metric, column.assuming(value), side.sheet, rule, assumed=True) for value in _extremes(metric)
    )
    return seen, worst, best


def _usage_bounds(
    rule: GateRule, metric: MetricResult, side: ScoredResult
) -> tuple[MetricResult, MetricResult | None, MetricResult | None]:
    sheet = side.sheet.within(rule.category)
    seen = _usage_in(side, metric, rule.category)
    if not (errors := sheet.errors.total() + usage.unmeasured(sheet, metric.name)):
        return seen, seen, seen
    if metric.name not in usage.PERCENTILES or rule.use_interval:
        return seen, None, None
    share, times = usage.PERCENTILES[metric.name], usage.latencies(sheet)
    worst, best = usage.quantile(times + [math.inf] * errors, share), usage.quantile([0.0] * errors + times, share)
    return seen, seen.model_copy(update={"value": worst}), seen.model_copy(update={"value": best})


def _usage_in(side: ScoredResult, metric: MetricResult, category: str | None) -> MetricResult:
    if category is None:
        return metric
    within = usage.usage_metrics(side.sheet.within(category), side.prices)
    if found := next((each for each in within if each.name == metric.name), None):
        return found
    raise _MissingError("Samples", "no sample in that category has a value for it.")


def _estimate(
    metric: MetricResult, column: ScoreColumn | None, sheet: ScoreTable, rule: GateRule, *, assumed: bool = False
) -> MetricResult:
    """The interval is worked out afresh, since a stored one may count each copy of a question."""
    stored = None if metric.low is None or metric.high is None else (metric.low, metric.high)
    if column and (assumed or rule.category is not None):
        metric, stored = metric.model_copy(update={"value": mean(column.values)}), None
    if not (rule.use_interval and sheet.categories):
        return metric
    clusters = sheet.clusters(column) if column else []
    low, high = interval_of(metric, clusters, stored, sheet.distinct) or (None, None)
    return metric.model_copy(update={"low": low, "high": high})


def _extremes(metric: MetricResult) -> tuple[float, float]:
    """A ratio's worst and best score."""
    return (0, 1) if metric.direction == "higher" else (1, 0)


def _regression(
    rule: GateRule, metric: MetricResult, candidate: ScoredResult, base: ScoredResult, bar: float
) -> dict[str, Any]:
    before = base.result.metric(metric.key)
    assert before is not None
    margin = margin_of(rule, before)
    old, new = base.column(before, rule.category), candidate.column(metric, rule.category)
    if old is None or new is None:
        return _of_totals(rule, margin, bar, (before, base), (metric, candidate))
    metric = metric.model_copy(update={"ratio": metric.ratio and before.ratio})
    if not candidate.result.subset:  # Else a file of outside scores could pass by leaving out its worst rows.
        new = new.owing(old.scores)
    lost = handicap(metric, candidate, base, rule.category)
    old = old.doubting(lost, lowest=metric.direction == "higher")
    unknown = bool(new.errors) or any(problem in old.errors or problem not in old.scores for problem in new.scores)
    lacking, why = "Samples", "some samples have no score in one of the runs."
    # Such a baseline is one to replace, or a suite that lifts a limit could never pass again.
    if not new.errors and lost:
        lacking = "Baseline"
        why = f"{lost.total():,} of the baseline's answers were cut off or empty. Run it with a higher maxTokens."
    elif not new.errors and base.result.subset and new.scores.keys() - old.scores.keys() - old.errors.keys():
        lacking, why = "Baseline", f"the baseline took {coverage(base.result)}. Run its model on all of this run's."
    if unknown and not metric.ratio:
        raise _MissingError(lacking, why)
    worst, best = _extremes(metric)
    at_worst, of_rows = _gains(metric, old, new, candidate.sheet, own=worst, theirs=best)
    at_best = next(_gains(metric, old, new, candidate.sheet, own=best, theirs=worst)) if unknown else at_worst
    change = of_rows.mean * (1 if metric.direction == "higher" else -1)
    text = f"the score moved by {change:+.4g}{' at worst' if unknown else ''} on {of_rows.count:,.0f} problems"
    if at_worst.count < of_rows.count:
        text += f" ({at_worst.count:,.0f} distinct)"
    # Copies add no certainty, but a loss on a question with many copies is still a loss in the score.
    weaker = min(at_worst, of_rows, key=lambda gains: gains.z(-margin))
    found = _tested(text, weaker.z(-margin), at_best.z(-margin), bar)
    if found["verdict"] != Verdict.PASSED and unknown:
        return found | {"missing": lacking, "message": f"{text}, since {why}"}
    if found["verdict"] != Verdict.PASSED and NORMAL.cdf(of_rows.z(-margin)) <= 0.05 < found["p_value"]:
        return found | {"missing": "Samples", "message": f"{text}, in questions with many copies. Remove the copies."}
    return found | {
        "samples_needed": None if found["verdict"] == Verdict.PASSED else samples_needed(weaker, margin, bar)
    }


def _gains(
    metric: MetricResult, old: ScoreColumn, new: ScoreColumn, sheet: ScoreTable, *, own: float, theirs: float
) -> Iterator[PairedDifferences]:
    """Over the candidate's distinct questions, then over all its problems. A run that has no score is given these."""
    if not (new.scores or new.errors):
        raise _MissingError("Samples", "no sample in that category has a score.")
    sign = 1 if metric.direction == "higher" else -1
    before, after = old.assuming(theirs).means, new.assuming(own).means
    reach = largest_change(metric, [*before.values(), *after.values()])
    gains = {problem: sign * (score - before.get(problem, theirs)) for problem, score in after.items()}
    yield PairedDifferences.of([mean(copies) for copies in sheet.grouped(gains)], reach)
    yield PairedDifferences.of(list(gains.values()), reach)


def _of_totals(rule: GateRule, margin: float, bar: float, *runs: tuple[MetricResult, ScoredResult]) -> dict[str, Any]:
    if rule.category is not None and rule.metric not in usage.NAMES:
        raise _MissingError("Samples", "one of the runs has no samples to take the category from.")
    before, after = (_usage_in(side, metric, rule.category) for metric, side in runs)
    error = unpaired_error(before, after)
    if runs[0][1].result.limit != runs[1][1].result.limit:
        raise _MissingError("Baseline", "only totals can be compared, and the baseline has another limit.")
    if error is None or any(side.result.errors for _, side in runs):
        raise _MissingError("Samples", "only totals can be compared, and these lack intervals or have errors.")
    change = after.value - before.value
    z = ((change if after.direction == "higher" else -change) + margin) / error
    found, result = _tested(f"the score moved by {change:+.4g}, unpaired", z, z, bar), runs[1][1].result
    if found["verdict"] != Verdict.PASSED and rule.category is None and abs(z) > _ROUNDING:
        needed = result.samples / (result.repeats or 1) * (bar / z) ** 2
        found["samples_needed"] = math.ceil(needed) if 0 < needed <= _MOST_SAMPLES else None
    return found


def _tested(text: str, z_at_worst: float, z_at_best: float, bar: float) -> dict[str, Any]:
    passed = z_at_worst >= bar
    return {
        "verdict": Verdict.PASSED if passed else Verdict.INCONCLUSIVE,
        "message": f"{text}.",
        "p_value": NORMAL.cdf(z_at_best),
    }

"""One figure for how near a run's metrics are to their targets."""

import math
from collections.abc import Iterator, Sequence

from evalplane.api.gate import Amount, Gate, HealthTarget
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Health
from evalplane.scoring.lifecycle import Declared
from evalplane.scoring.rules import concerns

_GRADES = ((90, "A"), (80, "B"), (70, "C"), (60, "D"))


def with_card_targets(gate: Gate | None, declared: Declared) -> Gate | None:
    """Where no gate names the metrics of the health score, they are those whose cards have a target."""
    targets = [
        HealthTarget(benchmark=benchmark, metric=metric.key)
        for benchmark, metrics in declared.items()
        for metric in metrics
        if metric.target is not None and metric.direction != "neutral" and metric.lifecycle != "retired"
    ]
    if not targets or (gate and gate.health):
        return gate
    # Unchecked, since there may be more cards than a user may write entries.
    return (gate or Gate.model_construct()).model_copy(update={"health": targets})


def health(gate: Gate, results: Sequence[BenchmarkResult]) -> Health | None:
    """None if a metric or its target is missing. One that several benchmarks have counts at its worst."""
    shares = []
    for target in gate.health:
        found = list(_goals(target, results))
        if not found:
            return None
        name = " ".join(filter(None, (target.benchmark, found[0][0].name)))
        shares.append((min(_share(metric, goal) for metric, goal in found), target.weight, name))
    if not shares:
        return None
    weights = math.fsum(weight for _, weight, _ in shares)
    score = round(100 * math.prod(share ** (weight / weights) for share, weight, _ in shares), 1)
    grade = next((grade for floor, grade in _GRADES if score >= floor), "F")
    return Health(score=score, grade=grade, weakest=min(shares, key=lambda share: share[0])[2])


def _goals(target: HealthTarget, results: Sequence[BenchmarkResult]) -> Iterator[tuple[MetricResult, float]]:
    for result in results:
        if concerns(target, result.benchmark) and (metric := result.metric(target.metric)):
            if target.target is not None:
                yield metric, Amount.parse(target.target).value
            elif metric.card and metric.card.target is not None:
                yield metric, metric.card.target


def _share(metric: MetricResult, goal: float) -> float:
    value, lower = metric.value, metric.direction == "lower"
    if value <= goal if lower else value >= goal:
        return 1.0
    if goal > 0:
        return max(0.0, goal / value if lower else value / goal)
    # Nothing is a percentage of zero, so take the way that the score has come from the worst that it can be.
    limits = metric.card and metric.card.range
    least, most = (limits.min, limits.max) if limits else (0, 1) if metric.ratio else (value, value)
    worst = most if lower else least
    return max(0.0, (value - worst) / (goal - worst)) if goal != worst else 0.0

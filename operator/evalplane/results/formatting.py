"""Scores, their changes and their cards as text, the same in a terminal and in a report."""

from collections.abc import Iterator

from evalplane.api.benchmark import Direction, Metric
from evalplane.api.cards import MetricCard
from evalplane.api.slo import EvalSLO
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Delta
from evalplane.scoring.lifecycle import as_declared, is_retired
from evalplane.scoring.rules import reaches


def number(value: float | None, ratio: bool, sign: str = "") -> str:
    return "" if value is None else format(value, f"{sign}.1%" if ratio else f"{sign}.4g")


def change(delta: Delta | None, ratio: bool) -> str:
    """A delta in one cell."""
    if delta is None:
        return ""
    value, interval, p_value, *_ = delta_cells(delta, ratio)
    return f"{value} ({interval}, p {p_value})" if interval else value


def delta_cells(delta: Delta, ratio: bool) -> tuple[str, ...]:
    return (
        number(delta.value, ratio, "+") + " unpaired" * bool(delta.unpaired),
        "" if delta.low is None else f"{number(delta.low, ratio, '+')} to {number(delta.high, ratio, '+')}",
        "" if delta.p_value is None else f"{delta.p_value:.3g}",
        *("" if count is None else str(count) for count in (delta.improved, delta.regressed)),
        number(delta.detectable, ratio),
    )


def in_view(result: BenchmarkResult) -> list[MetricResult]:
    return [metric for metric in result.metrics if not is_retired(metric, None)]


def label_of(metric: MetricResult) -> str:
    card = metric.card or MetricCard()
    stage = None if card.lifecycle == "active" else card.lifecycle
    notes = ", ".join(filter(None, (metric.aggregate, card.unit, stage)))
    return (metric.label or metric.name) + (f" ({notes})" if notes else "")


def goals_of(metric: MetricResult) -> str:
    return _goals(as_declared(metric), metric.ratio)


def goals_met(value: float, card: MetricCard, direction: Direction) -> dict[str, bool]:
    """For each of minimum and target that the card has, whether the score reaches it, as a gate would say."""
    goals = {} if direction == "neutral" else {"minimum": card.minimum, "target": card.target}
    return {word: reaches(value, goal, direction) for word, goal in goals.items() if goal is not None}


def shortfalls(result: BenchmarkResult) -> Iterator[str]:
    """A sentence for each score that is worse than its card's minimum."""
    for metric in in_view(result):
        if (card := metric.card) and goals_met(metric.value, card, metric.direction).get("minimum") is False:
            fact = f"{metric.name} is worse than its minimum of {number(card.minimum, metric.ratio)}."
            yield " ".join(filter(None, (fact, card.owner and f"Its owner is {card.owner}.", card.meaning)))


def result_warnings(result: BenchmarkResult) -> Iterator[tuple[str, str]]:
    """All to keep in mind when reading a result, each after a word for its kind."""
    for reason in dict.fromkeys(each.reason for each in result.skipped or ()):
        names = ", ".join(each.name for each in result.skipped or () if each.reason == reason)
        yield "skipped", f"{result.benchmark}: {names}. {reason}"
    for warning in (*shortfalls(result), *(result.warnings or ())):
        yield "warning", f"{result.benchmark}: {warning}"
    for problem in result.unscorable or []:
        yield "Unscorable", f"{problem.id}. {problem.reason}"
    if result.unscorable_omitted:
        yield "Unscorable", f"{result.unscorable_omitted} more of {result.benchmark}, which the runner's log names."


def budget_notes(slo: EvalSLO) -> list[str]:
    status, notes = slo.status, []
    if status.observed_generation != (slo.metadata.generation or 1):
        notes.append("the operator has not seen this spec yet.")
    elif status.ready and not status.total:
        notes.append(status.ready.message)
    return notes + (status.warnings or [])


def card_lines(metric: Metric) -> Iterator[str]:
    """A declared metric's card in full."""
    fields = {
        "meaning": metric.meaning,
        "unit": metric.unit,
        "range": metric.range and f"{metric.range.min:g} to {metric.range.max:g}",
        "goals": _goals(metric, bool(metric.ratio)),
        **{field: getattr(metric, field) for field in ("owner", "severity", "lifecycle", "successor")},
    }
    return (f"{field}: {value}" for field, value in fields.items() if value)


def _goals(metric: Metric, ratio: bool) -> str:
    goals = {"minimum": metric.minimum, "target": metric.target}
    return ", ".join(f"{word} {number(goal, ratio)}" for word, goal in goals.items() if goal is not None)

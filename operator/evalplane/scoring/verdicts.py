"""From the rules of every benchmark to one verdict, a health score, and a ranking."""

import math
from collections.abc import Iterable, Sequence

from evalplane.api.gate import Gate, MetricRef
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import GateStatus, RuleResult, Verdict
from evalplane.scoring.health import health
from evalplane.scoring.paired import NORMAL, holm
from evalplane.scoring.rules import concerns, passing_z, result_of

ALPHA = 0.05
"""The chance that a gate fails a model that is within every margin. Early stopping takes half of it."""


def combine_verdicts(
    gate: Gate, weighed: Iterable[RuleResult], results: Sequence[BenchmarkResult]
) -> tuple[Verdict | None, GateStatus]:
    rules = list(weighed)
    stopped = any(result.partial for result in results)
    for index, rule in enumerate(gate.required):
        if all(each.rule != index for each in rules):
            message = "the run was stopped early." if stopped else "no benchmark in the run has it."
            rules.append(
                result_of(
                    index, rule, rule.benchmark, None, verdict=Verdict.INCONCLUSIVE, missing="Metric", message=message
                )
            )
    # All rules must hold, so passing each at 5% is enough. Any one can fail the gate, so failures are corrected.
    tested = [index for index, rule in enumerate(rules) if rule.p_value is not None]
    alpha = ALPHA / 2 if gate.stops_early else ALPHA
    for index, p_value in zip(tested, holm([rules[index].p_value or 0 for index in tested]), strict=True):
        found = rules[index]
        if p_value <= alpha:
            rules[index] = found.model_copy(update={"verdict": Verdict.FAILED, "missing": None, "samples_needed": None})
        elif found.samples_needed and (found.p_value or 0) < 0.5:  # It is heading for a failure, which takes more.
            more = (NORMAL.inv_cdf(alpha / len(tested)) / passing_z(gate)) ** 2
            rules[index] = found.model_copy(update={"samples_needed": math.ceil(round(found.samples_needed * more, 6))})
    rules.sort(key=lambda rule: rule.rule)
    reached = {rule.verdict for rule in rules}
    verdict = next((each for each in (Verdict.FAILED, Verdict.INCONCLUSIVE, Verdict.PASSED) if each in reached), None)
    excused = gate.on_inconclusive == "warn" and not any(rule.missing for rule in rules)
    blocked = verdict == Verdict.FAILED or (verdict == Verdict.INCONCLUSIVE and not excused)
    return verdict, GateStatus(blocked=blocked, rules=rules, health=None if stopped else health(gate, results))


def explain(rule: RuleResult) -> str:
    """A rule's result in full, for people."""
    parts = [f"{rule.verdict}: {rule.message}"]
    if rule.samples_needed:
        parts.append(f"About {rule.samples_needed:,} problems would settle it.")
    return " ".join([*parts, f"Reason: {rule.reason}"] if rule.reason else parts)


def find(ref: MetricRef, results: Iterable[BenchmarkResult]) -> list[MetricResult]:
    return [metric for each in results if concerns(ref, each.benchmark) and (metric := each.metric(ref.metric))]


def ranking_key(gate: Gate, results: Sequence[BenchmarkResult]) -> tuple[float, ...]:
    """Sorts higher the better a run does on the objectives. A run that lacks one, or covers less, is last."""
    merits = []
    whole = (
        not any(result.partial for result in results),
        not any(result.limit for result in results),
        not any(result.sample for result in results),
    )
    for objective in gate.optimize:
        signed = (
            -metric.value
            if objective.direction == "minimize" or (not objective.direction and metric.direction == "lower")
            else metric.value
            for metric in find(objective, results)
        )
        merits.append(min(signed, default=-math.inf))
    return (*whole, *merits)

"""An EvalSLO's status, from its readings. The operator and a laptop both report through this."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter

from evalplane.api.base import seconds
from evalplane.api.errors import Reason, suggest
from evalplane.api.slo import BudgetState, EvalSLO, EvalSLOSpec, EvalSLOStatus
from evalplane.api.status import MAX_MESSAGE
from evalplane.planning.conditions import READY, STALLED, WORKING, Wanted, conditions
from evalplane.planning.slo_events import RunLabels, SloEvent
from evalplane.scoring.budget import ErrorBudget, EventTotals, error_budget

_CONDITIONS: dict[str, Wanted] = {BudgetState.HEALTHY: READY, BudgetState.BURNING: READY, BudgetState.NO_DATA: WORKING}


def describe_slo(
    slo: EvalSLO, readings: Sequence[SloEvent], origins: Mapping[RunLabels, float], pruned_at: float | None, now: float
) -> EvalSLOStatus:
    """`readings` are the window's, oldest first. `origins` say when each kind of run in the namespace last ended."""
    spec, window = slo.spec, seconds(slo.spec.window)
    events = list(_events(readings))
    card = next((reading.card for reading in reversed(readings) if reading.card), None)
    status = EvalSLOStatus(
        owner=spec.owner or (card and card.owner), severity=spec.severity or (card and card.severity)
    )
    left_out, warnings = [reading.why for reading in readings if reading.why], []
    excused = [reading.platform_failure for reading in readings if reading.platform_failure]
    status.platform_failures = len(excused) or None
    if budget := error_budget(events, spec.objective, window, now):
        status.state, message = budget.state, _summary(spec, budget)
        status.good, status.total = budget.good, budget.total
        status.budget_remaining, status.budget_summary = float(budget.remaining), budget.percentage
        status.burn_rates = {name: float(rate) for name, rate in budget.burn_rates.items()}
        status.days_left = None if budget.days_left is None else round(float(budget.days_left), 3)
        status.last_run_at = _moment(events[-1].at)
        if left_out:
            warnings.append(f"Runs left out, in whole or in part: {len(left_out):,}. In the latest, {left_out[-1]}")
    else:
        status.state = BudgetState.NO_DATA
        message = f"No run that matches can be counted. In the latest, {left_out[-1]}" if left_out else ""
        if excused and not message:
            message = "Each run that matches failed for a reason of the platform's, which says nothing of the model."
        message = message or _nothing_matches(slo, origins)
    if excused:
        warnings.append(
            f"Runs that the platform failed, which spend no budget: {len(excused):,}. The latest had {excused[-1]}."
        )
    if pruned_at is not None and pruned_at > now - window:
        warnings.append(f"The window is not whole: runs that ended up to {_text(pruned_at)} were pruned.")
    status.warnings = [warning[:MAX_MESSAGE] for warning in warnings] or None
    return _concluded(status, slo.status, slo.metadata.generation or 1, status.state, message, now)


def refused(before: EvalSLOStatus, generation: int, message: str, now: float) -> EvalSLOStatus:
    """The status of a spec that the API server took, and that cannot be read."""
    return _concluded(EvalSLOStatus(state=BudgetState.NO_DATA), before, generation, Reason.INVALID_SPEC, message, now)


def _events(readings: Sequence[SloEvent]) -> Iterator[EventTotals]:
    # A failed run has no metrics to select by. The others show which benchmarks the objective is not about.
    unrelated = {name for reading in readings for name in reading.unrelated}
    unrelated -= {name for reading in readings if not reading.failed for name in reading.benchmarks}
    usual = next((reading.total for reading in sorted(readings, key=attrgetter("failed")) if reading.total), 1)
    for reading in readings:
        if reading.failed and not unrelated.issuperset(reading.benchmarks):
            own = reading.total if unrelated.isdisjoint(reading.benchmarks) else 0  # It counts every benchmark.
            yield EventTotals(reading.at, 0, own or usual)
        elif reading.total and not reading.failed:
            yield EventTotals(reading.at, reading.good, usual := reading.total)


def _summary(spec: EvalSLOSpec, budget: ErrorBudget) -> str:
    return (
        f"{budget.good:,} of {budget.total:,} {spec.events} in the last {spec.window} were good, against an objective "
        f"of {spec.objective}. That leaves {budget.percentage} of the error budget."
    )


def _nothing_matches(slo: EvalSLO, origins: Mapping[RunLabels, float]) -> str:
    selector = slo.spec.selector
    if ends := [at for origin, at in origins.items() if origin.matches(selector)]:
        return f"The last run that matches ended at {_text(max(ends))}, before the window of {slo.spec.window}."
    start = f"The selector matches no run in the namespace {slo.metadata.namespace}"
    if not origins:
        return f"{start}: none has finished there, other than any with `export: false`."
    known = {
        "suite": {origin.suite for origin in origins if origin.suite},
        "model": {origin.model for origin in origins},
        "benchmark": {name for origin in origins for name in origin.benchmarks},
    }
    for field, names in known.items():
        if (wanted := getattr(selector, field)) and wanted not in names:
            return f"{start}: none has the {field} {wanted!r}.{suggest(wanted, names)}"
    return f"{start}: some match each of its fields, and none matches all."


def _concluded(
    status: EvalSLOStatus, before: EvalSLOStatus, generation: int, reason: str, message: str, now: float
) -> EvalSLOStatus:
    wanted = _CONDITIONS.get(reason, STALLED)
    status.observed_generation = generation
    status.conditions = conditions(before.conditions, wanted, reason, message[:MAX_MESSAGE], generation, _moment(now))
    return status


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(int(at), UTC)


def _text(at: float) -> str:
    return f"{_moment(at):%Y-%m-%d %H:%M} UTC"

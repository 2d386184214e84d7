"""A run's status, from its plan and its state. Both executors report through this."""

from bisect import bisect
from collections.abc import Mapping
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from evalplane.api import base
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.served import Served
from evalplane.api.status import (
    MAX_MESSAGE,
    BenchmarkResult,
    Condition,
    EvalRunStatus,
    Failure,
    Phase,
    Progress,
    Provenance,
)
from evalplane.api.verdict import GateStatus, Verdict
from evalplane.planning.card_limits import cards_last
from evalplane.planning.conditions import PAUSED, READY, STALLED, WORKING, conditions
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import Stage
from evalplane.planning.state import RunState, failure_of, is_waiting, stages, wanted_runners
from evalplane.scoring.fitness import limit_warnings
from evalplane.scoring.freeze import evaluate_slo_rules
from evalplane.scoring.health import with_card_targets
from evalplane.scoring.lifecycle import Declared, gate_warnings, with_current_cards
from evalplane.scoring.verdicts import combine_verdicts, explain

MAX_UNSCORABLE = 20
MAX_SCORES_TOLD = 8
MAX_DOUBT_BYTES = 256
MAX_GATE_BYTES = 8 * 1024
MAX_RESULT_BYTES = 32 * 1024
"""With the messages and the provenance, these keep status under 64 KiB."""
_CONDITIONS = {Phase.SUCCEEDED: READY, Phase.FAILED: STALLED, Phase.SUSPENDED: PAUSED}


class PhaseReason(NamedTuple):
    """A phase, and why."""

    phase: Phase
    reason: str
    message: str


SUSPENDED = PhaseReason(Phase.SUSPENDED, Reason.SUSPENDED, "The run is suspended. Its answers so far are stored.")


def compute_status(
    run: EvalRun,
    plan: Plan | None,
    state: RunState,
    *,
    now: datetime,
    held: PhaseReason | None = None,
    failure: Failure | None = None,
    gpu_seconds: float | None = None,
    images: Mapping[str, str] | None = None,
) -> EvalRunStatus:
    """The next status. `failure` and `held` are what only the executor can know: it failed, waits or is suspended."""
    before = run.status
    failure = (failure_of(plan, state) if plan else None) or failure
    verdict, gate = None, None
    if failure:
        standing = PhaseReason(Phase.FAILED, failure.reason, failure.message)
    elif plan and not stages(plan, state):
        standing, verdict, gate = _judged(plan, state, now)
        standing = _dropped(state) or standing
    else:
        standing = held or _working(plan, state)
    generation = run.metadata.generation or 1
    blocked = bool(gate and gate.blocked)
    status = before.model_copy(
        update={
            "observed_generation": generation,
            "phase": standing.phase,
            "conditions": _conditions(before.conditions, standing, generation, now, blocked=blocked),
            "model": plan.model.display_name if plan else before.model or run.spec.model.display_name,
            "failure": failure,
            "verdict": verdict,
            "gate": gate,
            "started_at": before.started_at or (now if standing.phase == Phase.RUNNING else None),
            "gpu_seconds": before.gpu_seconds if gpu_seconds is None else round(gpu_seconds),
        }
    )
    status.finished_at = (before.finished_at or now) if status.finished else None
    if plan:
        _add_results(status, plan, state)
        status.progress = _progress(plan, state, before.progress or Progress())
        warnings = [*limit_warnings(gate.rules if gate else (), status.results), *(plan.warnings or ())]
        warnings += [*(before.warnings or ()), *state.warnings, *gate_warnings(plan.spec.gate, _declared(plan))]
        warnings += (each for report in state.reports.values() for each in report.warnings)
        status.warnings = list(dict.fromkeys(each[:300] for each in warnings))[:8] or None
        earlier = before.provenance or Provenance()
        status.provenance = Provenance(
            evalplane=plan.evalplane,
            model=state.identity or earlier.model,
            baseline=plan.baseline,
            benchmarks=[benchmark.resolved for benchmark in plan.benchmarks],
            images={**earlier.images, **(images or {})},
            served=Served.merged([earlier.served, *(each.served for each in state.outcomes.values())]),
            judge_served=Served.merged(
                [earlier.judge_served, *(each.judge_served for each in state.outcomes.values())]
            ),
        )
    return status


def terminated(run: EvalRun, gpu_seconds: float | None = None) -> EvalRun:
    """A run that was deleted unfinished, as the ledger shows it."""
    failure = Failure.of(Fault(Reason.TERMINATED, "The run was deleted before it finished."))
    status = compute_status(run, None, RunState(), now=base.now(), failure=failure, gpu_seconds=gpu_seconds)
    return run.model_copy(update={"status": status})


def awaits_scores(run: EvalRun) -> bool:
    return run.status.ready is not None and run.status.ready.reason == Reason.AWAITING_SCORES


def check_awaits_scores(run: EvalRun, plan: Plan | None) -> Plan:
    """The plan of a run that may be given scores. Those of any other run are its runners' alone, or final."""
    if plan is None or not awaits_scores(run):
        state = f"is {run.status.phase or Phase.PENDING}" if run.spec.model.external else "is not external"
        raise InputError(
            f"{run.metadata.name} {state}, and takes no scores. Make a run with `evalplane external create`."
        )
    return plan


def _judged(plan: Plan, state: RunState, now: datetime) -> tuple[PhaseReason, Verdict | None, GateStatus | None]:
    results = list(_results(plan, state).values())
    scores = _scores(results)
    scored = PhaseReason(Phase.SUCCEEDED, Reason.SUCCEEDED, f"Every benchmark is scored. {scores}")
    if (rules := with_card_targets(plan.spec.gate, _declared(plan))) is None:
        return scored, None, None
    outcomes = [state.outcomes[each.name] for each in plan.benchmarks if each.name in state.outcomes]
    weighed = [rule for outcome in outcomes for rule in outcome.rules]
    weighed += evaluate_slo_rules(rules, state.budgets, now.date())
    verdict, gate = combine_verdicts(rules, weighed, results)
    if verdict is None:
        return scored, None, gate if plan.spec.gate or gate.health else None
    deciding = [explain(rule) for rule in gate.rules if rule.verdict == verdict != Verdict.PASSED]
    message = "\n".join(deciding).encode()[:MAX_MESSAGE].decode(errors="ignore")
    message = message or f"Every rule of the gate holds. {scores}"
    # Those that keep a run from being a baseline go last, since that is read from status.
    ranked = sorted(
        gate.rules,
        key=lambda rule: (rule.verdict != Verdict.FAILED, rule.verdict == Verdict.PASSED, rule.missing == "Baseline"),
    )
    kept = max(1, bisect(list(accumulate(len(rule.encode()) for rule in ranked)), MAX_GATE_BYTES))
    gate.rules, gate.rules_omitted = sorted(ranked[:kept], key=lambda rule: rule.rule), len(ranked[kept:]) or None
    return PhaseReason(Phase.SUCCEEDED, f"Gate{verdict}", message), verdict, gate


def _scores(results: list[BenchmarkResult]) -> str:
    """Rounded, for the Ready message and the last event, where `kubectl describe` shows them above and below status."""
    told = [f"{result.benchmark} {score_text(result)}" for result in results[:MAX_SCORES_TOLD]]
    if rest := results[MAX_SCORES_TOLD:]:
        told.append(f"and {len(rest)} more")
    return f"Scores: {', '.join(told)}."


def score_text(result: BenchmarkResult) -> str:
    """The headline score as people read it. `status.score` has a ratio as a plain number."""
    metric = result.headline
    return (f"{metric.value:{'.1%' if metric.ratio else '.4g'}}" if metric else "skipped") + _caveats(result)


def _caveats(result: BenchmarkResult) -> str:
    notes = result.subset, result.external and "external", result.partial and "partial"
    return "".join(f" ({note})" for note in notes if note)


def _dropped(state: RunState) -> PhaseReason | None:
    if (last := state.standing) is None or state.outcomes.get(last.benchmark) != last.outcome:
        return None
    message = f"It was dropped from its race with {len(last.scores):,} of {last.total:,} problems answered."
    return PhaseReason(Phase.SUCCEEDED, Reason.DROPPED, message)


def _declared(plan: Plan) -> Declared:
    return {each.name: each.spec.metrics for each in plan.benchmarks}


def _results(plan: Plan, state: RunState) -> dict[str, BenchmarkResult]:
    """With the plan's cards, which a resumed run may have changed since a benchmark ended."""
    return {
        each.name: with_current_cards(outcome.result, each.spec)
        for each in plan.benchmarks
        if (outcome := state.outcomes.get(each.name)) and outcome.result
    }


def _working(plan: Plan | None, state: RunState) -> PhaseReason:
    if plan is None:
        return PhaseReason(Phase.PENDING, Reason.STARTING, "The run is being planned.")
    if plan.model.external:
        message = f"Give the scores with `evalplane external submit {plan.name} --scores FILE`."
        return PhaseReason(Phase.PENDING, Reason.AWAITING_SCORES, message)
    if outages := [each.outage for name, each in state.reports.items() if each.outage and name not in state.outcomes]:
        return PhaseReason(Phase.RUNNING, Reason.NOT_ANSWERING, min(outages)[:MAX_MESSAGE])
    if batched := sum(each.batched or 0 for name, each in state.reports.items() if name not in state.outcomes):
        message = f"{batched:,} requests are waiting in the service's batches, which may take 24 hours."
        return PhaseReason(Phase.RUNNING, Reason.WAITING_FOR_BATCH, message)
    current, direction = stages(plan, state), state.direction
    # Short rounds get one reason, which would else change many times a minute.
    if direction.up_to is not None and (state.standing if direction.stand_by else is_waiting(state)):
        return PhaseReason(Phase.RUNNING, Reason.RACING, "The run is in a race, and goes only as far as that needs.")
    if Stage.ASKING in current and (state.servers or plan.model.source is None):
        return PhaseReason(Phase.RUNNING, Reason.ASKING, "The model is answering.")
    # A runner also reports Preparing once it has let go of the model, until it knows that no question follows.
    reports = (state.reports.get(name) for name in wanted_runners(plan, state))
    if any(each is None or (each.stage == Stage.PREPARING and not each.done) for each in reports):
        return PhaseReason(Phase.RUNNING, Reason.PREPARING, "Runners are loading data and checking the cache.")
    if Stage.ASKING in current:
        return PhaseReason(Phase.RUNNING, Reason.MODEL_LOADING, "The model is loading.")
    if Stage.PREPARING in current:
        return PhaseReason(Phase.RUNNING, Reason.SCORING, "The answers so far are stored, and are being scored.")
    return PhaseReason(Phase.RUNNING, Reason.SCORING, "Every answer is stored, and is being scored.")


def _conditions(
    before: list[Condition], standing: PhaseReason, generation: int, now: datetime, *, blocked: bool
) -> list[Condition]:
    wanted = STALLED if blocked else _CONDITIONS.get(standing.phase, WORKING)
    found = conditions(before, wanted, standing.reason, standing.message, generation, now)
    for each in found[1:]:  # Ready has the whole message.
        each.message = each.message.partition("\n")[0][:500]
    return found


def _progress(plan: Plan, state: RunState, before: Progress) -> Progress:
    done = total = 0
    for benchmark in plan.benchmarks:
        outcome, report = state.outcomes.get(benchmark.name), state.reports.get(benchmark.name)
        if outcome and outcome.result:
            count = outcome.result.samples + outcome.result.errors
            done, total = done + count, total + max(count, report.total if report else 0)
        elif report:
            done, total = done + report.done, total + report.total
    # A runner that was replaced counts from zero again, though its answers are stored.
    done, total = max(done, before.done), max(total, before.total)
    return Progress(done=done, total=total, summary=f"{done}/{total}" if total else "")


def _add_results(status: EvalRunStatus, plan: Plan, state: RunState) -> None:
    results = {result.benchmark: result for result in status.results}
    results |= _results(plan, state)
    room = MAX_RESULT_BYTES // len(plan.benchmarks)
    status.results = [cards_last(results[b.name], room, _fit) for b in plan.benchmarks if b.name in results]
    if first := results.get(plan.benchmarks[0].name):
        status.score = f"{first.headline.value:.4g}" if first.headline else "skipped"
        status.score += _caveats(first)


def _fit(result: BenchmarkResult, room: int) -> BenchmarkResult:
    if len(result.encode()) > room and result.usage:
        result = result.model_copy(update={"usage": None, "metrics_omitted": len(result.usage)})
    if len(result.encode()) > room and (result.drift or result.feedback):
        omitted = (result.metrics_omitted or 0) + 1
        result = result.model_copy(update={"drift": None, "feedback": None, "metrics_omitted": omitted})
    while (listed := result.unscorable) and (len(listed) > MAX_UNSCORABLE or len(result.encode()) > room):
        keep = min(len(listed) - 1, MAX_UNSCORABLE)
        omitted = (result.unscorable_omitted or 0) + len(listed) - keep
        result = result.model_copy(update={"unscorable": listed[:keep], "unscorable_omitted": omitted})
    while len(result.encode()) > room and len(result.metrics) > 1:
        last = next(metric for metric in reversed(result.metrics) if not metric.primary)
        kept = [metric for metric in result.metrics if metric is not last]
        result = result.model_copy(update={"metrics": kept, "metrics_omitted": (result.metrics_omitted or 0) + 1})
    while len(result.encode()) > room and result.warnings:
        if result.doubtful and len(result.warnings) == 1:  # Why the score is low is worth the bytes.
            why = result.warnings[0].encode()[:MAX_DOUBT_BYTES].decode(errors="ignore")
            return result.model_copy(update={"warnings": [why]})
        result = result.model_copy(update={"warnings": result.warnings[:-1] or None})
    return result

"""What the collector knows of a run, and what follows from it: whether it has ended, and whether it needs a GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evalplane.api.base import seconds
from evalplane.api.errors import Reason
from evalplane.api.samples import Outcome
from evalplane.api.slo import EvalSLOStatus
from evalplane.api.status import Failure, ModelIdentity
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import HeartbeatRequest, RaceStanding, Stage
from evalplane.planning.race_entry import FINISH, RaceDirection

STRAGGLER_SECONDS = 300
"""How long asking runners wait for the rest. One that cannot be scheduled until they finish must not block them."""

_SHARED_TROUBLE = {Reason.UNAUTHORIZED, Reason.ENDPOINT_UNREACHABLE, Reason.MODEL_NOT_FOUND, Reason.STORE_FAILED}


@dataclass(frozen=True)
class RunState:
    identity: ModelIdentity | None = None
    reports: Mapping[str, HeartbeatRequest] = field(default_factory=dict)
    """By benchmark. A runner that has not been heard from lately counts as preparing."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    failure: Failure | None = None
    """A failure of the whole run: its weights, or the store."""
    servers: tuple[str, ...] = ()
    since: float = 0.0
    """The Unix time at which the first runner began asking, or the last one stopped, or the run was opened."""
    budgets: Mapping[str, EvalSLOStatus] = field(default_factory=dict)
    """The EvalSLOs by name. The executor adds them once the run `awaits_budgets`."""
    warnings: tuple[str, ...] = ()
    """The collector's own."""
    direction: RaceDirection = FINISH
    """How far its race lets it go."""
    standing: RaceStanding | None = None


class ServerDemand(NamedTuple):
    wanted: bool
    recheck_in: float | None = None
    """Seconds after which the answer changes, if nothing else does."""


def is_waiting(state: RunState) -> bool:
    """Whether a run has answered all that its race allows for now."""
    up_to, standing = state.direction.up_to, state.standing
    return up_to is not None and up_to <= (len(standing.scores) if standing else 0)


def wanted_runners(plan: Plan, state: RunState) -> list[str]:
    """The benchmarks that need a runner now. Until a run has won its race, that is at most the one that is raced on."""
    names = [each.name for each in plan.benchmarks if each.name not in state.outcomes]
    if plan.race is None or state.direction.up_to is None:
        return names
    rests = is_waiting(state) and not state.direction.stand_by
    return [name for name in names if name == plan.race.benchmark and not rests]


def stages(plan: Plan, state: RunState) -> set[Stage]:
    """The stages of the benchmarks that have not ended. One that stops early ends them all, unless it passed.

    One that a race holds back counts as scoring, since it needs no model.
    """
    results = (outcome.result for outcome in state.outcomes.values() if outcome.result)
    if any(result.partial and not result.passed_early for result in results):
        return set()
    wanted = wanted_runners(plan, state)
    found = {state.reports[name].stage if name in state.reports else Stage.PREPARING for name in wanted}
    held_back = any(each.name not in wanted and each.name not in state.outcomes for each in plan.benchmarks)
    return found | {Stage.SCORING} if held_back else found


def failure_of(plan: Plan, state: RunState) -> Failure | None:
    """The failure that ends the run now. Trouble in one benchmark alone lets the others finish first."""
    if state.failure:
        return state.failure
    for name, outcome in state.outcomes.items():
        failure = outcome.failure
        if failure and (failure.bad_input or failure.reason in _SHARED_TROUBLE or plan.race or not stages(plan, state)):
            return failure.model_copy(update={"message": f"{name}: {failure.message.removeprefix(f'{name}: ')}"})
    return None


def awaits_budgets(plan: Plan, state: RunState) -> bool:
    """Whether the gate is about to be judged, and requires an EvalSLO."""
    return bool(plan.spec.gate and plan.spec.gate.slos) and not stages(plan, state) and not failure_of(plan, state)


def server_demand(plan: Plan, state: RunState, *, running: bool, now: float) -> ServerDemand:
    """Whether the model's servers should exist. They start once every runner has checked the cache."""
    current = stages(plan, state)
    if plan.model.source is None or failure_of(plan, state) or not current - {Stage.SCORING}:
        return ServerDemand(False)
    waited = now - state.since
    if Stage.ASKING in current:
        if running or Stage.PREPARING not in current or waited >= STRAGGLER_SECONDS:
            return ServerDemand(True)
        return ServerDemand(False, STRAGGLER_SECONDS - waited)
    left = seconds(plan.model.serving.idle_timeout) - waited
    return ServerDemand(True, left) if running and left > 0 else ServerDemand(False)

"""What the findings of a suite's models add up to, as conditions and events."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import Enum
from typing import NamedTuple, Self

from evalplane.api.checkpoints import Checkpoint, CheckpointState
from evalplane.api.errors import Reason
from evalplane.api.status import MAX_MESSAGE
from evalplane.api.suite import EvalSuiteStatus, SuiteRunResult
from evalplane.api.verdict import Verdict
from evalplane.planning.conditions import Wanted, conditions

_OWN_TROUBLES = (
    Reason.BENCHMARK_NOT_FOUND,
    Reason.RUBRIC_NOT_FOUND,
    Reason.INVALID_SPEC,
    Reason.RUN_REFUSED,
    Reason.NO_CHECKPOINTS,
)


class SuiteState(Enum):
    """The worst comes first."""

    FAILED = 0
    WORKING = 1
    SUSPENDED = 2
    READY = 3


_CONDITIONS: dict[SuiteState, Wanted] = {
    SuiteState.FAILED: {"Ready": "False", "Stalled": "True"},
    SuiteState.WORKING: {"Ready": "Unknown", "Reconciling": "True"},
    SuiteState.SUSPENDED: {"Ready": "False"},
    SuiteState.READY: {"Ready": "True"},
}


class SuiteProgress(NamedTuple):
    """Where one model is, or a whole suite."""

    state: SuiteState
    reason: str
    message: str
    verdict: Verdict | None = None

    @classmethod
    def of(cls, finding: SuiteRunResult) -> Self:
        state = SuiteState.READY if finding.ready else SuiteState.FAILED
        return cls(state, finding.reason, f"{finding.run}: {finding.message}", finding.verdict)


class SuiteEvent(NamedTuple):
    reason: str
    message: str
    warning: bool = False


def set_conditions(status: EvalSuiteStatus, standings: Sequence[SuiteProgress], generation: int, now: datetime) -> None:
    """Set the conditions and the verdict by the models that stand worst."""
    worst = min(standings, key=lambda standing: standing.state.value)
    messages = dict.fromkeys(standing.message for standing in standings if standing.state == worst.state)
    message = "\n".join(messages)[:MAX_MESSAGE]
    status.observed_generation = generation
    status.conditions = conditions(status.conditions, _CONDITIONS[worst.state], worst.reason, message, generation, now)
    verdicts = {standing.verdict for standing in standings}
    status.verdict = next(v for v in (Verdict.FAILED, None, Verdict.INCONCLUSIVE, Verdict.PASSED) if v in verdicts)


def notices(before: EvalSuiteStatus, after: EvalSuiteStatus) -> Iterator[SuiteEvent]:
    """The events for a step from one status to the next."""
    made = {run.uid for run in before.runs}
    found = [run.finding for run in before.runs]
    for run in after.runs:
        if run.uid and run.uid not in made:
            yield SuiteEvent(
                Reason.RUN_CREATED, f"Made the run {run.name} for a {' and a '.join(run.triggers).lower()}."
            )
        if run.finding and run.finding not in found:
            yield SuiteEvent(run.finding.reason, SuiteProgress.of(run.finding).message, warning=not run.finding.ready)
    yield from _of_checkpoints(before.checkpoints or [], after.checkpoints or [])
    ready, of_runs = after.ready, {run.finding.reason for run in after.runs if run.finding}
    is_new = ready and not (before.ready and before.ready.message == ready.message)
    if ready and is_new and ready.reason in _OWN_TROUBLES and ready.reason not in of_runs:
        yield SuiteEvent(ready.reason, ready.message, warning=True)


def _of_checkpoints(before: Sequence[Checkpoint], after: Sequence[Checkpoint]) -> Iterator[SuiteEvent]:
    known = {(each.source, each.state, each.run) for each in before}
    changed = [each for each in after if (each.source, each.state, each.run) not in known]
    for each in changed:
        match each.state:
            case CheckpointState.RUNNING:
                yield SuiteEvent(Reason.RUN_CREATED, f"Made the run {each.run} for {each.name}.")
            case CheckpointState.SCORED:
                reason = f"Gate{each.verdict}" if each.verdict else Reason.SUCCEEDED
                yield SuiteEvent(
                    reason, f"{each.name} scores {each.score}.", each.verdict not in (None, Verdict.PASSED)
                )
            case CheckpointState.DROPPED:
                yield SuiteEvent(Reason.DROPPED, f"{each.name} was dropped from the race.")
            case CheckpointState.DAMAGED | CheckpointState.FAILED:
                yield SuiteEvent(Reason.CHECKPOINT_FAILED, f"{each.name}: {each.message}", warning=True)
    waiting = [each for each in after if each.state == CheckpointState.WAITING]
    if skipped := [each.name for each in changed if each.state == CheckpointState.SKIPPED]:
        yield SuiteEvent(Reason.FALLING_BEHIND, f"Skipped {', '.join(skipped)}.", warning=True)
    elif 0 < sum(each in changed for each in waiting) < len(waiting):  # One has come while another still waits.
        fix = "Raise spec.checkpoints.parallelism, or set skipToNewest."
        yield SuiteEvent(Reason.FALLING_BEHIND, f"{len(waiting)} checkpoints wait their turn. {fix}", warning=True)

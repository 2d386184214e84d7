"""What a suite calls for now. This is a pure function of what is seen, and of the time."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from evalplane.api.base import digest, resource_name
from evalplane.api.errors import InputError, Reason
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import Failure, Phase
from evalplane.api.suite import LatestRun, SuiteRunResult, Trigger
from evalplane.controller.suites.conditions import SuiteProgress, SuiteState, set_conditions
from evalplane.controller.suites.decision import (
    SETTLE_SECONDS,
    STARTING,
    SUSPENDED,
    Body,
    SuiteDecision,
    SuiteDecisionBuilder,
    SuiteObservation,
)
from evalplane.controller.suites.retention import surplus
from evalplane.controller.suites.schedule import follow_schedule
from evalplane.controller.suites.sweep import SweepDecisionBuilder, check_sources


def decide(seen: SuiteObservation, now: datetime) -> SuiteDecision:
    suite = seen.suite
    decision = SuiteDecision(status := suite.status.model_copy(deep=True))
    status.last_request = suite.request or status.last_request
    try:
        if isinstance(suite.spec, Failure):
            raise InputError(suite.spec.message)
        if suite.spec.checkpoints:
            check_sources(suite.spec.checkpoints)
        follow_schedule(suite.spec, status, now)
    except InputError as error:
        status.schedule = status.next_schedule_time = None
        standings = [SuiteProgress(SuiteState.FAILED, error.reason, error.message)]
    else:
        if status.next_schedule_time:
            decision.look_again(status.next_schedule_time.timestamp())
        builder = SweepDecisionBuilder if suite.spec.checkpoints else _ModelsDecisionBuilder
        standings = builder(seen, suite.spec, decision, now).take()
    set_conditions(status, standings, suite.generation, now)
    return decision


class _ModelsDecisionBuilder(SuiteDecisionBuilder):
    """For a suite that names its models. Each has a latest run, whose name is stored before the run is made."""

    @cached_property
    def _specs(self) -> dict[str, Body]:
        return self._spec.run_specs()

    def take(self) -> list[SuiteProgress]:
        status = self._status
        status.checkpoints = status.best = status.race = status.search = status.listed = status.ranked = None
        revisions = {model: self._revision(EvalRunSpec.model_validate(spec)) for model, spec in self._specs.items()}
        self._revise(digest(revisions, 12))
        latest, status.runs = {run.model: run for run in status.runs}, []
        standings = [self._advance(model, revision, latest.get(model)) for model, revision in revisions.items()]
        current = {run.name for run in status.runs} | {run.finding.run for run in status.runs if run.finding}
        self._delete(surplus(self._seen.members, self._specs, self._spec.history_limit), current)
        return standings

    def _advance(self, model: str, revision: str, run: LatestRun | None) -> SuiteProgress:
        if run:
            self._catch_up(run)
        triggers = self._triggers(revision, run)
        hold = self._hold(model, triggers) if triggers else None
        if triggers and not hold:
            run = self._next_run(model, revision, triggers, run)
        elif run and run.uid is None and not triggers:
            hold = self._make(run)
        if run:
            self._status.runs.append(run)
        # A tick asks the same question again, so the last answer stands until there is a new one.
        refused = hold is not None and hold.reason == Reason.RUN_REFUSED
        if run and run.finding and set(triggers) <= {Trigger.SCHEDULE} and not refused:
            return SuiteProgress.of(run.finding)
        if not hold and run and (member := self._members.get(run.name)):
            state = SuiteState.SUSPENDED if member.phase == Phase.SUSPENDED else SuiteState.WORKING
            return SuiteProgress(state, member.reason, f"{member.name}: {member.message}")
        return hold or STARTING

    def _catch_up(self, run: LatestRun) -> None:
        if member := self._members.get(run.name):
            run.uid, run.phase, run.finding = member.uid, member.phase, member.finding or run.finding
        elif run.uid and run.phase not in (Phase.SUCCEEDED, Phase.FAILED):
            message = self._deleted_early()
            run.phase = Phase.FAILED
            run.finding = SuiteRunResult(run=run.name, ready=False, reason=Reason.TERMINATED.value, message=message)

    def _triggers(self, revision: str, run: LatestRun | None) -> list[Trigger]:
        if run is None:
            return [Trigger.CHANGE]
        due = {
            Trigger.CHANGE: run.revision != revision,
            Trigger.REQUEST: run.request != self._status.last_request,
            Trigger.SCHEDULE: run.tick != self._status.last_schedule_time,
        }
        return [trigger for trigger, is_due in due.items() if is_due]

    def _hold(self, model: str, triggers: Sequence[Trigger]) -> SuiteProgress | None:
        """Why a run that is due cannot be made yet."""
        if self._spec.suspend:
            return SUSPENDED
        if "external" not in self._specs[model]["model"] and (missing := self._missing_definition()):
            return missing
        own = [member for member in self._seen.members if member.model == model]
        policy = self._spec.concurrency_policy
        waits = policy == "Forbid" or (policy == "Auto" and Trigger.CHANGE not in triggers)
        if waits and (busy := next((member for member in own if not member.finding), None)):
            return SuiteProgress(
                SuiteState.WORKING, Reason.WAITING_FOR_RUN, f"A run is due once {busy.name} has ended."
            )
        settled = max([self._revised, *(member.finished for member in own)]) + SETTLE_SECONDS
        return STARTING if self._is_before(settled) else None

    def _next_run(self, model: str, revision: str, triggers: list[Trigger], last: LatestRun | None) -> LatestRun:
        suite, status = self._seen.suite, self._status
        status.run_count += 1
        unique = digest([suite.uid, status.run_count, self._now.timestamp()], 5)
        return LatestRun(
            model=model,
            name=resource_name(f"{suite.name[:32]} {model[:16]} {status.run_count} {unique}".replace(".", "-")),
            triggers=triggers,
            revision=revision,
            request=status.last_request,
            tick=status.last_schedule_time,
            finding=last.finding if last and triggers == [Trigger.SCHEDULE] else None,
        )

    def _make(self, run: LatestRun) -> SuiteProgress | None:
        """Ask for a run that the status names. Returns what stands in its way."""
        if self._spec.suspend:
            return SUSPENDED
        spec = self._specs[run.model]
        if Trigger.SCHEDULE in run.triggers and ("endpoint" in spec["model"] or "service" in spec["model"]):
            spec = spec | {"cache": False}  # Stored answers would hide an outage.
        occasion = [self._status.revision, run.request, str(run.tick)]
        return self._ask_for(run.name, run.model, int(run.name.split("-")[-2]), spec, occasion)

"""What a suite with checkpoints calls for now. Its status is the record of which have had their run."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from evalplane.api.base import digest
from evalplane.api.checkpoints import MAX_CHECKPOINTS, Checkpoint, CheckpointsSpec, CheckpointState
from evalplane.api.documents import validate
from evalplane.api.errors import InputError, Reason
from evalplane.api.model import WeightsSource
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import Failure, Phase
from evalplane.api.suite import EvalSuiteSpec
from evalplane.api.verdict import Verdict
from evalplane.controller.suites.conditions import SuiteProgress, SuiteState
from evalplane.controller.suites.decision import SETTLE_SECONDS, STARTING, SUSPENDED, Body, SuiteDecisionBuilder
from evalplane.controller.suites.retention import surplus
from evalplane.planning import checkpoints
from evalplane.planning.race import RaceDecision
from evalplane.serving import launch, sharing
from evalplane.serving.checkpoints import CheckpointFinder

_HAVE_A_RUN = (CheckpointState.RUNNING, CheckpointState.SCORED, CheckpointState.DROPPED, CheckpointState.FAILED)
_LOOKING = SuiteProgress(SuiteState.WORKING, Reason.STARTING, "Looking for checkpoints.")
_NAMED_IN_A_MESSAGE = 5


class SweepDecisionBuilder(SuiteDecisionBuilder):
    @property
    def _sweep(self) -> CheckpointsSpec:
        assert self._spec.checkpoints is not None
        return self._spec.checkpoints

    @property
    def _checkpoints(self) -> list[Checkpoint]:
        return self._status.checkpoints or []

    def take(self) -> list[SuiteProgress]:
        status = self._status
        status.runs = []
        status.run_count = max([status.run_count, *(member.serial for member in self._seen.members)])
        if self._revise(self._revision(self._spec.template, self._sweep.shared)):
            status.checkpoints = status.best = status.listed = status.ranked = None
        if status.last_request != self._seen.suite.status.last_request:
            for each in self._having(CheckpointState.FAILED):
                each.state, each.run, each.uid, each.message = CheckpointState.WAITING, None, None, None
        trouble = self._follow_listing()
        race_trouble = self._follow_race()
        for each in self._having(CheckpointState.WAITING, CheckpointState.RUNNING):
            self._catch_up(each)
        # What is known of the files may be out of date until the present search has found them.
        if status.listed != status.search:
            return [trouble or _LOOKING]
        hold = race_trouble or self._start_runs()
        if is_ranked := self._is_ranked():
            self._apply_retention()
        return [trouble or hold or self._progress(is_ranked=is_ranked)]

    def _having(self, *states: CheckpointState) -> list[Checkpoint]:
        return [each for each in self._checkpoints if each.state in states]

    def _follow_listing(self) -> SuiteProgress | None:
        """Take in what was last found. Returns what keeps more from being found."""
        status, sweep, seen = self._status, self._sweep, self._seen.lister
        asked = [sweep.sources, sweep.watch, sweep.settle_time, status.revision, status.last_request]
        status.search = digest([*asked, str(status.last_schedule_time)], 12)
        if not _needs_a_pod(sweep):
            self._take_in(CheckpointFinder(sweep, {}).find(watching=False))
            return None
        if self._spec.suspend:
            return None if status.listed == status.search else SUSPENDED
        seen = seen if seen and seen.search == status.search else None
        failure = seen and seen.listing and seen.listing.failure
        if seen and seen.listing and not failure:
            self._take_in(seen.listing.checkpoints)
        if sweep.watch is not False or status.listed != status.search:
            self._decision.search = status.search
        if failure:
            state = SuiteState.FAILED if failure.bad_input else SuiteState.WORKING
            return SuiteProgress(state, failure.reason, failure.message)
        if seen and (wait := seen.obstacle):
            if wait.reason == Reason.QUEUED:
                return SuiteProgress(SuiteState.WORKING, wait.reason, wait.message)
            return self._waiting(wait.reason, wait.message, wait.since or self._revised)
        return None

    def _follow_race(self) -> SuiteProgress | None:
        """A dropped checkpoint gets a new run if the race needs it again, or if there is no race any more."""
        race = self._seen.race
        self._status.race = race.status if isinstance(race, RaceDecision) and self._checkpoints else None
        for each in self._having(CheckpointState.DROPPED):
            if self._spec.race is None or (isinstance(race, RaceDecision) and each.name in race.needed_again):
                each.state, each.run = CheckpointState.WAITING, None  # The last run's UID names the next.
        return SuiteProgress(SuiteState.FAILED, race.reason, race.message) if isinstance(race, Failure) else None

    @property
    def _awaits_the_race(self) -> bool:
        """Whether the race has yet to be judged with the checkpoints as they are now, which takes storing them."""
        return self._spec.race is not None and self._status.checkpoints != self._seen.suite.status.checkpoints

    def _take_in(self, found: Sequence[Checkpoint]) -> None:
        """A checkpoint keeps its run until its files are whole again, and differ. Trainers delete old ones."""
        known, merged = {each.source: each for each in self._checkpoints}, []
        for new in found[:MAX_CHECKPOINTS]:
            old = known.pop(new.source, None)
            is_replaced = old is None or (new.state == CheckpointState.WAITING and new.version != old.version)
            merged.append(
                old if old and (old.state in _HAVE_A_RUN or old.uid) and not is_replaced else new.model_copy()
            )
        versions = {new.source: new.version for new in found}
        for each in self._having(CheckpointState.RUNNING, CheckpointState.SCORED, CheckpointState.DROPPED):
            is_there = each.source in versions and versions[each.source] == each.version
            each.message = None if is_there else checkpoints.GONE
        gone = [each for each in known.values() if any(_matches(each, source) for source in self._sweep.sources)]
        for each in (each for each in gone if each.state == CheckpointState.WAITING):
            each.state, each.message = CheckpointState.SKIPPED, "It was removed before its turn came."
        gone = [each for each in gone if each.state in (*_HAVE_A_RUN, CheckpointState.SKIPPED)]
        merged += gone[::-1][: MAX_CHECKPOINTS - len(merged)]  # Where the status has no room for all, the newest.
        self._status.checkpoints = sorted(merged, key=checkpoints.training_order)
        self._status.listed = self._status.search

    def _run_name(self, checkpoint: Checkpoint) -> str:
        suite, status = self._seen.suite, self._status
        occasion = f"{suite.uid} {status.revision} {status.last_request}{checkpoint.uid or ''}"
        return checkpoints.run_name(suite.name, checkpoint, occasion)

    def _catch_up(self, each: Checkpoint) -> None:
        """One that waits may have its run already, if the operator stopped before it could write that down."""
        if member := self._members.get(each.run or self._run_name(each)):
            each.run, each.uid, each.state = member.name, member.uid, CheckpointState.RUNNING
            if (finding := member.finding) and member.phase == Phase.FAILED:
                each.state, each.message = CheckpointState.FAILED, finding.message[: checkpoints.MAX_MESSAGE]
            elif finding and finding.reason == Reason.DROPPED:
                each.state = CheckpointState.DROPPED
            elif finding:
                each.state, each.score, each.verdict = CheckpointState.SCORED, finding.score, finding.verdict
        elif each.run:
            each.state, each.message = CheckpointState.FAILED, self._deleted_early()

    def _start_runs(self) -> SuiteProgress | None:
        """Returns what holds back a checkpoint whose turn has come."""
        if self._sweep.skip_to_newest:
            checkpoints.skip_to_newest(self._checkpoints)
        if not (waiting := self._having(CheckpointState.WAITING)):
            return None
        if self._spec.suspend:
            return SUSPENDED
        if hold := self._missing_definition() or (
            STARTING if self._is_before(self._revised + SETTLE_SECONDS) else None
        ):
            return hold
        if self._awaits_the_race:  # It may refuse them.
            return STARTING
        replaces = self._spec.concurrency_policy != "Forbid"
        under_way = sum(not member.finding for member in self._seen.members)
        busy = len(self._having(CheckpointState.RUNNING)) if replaces else under_way
        for each in waiting:
            try:
                spec = checkpoint_spec(self._spec, each)
            except InputError as error:
                each.state, each.message = CheckpointState.FAILED, error.message[: checkpoints.MAX_MESSAGE]
                continue
            shares = "pool" in spec["model"] or "endpoint" in spec["model"]
            at_once = self._sweep.parallelism or (sharing.ADAPTERS_IN_A_BATCH if shares else 1)
            if busy >= at_once and not self._spec.race:  # A race makes all its runs, and gives them their turns.
                break
            busy += 1
            serial = self._status.run_count + len(self._decision.create) + 1
            hold = self._ask_for(self._run_name(each), "", serial, spec, self._status.revision)
        return hold

    def _is_ranked(self) -> bool:
        """Comparing takes the samples, so the reconciler is asked to do that, once for each set of runs."""
        status, ranking = self._status, self._seen.ranking
        scored = [each.uid for each in self._having(CheckpointState.SCORED) if each.uid and not each.message]
        if not scored:
            status.best = status.ranked = None
        elif ranking and ranking.runs == scored:
            status.best, status.ranked = ranking.best, digest(scored, 12)
        elif status.ranked != digest(scored, 12):
            self._decision.rank = scored
        return self._decision.rank is None

    def _apply_retention(self) -> None:
        current = {each.run for each in self._having(CheckpointState.RUNNING) if each.run}
        current |= {self._status.best.run} if self._status.best else set()
        self._delete(surplus(self._seen.members, [""], self._spec.history_limit), current)

    def _progress(self, *, is_ranked: bool) -> SuiteProgress:
        if not self._having(*_HAVE_A_RUN, CheckpointState.WAITING):
            return self._nothing_to_score()
        running = [self._members[each.run] for each in self._having(CheckpointState.RUNNING) if each.run]
        waiting, summary = self._having(CheckpointState.WAITING), self._summary()
        if running:
            member = min(running, key=lambda member: member.phase == Phase.SUSPENDED)
            state = SuiteState.SUSPENDED if member.phase == Phase.SUSPENDED else SuiteState.WORKING
            return SuiteProgress(state, member.reason, f"{summary} {member.name}: {member.message}")
        if waiting or not is_ranked or self._awaits_the_race:
            return SuiteProgress(SuiteState.WORKING, Reason.STARTING if waiting else Reason.SCORING, summary)
        return self._conclusion(summary)

    def _nothing_to_score(self) -> SuiteProgress:
        sweep = self._sweep
        if self._checkpoints:
            message = f"No checkpoint is whole. {self._summary()}"
        else:
            message = f"Nothing matches {_some(sweep.sources)}. Check spec.checkpoints.sources."
        if sweep.watch is False:
            return SuiteProgress(SuiteState.FAILED, Reason.NO_CHECKPOINTS, message)
        return self._waiting(Reason.NO_CHECKPOINTS, f"{message} The suite goes on looking.", self._revised)

    def _conclusion(self, summary: str) -> SuiteProgress:
        scored, best = self._having(CheckpointState.SCORED), self._status.best
        if best:
            verdict = next((each.verdict for each in scored if each.run == best.run), None)
            reason = Reason(f"Gate{verdict}") if verdict else Reason.SUCCEEDED
            return SuiteProgress(SuiteState.READY, reason, summary, verdict)
        if verdicts := {each.verdict for each in scored if not each.message} - {None, Verdict.PASSED}:
            verdict = Verdict.INCONCLUSIVE if Verdict.INCONCLUSIVE in verdicts else Verdict.FAILED
            return SuiteProgress(
                SuiteState.FAILED, Reason(f"Gate{verdict}"), f"None passes the gate. {summary}", verdict
            )
        return SuiteProgress(SuiteState.FAILED, Reason.NO_CHECKPOINTS, f"No checkpoint can be picked. {summary}")

    def _summary(self) -> str:
        counts, best = Counter(each.state for each in self._checkpoints), self._status.best
        parts = [f"Checkpoints: {', '.join(f'{counts[s]} {s.lower()}' for s in CheckpointState if counts[s])}."]
        if best:
            ties = f", in a tie with {_some(best.ties)}" if best.ties else ""
            parts.append(f"The best is {best.model}, with {best.value:.4g} on {best.benchmark}{ties}.")
        if bad := self._having(CheckpointState.DAMAGED, CheckpointState.FAILED):
            parts.append(f"{bad[-1].name}: {bad[-1].message}")
        if unmatched := [its for its in self._sweep.sources if not any(_matches(c, its) for c in self._checkpoints)]:
            parts.append(f"Nothing matches {_some(unmatched)}.")
        return " ".join(filter(None, [*parts, checkpoints.mixed_bases(self._checkpoints)]))


def checkpoint_spec(suite: EvalSuiteSpec, checkpoint: Checkpoint) -> Body:
    assert suite.checkpoints
    spec = checkpoints.run_spec(suite, checkpoint)
    if "adapter" in spec["model"] and not launch.is_custom(suite.checkpoints.shared):
        spec["model"].setdefault("pool", {})
    validate(EvalRunSpec, spec, "Its run's spec")
    return spec


def check_sources(sweep: CheckpointsSpec) -> None:
    for index, text in enumerate(() if sweep.shared.endpoint else sweep.sources):
        if WeightsSource.parse(text).scheme == "folder":
            raise InputError(
                f"spec.checkpoints.sources[{index}]: a pod cannot see the folder {text!r}. "
                "Write pvc://claim/path or s3://bucket/path."
            )


def _needs_a_pod(sweep: CheckpointsSpec) -> bool:
    """The names of an endpoint's models, and of the hub's, are taken as they are."""
    return not sweep.shared.endpoint and not all(source.startswith("hf://") for source in sweep.sources)


def _matches(checkpoint: Checkpoint, source: str) -> bool:
    return checkpoint.source in (source, source.rstrip("/")) or fnmatchcase(checkpoint.source, source.rstrip("/"))


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_IN_A_MESSAGE
    return ", ".join(names[:_NAMED_IN_A_MESSAGE]) + (f" and {more} more" if more > 0 else "")

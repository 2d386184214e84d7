"""The races of suites: from their runs' standings to their directions. Nothing of a race is stored but those."""

import asyncio
from collections.abc import Callable, Iterable

from evalplane.api.checkpoints import Checkpoint, CheckpointState
from evalplane.api.errors import InputError, Reason
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import Failure
from evalplane.api.suite import EvalSuiteSpec
from evalplane.collector.service import Collector
from evalplane.controller.cache import ClusterCache
from evalplane.controller.suites.observed import CachedSuite, SuiteRun
from evalplane.controller.suites.sweep import checkpoint_spec
from evalplane.planning.plan import RunKey
from evalplane.planning.race import Ending, Entrant, RaceDecision, decide_race, ending_of, rounds_for
from evalplane.planning.race_entry import DROP, FINISH

_NOT_WHOLE = (CheckpointState.WRITING, CheckpointState.DAMAGED, CheckpointState.SKIPPED)


class SuiteRaces:
    def __init__(self, cache: ClusterCache, collector: Collector, wake: Callable[[str], None]) -> None:
        """`wake` takes the UID of a suite whose race has news."""
        self._cache = cache
        self._collector = collector
        self._wake = wake
        self._ended: dict[str, dict[str, Entrant]] = {}
        """What was read from the store of runs that have ended, by the suite's UID and then the run's."""
        collector.race_listeners.append(self._on_news)

    def forget(self, suite: str) -> None:
        self._ended.pop(suite, None)

    async def direct(self, suite: CachedSuite) -> RaceDecision | Failure | None:
        """Judge the race among the checkpoints in the suite's stored status, and tell their runs."""
        spec, members = suite.spec, {member.uid: member for member in self._cache.members_of(suite)}
        if isinstance(spec, Failure):
            return None
        if spec.race is None:
            await self._let_go(suite, members, finish=True)
            return None
        entered = [each for each in suite.status.checkpoints or () if _is_entered(each)]
        # A run that is newer than the status is about to be entered.
        known = {uid for uid, member in members.items() if member.serial <= suite.status.run_count}
        await self._let_go(suite, known - {each.uid or "" for each in entered}, finish=False)
        entrants = [await self._entrant(suite, each, members.get(each.uid or "")) for each in entered]
        try:
            decision = await asyncio.to_thread(_decide, spec, entered, entrants)
        except InputError as error:
            return Failure.of(error)
        for each in entered:
            live = self._collector.get(RunKey(suite.namespace, each.uid or ""))
            if live and live.plan.race and each.name in decision.directions:
                await self._collector.direct(live, decision.directions[each.name])
        return decision

    async def _let_go(self, suite: CachedSuite, uids: Iterable[str], *, finish: bool) -> None:
        """Runs that no race directs any more would wait for ever. One with no round behind it cannot be dropped."""
        for uid in uids:
            if (live := self._collector.get(RunKey(suite.namespace, uid))) and live.plan.race:
                await self._collector.direct(live, DROP if live.standing and not finish else FINISH)

    async def _entrant(self, suite: CachedSuite, checkpoint: Checkpoint, member: SuiteRun | None) -> Entrant:
        name, store = checkpoint.name, self._collector.store
        failed: Ending | None = "Failed" if checkpoint.state == CheckpointState.FAILED else None
        if checkpoint.uid is None or checkpoint.state == CheckpointState.WAITING:
            return Entrant(name, None, failed)
        key, ended = RunKey(suite.namespace, checkpoint.uid), self._ended.setdefault(suite.uid, {})
        if checkpoint.uid in ended:
            return ended[checkpoint.uid]
        live = self._collector.get(key)
        standing = live.standing if live else await asyncio.to_thread(store.standing, key)
        if checkpoint.state == CheckpointState.RUNNING:
            return Entrant(name, standing)
        ending = failed or (_ending_of(member) if member else None)
        if ending is None:  # It is beyond the suite's historyLimit.
            run = await asyncio.to_thread(store.run, key)
            ending = (run and ending_of(run.status)) or "Failed"
        return ended.setdefault(checkpoint.uid, Entrant(name, standing, ending))

    def _on_news(self, key: RunKey) -> None:
        if (run := self._cache.run(key)) and run.member:
            self._wake(run.member.suite)
        elif live := self._collector.get(key):  # It has the label, and no suite.
            live.direct(FINISH)


def _is_entered(checkpoint: Checkpoint) -> bool:
    """One whose files have gone since its run was made has a message, and cannot be the pick."""
    return checkpoint.state == CheckpointState.FAILED or not (checkpoint.state in _NOT_WHOLE or checkpoint.message)


def _decide(spec: EvalSuiteSpec, entered: list[Checkpoint], entrants: list[Entrant]) -> RaceDecision:
    assert spec.race and spec.checkpoints
    # The spec of one that has no run may be invalid.
    started = (each for each in entered if each.uid)
    rounds = rounds_for([EvalRunSpec.model_validate(checkpoint_spec(spec, each)) for each in started], 1)
    return decide_race(spec.race, entrants, rounds._replace(at_once=spec.checkpoints.parallelism or rounds.at_once))


def _ending_of(member: SuiteRun) -> Ending | None:
    if member.finding is None:
        return None
    return "Dropped" if member.reason == Reason.DROPPED else "Passed" if member.finding.ready else "Blocked"

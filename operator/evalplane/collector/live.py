"""A run that is under way, as the collector follows it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from evalplane.api.samples import Outcome
from evalplane.api.status import Failure, ModelIdentity
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import HeartbeatRequest, HeartbeatResponse, RaceRound, RaceStanding, Stage
from evalplane.planning.race_entry import FINISH, RaceDirection
from evalplane.planning.state import RunState
from evalplane.planning.trust import AnsweringModels

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 30.0
ROUND_WAIT_SECONDS = 10.0
RETRIED_SECONDS = 120.0
"""Longer than a bucket takes to refuse one call, with its own retries."""
_RANK = {stage: rank for rank, stage in enumerate(Stage)}


class _Refusal(NamedTuple):
    first: float
    last: float
    message: str


class LiveRun:
    """Use it only from the collector's event loop. Runners repeat their reports, so these are not stored."""

    def __init__(
        self, plan: Plan, identity: ModelIdentity | None, outcomes: dict[str, Outcome], wake: Callable[[bool], None]
    ) -> None:
        self.plan = plan
        self.identity = identity
        self.outcomes = outcomes
        self._refused: dict[object, _Refusal] = {}
        """By the kind of work, since a full store still answers reads."""
        self.granting = asyncio.Lock()
        self.spending: dict[str, bool] = {}
        """By attempt, whether it holds a part of the budget that it may give back."""
        self.authorship = AnsweringModels(plan, scored=any(each.result for each in outcomes.values()))
        self.standing: RaceStanding | None = None
        self._direction = RaceDirection() if plan.race else FINISH
        self._directed = asyncio.Event()
        self._wake = wake
        self._failure: Failure | None = None
        self._servers: tuple[str, ...] = ()
        self._servers_changed = asyncio.Event()
        self._reports: dict[tuple[str, str], HeartbeatRequest] = {}
        self._silences: dict[tuple[str, str], asyncio.TimerHandle] = {}
        self._asking = 0
        self._since = time.time()

    @property
    def state(self) -> RunState:
        facts = (self.identity, self._leading(), dict(self.outcomes), self._failure, self._servers, self._since)
        return RunState(*facts, warnings=self.authorship.warnings, direction=self.direction, standing=self.standing)

    @property
    def attempts(self) -> list[str]:
        """Those that have been heard from lately."""
        return [attempt for _, attempt in self._reports]

    @property
    def store_trouble(self) -> str | None:
        """What the store says to work that it is refusing now."""
        return next((each.message for each in self._current_refusals().values()), None)

    def note_refusal(self, work: object, message: str) -> float:
        """Returns how long the store has refused this kind of work."""
        now, self._refused = time.monotonic(), self._current_refusals()
        before = self._refused.get(work)
        self._refused[work] = refusal = _Refusal(before.first if before else now, now, message)
        if before is None:
            self._wake(True)
        return now - refusal.first

    def note_success(self, work: object) -> None:
        if self._refused.pop(work, None):
            self._wake(True)

    def set_servers(self, urls: Iterable[str]) -> None:
        """Tell the runners which replicas are ready, as base URLs that end in /v1."""
        if (servers := tuple(sorted(urls))) != self._servers:
            self._servers = servers
            self._servers_changed.set()
            self._servers_changed = asyncio.Event()

    @property
    def direction(self) -> RaceDirection:
        """A run with nothing left to ask ends whole, however its race goes."""
        complete = self.standing and len(self.standing.scores) == self.standing.total
        return FINISH if complete and len(self.plan.benchmarks) == 1 else self._direction

    def direct(self, direction: RaceDirection) -> None:
        if direction != self._direction:
            self._direction = direction
            self._directed.set()
            self._directed = asyncio.Event()
            self._wake(True)

    def stand(self, standing: RaceStanding) -> None:
        self.standing = standing
        self._wake(True)

    async def next_round(self, done: int) -> RaceRound | None:
        """For a runner that has answered so many problems. None if it may not go on yet, after a wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(ROUND_WAIT_SECONDS):
                at_end = self.standing and done >= self.standing.total
                while (up_to := self.direction.up_to) is not None and (up_to <= done or at_end):
                    await self._directed.wait()
                return RaceRound(up_to=up_to)
        return None

    def settle(self, identity: ModelIdentity) -> None:
        self.identity = identity
        self._wake(False)

    def fail(self, failure: Failure) -> None:
        self._failure = self._failure or failure
        self._wake(True)

    def finish(self, benchmark: str, outcome: Outcome) -> None:
        self.outcomes[benchmark] = outcome
        self._changed(urgent=True)

    async def hear(self, benchmark: str, report: HeartbeatRequest) -> HeartbeatResponse:
        """Take a heartbeat. The reply is held back until the servers change, or the next heartbeat is due."""
        runner = (benchmark, report.attempt)
        before = self._reports.get(runner)
        self.authorship.note_attempt(*runner)
        if before is None or report.sequence >= before.sequence:
            self._reports[runner] = report
            if before is None or any(
                getattr(before, n) != getattr(report, n)
                for n in ("stage", "done", "total", "warnings", "outage", "batched")
            ):
                self._changed(urgent=before is None or before.stage != report.stage)
        if timer := self._silences.get(runner):
            timer.cancel()
        self._silences[runner] = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._forget, runner)
        if tuple(report.servers) == self._servers:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._servers_changed.wait(), HEARTBEAT_SECONDS)
        return HeartbeatResponse(
            servers=list(self._servers), sharers=max(1, self._asking), ceiling=self._ceiling_for(benchmark)
        )

    def close(self) -> None:
        for timer in self._silences.values():
            timer.cancel()

    def _current_refusals(self) -> dict[object, _Refusal]:
        """A runner repeats what was refused, unless it has ended."""
        return {work: each for work, each in self._refused.items() if time.monotonic() - each.last < RETRIED_SECONDS}

    def _leading(self) -> dict[str, HeartbeatRequest]:
        """Of two attempts at one benchmark, the one further on speaks for it. The other may have been killed."""
        ranked = sorted(self._reports.items(), key=lambda item: (_RANK[item[1].stage], item[1].done))
        return {benchmark: report for (benchmark, _), report in ranked}

    def _ceiling_for(self, benchmark: str) -> int | None:
        """The first runner that reports a ceiling goes on measuring it, and the others follow."""
        for name, report in sorted(self._leading().items()):
            if report.ceiling and report.stage == Stage.ASKING and name not in self.outcomes:
                return None if name == benchmark else report.ceiling
        return None

    def _forget(self, runner: tuple[str, str]) -> None:
        del self._reports[runner], self._silences[runner]
        self._changed(urgent=True)

    def _changed(self, *, urgent: bool) -> None:
        asking = sum(r.stage == Stage.ASKING and name not in self.outcomes for name, r in self._leading().items())
        if bool(asking) != bool(self._asking):
            self._since = time.time()
        self._asking = asking
        self._wake(urgent)

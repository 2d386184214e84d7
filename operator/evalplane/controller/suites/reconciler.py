"""One look at one suite: observe, decide, act."""

import asyncio
import time

from evalplane.api.base import now
from evalplane.api.redaction import redact
from evalplane.api.status import Failure
from evalplane.collector.service import Collector
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget, post_event
from evalplane.controller.kube_client import RUNS, SUITES, ApiError, AsyncKubeClient, Body
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedBenchmark, CachedRubric, CachedRun
from evalplane.controller.suites.conditions import notices
from evalplane.controller.suites.decide import decide
from evalplane.controller.suites.decision import CheckpointRanking, SuiteDecision, SuiteObservation
from evalplane.controller.suites.listers import CheckpointListers
from evalplane.controller.suites.observed import CachedSuite
from evalplane.controller.suites.races import SuiteRaces
from evalplane.controller.suites.ranking import rank
from evalplane.controller.task_jobs import TaskJobs
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.race import RaceDecision

WORKERS = 4
RETRY_SECONDS = 10
"""For a run that was refused, as by a quota. Nothing says when that has passed."""


class SuiteReconciler:
    def __init__(
        self,
        cluster: AsyncKubeClient,
        cache: ClusterCache,
        own_namespace: str,
        jobs: TaskJobs | None = None,
        collector: Collector | None = None,
    ) -> None:
        """Sweeps need `jobs`, and races `collector`."""
        self._cluster = cluster
        self._cache = cache
        self._own_namespace = own_namespace
        self._queue: WorkQueue[str] = WorkQueue("suites")
        self._jobs = jobs
        self.listers = CheckpointListers(cache, self._queue.add)
        self._races = collector and SuiteRaces(cache, collector, self._queue.add)

    async def run(self) -> None:
        """Until cancelled."""
        cache = self._cache
        for suite in cache.suites:
            self._queue.add(suite.uid)
        cache.suites.listeners.append(lambda suite: self._queue.add(suite.uid))
        cache.runs.listeners.append(self._on_run)
        cache.benchmarks.listeners.append(self._on_definition)
        cache.rubrics.listeners.append(self._on_definition)
        if self._jobs:
            self._jobs.follow(Role.LISTER, lambda suite: self._queue.add(suite.uid))
        await self._queue.work(self._reconcile, WORKERS)

    def _on_run(self, run: CachedRun) -> None:
        if run.member:
            self._queue.add(run.member.suite)

    def _on_definition(self, definition: CachedBenchmark | CachedRubric) -> None:
        for suite in self._cache.suites:
            if definition.namespace in (suite.namespace, self._own_namespace):
                self._queue.add(suite.uid)

    async def _reconcile(self, uid: str) -> float | None:
        suite = self._cache.suites.get(uid)
        if suite is None or suite.deleting:
            self.listers.forget(uid)
            if self._races:
                self._races.forget(uid)
            return None
        version = self._cache.suites.version(uid)
        race = await self._races.direct(suite) if self._races else None
        decision, refusal = self._decide(suite, race), None
        if decision.create:
            refusal = await self._create(decision.create)
            decision = self._decide(suite, race, refusal)
        if decision.rank and self._jobs:
            members = {member.uid for member in self._cache.members_of(suite)}
            ranking = await asyncio.to_thread(rank, self._jobs.store, suite.namespace, decision.rank, members)
            decision = self._decide(suite, race, refusal, ranking)
        if decision.status != suite.status:
            target = EventTarget("EvalSuite", suite.namespace, suite.name, uid)
            if not await self._cache.write_status(self._cluster, SUITES, target, version, decision.status):
                return 1
            for notice in notices(suite.status, decision.status):
                await post_event(self._cluster, target, notice.reason, notice.message, warning=notice.warning)
        for member in decision.delete:
            await self._cluster.delete(RUNS, suite.namespace, member.name)
        if self._jobs and (due := await self.listers.keep(self._jobs, suite, decision.search)):
            decision.look_again(due)
        if decision.rank or decision.create:
            decision.look_again(time.time() + (RETRY_SECONDS if refusal else 1))
        return None if decision.again_at is None else decision.again_at - time.time()

    def _decide(
        self,
        suite: CachedSuite,
        race: RaceDecision | Failure | None,
        refusal: str | None = None,
        ranking: CheckpointRanking | None = None,
    ) -> SuiteDecision:
        places = (self._own_namespace, suite.namespace)
        catalogue = {each.name: each.spec for place in places for each in self._cache.benchmarks.group(place).values()}
        rubrics = self._cache.rubrics_in(*places)
        members, lister = self._cache.members_of(suite), self.listers.observe(suite)
        return decide(SuiteObservation(suite, members, catalogue, refusal, rubrics, lister, ranking, race), now())

    async def _create(self, runs: list[Body]) -> str | None:
        """Returns why a run was refused."""
        refusal = None
        for run in runs:
            try:
                # A name that is taken is this very run's, whose first reply was lost. The watch will bring it.
                if created := await self._cluster.create(RUNS, run):
                    self._cache.runs.put(created)
            except ApiError as error:
                if error.passing:
                    raise
                refusal = redact(f"The cluster refuses the suite's run: {error}")[:1000]
        return refusal

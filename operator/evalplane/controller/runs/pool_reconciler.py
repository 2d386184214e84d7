"""One look at one warm server: tell its runs and replicas of each other, count its idle time, and stop it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from evalplane.api.base import now
from evalplane.api.errors import Fault
from evalplane.api.status import EvalRunStatus
from evalplane.collector.service import Collector
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics import MetricsExporter
from evalplane.controller.observed import CachedRun
from evalplane.controller.runs.gpu_seconds import GpuMeter
from evalplane.controller.runs.job_manager import JobManager
from evalplane.controller.runs.pools import PoolObservation
from evalplane.controller.runs.status_writer import GPU_SECONDS
from evalplane.planning.plan import RunKey

# A new Job's Secret cannot be made until that of an earlier Job of the same name is collected, and nothing says when.
_SECRET_RETRY_SECONDS, _GC_SECONDS = 2, 60


@dataclass
class _PoolMemory:
    """A restart loses it. The runs are then read from their statuses, and the idle time starts anew."""

    runs: set[RunKey] = field(default_factory=set)
    last_used: float = field(default_factory=time.time)
    idle_meter: GpuMeter = field(default_factory=lambda: GpuMeter(EvalRunStatus(gpu_counted_at=now())))
    idle_counted: float = 0
    idle_stored: int = 0


class PoolReconciler:
    def __init__(
        self,
        cache: ClusterCache,
        collector: Collector,
        jobs: JobManager,
        exporter: MetricsExporter,
        wake: Callable[[RunKey], None],
        room_is_wanted: Callable[[str, bool], bool],
    ) -> None:
        self._cache = cache
        self._collector = collector
        self._jobs = jobs
        self._exporter = exporter
        self._wake = wake
        self._room_is_wanted = room_is_wanted
        self._pools: dict[RunKey, _PoolMemory] = {}
        self._pool_of: dict[RunKey, RunKey] = {}

    def start(self) -> None:
        """Call it before the collector is served, so that no replica is told that its runs have left."""
        for run in self._cache.runs:
            self._on_run(run)
        self._cache.runs.listeners.append(self._on_run)

    def observe(self, key: RunKey) -> PoolObservation:
        cache, memory, live = self._cache, self._pools.get(key), self._collector.pools.get(key)
        reports = dict(live.replicas) if live else {}
        return PoolObservation(key, cache.jobs_of(key), cache.pods_of(key), reports, len(memory.runs) if memory else 0)

    async def reconcile(self, key: RunKey) -> float | None:
        """Returns the seconds after which to look again."""
        memory = self._pools.setdefault(key, _PoolMemory())
        again = await self._look(key, memory)
        unstored = int(memory.idle_counted) - memory.idle_stored
        if unstored >= (1 if again is None else GPU_SECONDS):
            with suppress(Fault):  # The next look adds them.
                await asyncio.to_thread(self._collector.store.usage.add_idle, key.namespace, unstored)
                memory.idle_stored += unstored
        return again

    async def _look(self, key: RunKey, memory: _PoolMemory) -> float | None:
        seen, moment = self.observe(key), time.time()
        self._collector.pool(key)  # After a restart, an idle one's replicas must be heard too.
        idle = memory.idle_meter.read(seen.pods, moment, share=0 if memory.runs else 1)
        self._exporter.count_idle(key.namespace, idle - memory.idle_counted)
        memory.idle_counted = max(idle, memory.idle_counted)
        for run in memory.runs:
            self._wake(run)
        if memory.runs:
            return _SECRET_RETRY_SECONDS if any(moment < job.since + _GC_SECONDS for job in seen.unstarted) else None
        if not (seen.jobs or seen.pods):
            del self._pools[key]
            del self._collector.pools[key]
            return None
        jobs = [job for job in seen.jobs if not job.deleting]
        left = memory.last_used + max((job.idle_timeout for job in jobs), default=0) - moment
        # One that is not serving is not kept: it may be waiting in a queue, or have failed every run that it had.
        in_the_way = self._room_is_wanted(key.namespace, any(job.gpus for job in jobs))
        if left > 0 and any(pod.ready and pod.alive for pod in seen.pods) and not in_the_way:
            return min(left, GPU_SECONDS)
        await self._jobs.remove(jobs)
        return None

    def _on_run(self, changed: CachedRun) -> None:
        key, run = changed.key, self._cache.run(changed.key)
        name = run.whole.status.pool if run and run.whole else None
        joined, left = RunKey(key.namespace, name) if name else None, self._pool_of.get(key)
        if joined == left:
            return
        if left:
            del self._pool_of[key]
            self._set_runs(left, self._pools[left].runs - {key})
        if joined:
            self._pool_of[key] = joined
            self._set_runs(joined, self._pools.setdefault(joined, _PoolMemory()).runs | {key})

    def _set_runs(self, key: RunKey, runs: set[RunKey]) -> None:
        self._pools[key].runs, self._pools[key].last_used = runs, time.time()
        self._collector.pool(key).set_runs({run.uid: self._collector.token(run) for run in runs})
        self._wake(key)

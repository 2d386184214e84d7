"""Keeps each EvalSLO's status in step with the ledger and the clock. A namespace's are looked at together."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalplane.api.run import EvalRun
from evalplane.api.slo import BudgetState, EvalSLOStatus
from evalplane.api.status import Failure
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget, post_event
from evalplane.controller.kube_client import SLOS, AsyncKubeClient
from evalplane.controller.observed import CachedSlo
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.plan import RunKey
from evalplane.planning.slo_status import refused
from evalplane.store.runs import Store
from evalplane.store.slo_tracker import SloTracker, load

WORKERS = 4


class _Measured(NamedTuple):
    slo: CachedSlo
    status: EvalSLOStatus
    changes_at: float | None = None


class _Namespace:
    """The ledger is read when a spec is new to this process. After that, runs arrive as they are recorded."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.arrived: list[EvalRun] = []
        self._meters: dict[tuple[str, int], SloTracker] = {}

    def measure(
        self, store: Store, name: str, slos: Sequence[CachedSlo], arrived: Sequence[EvalRun]
    ) -> list[_Measured]:
        wanted = {(slo.uid, slo.generation): whole for slo in slos if (whole := slo.whole)}
        new = {key: whole for key, whole in wanted.items() if key not in self._meters}
        self._meters = {key: meter for key, meter in self._meters.items() if key in wanted}
        self._meters |= zip(new, load(store, name, list(new.values()), save_counts=True), strict=True)
        for key, meter in self._meters.items():
            meter.slo = wanted[key]  # Its conditions keep the times that they have now.
            for run in arrived:
                meter.add(run, time.time())
        return [self._measured(slo, time.time()) for slo in slos]

    def _measured(self, slo: CachedSlo, now: float) -> _Measured:
        if isinstance(slo.spec, Failure):
            return _Measured(slo, refused(slo.status, slo.generation, slo.spec.message, now))
        meter = self._meters[slo.uid, slo.generation]
        return _Measured(slo, meter.status(now), meter.changes_at(now))


class SloReconciler:
    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, store: Store) -> None:
        """It follows the ledger from here on, so it is made before anything that records a run."""
        self._cluster = cluster
        self._cache = cache
        self._store = store
        self._queue: WorkQueue[str] = WorkQueue("slos")
        self._namespaces: defaultdict[str, _Namespace] = defaultdict(_Namespace)
        loop = asyncio.get_running_loop()
        store.listeners.append(lambda run: loop.call_soon_threadsafe(self._on_record, run))

    async def run(self) -> None:
        """Until cancelled."""
        for slo in self._cache.slos:
            self._queue.add(slo.namespace)
        self._cache.slos.listeners.append(lambda slo: self._queue.add(slo.namespace))
        await self._queue.work(self._reconcile, WORKERS)

    async def budgets(self, namespace: str) -> Mapping[str, EvalSLOStatus]:
        """For a gate, by name. They are measured now, since a status may be from before a restart or an edit."""
        return {each.slo.name: each.status for each in await self._measure(namespace)}

    def forget(self, namespace: str) -> None:
        """Read its ledger anew when it is next measured."""
        self._namespaces.pop(namespace, None)

    def _on_record(self, run: EvalRun) -> None:
        namespace = RunKey.of(run).namespace
        if run.status.finished and self._cache.slos.group(namespace):
            self._namespaces[namespace].arrived.append(run)
            self._queue.add(namespace)

    async def _measure(self, name: str) -> list[_Measured]:
        namespace = self._namespaces[name]
        async with namespace.lock:
            slos, arrived = list(self._cache.slos.group(name).values()), list(namespace.arrived)
            measured = await asyncio.to_thread(namespace.measure, self._store, name, slos, arrived)
            del namespace.arrived[: len(arrived)]  # Only now, since the store may have failed.
        return measured

    async def _reconcile(self, namespace: str) -> float | None:
        due = []
        for slo, status, changes_at in await self._measure(namespace):
            # One that changed meanwhile is in the queue again.
            if status != slo.status and self._cache.slos.get(slo.uid) == slo and not await self._write(slo, status):
                due.append(time.time() + 1)
            due += filter(None, [changes_at])
        return min(due) - time.time() if due else None

    async def _write(self, slo: CachedSlo, status: EvalSLOStatus) -> bool:
        target, version = EventTarget("EvalSLO", slo.namespace, slo.name, slo.uid), self._cache.slos.version(slo.uid)
        written = await self._cache.write_status(self._cluster, SLOS, target, version, status)
        if written and (ready := status.ready) and not (slo.status.ready and slo.status.ready.reason == ready.reason):
            warning = status.state != BudgetState.HEALTHY
            await post_event(self._cluster, target, ready.reason, ready.message, warning=warning)
        return written

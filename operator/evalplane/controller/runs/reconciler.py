"""One look at one run: observe, decide, act."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from evalplane.api.base import seconds
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.status import Failure, Phase
from evalplane.collector.service import Collector
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import AsyncKubeClient
from evalplane.controller.metrics import MetricsExporter
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedBenchmark, CachedJob, CachedPod, CachedRubric, CachedRun, WarningEvent
from evalplane.controller.runs import crashes
from evalplane.controller.runs.admission import node_is_overdue_at, place_of, queue_is_full_at
from evalplane.controller.runs.baseline_runs import BaselinePendingError, BaselineRuns, baseline_run_name
from evalplane.controller.runs.capacity import Capacity
from evalplane.controller.runs.decide import RunDecision, RunObservation, active_since, decide
from evalplane.controller.runs.gpu_seconds import GpuMeter
from evalplane.controller.runs.job_creator import JobCreator
from evalplane.controller.runs.job_manager import JobManager
from evalplane.controller.runs.planner import RunPlanner
from evalplane.controller.runs.pool_reconciler import PoolReconciler
from evalplane.controller.runs.pools import PoolObservation, group_of, is_pool, pool_of
from evalplane.controller.runs.quota_line import Lack
from evalplane.controller.runs.run_memory import RunMemory
from evalplane.controller.runs.status_writer import GPU_SECONDS, StatusWriter, dated, pause_before
from evalplane.controller.runs.waits import Wait
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.slos.reconciler import SloReconciler
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.plan import RunKey
from evalplane.planning.resolve import NotYetError
from evalplane.planning.state import RunState, awaits_budgets, is_waiting
from evalplane.planning.status import terminated

RETRY_SECONDS = 5
"""For the store, and for a Job that was refused. Neither says when that has passed."""
DEAF_SECONDS = 20
LAST_WORDS_SECONDS = 5
"""How long a finished run's runners get to exit, so that their logs are whole."""
_LOST = "The store lacks what the run had stored. It asks again once its pods have stopped."


class RunReconciler:
    def __init__(
        self,
        cluster: AsyncKubeClient,
        cache: ClusterCache,
        collector: Collector,
        exporter: MetricsExporter,
        queue: WorkQueue[RunKey],
        settings: OperatorSettings,
        slos: SloReconciler | None = None,
    ) -> None:
        self._cache = cache
        self._collector = collector
        self._exporter = exporter
        self._queue = queue
        self._settings = settings
        self._slos = slos
        self._planner = RunPlanner(cache, collector.store, settings, BaselineRuns(cluster, cache, collector.store))
        self._children = JobManager(cluster, cache, collector, settings)
        self._capacity = capacity = Capacity(cache, collector, settings, queue.add)
        self._admission = capacity.admission
        self._creator = JobCreator(cache, self._children, capacity.gpu_line, settings)
        self._pools = PoolReconciler(cache, collector, self._children, exporter, queue.add, capacity.server_lacks_room)
        self._reporter = StatusWriter(cluster, cache)
        self._notes: dict[RunKey, RunMemory] = {}
        self._unplanned: set[RunKey] = set()

    def start(self) -> None:
        """Take up what the cache holds, and follow it from now on."""
        cache, wake = self._cache, self._queue.add
        self._pools.start()
        for run in sorted(cache.runs, key=lambda run: (run.created, run.name)):
            if run.whole:
                if not run.whole.spec.model.external:
                    self._admission.line_up(run.key, run.created, run.name)
                if run.phase == Phase.RUNNING or any(not job.deleting for job in cache.jobs_of(run.key)):
                    self._admission.admit(run.key)
                wake(run.key)
        for job in cache.jobs:
            wake(job.key)
        cache.runs.listeners.append(self._on_run)
        cache.jobs.listeners.append(self._on_child)
        cache.pods.listeners.append(self._on_child)
        cache.benchmarks.listeners.append(self._on_definition)
        cache.rubrics.listeners.append(self._on_definition)
        cache.complaints.listeners.append(self._on_warning_event)

    def _on_run(self, run: CachedRun) -> None:
        self._queue.add(run.key)
        self._wake_those_that_name(run.key.namespace, run.name)

    def _on_child(self, child: CachedJob | CachedPod) -> None:
        self._queue.add(child.key)
        if child.gpus:
            self._capacity.gpu_line.look_again(child.key.namespace)

    def _wake_those_that_name(self, namespace: str, name: str) -> None:
        for key in self._unplanned:
            run = self._notes[key].run
            named = run.spec.model.run, run.spec.baseline and run.spec.baseline.run, baseline_run_name(run)
            if key.namespace == namespace and name in (*named, run.spec.drift and run.spec.drift.run):
                self._queue.add(key)

    def _on_definition(self, definition: CachedBenchmark | CachedRubric) -> None:
        for key in self._unplanned:
            if definition.namespace in (key.namespace, self._settings.namespace):
                self._queue.add(key)

    def _on_warning_event(self, event: WarningEvent) -> None:
        if subject := self._cache.jobs.get(event.subject) or self._cache.pods.get(event.subject):
            self._queue.add(subject.key)

    async def reconcile(self, key: RunKey) -> float | None:
        """Returns the seconds after which to look again."""
        if is_pool(key):
            return await self._pools.reconcile(key)
        entry = self._cache.run(key)
        if entry is None or entry.whole is None:
            return await self._finalize(key, entry)
        run = entry.whole
        if key not in self._notes:
            deaf_until = time.time() + DEAF_SECONDS if self._cache.jobs_of(key) else 0
            self._notes[key] = RunMemory(run, GpuMeter(run.status), deaf_until, recorded=bool(run.status.provenance))
            self._notes[key].may_have_policy = bool(entry.served and run.status.started_at and not run.status.pool)
        notes = self._notes[key]
        notes.run = run
        if run.status.pool:
            notes.pool = RunKey(key.namespace, run.status.pool)
            # After a restart, runners keep the replicas that they have until it is known which have their adapter.
            is_new = self._collector.get(key) is None and time.time() < notes.deaf_until
            if is_new and self._pools.observe(notes.pool).unheard:
                return notes.deaf_until - time.time()

        obstacle = entry.invalid or await self._prepare(entry, notes)
        seen, now = await self._observe(key, notes, obstacle)
        if self._cache.run(key) != entry:
            return 0
        decision, version = decide(seen, now), self._cache.runs.version(key.uid)
        notes.history = decision.history
        if live := self._collector.get(key):
            live.set_servers(decision.servers)
        if refusal := await self._creator.create(entry, notes, seen, decision):
            decision = decide(replace(seen, obstacle=refusal), now)
        elif not obstacle:
            notes.obstacle = None
        notes.waiting_since = decision.waiting_since
        self._capacity.line_up_for_quota(entry, decision)
        write_at = await self._report(notes, version, decision)
        await self._children.delete(key, decision.delete)
        await self._creator.delete_unused_policy(entry, notes, refusal)
        full_at = await self._keep_place(entry, seen, decision, now)
        await self._announce_evictions(notes, seen)
        if notes.plan and not notes.recorded and not notes.run.status.finished:
            await self._record(notes)
        await self._record_gpu_seconds(notes)
        retry_at = now + RETRY_SECONDS if notes.obstacle else None
        tick_at = now + GPU_SECONDS if notes.meter.running else None
        due = min(filter(None, (decision.again_at, write_at, retry_at, tick_at, full_at)), default=None)
        return None if due is None else due - time.time()

    async def _prepare(self, entry: CachedRun, notes: RunMemory) -> Wait | Failure | None:
        """Plan the run, find it a place, and open it to its runners. Returns what stands in the way."""
        key, run = entry.key, notes.run
        if run.spec.suspend:
            self._admission.release(key)
            # Runners that are told to stop still have answers to hand in.
            if not any(pod.running_since for pod in self._cache.pods_of(key)):
                self._collector.close(key)
        elif not run.spec.model.external:  # It runs nothing, so it takes no place.
            self._admission.line_up(key, entry.created, entry.name)
        try:
            if notes.plan is None and await self._clear_if_lost(key, notes):
                return Wait(Reason.STARTING, _LOST, active_since(run.status, time.time()))
            if notes.plan is None:
                self._unplanned.add(key)
                notes.plan = await self._planner.plan(run)
                self._unplanned.discard(key)
            if notes.plan and not run.spec.suspend and (run.spec.model.external or self._admission.admits(key)):
                await self._collector.open(notes.plan)
            if self._capacity.needs_no_place(key):
                self._admission.release(key)
        except NotYetError as fault:
            self._admission.release(key)
            notes.obstacle = None
            since = None if isinstance(fault, BaselinePendingError) else active_since(run.status, time.time())
            return Wait(fault.reason, fault.message, since)
        except InputError as fault:
            return Failure.of(fault)
        except Fault as fault:
            return notes.meet(fault.reason, Failure.of(fault).message, seconds(self._settings.store_patience))
        if (live := self._collector.get(key)) and (trouble := live.store_trouble):
            return Wait(Reason.STORE_FAILED, trouble, None)  # The collector keeps the time.
        return None

    async def _clear_if_lost(self, key: RunKey, notes: RunMemory) -> bool:
        """Say whether the run has pods that worked for a store which this one is not. They would leave gaps in it."""
        jobs = [job for job in self._cache.jobs_of(key) if not job.deleting]
        has_work = jobs or any(pod.running_since for pod in self._cache.pods_of(key))
        if not (has_work and await self._planner.has_lost(notes.run)):
            return False
        notes.recorded = False
        await self._children.remove(jobs)
        return True

    async def _keep_place(
        self, entry: CachedRun, seen: RunObservation, decision: RunDecision, now: float
    ) -> float | None:
        """A run that only waits keeps no other out. Returns when to look again, if it is too early to tell."""
        if seen.plan is None or decision.status.finished:
            return None
        if now < (full_at := queue_is_full_at(seen.all_jobs)):
            return full_at
        overdue_at, has_model = node_is_overdue_at(seen.all_pods), seen.has_model(decision.servers)
        place = place_of(decision.status, seen.pods, has_model=has_model, lacks_node=now >= overdue_at)
        if not self._admission.move(entry.key, place, entry.created, entry.name):
            await self._children.delete(entry.key, [job for job in self._cache.jobs_of(entry.key) if not job.deleting])
        return overdue_at if now < overdue_at < math.inf else None

    async def _observe(
        self, key: RunKey, notes: RunMemory, obstacle: Wait | Failure | None
    ) -> tuple[RunObservation, float]:
        cache, plan = self._cache, notes.plan
        while True:  # What is seen must be of one moment, so it is taken again after each wait for a log.
            now, jobs, pods = time.time(), cache.jobs_of(key), cache.pods_of(key)
            pool = self._observe_pool(key, notes)
            all_jobs, all_pods = ([*jobs, *pool.jobs], [*pods, *pool.pods]) if pool else (jobs, pods)
            serving = {job.uid for job in all_jobs if job.role == Role.SERVER and not job.deleting}
            unread = [
                p
                for p in all_pods
                if p.job in serving and p.uid not in notes.logs and plan and crashes.needs_log(plan, p, now)
            ]
            if not unread:
                break
            for pod in unread:
                notes.logs[pod.uid] = await self._children.read_log(pod, lines=300)
        live = self._collector.get(key)
        warnings = map(cache.last_warning, [*(job.uid for job in all_jobs), *(pod.uid for pod in all_pods)])
        state = live.state if live else RunState()
        in_the_way = self._capacity.server_lacks_room(key.namespace, holding_gpus=bool(plan and plan.model.source))
        in_the_way = in_the_way or self._capacity.quota_line.is_lacked(key.namespace, Lack.RUNNER)
        notes.makes_room = is_waiting(state) and (notes.makes_room or in_the_way)
        if notes.makes_room:  # The run that it waits for may be the one that waits for its room.
            state = replace(state, direction=state.direction._replace(stand_by=False))
        share = 1 / pool.runs if pool and pool.runs and notes.run.status.pool else float(notes.private)
        seen = RunObservation(
            run=notes.run,
            plan=plan,
            state=replace(state, warnings=state.warnings + notes.warnings),
            jobs=jobs,
            pods=pods,
            troubles={event.subject: event.trouble for event in warnings if event},
            logs=notes.logs,
            obstacle=obstacle,
            admitted=self._capacity.is_admitted(key),
            namespace_cap=self._admission.limit_reached(key.namespace),
            deaf_until=notes.deaf_until,
            waiting_since=notes.waiting_since,
            gpu_seconds=notes.meter.read(all_pods, now, share) if plan and plan.model.source else None,
            pool=pool,
            history=notes.history,
            behind_for_quota=self._capacity.quota_line.is_behind(key),
        )
        if plan and self._slos and awaits_budgets(plan, seen.state):
            state = replace(seen.state, budgets=await self._slos.budgets(key.namespace))
            seen = replace(seen, state=state)
        return seen, now

    def _observe_pool(self, key: RunKey, notes: RunMemory) -> PoolObservation | None:
        """The warm server that the run should use, once its base is identified."""
        plan, live = notes.plan, self._collector.get(key)
        # After a restart, a server of the run's own shows that its adapter was found not to fit.
        has_own = any(job.role == Role.SERVER for job in self._cache.jobs_of(key))
        notes.private = notes.private or has_own or (plan is not None and group_of(plan) is None)
        if notes.private or not (plan and live and live.identity):
            return None
        pool = self._pools.observe(pool_of(plan, live.identity))
        if why := pool.why_unfit(key.uid):
            notes.leave_pool(why)
        return None if notes.private else pool

    async def _report(self, notes: RunMemory, version: int, decision: RunDecision) -> float | None:
        """Write the status if it is due. If it is not due yet, returns when it will be."""
        run, status = notes.run, decision.status
        pause = pause_before(run.status, status, holding_gpus=notes.meter.running)
        if pause is None:
            return None
        if time.time() < notes.written + pause:
            return notes.written + pause
        status = dated(run.status, status).model_copy(update={"url": self._settings.page_of(RunKey.of(run))})
        if await self._reporter.write(run, version, status):
            notes.run, notes.written = run.model_copy(update={"status": status}), time.time()
            self._exporter.count(run, status)
            await self._reporter.announce(run, status)
            return None
        return time.time() + 1

    async def _announce_evictions(self, notes: RunMemory, seen: RunObservation) -> None:
        for pod in seen.all_pods:
            if pod.eviction and not pod.crashed and pod.uid not in notes.evicted:
                notes.evicted.add(pod.uid)
                await self._reporter.announce_eviction(notes.run, pod)

    async def _record_gpu_seconds(self, notes: RunMemory) -> None:
        """If the run is deleted while the operator is down, its status is lost, and the ledger is all that is left."""
        (at, recorded), held = notes.gpu_recorded, notes.run.status.gpu_seconds or 0
        is_due = not notes.meter.running or time.time() >= at + GPU_SECONDS
        if held > recorded and is_due and not notes.run.status.finished:
            with contextlib.suppress(Fault):  # The run's end records them all.
                await asyncio.to_thread(self._collector.store.record, notes.run)
            notes.gpu_recorded = time.time(), held

    async def _record(self, notes: RunMemory) -> None:
        await asyncio.to_thread(self._collector.store.record, notes.run)
        notes.recorded = True
        self._wake_those_that_name(RunKey.of(notes.run).namespace, notes.run.metadata.name)

    async def _finalize(self, key: RunKey, entry: CachedRun | None) -> float | None:
        """For a run that has finished or, with no entry, been deleted."""
        self._collector.close(key)
        self._capacity.release(key)
        self._unplanned.discard(key)
        jobs = [job for job in self._cache.jobs_of(key) if not job.deleting]
        grace = entry.finished + LAST_WORDS_SECONDS - time.time() if entry else 0
        speaking = {pod.job for pod in self._cache.pods_of(key) if pod.running_since}
        lingering = grace > 0 and any(job.role == Role.RUNNER and job.uid in speaking for job in jobs)
        may_have_policy = key in self._notes and self._notes[key].may_have_policy
        await self._children.delete(key, [job for job in jobs if job.role == Role.SERVER])
        try:
            await self._record_final_status(key, entry)
        finally:
            if not lingering:
                runners = [job for job in jobs if job.role == Role.RUNNER]
                if entry and (runners or may_have_policy):
                    await self._children.delete_policy(entry)
                await self._children.delete(key, runners)
        return grace if lingering else None

    async def _record_final_status(self, key: RunKey, entry: CachedRun | None) -> None:
        notes = self._notes.get(key)
        if notes is None:
            return
        if entry and not notes.run.status.finished:  # The write went through, and its reply was lost.
            notes.run = await self._reporter.read(key, entry.name) or notes.run
        if not notes.run.status.finished:
            ended = terminated(notes.run, notes.meter.read([], time.time()) or None)
            self._exporter.count(notes.run, ended.status)
            notes.run = ended
        if notes.run.spec.benchmarks:  # A run that could not be read has none, and could not be read back.
            await self._record(notes)
        del self._notes[key]
        if notes.pool and not notes.private:
            await self._children.save_logs(key, self._cache.jobs_of(notes.pool))

"""Sending finished runs to their destinations, each by a Job that holds the destination's credential."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from evalplane.api.base import seconds
from evalplane.api.destination import Destination, DestinationStatus
from evalplane.api.errors import InputError
from evalplane.api.model import Credentials
from evalplane.api.pod import Pods, PodSettings
from evalplane.api.redaction import redact
from evalplane.api.run import EvalRun
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget, post_event
from evalplane.controller.kube_client import RUNS, AsyncKubeClient
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod, CachedRun
from evalplane.controller.parts import unexported
from evalplane.controller.runs.checks import check_destinations, check_pod
from evalplane.controller.runs.pod_spec import from_secret
from evalplane.controller.task_jobs import TaskJobs, TaskRequest
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning import environment
from evalplane.planning.plan import RunKey

WORKERS = 4
RETRY_SECONDS = 10
"""For a Job that was refused, as by a quota."""
TRIES = 3
WORK_SECONDS = 1800
"""What a Job gets beyond the run's waitTimeout."""
_MAX_MESSAGE = 500


class ExportReconciler:
    """A namespace's runs are looked at together. Those of a series add to one curve, so they go one at a time."""

    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, jobs: TaskJobs) -> None:
        self._cluster = cluster
        self._cache = cache
        self._jobs = jobs
        self._queue: WorkQueue[str] = WorkQueue("exports")

    def exporting(self, key: RunKey) -> EvalRun | None:
        run = self._cache.run(key)
        return run.exporting if run else None

    async def run(self) -> None:
        """Until cancelled."""
        for run in self._cache.runs:
            self._on_run(run)
        self._cache.runs.listeners.append(self._on_run)
        self._jobs.follow(Role.EXPORTER, lambda run: self._queue.add(run.namespace))
        await self._queue.work(self._reconcile, WORKERS)

    def _on_run(self, run: CachedRun) -> None:
        if run.exporting:
            self._queue.add(run.key.namespace)

    async def _reconcile(self, namespace: str) -> float | None:
        entries = sorted((run for run in self._cache.runs if run.key.namespace == namespace), key=lambda r: r.finished)
        runs = [run for entry in entries if (run := self.exporting(entry.key))]
        busy = {_curve(run, name) for run in runs for name in self._jobs.of(RunKey.of(run), Role.EXPORTER)}
        for run in runs:
            if self.exporting(RunKey.of(run)) is run:
                await self._advance(run, busy)
        for job in [job for job in self._cache.jobs if job.role == Role.EXPORTER and job.key.namespace == namespace]:
            current = self.exporting(job.key)
            if not job.deleting and not (current and any(each.label in job.slots for each in unexported(current))):
                await self._jobs.delete(job)
        return RETRY_SECONDS if runs else None

    async def _advance(self, run: EvalRun, busy: set[tuple[str, str]]) -> None:
        key, before = RunKey.of(run), {each.name: each for each in run.status.destinations or ()}
        version, jobs, after = self._cache.runs.version(key.uid), self._jobs.of(key, Role.EXPORTER), dict(before)
        for destination in unexported(run):
            name = destination.label
            if job := jobs.get(name):
                after[name] = self._status_of(job, before.get(name))
            elif _curve(run, name) in busy:
                after[name] = _pending(name, "It waits for another run of its series.")
            else:
                busy.add(_curve(run, name))
                after[name] = await self._start(run, destination)
        if after == before:
            return
        status = run.status.model_copy(update={"destinations": list(after.values())})
        ended = [each for name, each in after.items() if each.state != "Pending" and each != before.get(name)]
        if ended:  # The ledger comes first, since nothing looks at the run again once its status says so.
            await asyncio.to_thread(self._jobs.store.record, run.model_copy(update={"status": status}))
        target = _target(run)
        if await self._cache.write_status(self._cluster, RUNS, target, version, status):
            for each in ended:
                message = " ".join(filter(None, [f"{each.name}:", each.location, each.message]))
                reason = "Exported" if each.state == "Exported" else f"Export{each.state}"
                await post_event(self._cluster, target, reason, message, warning=each.state == "Failed")

    async def _start(self, run: EvalRun, destination: Destination) -> DestinationStatus:
        try:
            refusal = await self._jobs.create(self._request(run, destination))
        except InputError as error:
            return DestinationStatus(name=destination.label, state="Failed", message=error.message[:_MAX_MESSAGE])
        status = _pending(destination.label, refusal)
        finished = run.status.finished_at.timestamp() if run.status.finished_at else 0
        if refusal and time.time() > finished + seconds(run.spec.wait_timeout):
            status.state = "Failed"
        return status

    def _request(self, run: EvalRun, destination: Destination) -> TaskRequest:
        settings, own = self._jobs.settings, (run.spec.pods or Pods()).runner or PodSettings()
        # These may be why the run failed.
        check_destinations(run.spec, settings)
        check_pod("spec.pods.runner", own, settings)
        env: dict[str, Any] = {environment.TERMINATION_LOG: "/dev/termination-log"}
        if destination.credentials_ref:
            secret = Credentials.parse(destination.credentials_ref)
            env |= {environment.DESTINATION_CREDENTIAL: from_secret(secret.name, secret.key or "")}
        return TaskRequest(
            owner=_target(run),
            role=Role.EXPORTER,
            slot=destination.label,
            module="evalplane.results.exporters.job",
            image=settings.images.exporter or settings.images.operator,
            pod=own.model_copy(update={"resources": None, "model_cache": None}),
            job_spec={
                "backoffLimit": TRIES - 1,
                "podFailurePolicy": {
                    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
                },
                "activeDeadlineSeconds": seconds(run.spec.wait_timeout) + WORK_SECONDS,
            },
            env=env,
        )

    def _status_of(self, job: CachedJob, before: DestinationStatus | None) -> DestinationStatus:
        """A pod reports in its termination message, which outlasts a restart of the operator."""
        name, pods = job.slots[0], self._jobs.pods(job)
        last = _last_report(name, pods)
        if last and last.state != "Failed":
            return last
        if job.spent and not any(pod.alive for pod in pods):
            message = (last and last.message) or (before and before.message) or "Its Job ended without a report."
            return DestinationStatus(name=name, state="Failed", message=message)
        obstacle = self._jobs.obstacle(job)
        known = before.message if before and not pods else None  # At its deadline, a Job's pods go before it ends.
        return _pending(name, obstacle.message if obstacle else last.message if last else known)


def _last_report(name: str, pods: Sequence[CachedPod]) -> DestinationStatus | None:
    end = next((pod.exit for pod in reversed(pods) if pod.exit and (pod.crashed or not pod.exit.code)), None)
    if end is None:
        return None
    try:
        told = DestinationStatus.decode(end.message)
        return told.model_copy(update={"name": name, "state": told.state if end.code == 0 else "Failed"})
    except ValidationError:
        how = "was OOMKilled." if end.out_of_memory else f"failed: {redact(end.message).strip()[-_MAX_MESSAGE:]}"
        return DestinationStatus(name=name, state="Failed", message=f"The exporter's pod {how}")


def _pending(name: str, message: str | None) -> DestinationStatus:
    return DestinationStatus(name=name, state="Pending", message=message and message[:_MAX_MESSAGE])


def _curve(run: EvalRun, destination: str) -> tuple[str, str]:
    return run.spec.model.series or RunKey.of(run).uid, destination


def _target(run: EvalRun) -> EventTarget:
    key = RunKey.of(run)
    return EventTarget("EvalRun", key.namespace, run.metadata.name, key.uid)

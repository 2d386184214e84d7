"""Writing a run's status, and announcing it afterwards."""

import logging

from evalplane.api.base import now
from evalplane.api.errors import Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Phase
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget, post_event
from evalplane.controller.kube_client import RUNS, AsyncKubeClient
from evalplane.controller.observed import CachedPod, read_run
from evalplane.planning.plan import RunKey

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 3
GPU_SECONDS = 30
_GPU_FIELDS = {"gpu_seconds", "gpu_counted_at"}
_ORDINARY = {
    *(Reason.STARTING, Reason.TOO_MANY_RUNS, Reason.QUEUED, Reason.PREPARING, Reason.MODEL_LOADING),
    *(Reason.ASKING, Reason.SCORING, Reason.SUSPENDED, Reason.SUCCEEDED, Reason.GATE_PASSED, Reason.AWAITING_SCORES),
    *(Reason.RACING, Reason.DROPPED),
}


def pause_before(before: EvalRunStatus, after: EvalRunStatus, *, holding_gpus: bool) -> float | None:
    """How long after the last write a new status is due. None if it says nothing new."""
    changed = {name for name, value in after if value != getattr(before, name)}
    if not changed:
        return None
    if changed - _GPU_FIELDS - {"progress"}:
        return 0
    return GPU_SECONDS if holding_gpus and "progress" not in changed else PROGRESS_SECONDS


def dated(before: EvalRunStatus, after: EvalRunStatus) -> EvalRunStatus:
    """A status that is about to be written, with the time if the run has moved."""

    def step(status: EvalRunStatus) -> object:
        return status.phase, status.ready and status.ready.reason, status.progress and status.progress.done

    return after if step(before) == step(after) else after.model_copy(update={"progressed_at": now()})


def _target(run: EvalRun) -> EventTarget:
    key = RunKey.of(run)
    return EventTarget("EvalRun", key.namespace, run.metadata.name, key.uid)


class StatusWriter:
    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache) -> None:
        self._cluster = cluster
        self._cache = cache

    async def read(self, key: RunKey, name: str) -> EvalRun | None:
        """A run in full, from the API server."""
        body = await self._cluster.get(RUNS, key.namespace, name)
        return read_run(body)[0] if body and body["metadata"]["uid"] == key.uid else None

    async def write(self, run: EvalRun, version: int, status: EvalRunStatus) -> bool:
        """Say whether it was written. If not, the run has changed or gone since `version`, and the watch will tell."""
        return await self._cache.write_status(self._cluster, RUNS, _target(run), version, status)

    async def announce_eviction(self, run: EvalRun, pod: CachedPod) -> None:
        message = f"The pod {pod.name} was evicted, which costs no retry: {pod.eviction}"
        await post_event(self._cluster, _target(run), "PodEvicted", message, warning=True)

    async def announce(self, run: EvalRun, status: EvalRunStatus) -> None:
        """Make an event, if the new status has a new phase or reason."""
        before, ready, key = run.status.ready, status.ready, RunKey.of(run)
        if ready is None or (before and (before.reason, run.status.phase) == (ready.reason, status.phase)):
            return
        fields = {"key": key, "run": run.metadata.name, "phase": status.phase, "reason": ready.reason}
        log.info("%s", ready.message, extra=fields)
        warning = ready.reason not in _ORDINARY or status.phase == Phase.FAILED
        await post_event(self._cluster, _target(run), ready.reason, ready.message, warning=warning)

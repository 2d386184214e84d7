"""Making the Jobs that a decision calls for, as far as limits and the cluster allow."""

import time
from dataclasses import replace

from evalplane.api.errors import InputError, Reason
from evalplane.api.redaction import redact
from evalplane.api.status import Failure
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import ApiError
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedRun
from evalplane.controller.quota import JOBS, NETWORK_POLICIES, SECRETS, QuotaRefusal
from evalplane.controller.runs import waits
from evalplane.controller.runs.checks import check_gpus
from evalplane.controller.runs.decide import RunDecision, RunObservation
from evalplane.controller.runs.gpu_line import GpuLine, for_gpus
from evalplane.controller.runs.job_manager import JobManager
from evalplane.controller.runs.pools import PoolObservation
from evalplane.controller.runs.run_memory import RunMemory
from evalplane.controller.runs.waits import Wait
from evalplane.controller.settings import OperatorSettings


class JobCreator:
    def __init__(self, cache: ClusterCache, jobs: JobManager, gpu_line: GpuLine, settings: OperatorSettings) -> None:
        self._cache = cache
        self._jobs = jobs
        self._gpu_line = gpu_line
        self._settings = settings

    async def create(
        self, entry: CachedRun, notes: RunMemory, seen: RunObservation, decision: RunDecision
    ) -> Wait | Failure | None:
        """Servers wait for the namespace's GPUs. Runners start anyway, since the cache may have every answer."""
        key, plan, limit = entry.key, seen.plan, self._settings.limits_of(entry.key.namespace).gpus
        runners = [order for order in decision.create if order.role != Role.SERVER]
        gpus = plan.model.gpus * (len(decision.create) - len(runners)) if plan else 0
        if plan is None or limit is None or not gpus:
            self._gpu_line.leave(key)
            return await self._create(notes, seen, decision)
        try:
            check_gpus(plan, self._settings)
        except InputError as fault:  # The limit was lowered after the run was planned. A server that it has goes on.
            refusal = await self._create(notes, seen, replace(decision, create=runners))
            return refusal if decision.servers else Failure.of(fault)
        owner = seen.joined.key if seen.joined else key
        with self._gpu_line.taking(key, (entry.created, entry.name), owner, gpus, limit) as granted:
            refusal = await self._create(notes, seen, decision if granted else replace(decision, create=runners))
        return refusal or (None if granted or decision.servers else for_gpus(limit))

    async def _create(self, notes: RunMemory, seen: RunObservation, decision: RunDecision) -> Wait | Failure | None:
        """Make the Jobs that are called for. Returns why that was refused.

        Under a quota, a run needs one runner most, then its servers, and its other runners last.
        """
        progress = seen.run.status.progress
        notes.has_secret = notes.has_secret or bool(seen.jobs or (progress and progress.total))
        has_runner = any(job.role == Role.RUNNER and not (job.deleting or job.spent) for job in seen.jobs)
        for role in (Role.SERVER, Role.RUNNER) if has_runner else (Role.RUNNER, Role.SERVER):
            try:
                await self._create_role(role, notes, seen, decision)
            except InputError as fault:
                return Failure.of(fault)
            except ApiError as error:
                if error.passing:
                    raise
                quota = QuotaRefusal.parse(str(error))
                if quota and role == Role.SERVER:
                    self._note_refused_server(notes, seen.joined, quota)
                return _refusal(notes, role, error, quota)
        return None

    def _note_refused_server(self, notes: RunMemory, pool: PoolObservation | None, quota: QuotaRefusal) -> None:
        if pool is None:
            notes.has_policy = JOBS in quota.requested  # The policy is made first.
        elif SECRETS in quota.requested and not self._cache.jobs_of(pool.key):
            # Runs keep their Secrets, so those that waited for a warm server's could wait for ever.
            notes.leave_pool(f"the ResourceQuota {quota.quota} has no room for a warm server's Secret")

    async def _create_role(self, role: Role, notes: RunMemory, seen: RunObservation, decision: RunDecision) -> None:
        plan, identity, pool = seen.plan, seen.state.identity, seen.joined
        orders = [order for order in decision.create if order.role == role]
        if role == Role.SERVER and pool:
            if plan and identity and decision.status.pool:
                await self._jobs.create_in_pool(plan, identity, pool, orders)
        elif plan and orders:
            notes.may_have_policy = notes.may_have_policy or role == Role.SERVER
            await self._jobs.create(plan, identity, orders, has_secret=notes.has_secret, has_policy=notes.has_policy)

    async def delete_unused_policy(self, entry: CachedRun, notes: RunMemory, refusal: Wait | Failure | None) -> None:
        """A quota may count NetworkPolicies, so a run keeps its own only until its last server's pod has gone."""
        jobs, pods = self._cache.jobs_of(entry.key), self._cache.pods_of(entry.key)
        runners = {job.uid for job in jobs if job.role == Role.RUNNER}
        is_in_use = len(runners) < len(jobs) or any(pod.job not in runners for pod in pods)
        if notes.may_have_policy and not (is_in_use or _server_job_failed(refusal)):
            await self._jobs.delete_policy(entry)
            notes.has_policy = notes.may_have_policy = False


def _server_job_failed(refusal: Wait | Failure | None) -> bool:
    """Such a Job is tried again soon, and after an error it may exist all the same."""
    if not isinstance(refusal, Wait) or refusal.reason != Reason.POD_REFUSED or refusal.refused_job == Role.RUNNER:
        return False
    return not (refusal.quota and NETWORK_POLICIES in refusal.quota.requested)


def _refusal(notes: RunMemory, role: Role, error: ApiError, quota: QuotaRefusal | None) -> Wait | Failure:
    if error.status == 422 or (error.status == 400 and "cannot be handled as a Job" in str(error)):
        return Failure.of(InputError(f"spec.pods or spec.model.server: the cluster refuses the Job: {error}"))
    if quota and (JOBS in quota.requested or role == Role.SERVER):
        notes.has_secret = True  # It is made before any Job, and a runner comes before any server.
        notes.obstacle = Wait(Reason.POD_REFUSED, str(error), time.time(), quota=quota, refused_job=role)
    elif quota and SECRETS in quota.requested and quota.can_clear():
        notes.obstacle = waits.for_quota("The run", quota)
    else:
        return notes.meet(Reason.POD_REFUSED, redact(f"The cluster refuses what the run needs: {error}")[:1000])
    return notes.obstacle

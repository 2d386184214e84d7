"""Making the Jobs that a decision calls for, as far as limits and the cluster allow."""

import time
from dataclasses import replace

from evalplane.api.errors import InputError, Reason
from evalplane.api.redaction import redact
from evalplane.api.status import Failure
from evalplane.controller.kube_client import ApiError
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedRun
from evalplane.controller.quota import JOBS, SECRETS, QuotaRefusal
from evalplane.controller.runs import waits
from evalplane.controller.runs.checks import check_gpus
from evalplane.controller.runs.decide import RunDecision, RunObservation
from evalplane.controller.runs.gpu_line import GpuLine, for_gpus
from evalplane.controller.runs.job_manager import JobManager
from evalplane.controller.runs.run_memory import RunMemory
from evalplane.controller.runs.waits import Wait
from evalplane.controller.settings import OperatorSettings


class JobCreator:
    def __init__(self, jobs: JobManager, gpu_line: GpuLine, settings: OperatorSettings) -> None:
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
                return _refusal(notes, role, error)
        return None

    async def _create_role(self, role: Role, notes: RunMemory, seen: RunObservation, decision: RunDecision) -> None:
        plan, identity, pool = seen.plan, seen.state.identity, seen.joined
        orders = [order for order in decision.create if order.role == role]
        if role == Role.SERVER and pool:
            if plan and identity and decision.status.pool:
                await self._jobs.create_in_pool(plan, identity, pool, orders)
        elif plan and orders:
            await self._jobs.create(plan, identity, orders, has_secret=notes.has_secret)


def _refusal(notes: RunMemory, role: Role, error: ApiError) -> Wait | Failure:
    if error.status == 422 or (error.status == 400 and "cannot be handled as a Job" in str(error)):
        return Failure.of(InputError(f"spec.pods or spec.model.server: the cluster refuses the Job: {error}"))
    quota = QuotaRefusal.parse(str(error))
    if quota and JOBS in quota.requested:
        notes.has_secret = True  # It is made before any Job.
        notes.obstacle = Wait(Reason.POD_REFUSED, str(error), time.time(), refused_job=role)
    elif quota and SECRETS in quota.requested and quota.can_clear():
        notes.obstacle = waits.for_quota("The run", quota)
    else:
        return notes.meet(Reason.POD_REFUSED, redact(f"The cluster refuses what the run needs: {error}")[:1000])
    return notes.obstacle

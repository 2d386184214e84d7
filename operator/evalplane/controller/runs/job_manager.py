"""Making a run's Jobs, and removing them with their logs kept."""

import asyncio
import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from weakref import WeakValueDictionary

from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.api.status import ModelIdentity
from evalplane.collector.service import Collector
from evalplane.controller import names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import (
    JOBS,
    NETWORK_POLICIES,
    SECRETS,
    ApiError,
    AsyncKubeClient,
    Body,
    ResourceKind,
)
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod, CachedRun
from evalplane.controller.quota import QuotaRefusal
from evalplane.controller.rotation import noted
from evalplane.controller.runs.checks import check
from evalplane.controller.runs.job_builder import JobBuilder, JobRequest
from evalplane.controller.runs.pool_job_builder import PoolJobBuilder
from evalplane.controller.runs.pools import PoolObservation, group_of
from evalplane.controller.settings import OperatorSettings
from evalplane.planning.plan import Plan, RunKey

log = logging.getLogger(__name__)

LOG_LINES = 2000
_LOG_SECONDS = {Role.SERVER: 0.5, Role.RUNNER: 10}
"""How long a Job is kept for the sake of its logs. A GPU does not wait for a slow node or store."""


class JobManager:
    def __init__(
        self, cluster: AsyncKubeClient, cache: ClusterCache, collector: Collector, settings: OperatorSettings
    ) -> None:
        self._cluster = cluster
        self._cache = cache
        self._collector = collector
        self._settings = settings
        self._pool_locks = WeakValueDictionary[RunKey, asyncio.Lock]()
        self._completed: set[str] = set()
        """The UIDs of warm servers' Jobs that are known to have their NetworkPolicy and their Secret."""

    async def create(
        self,
        plan: Plan,
        identity: ModelIdentity | None,
        orders: Sequence[JobRequest],
        *,
        has_secret: bool = False,
        has_policy: bool = False,
    ) -> None:
        settings = self._settings
        has_policy = has_policy or any(job.role == Role.SERVER for job in self._cache.jobs_of(plan.key))
        check(plan, settings)  # The settings may have changed since the run was planned.
        manifests = JobBuilder(plan, settings, *self._secrets(plan.key, group_of(plan)), self._ca_bundle())
        await self._ensure(SECRETS, manifests.secret(), made_before=has_secret)
        if settings.network_policies and any(order.role == Role.SERVER for order in orders):
            await self._ensure(NETWORK_POLICIES, manifests.network_policy(), made_before=has_policy)
        for order in orders:
            await self._create_job(manifests, order, identity)

    async def create_in_pool(
        self, plan: Plan, identity: ModelIdentity, pool: PoolObservation, orders: Sequence[JobRequest]
    ) -> None:
        """Make a warm server's Jobs and what they own. A quota with no room for that is met before GPUs are taken."""

        def builder(job: JobRequest | CachedJob) -> PoolJobBuilder:
            secrets = *self._secrets(pool.key, group_of(plan)), self._ca_bundle()
            return PoolJobBuilder(
                plan, self._settings, *secrets, pool=pool.key.uid, serial=job.serial, replica=job.slots[0]
            )

        # Its runs are looked at side by side, and a full quota would refuse one what another has just made.
        async with self._pool_locks.setdefault(pool.key, asyncio.Lock()):
            for job in pool.unstarted:
                await self._complete(builder(job), job, lacks_secret=self._is_seen_to_lack_secret(job))
            for order in orders:
                check(plan, self._settings)
                manifests = builder(order)
                await self._create_owned(manifests.network_policy(), manifests.secret(), dryRun="All")
                job = await self._create_job(manifests, order, identity)
                await self._complete(manifests, job, lacks_secret=True)

    async def _complete(self, builder: PoolJobBuilder, job: CachedJob, *, lacks_secret: bool) -> None:
        """Make what a warm server's Job owns. One that a quota leaves without goes, or it would wait with its GPUs.

        A full quota refuses even what exists, so a refusal alone does not show that.
        """
        if job.uid in self._completed:
            return
        try:
            if await self._create_owned(builder.network_policy_of(job), builder.secret_of(job)):
                self._completed = {uid for uid in self._completed if self._cache.jobs.get(uid)} | {job.uid}
        except ApiError as error:
            if not QuotaRefusal.parse(str(error)):
                raise
            if lacks_secret:
                await self.remove([job])
                raise

    def _is_seen_to_lack_secret(self, job: CachedJob) -> bool:
        pods = [pod for pod in self._cache.pods_of(job.key) if pod.job == job.uid]
        events = filter(None, (self._cache.last_warning(pod.uid) for pod in pods))
        troubles = [*(pod.trouble for pod in pods), *(event.trouble for event in events)]
        return any(trouble and trouble.reason == Reason.SECRET_NOT_FOUND for trouble in troubles)

    async def _create_owned(self, policy: Body, secret: Body, **params: str) -> bool:
        """The Secret comes last, since no pod starts without it. False if its name is taken."""
        if self._settings.network_policies:
            await self._cluster.create(NETWORK_POLICIES, policy, **params)
        return await self._cluster.create(SECRETS, secret, **params) is not None

    async def _ensure(self, kind: ResourceKind, body: Body, *, made_before: bool) -> None:
        """A full quota refuses even an object that exists, and the operator may not look whether it does."""
        try:
            await self._cluster.create(kind, body)
        except ApiError as error:
            if not (made_before and QuotaRefusal.parse(str(error))):
                raise

    def _secrets(self, key: RunKey, group: str | None) -> tuple[str, str]:
        """The token and the server key of a run or a pool. All in one group of pools have the same server key."""
        return self._collector.token(key), self._collector.server_key(key._replace(uid=group or key.uid))

    def _ca_bundle(self) -> str | None:
        return self._settings.ca_bundle_file.read_text() if self._settings.ca_bundle_file else None

    async def _create_job(self, builder: JobBuilder, order: JobRequest, identity: ModelIdentity | None) -> CachedJob:
        builder = dataclasses.replace(builder, authority=self._collector.authority)
        manifest = noted(builder.job(order, identity), self._collector)
        namespace, name = manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        # Strictly, or a misspelt field of an affinity would be dropped without a word.
        job = await self._cluster.create(JOBS, manifest, fieldValidation="Strict")
        job = job or await self._cluster.get(JOBS, namespace, name)
        if job:
            # The watch has yet to bring it, and until then the run would seem to lack it.
            self._cache.jobs.put(job)
        if job is None or (cached := self._cache.jobs.get(job["metadata"]["uid"])) is None:
            raise ApiError(409, f"the name {name} is taken by a Job that is not the run's")
        return cached

    async def read_log(self, pod: CachedPod, lines: int = LOG_LINES) -> str:
        text = await self._cluster.log(pod.key.namespace, pod.name, pod.container, lines) if pod.container else ""
        # A container that could not start has no log, only the runtime's message.
        text = text or (pod.exit.message if pod.exit else "")
        return redact(text, self._secrets(pod.key, pod.pool_group))

    async def delete(self, key: RunKey, jobs: Sequence[CachedJob]) -> None:
        await asyncio.gather(*(self._delete(key, role, [job for job in jobs if job.role == role]) for role in Role))

    async def remove(self, jobs: Sequence[CachedJob]) -> None:
        """Delete Jobs without keeping their logs."""
        for job in jobs:
            await self._cluster.delete(JOBS, job.key.namespace, job.name)
            self._cache.jobs.amend(job.uid, dataclasses.replace(job, deleting=True))

    async def delete_policy(self, run: CachedRun) -> None:
        if self._settings.network_policies and run.served:
            await self._cluster.delete(NETWORK_POLICIES, run.key.namespace, names.policy_name(run.name, run.key.uid))

    async def _delete(self, key: RunKey, role: Role, jobs: Sequence[CachedJob]) -> None:
        if not jobs:
            return
        saving = asyncio.create_task(self.save_logs(key, jobs))
        await asyncio.wait([saving], timeout=_LOG_SECONDS[role])
        try:
            await self.remove(jobs)
        finally:
            await saving

    async def save_logs(self, key: RunKey, jobs: Sequence[CachedJob]) -> None:
        """Keep the logs of a run's own Jobs, or of its warm server's, as the run's."""
        titles = {(job.uid, index): f"{job.role}-{slot}" for job in jobs for index, slot in enumerate(job.slots)}
        owners = {job.key for job in jobs}
        pods = [pod for owner in owners for pod in self._cache.pods_of(owner) if (pod.job, pod.index) in titles]
        logs: dict[str, str] = defaultdict(str)
        for pod, text in zip(pods, await asyncio.gather(*map(self.read_log, pods)), strict=True):
            if text:
                logs[titles[pod.job, pod.index]] += f"--- pod {pod.name} ---\n{text}"
        try:
            for title, text in logs.items():
                await asyncio.to_thread(self._collector.store.put_log, key, title, text)
        except Fault as fault:
            log.warning("The logs are lost: %s", fault.message, extra={"key": key})

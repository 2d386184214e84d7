"""Jobs that can no longer reach the collector are deleted, and their owners then make new ones.

A pod keeps the token, the server key and the authority that it started with. The answers so far are stored.
"""

import dataclasses
import logging
from contextlib import suppress

from evalplane.collector.service import Collector
from evalplane.controller import names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import JOBS, ApiError, AsyncKubeClient, Body
from evalplane.controller.observed import CachedJob
from evalplane.controller.work_queue import WorkQueue

log = logging.getLogger(__name__)


def noted(job: Body, collector: Collector) -> Body:
    """A Job's manifest, with a note of the key and the authority that it is given."""
    ids = {names.KEY_ID: collector.key_id, names.AUTHORITY_ID: collector.authority_id}
    annotations = job["metadata"]["annotations"] | {name: value for name, value in ids.items() if value}
    return job | {"metadata": job["metadata"] | {"annotations": annotations}}


class StaleJobs:
    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, collector: Collector, key_made: float) -> None:
        self._cluster = cluster
        self._cache = cache
        self._collector = collector
        self._key_made = key_made
        self._queue = WorkQueue[str]()
        self._plain: set[str] = set()

    async def start(self) -> None:
        """Call it before the collector is served, or a runner that it turned away would fail its run."""
        self._cache.jobs.listeners.append(self._notice)
        for job in list(self._cache.jobs):
            self._notice(job)
            with suppress(ApiError):  # The queue tries again, and reports it.
                await self._delete(job.uid)

    async def run(self) -> None:
        await self._queue.work(self._delete, 4)

    def trust(self, authority: str) -> None:
        """Give new pods this authority."""
        self._collector.authority = authority
        for job in self._cache.jobs:
            self._notice(job)

    def any_without_tls(self) -> bool:
        """A pod outlasts its deleted Job by the time that it takes to hand over its last answers."""
        jobs = self._cache.jobs
        self._plain |= {job.uid for job in jobs if job.authority_id is None}
        self._plain &= {job.uid for job in jobs if not job.ended} | {pod.job for pod in self._cache.pods}
        return bool(self._plain)

    def _notice(self, job: CachedJob) -> None:
        if self._change(job):
            self._queue.add(job.uid)

    def _change(self, job: CachedJob) -> str | None:
        """A Job of 0.2.0 names neither, so its age tells its key. With no authority, it calls the plain port."""
        if job.deleting or job.ended:
            return None
        if job.key_id != self._collector.key_id and (job.key_id or job.since < self._key_made):
            return "the signing key"
        return "the certificate authority" if job.authority_id not in (None, self._collector.authority_id) else None

    async def _delete(self, uid: str) -> None:
        if (job := self._cache.jobs.get(uid)) and (changed := self._change(job)):
            await self._cluster.delete(JOBS, job.key.namespace, job.name)
            self._cache.jobs.amend(uid, dataclasses.replace(job, deleting=True))
            log.info("The Job %s is replaced, since %s has changed.", job.name, changed, extra={"key": job.key})

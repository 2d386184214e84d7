"""How runs share the caps on runs, a namespace's GPUs and its ResourceQuotas."""

from collections.abc import Callable

from evalplane.collector.service import Collector
from evalplane.controller.cache import ClusterCache
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedRun
from evalplane.controller.runs.admission import RunAdmission
from evalplane.controller.runs.decide import RunDecision
from evalplane.controller.runs.gpu_line import GpuLine, gpus_held
from evalplane.controller.runs.quota_line import Lack, QuotaLine
from evalplane.controller.settings import OperatorSettings
from evalplane.planning.plan import RunKey
from evalplane.planning.state import is_waiting


class Capacity:
    """The three lines that a run can wait in, and what a run in one of them means for those in another."""

    def __init__(
        self, cache: ClusterCache, collector: Collector, settings: OperatorSettings, wake: Callable[[RunKey], None]
    ) -> None:
        self._cache = cache
        self._collector = collector
        self._wake = wake
        self.admission = RunAdmission(settings.max_concurrent_runs, wake, lambda of: settings.limits_of(of).runs)
        self.gpu_line = GpuLine(lambda namespace: gpus_held(namespace, cache.jobs, cache.pods), wake)
        self.quota_line = QuotaLine(wake)

    def needs_no_place(self, key: RunKey) -> bool:
        """A race's runs wait for each other, so one that kept its place meanwhile could keep the others out for ever.

        Short rounds share an endpoint or a server, and only the first of them takes a place.
        """
        if (live := self._collector.get(key)) is None or live.direction.up_to is None:
            return False
        has_server = any(job.role == Role.SERVER and not job.deleting for job in self._cache.jobs_of(key))
        return not has_server and (is_waiting(live.state) or (live.direction.stand_by and live.standing is not None))

    def is_admitted(self, key: RunKey) -> bool:
        live = self._collector.get(key)
        if live is None:
            return False
        return bool(live.plan.model.external) or self.needs_no_place(key) or self.admission.admits(key)

    def server_lacks_room(self, namespace: str, holding_gpus: bool) -> bool:
        """Whether a server waits for what an idle one may be holding."""
        lacks_gpus = self.gpu_line.is_waited_on(namespace) or self.quota_line.is_lacked(namespace, Lack.GPUS)
        return (holding_gpus and lacks_gpus) or self.quota_line.is_lacked(namespace, Lack.SERVER)

    def line_up_for_quota(self, entry: CachedRun, decision: RunDecision) -> None:
        """A run that waits for GPUs or a NetworkPolicy has no server yet, but its runners hold a part of the quota."""
        key = entry.key
        if self.quota_line.note(key, decision.lacks):
            for holder in {job.key for job in self._cache.jobs if job.key.namespace == key.namespace} - {key}:
                self._wake(holder)
        serverless = self.gpu_line.waiting(key.namespace) + self.quota_line.lacking(key.namespace, Lack.POLICY)
        if decision.short_of_quota:
            is_new = not self.quota_line.has(key)
            self.quota_line.join(key, entry.created, entry.name)
            for other in serverless if is_new else ():
                self._wake(other)
        elif decision.servers or key not in serverless or not self.quota_line.give_way(key, entry.name):
            self.quota_line.leave(key)

    def release(self, key: RunKey) -> None:
        """For a run that has ended."""
        self.admission.release(key)
        self.quota_line.leave(key)
        self.quota_line.note(key, ())
        self.gpu_line.leave(key)

"""What the operator knows of the cluster, from its watches and from the replies to its own writes."""

import dataclasses
import logging
from collections import deque
from collections.abc import Callable, Collection, Container, Hashable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from evalplane.api.base import RESTORING_ANNOTATION, Record
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.api.status import Failure
from evalplane.controller import kube_client
from evalplane.controller.events import EventTarget
from evalplane.controller.kube_client import ApiError, AsyncKubeClient, ResourceKind
from evalplane.controller.observed import (
    Body,
    CachedBenchmark,
    CachedJob,
    CachedPod,
    CachedRubric,
    CachedRun,
    CachedSlo,
    WarningEvent,
    read_run,
)
from evalplane.controller.suites.observed import CachedSuite, SuiteRun
from evalplane.planning.plan import RunKey

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Row(NamedTuple, Generic[T]):
    version: int
    namespace: str
    item: T


class ObjectIndex(Generic[T]):
    """Objects of one kind by UID, and in groups. News that is older than what it holds is ignored."""

    def __init__(self, read: Callable[[Body], T | None], group: Callable[[T], Hashable]) -> None:
        self._read = read
        self._group = group
        self._rows: dict[str, _Row[T]] = {}
        self._groups: dict[Hashable, dict[str, T]] = {}
        self._deleted: deque[str] = deque(maxlen=256)
        self.listeners: list[Callable[[T], None]] = []
        self.admits: Callable[[str], bool] = lambda _: True
        """Whether it takes new objects of a namespace."""

    def __iter__(self) -> Iterator[T]:
        return (row.item for row in self._rows.values())

    def get(self, uid: str) -> T | None:
        return row.item if (row := self._rows.get(uid)) else None

    def version(self, uid: str) -> int:
        return self._rows[uid].version

    def group(self, group: Hashable) -> dict[str, T]:
        return self._groups.get(group, {})

    def put(self, body: Body) -> None:
        metadata = body["metadata"]
        uid, version = metadata["uid"], int(metadata["resourceVersion"])
        if uid in self._deleted or (uid in self._rows and self._rows[uid].version >= version):
            return
        if uid not in self._rows and not self.admits(metadata["namespace"]):
            return
        try:
            item = self._read(body)
        except (LookupError, ValueError, TypeError) as error:
            log.warning("Ignoring %s/%s, which is malformed: %r", metadata["namespace"], metadata["name"], type(error))
            item = None
        if item is None:
            self._remove(uid)
        else:
            self._set(uid, _Row(version, metadata["namespace"], item))

    def amend(self, uid: str, item: T) -> None:
        if row := self._rows.get(uid):
            self._set(uid, _Row(row.version, row.namespace, item))

    def delete(self, uid: str) -> None:
        self._deleted.append(uid)
        self._remove(uid)

    def drop(self, namespace: str) -> None:
        """Forget a namespace's objects, unless it still admits them. Unlike deleted ones, they may come back."""
        if not self.admits(namespace):
            for uid in [uid for uid, row in self._rows.items() if row.namespace == namespace]:
                self._remove(uid)

    def keep_only(self, uids: Collection[str], namespace: str | None, version: int) -> None:
        """Forget what a list, made at `version`, shows to have been deleted while no watch was open."""
        for uid, row in list(self._rows.items()):
            if uid not in uids and row.version <= version and namespace in (None, row.namespace):
                self.delete(uid)

    def _set(self, uid: str, row: _Row[T]) -> None:
        before = self.get(uid)
        if before is not None and self._group(before) != self._group(row.item):
            self._remove(uid)
        self._rows[uid] = row
        self._groups.setdefault(self._group(row.item), {})[uid] = row.item
        if row.item != before:
            self._announce(row.item)

    def _remove(self, uid: str) -> None:
        if row := self._rows.pop(uid, None):
            group = self._group(row.item)
            del self._groups[group][uid]
            if not self._groups[group]:
                del self._groups[group]
            self._announce(row.item)

    def _announce(self, item: T) -> None:
        for listener in self.listeners:
            listener(item)


class ClusterCache:
    def __init__(self, on_run: Callable[[EvalRun], None]) -> None:
        """`on_run` sees each version of each valid run, finished ones included, before it is cut down."""
        self._on_run = on_run
        self._restored: dict[RunKey, str] = {}
        """The UID that each restored run has now."""
        self.runs: ObjectIndex[CachedRun] = ObjectIndex(self._read_run, lambda run: (run.key.namespace, run.name))
        self.suites: ObjectIndex[CachedSuite] = ObjectIndex(self._read_suite, lambda suite: suite.namespace)
        self.slos: ObjectIndex[CachedSlo] = ObjectIndex(CachedSlo.of, lambda slo: slo.namespace)
        self.benchmarks: ObjectIndex[CachedBenchmark] = ObjectIndex(
            CachedBenchmark.of, lambda benchmark: benchmark.namespace
        )
        self.rubrics: ObjectIndex[CachedRubric] = ObjectIndex(CachedRubric.of, lambda rubric: rubric.namespace)
        self.jobs: ObjectIndex[CachedJob] = ObjectIndex(self._read_job, lambda job: job.key)
        self.pods: ObjectIndex[CachedPod] = ObjectIndex(self._read_pod, lambda pod: pod.key)
        self.complaints: ObjectIndex[WarningEvent] = ObjectIndex(WarningEvent.of, lambda event: event.subject)
        self.tables: dict[ResourceKind, ObjectIndex[Any]] = {
            kube_client.RUNS: self.runs,
            kube_client.SUITES: self.suites,
            kube_client.SLOS: self.slos,
            kube_client.BENCHMARKS: self.benchmarks,
            kube_client.RUBRICS: self.rubrics,
            kube_client.JOBS: self.jobs,
            kube_client.PODS: self.pods,
            kube_client.EVENTS: self.complaints,
        }

    def limit_to(self, namespaces: Container[str], home: str) -> None:
        """Take only the objects of these namespaces, which may change, and the definitions that all of them share."""
        for table in self.tables.values():
            table.admits = namespaces.__contains__
        self.benchmarks.admits = self.rubrics.admits = lambda namespace: namespace == home or namespace in namespaces

    def handles(self, namespace: str) -> bool:
        """If not, a run that the cache lacks may still exist."""
        return self.runs.admits(namespace)

    async def write_status(
        self, cluster: AsyncKubeClient, resource: ResourceKind, target: EventTarget, version: int, status: Record
    ) -> bool:
        """Say whether it was written. If not, the object has changed or gone since `version`; the watch will tell."""
        place = resource, target.namespace, target.name, version
        try:
            self.tables[resource].put(await cluster.replace_field(*place, "status", status.document()))
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        return True

    def run(self, key: RunKey) -> CachedRun | None:
        """The run, unless it is deleted. Anyone can label a Job with a UID, so the namespace must match too."""
        run = self.runs.get(self._restored.get(key, key.uid))
        return run if run and run.key == key and not run.deleting else None

    def rubrics_in(self, *namespaces: str | None) -> dict[str, RubricSpec | Failure]:
        """One in a later namespace takes the place of one in an earlier."""
        return {each.name: each.spec for namespace in namespaces for each in self.rubrics.group(namespace).values()}

    def unfinished(self) -> set[RunKey]:
        return {run.key for run in self.runs if run.whole}

    def in_use(self) -> set[RunKey]:
        """The runs that the store must keep: those that may yet go on, and those that a sweep picks its best from."""
        found = ((suite.namespace, each.uid) for suite in self.suites for each in suite.status.checkpoints or ())
        return self.unfinished() | {RunKey(namespace, uid) for namespace, uid in found if uid}

    def valid_slos(self) -> list[EvalSLO]:
        return [whole for slo in self.slos if (whole := slo.whole)]

    def members_of(self, suite: CachedSuite) -> list[SuiteRun]:
        nearby = (run.member for run in self.runs if run.key.namespace == suite.namespace and not run.deleting)
        return [member for member in nearby if member and member.suite == suite.uid]

    def jobs_of(self, key: RunKey) -> list[CachedJob]:
        return list(self.jobs.group(key).values())

    def pods_of(self, key: RunKey) -> list[CachedPod]:
        return sorted(self.pods.group(key).values(), key=lambda pod: (pod.created, pod.name))

    def last_warning(self, uid: str) -> WarningEvent | None:
        return max(self.complaints.group(uid).values(), key=lambda event: event.last, default=None)

    def _read_suite(self, body: Body) -> CachedSuite | None:
        return None if _is_being_restored(body, self.suites) else CachedSuite.of(body)

    def _read_run(self, body: Body) -> CachedRun | None:
        if _is_being_restored(body, self.runs):
            return None
        found, invalid = read_run(body)
        if (run := found.original()) is not found:
            self._restored[RunKey.of(run)] = body["metadata"]["uid"]
        if invalid is None:
            self._on_run(run)
        return CachedRun.of(body, run, invalid)

    def _read_job(self, body: Body) -> CachedJob:
        job, before = CachedJob.of(body), self.jobs.get(body["metadata"]["uid"])
        # The watch may yet bring versions from before the operator deleted it.
        return dataclasses.replace(job, deleting=True) if before and before.deleting else job

    def _read_pod(self, body: Body) -> CachedPod:
        pod, before = CachedPod.of(body), self.pods.get(body["metadata"]["uid"])
        return dataclasses.replace(pod, was_ready=True) if before and before.was_ready else pod


def _is_being_restored(body: Body, table: ObjectIndex[Any]) -> bool:
    """The annotation does nothing to an object that the operator has already taken up."""
    metadata = body["metadata"]
    return RESTORING_ANNOTATION in metadata.get("annotations", {}) and table.get(metadata["uid"]) is None

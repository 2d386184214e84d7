"""Keeping a pod that lists each sweep's checkpoints, and what it last reported."""

import time
from collections.abc import Callable

from evalplane.api.checkpoints import CheckpointsSpec
from evalplane.api.errors import InputError, Reason
from evalplane.api.model import Credentials, WeightsSource
from evalplane.api.pod import Pods, PodSettings
from evalplane.api.redaction import redact
from evalplane.api.status import Failure
from evalplane.api.suite import EvalSuiteSpec
from evalplane.collector.task_client import CheckpointListing
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob
from evalplane.controller.runs.checks import check_pod
from evalplane.controller.runs.waits import Wait
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.suites.decision import ListerObservation
from evalplane.controller.suites.observed import CachedSuite
from evalplane.controller.task_jobs import TaskJobs, TaskRequest
from evalplane.planning.plan import RunKey
from evalplane.serving import lister

RETRY_SECONDS = 10
"""For a Job that was refused, or whose pod failed."""


class CheckpointListers:
    """A restart loses the listings. The pods send them again, and a pod that has ended is replaced."""

    def __init__(self, cache: ClusterCache, wake: Callable[[str], None]) -> None:
        self._cache = cache
        self._wake = wake
        self._seen: dict[str, ListerObservation] = {}

    def wanted(self, suite: RunKey, search: str) -> CheckpointsSpec | None:
        found = self._cache.suites.get(suite.uid)
        if not (found and found.namespace == suite.namespace and isinstance(found.spec, EvalSuiteSpec)):
            return None
        # After an edit, the status names the old search for a moment.
        is_current = found.status.observed_generation == found.generation and found.status.search == search
        return found.spec.checkpoints if is_current else None

    def receive(self, suite: RunKey, search: str, listing: CheckpointListing) -> None:
        self._note(suite.uid, ListerObservation(search, listing))

    def observe(self, suite: CachedSuite) -> ListerObservation | None:
        return self._seen.get(suite.uid)

    def forget(self, uid: str) -> None:
        self._seen.pop(uid, None)

    async def keep(self, tasks: TaskJobs, suite: CachedSuite, search: str | None) -> float | None:
        """Have one Job for a search, and none for any other. Returns when to look again."""
        jobs = tasks.of(RunKey(suite.namespace, suite.uid), Role.LISTER)
        for job in (job for slot, job in jobs.items() if slot != search):
            await tasks.delete(job)
        if search is None:
            self.forget(suite.uid)
            return None
        if search in jobs:
            return await self._tend(tasks, suite, search, jobs[search])
        try:
            if refusal := await tasks.create(_request(suite, search, tasks.settings)):
                self._meet(suite, search, Wait(Reason.POD_REFUSED, refusal, None))
        except InputError as error:
            self._note(suite.uid, ListerObservation(search, CheckpointListing(failure=Failure.of(error))))
            return None
        return time.time() + RETRY_SECONDS

    async def _tend(self, tasks: TaskJobs, suite: CachedSuite, search: str, job: CachedJob) -> float | None:
        pods = tasks.pods(job)
        crash = next((pod.exit for pod in pods if pod.crashed and pod.exit and pod.exit.code), None)
        if crash:
            how = "was OOMKilled." if crash.out_of_memory else f"failed: {redact(crash.message).strip()[-500:]}"
            self._meet(suite, search, Wait(Reason.RUNNER_CRASHED, f"The lister's pod {how}", None))
            if time.time() < crash.at + RETRY_SECONDS:
                return crash.at + RETRY_SECONDS
        if crash or (job.spent and not any(pod.alive for pod in pods)):
            await tasks.delete(job)
        elif obstacle := tasks.obstacle(job):
            self._meet(suite, search, obstacle)
        return None

    def _meet(self, suite: CachedSuite, search: str, obstacle: Wait) -> None:
        """It stands until a listing arrives, and its clock runs from the first of several in a row."""
        before = self._seen.get(suite.uid)
        since = before.obstacle.since if before and before.search == search and before.obstacle else time.time()
        self._note(suite.uid, ListerObservation(search, obstacle=obstacle._replace(since=since)))

    def _note(self, uid: str, seen: ListerObservation) -> None:
        if self._seen.get(uid) != seen:
            self._seen[uid] = seen
            self._wake(uid)


def _request(suite: CachedSuite, search: str, settings: OperatorSettings) -> TaskRequest:
    """It reads as the servers do, but is placed as the runners are, so that it keeps no GPU node alive."""
    assert isinstance(suite.spec, EvalSuiteSpec)
    assert suite.spec.checkpoints is not None
    spec, pods = suite.spec.checkpoints, suite.spec.template.pods or Pods()
    server = pods.server or PodSettings()
    check_pod("spec.template.pods.server", server, settings)
    access = {"env": server.env, "service_account_name": server.service_account_name}
    return TaskRequest(
        owner=EventTarget("EvalSuite", suite.namespace, suite.name, suite.uid),
        role=Role.LISTER,
        slot=search,
        module=lister.__name__,
        image=settings.images.operator,
        pod=(pods.runner or PodSettings()).model_copy(update=access | {"resources": None, "model_cache": None}),
        job_spec={"backoffLimit": 0},
        whole_secrets=_bucket_secrets(spec),
        claims={claim: str(path) for claim, path in lister.claims(spec).items()},
    )


def _bucket_secrets(spec: CheckpointsSpec) -> list[str]:
    reference = spec.shared.credentials_ref
    if not (reference and any(WeightsSource.parse(source).scheme == "s3" for source in spec.sources)):
        return []
    if (credentials := Credentials.parse(reference)).kind == "env":
        raise InputError(
            "spec.checkpoints.model.credentialsRef: env: is for a laptop. Put the AWS_ variables in a Secret, and "
            "write secret:name."
        )
    return [] if credentials.key else [credentials.name]

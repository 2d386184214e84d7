"""The Jobs that do what the operator may not, with a namespace's own volumes and Secrets: listing and exporting."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evalplane.api.base import API_VERSION, SUITE_LABEL
from evalplane.api.errors import Reason
from evalplane.api.pod import PodSettings
from evalplane.api.redaction import redact
from evalplane.collector.service import Collector
from evalplane.collector.task_routes import task_token
from evalplane.controller import names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.events import EventTarget
from evalplane.controller.kube_client import JOBS, SECRETS, ApiError, AsyncKubeClient, Body
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod
from evalplane.controller.rotation import noted
from evalplane.controller.runs import waits
from evalplane.controller.runs.pod_spec import PodSpec, from_secret
from evalplane.controller.runs.slots import Slot
from evalplane.controller.runs.waits import Wait
from evalplane.controller.settings import OperatorSettings
from evalplane.planning import environment
from evalplane.planning.plan import RunKey
from evalplane.serving import launch

GRACE_SECONDS = 1


@dataclass(frozen=True)
class TaskRequest:
    owner: EventTarget
    role: Role
    slot: str
    """Tells the Job from the owner's others, and is the program's one argument."""
    module: str
    image: str
    pod: PodSettings
    job_spec: Body
    env: Body = field(default_factory=dict)
    whole_secrets: Sequence[str] = ()
    claims: Mapping[str, str] = field(default_factory=dict)
    """Each with the path at which it is mounted."""


class _TaskSlot(Slot):
    @property
    def title(self) -> str:
        return f"The {self.role}'s pod"


class TaskJobs:
    def __init__(
        self, cluster: AsyncKubeClient, cache: ClusterCache, collector: Collector, settings: OperatorSettings
    ) -> None:
        self._cluster = cluster
        self._cache = cache
        self._collector = collector
        self.settings = settings
        self.store = collector.store

    def follow(self, role: Role, wake: Callable[[RunKey], None]) -> None:
        """Call `wake` with the owner of each Job of a role, now and whenever there is news of it or its pods."""
        cache = self._cache

        def on_job(job: CachedJob | None) -> None:
            if job and job.role == role:
                wake(job.key)

        def on_subject(uid: str) -> None:
            on_job(cache.jobs.get(pod.job if (pod := cache.pods.get(uid)) else uid))

        for job in cache.jobs:
            on_job(job)
        cache.jobs.listeners.append(on_job)
        cache.pods.listeners.append(lambda pod: on_job(cache.jobs.get(pod.job)))
        cache.complaints.listeners.append(lambda event: on_subject(event.subject))

    def of(self, owner: RunKey, role: Role) -> dict[str, CachedJob]:
        """By slot."""
        return {job.slots[0]: job for job in self._cache.jobs_of(owner) if job.role == role and not job.deleting}

    def pods(self, job: CachedJob) -> list[CachedPod]:
        """Oldest first."""
        return [pod for pod in self._cache.pods_of(job.key) if pod.job == job.uid]

    def obstacle(self, job: CachedJob) -> Wait | None:
        """What keeps the Job's pod from starting, if more than time does."""
        pod = next((pod for pod in self.pods(job) if pod.alive), None)
        warnings = map(self._cache.last_warning, [job.uid, *([pod.uid] if pod else [])])
        troubles = {event.subject: event.trouble for event in warnings if event}
        found = waits.for_servers([_TaskSlot(job.role, job.slots[0], job, pod)], troubles)
        return next((wait for wait in found if wait.reason != Reason.STARTING), None)

    async def create(self, task: TaskRequest) -> str | None:
        """Returns why the cluster refused."""
        secret = self._secret(task)
        try:
            await self._cluster.create(SECRETS, secret)
            # With a name that is taken, the watch has yet to bring the Job, or to say that the last one has gone.
            if created := await self._cluster.create(JOBS, noted(self._job(task, secret), self._collector)):
                self._cache.jobs.put(created)
        except ApiError as error:
            if error.passing:
                raise
            return redact(f"The cluster refuses the {task.role}'s Job: {error}")[:1000]
        return None

    async def delete(self, job: CachedJob) -> None:
        await self._cluster.delete(JOBS, job.key.namespace, job.name)
        self._cache.jobs.amend(job.uid, dataclasses.replace(job, deleting=True))

    def _secret(self, task: TaskRequest) -> Body:
        data = {"token": task_token(self._collector, task.role, RunKey(task.owner.namespace, task.owner.uid))}
        if bundle := self.settings.ca_bundle_file:
            data["ca.crt"] = bundle.read_text()
        # The operator can make Secrets but not read or change them, so other content needs another name.
        metadata = _metadata(task, "keys", data)
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "stringData": data}

    def _job(self, task: TaskRequest, secret: Body) -> Body:
        settings, keys = self.settings, secret["metadata"]["name"]
        pod = PodSpec(task.pod, settings)
        pod.mount_empty("/tmp")
        if "ca.crt" in secret["stringData"]:
            pod.trust(keys)
        for claim, path in task.claims.items():
            pod.mount_claim(claim, path)
        link: Body = {environment.RUN_TOKEN: from_secret(keys, "token")}
        link |= environment.collector(settings.collector_url, self._collector.authority)
        container = pod.container(task.role, task.image, settings.resources.runner) | {
            "command": ["python", "-m", task.module, task.slot],
            "env": pod.env({"HOME": "/tmp"}, link | task.env),
            "envFrom": [{"secretRef": {"name": name}} for name in task.whole_secrets],
        }
        # As the servers' user, so that what is listed can be served.
        body = pod.body([container], user=launch.USER, group=launch.GROUP, grace=GRACE_SECONDS)
        metadata = _metadata(task, task.slot)
        template = {"metadata": pod.metadata(metadata["labels"], {}), "spec": body}
        metadata |= pod.metadata(metadata["labels"], {names.SLOTS: task.slot, names.SERIAL: "0"})
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": metadata,
            "spec": task.job_spec | {"template": template},
        }


def _metadata(task: TaskRequest, *identity: object) -> Body:
    owner = task.owner
    reference = {"apiVersion": API_VERSION, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    name_label = SUITE_LABEL if owner.kind == "EvalSuite" else names.RUN
    return {
        "name": names.child_name(owner.name, owner.uid, task.role, *identity),
        "namespace": owner.namespace,
        "labels": {
            names.MANAGED_BY: names.MANAGER,
            names.COMPONENT: task.role.value,
            names.RUN_UID: owner.uid,
            name_label: names.label_value(owner.name),
        },
        "ownerReferences": [reference | {"controller": True}],
    }

"""The objects of a warm server, made from the plan of any run that uses it.

Its Jobs outlive each run, so they have no owner. Each owns its Secret and its NetworkPolicy, which go with it.
"""

from dataclasses import dataclass

from evalplane.api.base import seconds
from evalplane.api.status import ModelIdentity
from evalplane.controller import names
from evalplane.controller.kube_client import Body
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob
from evalplane.controller.runs.job_builder import BACKSTOP_SECONDS, POD_IP, JobBuilder, JobRequest
from evalplane.controller.runs.pod_spec import PodSpec
from evalplane.planning import environment
from evalplane.serving import launch, pool_pod, sharing


@dataclass(frozen=True, kw_only=True)
class PoolJobBuilder(JobBuilder):
    pool: str
    serial: int
    replica: str = "0"
    """With the serial, it tells which of the pool's Jobs this describes."""

    def job(self, order: JobRequest, identity: ModelIdentity | None) -> Body:
        job = super().job(order, identity)
        job["metadata"]["annotations"][names.IDLE_SECONDS] = str(seconds(self.plan.model.serving.idle_timeout))
        job["spec"]["activeDeadlineSeconds"] = BACKSTOP_SECONDS  # One run's deadline is not the others'.
        return job

    def secret_of(self, job: CachedJob) -> Body:
        return _owned_by(job, self.secret())

    def network_policy_of(self, job: CachedJob) -> Body:
        """Named by the Job's UID: that of an earlier Job of the same name may be about to be collected."""
        policy = self.network_policy()
        policy["metadata"]["name"] = names.policy_name("pool", job.uid)
        return _owned_by(job, policy)

    @property
    def _labels(self) -> dict[str, str]:
        return {names.MANAGED_BY: names.MANAGER, names.RUN_UID: self.pool, **self._runners}

    @property
    def _runners(self) -> dict[str, str]:
        return {names.POOL_GROUP: super()._labels[names.POOL_GROUP]}

    @property
    def _secret_name(self) -> str:
        return self._name("keys", self.replica, self.serial)

    def _name(self, part: str, *identity: object) -> str:
        return names.child_name("pool", self.pool, part, *identity)

    def _metadata(self, name: str) -> Body:
        return super()._metadata(name) | {"ownerReferences": []}

    def _launch(self, identity: ModelIdentity) -> launch.ServerCommand:
        own = self._own(Role.SERVER)
        variables = self.settings.env | {variable.name: variable.value for variable in own.env or []}
        command = sharing.adapter_server(self.plan, identity, room=None)
        return sharing.guarded(command, launch.POD, variables.get("PYTHONPATH"))

    def _env(self, pod: PodSpec, defaults: Body, fixed: Body) -> list[Body]:
        """A PYTHONPATH from `_launch` already holds the run's own."""
        path = {name: value for name, value in defaults.items() if name == "PYTHONPATH"}
        return super()._env(pod, defaults, fixed | path)

    def _server(self, identity: ModelIdentity) -> Body:
        body = super()._server(identity)
        (prepare,) = body["initContainers"]
        replica = {"name": environment.REPLICA, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
        key = {"name": environment.SERVER_KEY, "valueFrom": self._own_secret("server-key")}
        address = {"name": environment.POD_IP, "valueFrom": POD_IP}
        prepare |= {"command": pool_pod.PREPARE_BASE, "env": [*prepare["env"], replica]}
        # A sidecar's requests add to the server's, so it must not get the server's own.
        small = self.settings.resources.runner.document()
        loader = prepare | {"name": names.ADAPTERS_CONTAINER, "restartPolicy": "Always", "resources": small}
        loader |= {"command": pool_pod.LOAD_ADAPTERS, "env": [*prepare["env"], key, address]}
        return body | {"initContainers": [prepare, loader]}


def _owned_by(job: CachedJob, child: Body) -> Body:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job.name, "uid": job.uid}
    return child | {"metadata": child["metadata"] | {"ownerReferences": [owner]}}

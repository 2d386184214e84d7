"""The objects that carry out a plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evalplane.api.base import API_VERSION, seconds
from evalplane.api.model import Credentials
from evalplane.api.pod import Pods, PodSettings, Resources
from evalplane.api.status import ModelIdentity
from evalplane.controller import names
from evalplane.controller.kube_client import Body
from evalplane.controller.names import Role
from evalplane.controller.runs.pod_spec import PodSpec, from_secret
from evalplane.controller.runs.pools import group_of
from evalplane.controller.settings import OperatorSettings
from evalplane.planning import environment
from evalplane.planning.plan import Plan
from evalplane.serving import launch

RUNNER_USER = 65532
RUNNER_GRACE_SECONDS = 20
"""Time to hand the last answers to the collector."""
SERVER_GRACE_SECONDS = 1
"""A server has nothing to save, and holds a GPU."""
BACKSTOP_SECONDS = 24 * 3600
"""The longest that a GPU Job outlives a dead operator. A living one replaces the Job."""

SERVER_REQUESTS = {"cpu": "100m", "memory": "512Mi"}
"""Less than any server uses. A pod with none is refused by most quotas, and is the first that a node evicts."""
POD_IP = {"fieldRef": {"fieldPath": "status.podIP"}}

_INPUTS, _DATA_MIRROR = Path("/inputs"), "/data"


class JobRequest(NamedTuple):
    """A Job to make."""

    role: Role
    slots: tuple[str, ...]
    serial: int


@dataclass(frozen=True)
class JobBuilder:
    plan: Plan
    settings: OperatorSettings
    token: str
    server_key: str
    ca_bundle: str | None = None
    authority: str | None = None
    """The collector's, with TLS."""

    @property
    def _labels(self) -> dict[str, str]:
        group = group_of(self.plan)
        return names.labels(self.plan) | ({names.POOL_GROUP: group} if group else {})

    @property
    def _runners(self) -> dict[str, str]:
        """The labels of those that may ask the servers."""
        return {names.RUN_UID: self.plan.uid}

    @property
    def _queue(self) -> str | None:
        return self.plan.spec.queue or self.settings.default_queue

    @property
    def _secret_name(self) -> str:
        # The operator can make Secrets but not read or change them, so other content needs another name.
        return self._name("keys", self.token, self.ca_bundle)

    def secret(self) -> Body:
        data = {"token": self.token, "server-key": self.server_key}
        data |= {"ca.crt": self.ca_bundle} if self.ca_bundle else {}
        metadata = self._metadata(self._secret_name)
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "stringData": data}

    def network_policy(self) -> Body:
        def pods(role: Role, labels: Mapping[str, str]) -> Body:
            return {"podSelector": {"matchLabels": {**labels, names.COMPONENT: role}}}

        servers = pods(Role.SERVER, {names.RUN_UID: self._labels[names.RUN_UID]})
        ingress = [{"from": [pods(Role.RUNNER, self._runners)], "ports": [{"port": launch.PORT, "protocol": "TCP"}]}]
        return {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": self._metadata(names.policy_name(self.plan.name, self.plan.uid)),
            "spec": servers | {"policyTypes": ["Ingress"], "ingress": ingress},
        }

    def job(self, order: JobRequest, identity: ModelIdentity | None) -> Body:
        """A Job starts each pod once. Only the operator can tell whether one that has ended deserves another."""
        labels, pod = self._labels | {names.COMPONENT: order.role.value}, self._pod(order.role)
        if order.role == Role.RUNNER:
            part = order.slots[0]
            labels[names.BENCHMARK] = names.label_value(part)
            spec = {"backoffLimit": 0, "template": {"metadata": pod.metadata(labels, {}), "spec": self._runner(part)}}
        else:
            assert identity is not None  # A runner settles it before it asks.
            part, deadline = names.server_part(order.slots[0]), self.plan.spec.deadline
            metadata = pod.metadata(labels, {names.GPUS: str(self.plan.model.gpus)})
            spec = {
                "completionMode": "Indexed",
                "completions": len(order.slots),
                "parallelism": len(order.slots),
                "backoffLimitPerIndex": 0,
                "activeDeadlineSeconds": min(seconds(deadline), BACKSTOP_SECONDS) if deadline else BACKSTOP_SECONDS,
                "template": {"metadata": metadata, "spec": self._server(identity)},
            }
            if self._queue:
                labels = labels | {names.KUEUE_QUEUE: self._queue}
        name = self._name(part, order.role, order.serial)
        annotations = {names.SLOTS: ",".join(order.slots), names.SERIAL: str(order.serial)}
        metadata = self._metadata(name) | pod.metadata(labels, annotations)
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}

    def _name(self, part: str, *identity: object) -> str:
        return names.child_name(self.plan.name, self.plan.uid, part, *identity)

    def _own_secret(self, key: str) -> Body:
        return from_secret(self._secret_name, key)

    def _metadata(self, name: str) -> Body:
        plan = self.plan
        owner = {"apiVersion": API_VERSION, "kind": "EvalRun", "name": plan.name, "uid": plan.uid, "controller": True}
        return {"name": name, "namespace": plan.namespace, "labels": self._labels, "ownerReferences": [owner]}

    def _runner(self, benchmark: str) -> Body:
        plan, own = self.plan, self._own(Role.RUNNER)
        spec, pod = plan.benchmark(benchmark).spec, self._pod(Role.RUNNER)
        defaults = {"HOME": "/tmp"}
        fixed = self._link() | {environment.INPUTS: str(_INPUTS)}
        if plan.model.source:
            fixed[environment.SERVER_KEY] = self._own_secret("server-key")
        for variable, _, secret in environment.runner_credentials(plan, benchmark):
            fixed[variable] = from_secret(secret.name, secret.key or "")
        if own.model_cache:
            pod.mount_claim(own.model_cache, str(launch.POD.cache), writable=True)
            defaults |= dict.fromkeys(("HF_HOME", "XDG_CACHE_HOME"), str(launch.POD.cache))
        if mirror := self.settings.data_mirror:
            pod.mount_claim(mirror.claim, _DATA_MIRROR, sub_path=mirror.sub_path)
            fixed[environment.DATA_DIR] = _DATA_MIRROR
        for source in filter(None, (spec.data, plan.model_file)):
            path = str(environment.mount_point(_INPUTS, source))
            if source.config_map:
                pod.mount({"configMap": {"name": source.config_map.name}}, path)
            elif source.pvc:
                pod.mount_claim(source.pvc.name, path)
        image = spec.image or self.settings.images.runners[spec.runner]
        runner = pod.container(Role.RUNNER, image, self.settings.resources.runner)
        runner |= {"command": ["python", "-m", "evalplane.runners"], "args": [benchmark]}
        runner["env"] = self._env(pod, defaults, fixed)
        body = pod.body([runner], user=RUNNER_USER, group=RUNNER_USER, grace=RUNNER_GRACE_SECONDS)
        if not plan.spec.stored_only and (needs := self._server_needs()):
            # The kubelet starts this only once they exist. A server's pod would hold its GPUs while it waited for them.
            gate = pod.container(names.PREPARE_CONTAINER, self.settings.images.operator, self.settings.resources.runner)
            body["initContainers"] = [gate | needs | {"command": ["python", "-c", "pass"], "volumeMounts": []}]
        return body

    def _server_needs(self) -> Body:
        """The Secrets and ConfigMaps that only the servers read, under names that mean nothing to a process."""
        own = self._own(Role.SERVER)
        sources = [variable.value_from.document() for variable in own.env or [] if variable.value_from]
        needs = {
            "env": [{"name": f"NEEDED_{index}", "valueFrom": source} for index, source in enumerate(sources)],
            "envFrom": [source | {"prefix": "NEEDED_"} for source in self._whole_secret()],
        }
        return {field: value for field, value in needs.items() if value and self.plan.model.source}

    def _whole_secret(self) -> list[Body]:
        reference = self.plan.model.credentials_ref
        if reference and (credentials := Credentials.parse(reference)).key is None:
            return [{"secretRef": {"name": credentials.name}}]
        return []

    def _launch(self, identity: ModelIdentity) -> launch.ServerCommand:
        return launch.launch(self.plan, identity)

    def _server(self, identity: ModelIdentity) -> Body:
        model, own = self.plan.model, self._own(Role.SERVER)
        start, pod, resources = self._launch(identity), self._pod(Role.SERVER), self._server_resources()
        pod.mount_empty(str(launch.POD.scratch))
        if own.model_cache:
            pod.mount_claim(own.model_cache, str(launch.POD.cache), writable=True)
        else:
            pod.mount_empty(str(launch.POD.cache))
        for claim, path in launch.claims(model).items():
            pod.mount_claim(claim, path)
        prepare = pod.container(names.PREPARE_CONTAINER, self.settings.images.operator, resources)
        prepare |= {"command": launch.PREPARE, "env": self._env(pod, launch.PREPARE_ENV, self._link())}

        pod.mount_empty("/dev/shm", medium="Memory", sizeLimit=launch.shared_memory(model))
        keys = dict.fromkeys(start.key_variables, self._own_secret("server-key"))
        server = pod.container(Role.SERVER, self.plan.engine or "", resources, gpus=model.gpus)
        variables = {environment.POD_IP: POD_IP} | start.env  # A variable can refer only to those before it.
        server |= {"args": start.args, "env": self._env(pod, variables, keys | self._credential(start.token_variables))}
        server |= {"ports": [{"name": "http", "containerPort": launch.PORT}]} | self._probes()
        server |= {"command": start.command} if start.command else {}
        # Servers compile kernels and keep caches in places of their own.
        server["securityContext"]["readOnlyRootFilesystem"] = False
        if whole := self._whole_secret():
            prepare["envFrom"] = server["envFrom"] = whole

        body = pod.body([server], user=launch.USER, group=launch.GROUP, grace=SERVER_GRACE_SECONDS)
        if model.gpus:
            gpu_nodes = {"key": self.settings.gpu_resource, "operator": "Exists", "effect": "NoSchedule"}
            body["tolerations"] = [*body.get("tolerations", []), gpu_nodes]
        return body | {"initContainers": [prepare]}

    def _server_resources(self) -> Resources:
        """Kueue admits no Job that asks for something that its queue does not cover, and many cover only GPUs."""
        given = self.settings.resources.server
        named = {*(given.requests or {}), *(given.limits or {})}
        least = {name: amount for name, amount in SERVER_REQUESTS.items() if name not in named and not self._queue}
        return given.model_copy(update={"requests": least | (given.requests or {})})

    def _probes(self) -> Body:
        serving = self.plan.model.serving
        probe = {"httpGet": {"path": serving.health_path, "port": launch.PORT}, "timeoutSeconds": 10}
        # The operator enforces the load timeout, and shows the log. This only covers its absence.
        patience = min(seconds(serving.load_timeout) + 60, BACKSTOP_SECONDS)
        return {
            "startupProbe": probe | {"periodSeconds": 1, "failureThreshold": patience},
            "readinessProbe": probe | {"periodSeconds": 5, "failureThreshold": 3},
            "livenessProbe": probe | {"periodSeconds": 10, "failureThreshold": 12},
        }

    def _own(self, role: Role) -> PodSettings:
        pods = self.plan.spec.pods or Pods()
        return (pods.server if role == Role.SERVER else pods.runner) or PodSettings()

    def _pod(self, role: Role) -> PodSpec:
        pod = PodSpec(self._own(role), self.settings, role)
        pod.mount_empty("/tmp")
        if self.ca_bundle:
            pod.trust(self._secret_name)
        return pod

    def _link(self) -> Body:
        return self._credential([environment.MODEL_CREDENTIAL]) | {
            **environment.collector(self.settings.collector_url, self.authority),
            environment.RUN_TOKEN: self._own_secret("token"),
            environment.TERMINATION_LOG: "/dev/termination-log",
        }

    def _credential(self, variables: Iterable[str]) -> Body:
        reference = self.plan.credentials_ref
        if reference and (credentials := Credentials.parse(reference)).key:
            return dict.fromkeys(variables, from_secret(credentials.name, credentials.key))
        return {}

    def _env(self, pod: PodSpec, defaults: Body, fixed: Body) -> list[Body]:
        return pod.env(defaults, fixed)

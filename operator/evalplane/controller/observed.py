"""The little that the operator keeps of each object it watches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self

from evalplane.api.base import BUILT_IN_LABEL, ObjectMeta
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Reason
from evalplane.api.model import ModelSpec
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import EvalRun, EvalRunSpec
from evalplane.api.slo import EvalSLO, EvalSLOSpec, EvalSLOStatus
from evalplane.api.status import EvalRunStatus, Failure
from evalplane.controller import names
from evalplane.controller.names import Role
from evalplane.controller.parts import read_spec, read_status, unexported
from evalplane.controller.quota import Amounts, taken_by
from evalplane.controller.suites.observed import SuiteRun
from evalplane.planning.plan import CatalogEntry, RunKey
from evalplane.planning.resolve import origin_on_cluster

Body = Mapping[str, Any]

_ENDINGS = {"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"}
_FINAL_PHASES = ("Succeeded", "Failed")
"""A pod's end is read only in one of these, if it will reach one. Only then does the kubelet tell of a disruption."""
_WARNINGS = {"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"}


class PendingReason(NamedTuple):
    """Why a pod is not running."""

    reason: Reason
    message: str


class ContainerExit(NamedTuple):
    at: float
    container: str | None = None
    """None if the node ended the pod, or never started it."""
    code: int = 1
    message: str = ""
    out_of_memory: bool = False


def read_run(body: Body) -> tuple[EvalRun, Failure | None]:
    """A run, and what is wrong with it if it got past the API server's rules but not ours."""
    metadata = ObjectMeta.model_validate({**body["metadata"], "annotations": None})
    status = read_status(EvalRunStatus, body)
    # To plan without a field could change a score. A plan that is frozen lists the features that it needs.
    spec = read_spec(EvalRunSpec, body, ignore_unknown=status.provenance is not None)
    if isinstance(spec, Failure):
        stand_in = EvalRunSpec.model_construct(model=ModelSpec.model_construct(name=metadata.name), benchmarks=[])
        return EvalRun.model_construct(metadata=metadata, spec=stand_in, status=status), spec
    return EvalRun(metadata=metadata, spec=spec, status=status), None


@dataclass(frozen=True, slots=True)
class CachedRun:
    key: RunKey
    name: str
    created: float
    phase: str
    deleting: bool
    whole: EvalRun | None
    """None once it has finished."""
    invalid: Failure | None
    finished: float
    served: bool
    member: SuiteRun | None = None
    """Set if a suite owns it."""
    exporting: EvalRun | None = None
    """Set once it has finished, until it has been sent to its destinations."""

    @classmethod
    def of(cls, body: Body, run: EvalRun, invalid: Failure | None) -> Self:
        status = run.status
        return cls(
            key=RunKey.of(run),
            name=run.metadata.name,
            created=_time(body["metadata"]["creationTimestamp"]),
            phase=status.phase or "Pending",
            deleting="deletionTimestamp" in body["metadata"],
            whole=None if status.finished else run,
            invalid=invalid,
            finished=status.finished_at.timestamp() if status.finished_at else 0,
            served=status.gpu_seconds is not None,
            member=SuiteRun.of(body, run),
            exporting=run if unexported(run) else None,
        )


@dataclass(frozen=True, slots=True)
class CachedBenchmark:
    namespace: str
    name: str
    built_in: bool
    spec: BenchmarkSpec | Failure

    @classmethod
    def of(cls, body: Body) -> Self:
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        spec = read_spec(BenchmarkSpec, body, f"Benchmark {namespace}/{name}")
        return cls(namespace, name, BUILT_IN_LABEL in body["metadata"].get("labels", {}), spec)

    @property
    def entry(self) -> CatalogEntry | Failure:
        origin = origin_on_cluster(self.namespace, self.name, built_in=self.built_in)
        return self.spec if isinstance(self.spec, Failure) else CatalogEntry(self.spec, origin)


@dataclass(frozen=True, slots=True)
class CachedRubric:
    namespace: str
    name: str
    spec: RubricSpec | Failure

    @classmethod
    def of(cls, body: Body) -> Self:
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        return cls(namespace, name, read_spec(RubricSpec, body, f"Rubric {namespace}/{name}"))


@dataclass(frozen=True, slots=True)
class CachedSlo:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: EvalSLOSpec | Failure
    status: EvalSLOStatus

    @classmethod
    def of(cls, body: Body) -> Self:
        metadata = body["metadata"]
        spec, status = read_spec(EvalSLOSpec, body), read_status(EvalSLOStatus, body)
        return cls(metadata["namespace"], metadata["name"], metadata["uid"], metadata["generation"], spec, status)

    @property
    def whole(self) -> EvalSLO | None:
        """None if its spec cannot be read."""
        if isinstance(self.spec, Failure):
            return None
        metadata = ObjectMeta(name=self.name, namespace=self.namespace, uid=self.uid, generation=self.generation)
        return EvalSLO(metadata=metadata, spec=self.spec, status=self.status)


@dataclass(frozen=True, slots=True)
class CachedJob:
    key: RunKey
    uid: str
    name: str
    role: Role
    slots: tuple[str, ...]
    serial: int = 0
    since: float = 0
    """When it was made, or last left a queue."""
    spent: frozenset[int] = frozenset()
    """The indexes that will get no further pod."""
    suspended: bool = False
    queue: str | None = None
    deleting: bool = False
    idle_timeout: int = 0
    gpus: int = 0
    """Of each of its pods."""
    key_id: str | None = None
    authority_id: str | None = None

    @property
    def ended(self) -> bool:
        """Whether it will make no further pod."""
        return len(self.spent) >= len(self.slots)

    @classmethod
    def of(cls, body: Body) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        slots = tuple(metadata["annotations"][names.SLOTS].split(","))
        ended = _ENDINGS & _true_conditions(status)
        spent = [*_indexes(status.get("completedIndexes")), *_indexes(status.get("failedIndexes"))]
        return cls(
            key=RunKey(metadata["namespace"], metadata["labels"][names.RUN_UID]),
            uid=metadata["uid"],
            name=metadata["name"],
            role=Role(metadata["labels"][names.COMPONENT]),
            slots=slots,
            serial=int(metadata["annotations"][names.SERIAL]),
            since=_time(status.get("startTime") or metadata["creationTimestamp"]),
            spent=frozenset(range(len(slots)) if ended else spent),
            suspended=body["spec"].get("suspend", False),
            queue=metadata["labels"].get(names.KUEUE_QUEUE),
            deleting="deletionTimestamp" in metadata,
            idle_timeout=int(metadata["annotations"].get(names.IDLE_SECONDS, 0)),
            gpus=int(body["spec"].get("template", {}).get("metadata", {}).get("annotations", {}).get(names.GPUS, 0)),
            key_id=metadata["annotations"].get(names.KEY_ID),
            authority_id=metadata["annotations"].get(names.AUTHORITY_ID),
        )


@dataclass(frozen=True, slots=True)
class CachedPod:
    key: RunKey
    uid: str
    name: str
    job: str
    """The UID of its Job."""
    index: int = 0
    created: float = 0
    gpus: int = 0
    placed: float | None = None
    """When a node took it on."""
    container: str | None = None
    """The last of its containers to have started."""
    running_since: float | None = None
    """When the container that is running now started."""
    ip: str | None = None
    ready: bool = False
    was_ready: bool = False
    disrupted: bool = False
    outgrew_node: bool = False
    """A server that the kubelet evicted because its node ran short of disk or memory."""
    exit: ContainerExit | None = None
    trouble: PendingReason | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    pool_group: str | None = None
    lingering: bool = False
    """Whether a container that was added to it, such as a mesh's proxy, keeps it running after ours has ended."""
    eviction: str | None = None
    """Why the cluster is taking it away, if it says."""
    quota: Amounts = field(default_factory=dict)
    """What a runner takes of a ResourceQuota."""

    @property
    def alive(self) -> bool:
        return self.exit is None and not self.disrupted

    @property
    def crashed(self) -> bool:
        """Whether it ended when nobody had asked it to. Weights that fill a node as they load would do so for ever."""
        return self.exit is not None and (not self.disrupted or (self.outgrew_node and not self.was_ready))

    @classmethod
    def of(cls, body: Body) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        annotations, role = metadata.get("annotations", {}), metadata["labels"][names.COMPONENT]
        images = {c["name"]: c["image"] for c in (*body["spec"].get("initContainers", []), *body["spec"]["containers"])}
        everything = (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
        ours = [c for c in everything if c["name"] in (names.PREPARE_CONTAINER, role)]
        last = next((c for c in reversed(ours) if {"running", "terminated"} & c["state"].keys()), None)
        state = last["state"] if last else {}
        conditions = _true_conditions(status)
        created = _time(metadata["creationTimestamp"])
        added = (c for c in status.get("containerStatuses", []) if c["name"] != role)
        has_ended = last is not None and last["name"] == role and "terminated" in state
        lingering = has_ended and any("terminated" not in c["state"] for c in added)
        disruption = _condition(status, "DisruptionTarget") if "DisruptionTarget" in conditions else {}
        runner = next((c for c in body["spec"]["containers"] if c["name"] == Role.RUNNER), None)
        return cls(
            key=RunKey(metadata["namespace"], metadata["labels"][names.RUN_UID]),
            uid=metadata["uid"],
            name=metadata["name"],
            job=metadata["labels"]["batch.kubernetes.io/controller-uid"],
            index=int(annotations.get("batch.kubernetes.io/job-completion-index", 0)),
            created=created,
            gpus=int(annotations.get(names.GPUS, 0)),
            placed=_time(status["startTime"]) if "startTime" in status else None,
            container=last["name"] if last else None,
            running_since=_time(state["running"].get("startedAt"), created) if "running" in state else None,
            ip=status.get("podIP"),
            ready="Ready" in conditions,
            was_ready="Ready" in conditions
            or (last is not None and last["name"] == role and _lost_readiness(status, last)),
            disrupted="deletionTimestamp" in metadata or "DisruptionTarget" in conditions,
            outgrew_node=role == Role.SERVER and "node was low on resource" in status.get("message", ""),
            exit=_exit(status, last, created) if lingering or status.get("phase") in _FINAL_PHASES else None,
            trouble=_trouble(status, ours, images),
            images={images[c["name"]]: c["imageID"] for c in ours if c.get("imageID")},
            pool_group=metadata["labels"].get(names.POOL_GROUP),
            lingering=lingering and status.get("phase") not in _FINAL_PHASES,
            eviction=disruption.get("message") or disruption.get("reason"),
            quota=taken_by(runner) if runner else {},
        )


@dataclass(frozen=True, slots=True)
class WarningEvent:
    """A warning event that tells what a Job's or a pod's own status does not."""

    subject: str
    """The UID of the Job or the pod."""
    last: float
    trouble: PendingReason

    @classmethod
    def of(cls, body: Body) -> Self | None:
        subject, message = body["involvedObject"], body.get("message", "")
        # After an init container, the pod's own status shows a failed pull only at the kubelet's next try.
        if subject.get("fieldPath") == f"spec.containers{{{Role.SERVER}}}" and message.startswith("Failed to pull"):
            reason = Reason.IMAGE_NOT_PULLED
        elif body.get("reason") in _WARNINGS:
            about_volume = body["reason"] in ("FailedMount", "FailedAttachVolume")
            reason = _missing(message, Reason.VOLUME_NOT_READY) if about_volume else Reason.POD_REFUSED
        else:
            return None
        trouble = PendingReason(reason, message)
        return cls(subject["uid"], _time(body.get("lastTimestamp")), trouble) if "uid" in subject else None


def _time(text: str | None, otherwise: float = 0) -> float:
    return datetime.fromisoformat(text).timestamp() if text else otherwise


def _true_conditions(status: Body) -> set[str]:
    return {condition["type"] for condition in status.get("conditions", []) if condition["status"] == "True"}


def _condition(status: Body, kind: str) -> Body:
    return next((condition for condition in status.get("conditions", []) if condition["type"] == kind), {})


def _indexes(text: str | None) -> Iterator[int]:
    for part in text.split(",") if text else ():
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


def _lost_readiness(status: Body, container: Body) -> bool:
    """A pod that was never ready has been unready since before its container started."""
    started = _time(next(iter(container["state"].values())).get("startedAt"), float("inf"))
    return _time(_condition(status, "Ready").get("lastTransitionTime")) > started + 1 or bool(container.get("started"))


def _exit(status: Body, container: Body | None, created: float) -> ContainerExit:
    ended = container["state"].get("terminated", {}) if container else {}
    at = _time(ended.get("finishedAt"), created)
    if container is None or not ended or status.get("reason"):
        return ContainerExit(at, message=f"{status.get('reason', '')}: {status.get('message', '')}".strip(": "))
    return ContainerExit(
        at, container["name"], ended["exitCode"], ended.get("message", ""), ended.get("reason") == "OOMKilled"
    )


def _trouble(status: Body, containers: list[Body], images: Mapping[str, str]) -> PendingReason | None:
    scheduled = _condition(status, "PodScheduled")
    if scheduled.get("status") == "False":
        message = scheduled.get("message", "")
        return PendingReason(
            Reason.VOLUME_NOT_READY if "persistentvolumeclaim" in message.lower() else Reason.UNSCHEDULABLE, message
        )
    for container in containers:
        waiting = container["state"].get("waiting", {})
        message = waiting.get("message", "")
        match waiting.get("reason"):
            case "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "RegistryUnavailable":
                return PendingReason(Reason.IMAGE_NOT_PULLED, f"cannot pull {images[container['name']]}: {message}")
            case "InvalidImageName":
                return PendingReason(Reason.INVALID_SPEC, message)
            case "CreateContainerConfigError" | "CreateContainerError":
                return PendingReason(_missing(message, Reason.POD_REFUSED), message)
    return None


def _missing(message: str, otherwise: Reason) -> Reason:
    """The kubelet names a missing object, or a missing key in one, only in words."""
    for word, reason in (("secret", Reason.SECRET_NOT_FOUND), ("configmap", Reason.CONFIG_MAP_NOT_FOUND)):
        if any(sign in message.lower() for sign in (f'{word} "', f" in {word} ", f"non-existent {word}")):
            return reason
    return Reason.CONFIG_MAP_NOT_FOUND if "non-existent config key" in message else otherwise

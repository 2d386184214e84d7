"""The names and labels of what the operator makes."""

from enum import StrEnum

from evalplane.api.base import GROUP, digest
from evalplane.planning.plan import Plan

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "evalplane"
COMPONENT = "app.kubernetes.io/component"
RUN_UID = f"{GROUP}/run-uid"
"""A run's UID. On a warm server's objects it is the pool's name, and on a lister's the suite's UID."""
POOL_GROUP = f"{GROUP}/pool-group"
"""On the objects of the runs that may share a warm server, and on that server's."""
RUN = f"{GROUP}/run"
BASELINE_GROUP = f"{GROUP}/baseline-group"
"""On the runs of a suite that share one run of their `baseline.model`."""
BENCHMARK = f"{GROUP}/benchmark"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
ISTIO_INJECT = "sidecar.istio.io/inject"

SLOTS = f"{GROUP}/slots"
"""An annotation: what each index of a Job is for. That is a benchmark's name, or a replica's number."""
SERIAL = f"{GROUP}/serial"
"""An annotation: how many Jobs for the same work came before, or which of its suite's runs an EvalRun is."""
KEY_ID, AUTHORITY_ID = f"{GROUP}/key-id", f"{GROUP}/authority-id"
"""Annotations: the key that signed a Job's token, and with TLS the authority that its pods trust."""
GPUS = f"{GROUP}/gpus"
"""An annotation: the GPUs that a pod holds."""
IDLE_SECONDS = f"{GROUP}/idle-seconds"
"""An annotation: how long a warm server's Job is kept when no run uses it."""

PREPARE_CONTAINER = "prepare"
ADAPTERS_CONTAINER = "adapters"


class Role(StrEnum):
    """What a pod is for. Its main container has the same name."""

    RUNNER = "runner"
    SERVER = "server"
    LISTER = "lister"
    EXPORTER = "exporter"


def child_name(run: str, uid: str, part: str, *identity: object) -> str:
    """The same for the same arguments, so that nothing is made twice. With an index, it is still a DNS label."""
    stem = "-".join(text.replace(".", "-").strip("-") for text in (run[:28], part[:18]))
    return f"{stem}-{digest([uid, part, *identity], 8)}"


def server_part(replica: str) -> str:
    """For `child_name`. The first replica's is that which 0.2.0 gave to the Jobs of all."""
    return Role.SERVER.value if replica == "0" else f"{Role.SERVER}-{replica}"


def has_part(name: str, part: str) -> bool:
    """Whether `child_name` made a name from this part."""
    return name.rpartition("-")[0].endswith(f"-{part}")


def policy_name(run: str, uid: str) -> str:
    return child_name(run, uid, Role.SERVER, "policy")


def label_value(name: str) -> str:
    return name[:63].rstrip("-.")


def labels(plan: Plan) -> dict[str, str]:
    return {MANAGED_BY: MANAGER, RUN_UID: plan.uid, RUN: label_value(plan.name)}

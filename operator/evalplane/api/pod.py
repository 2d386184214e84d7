"""The parts of its pods that a run may set. Nothing here can lift a pod above the restricted level."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from evalplane.api.base import Name, ShortStr, Spec, ValidationRule, exactly_one

QUANTITY_PATTERN = r"^[0-9]+(\.[0-9]+)?([KMGTP]i|[mkMGTP])?$"
Quantity = Annotated[int, Field(ge=0)] | Annotated[str, Field(max_length=32, pattern=QUANTITY_PATTERN)]
LabelValue = Annotated[str, Field(max_length=63)]
_SECRET_NAME = "(^|_)(TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)$"


class Resources(Spec):
    requests: dict[str, Quantity] | None = Field(None, max_length=16)
    """What the container is sure to get, such as cpu and memory."""
    limits: dict[str, Quantity] | None = Field(None, max_length=16)
    """The most that the container may use."""


class Toleration(Spec):
    key: ShortStr | None = None
    """The taint's key. Without it, every taint matches."""
    operator: Literal["Exists", "Equal"] | None = None
    """How the value is compared."""
    value: str | None = Field(None, max_length=63)
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. Without it, every effect matches."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is put up with."""


class KeyRef(Spec):
    name: Name
    """An object in the run's namespace."""
    key: ShortStr
    """The key in it."""


class EnvSource(Spec):
    secret_key_ref: KeyRef | None = None
    """A key of a Secret."""
    config_map_key_ref: KeyRef | None = None
    """A key of a ConfigMap."""

    rules = (exactly_one("secret_key_ref", "config_map_key_ref"),)


class EnvVar(Spec):
    name: str = Field(max_length=128, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The variable's name."""
    value: str | None = Field(None, max_length=8192)
    """Its value. This is stored with the run, so it cannot be a credential."""
    value_from: EnvSource | None = None
    """Where to read its value."""

    rules = (
        exactly_one("value", "value_from"),
        ValidationRule(
            "names that start with EVALPLANE_ are reserved",
            "!self.name.startsWith('EVALPLANE_')",
            lambda s: not s.name.startswith("EVALPLANE_"),
        ),
        ValidationRule(
            "a credential cannot be written in the manifest: use valueFrom.secretKeyRef",
            f"!has(self.value) || !self.name.matches('{_SECRET_NAME}')",
            lambda s: s.value is None or not re.search(_SECRET_NAME, s.name),
        ),
    )


class ObjectRef(Spec):
    name: Name
    """An object in the run's namespace."""


class PodSettings(Spec):
    resources: Resources | None = None
    """CPU and memory for the main container."""
    node_selector: dict[str, LabelValue] | None = Field(None, max_length=32)
    """Labels that the node must have."""
    tolerations: list[Toleration] | None = Field(None, max_length=32)
    """Taints that the pod puts up with."""
    priority_class_name: Name | None = None
    """The pod's PriorityClass."""
    runtime_class_name: Name | None = None
    """The pod's RuntimeClass."""
    env: list[EnvVar] | None = Field(None, max_length=64)
    """More environment variables. A laptop applies these too."""
    image_pull_secrets: list[ObjectRef] | None = Field(None, max_length=8)
    """Secrets for pulling the pod's images."""
    service_account_name: Name | None = None
    """A service account from the list that the administrator allows."""
    model_cache: Name | None = None
    """A PersistentVolumeClaim that keeps downloads between runs: weights for a server, and data for a runner."""
    labels: dict[str, LabelValue] | None = Field(None, max_length=32)
    """More labels for the pod and its Job."""
    annotations: dict[str, Annotated[str, Field(max_length=4096)]] | None = Field(None, max_length=32)
    """More annotations for the pod and its Job."""
    affinity: dict[str, Any] | None = None
    """The pod's affinity, as in a pod's spec."""

    rules = (
        ValidationRule(
            "the system- priority classes are for the cluster's own pods",
            "!has(self.priorityClassName) || !self.priorityClassName.startsWith('system-')",
            lambda s: not (s.priority_class_name or "").startswith("system-"),
        ),
    )


class Pods(Spec):
    runner: PodSettings | None = None
    """For the pods that run the harnesses."""
    server: PodSettings | None = None
    """For the pods that serve the model."""

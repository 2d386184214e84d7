"""A pod that passes the restricted Pod Security level, with a run's and the administrator's settings applied."""

from collections.abc import Mapping

from evalplane.api.pod import PodSettings, Resources
from evalplane.controller import names
from evalplane.controller.kube_client import Body
from evalplane.controller.names import Role
from evalplane.controller.settings import OperatorSettings
from evalplane.serving import launch

_WITH_DEFAULTS = {"affinity", "priority_class_name"}
_PASSED_ON = {"node_selector", "tolerations", "runtime_class_name", "service_account_name", *_WITH_DEFAULTS}
# Under strict mTLS, a server with a proxy refuses calls to its pod's address. And a proxy outlives a task's container.
_OUTSIDE_THE_MESH = {names.ISTIO_INJECT: "false"}
# One group for runners and servers, or each would take a shared cache away from the other as it starts.
_CACHE_OWNER = {"fsGroup": launch.USER, "fsGroupChangePolicy": "OnRootMismatch"}
_CA_FOLDER = "/etc/evalplane"
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")


def from_secret(name: str, key: str) -> Body:
    return {"secretKeyRef": {"name": name, "key": key}}


class PodSpec:
    def __init__(self, own: PodSettings, settings: OperatorSettings, role: Role = Role.RUNNER) -> None:
        self._own = own
        self._defaults = settings.pods.server if role == Role.SERVER else settings.pods.runner
        self._settings = settings
        self._volumes: list[Body] = []
        self._mounts: dict[str, Body] = {}
        self._trust: dict[str, str] = {}

    def metadata(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Body:
        """For the pod or its Job. What is given here is evalplane's own, and is never overridden."""
        own, defaults = self._own, self._defaults
        return {
            "labels": {**_OUTSIDE_THE_MESH, **defaults.labels, **(own.labels or {}), **labels},
            "annotations": {**defaults.annotations, **(own.annotations or {}), **annotations},
        }

    def mount(self, source: Body, path: str, *, writable: bool = False, sub_path: str | None = None) -> None:
        """Mount a volume in the containers that are made from now on."""
        # A pod that names one claim in two volumes never starts.
        volume = {} if "emptyDir" in source else next((v for v in self._volumes if source.items() <= v.items()), {})
        if not volume:
            self._volumes.append(volume := {"name": f"volume-{len(self._volumes)}", **source})
        mount = {"name": volume["name"], "mountPath": path, "readOnly": not writable}
        self._mounts[path] = mount | ({"subPath": sub_path} if sub_path else {})

    def mount_empty(self, path: str, **settings: str) -> None:
        self.mount({"emptyDir": settings}, path, writable=True)

    def mount_claim(self, claim: str, path: str, *, writable: bool = False, sub_path: str | None = None) -> None:
        source = {"persistentVolumeClaim": {"claimName": claim, "readOnly": claim != self._own.model_cache}}
        self.mount(source, path, writable=writable, sub_path=sub_path)

    def trust(self, secret: str) -> None:
        """Have the containers trust the certificates in a Secret's ca.crt."""
        self.mount({"secret": {"secretName": secret, "items": [{"key": "ca.crt", "path": "ca.crt"}]}}, _CA_FOLDER)
        self._trust = dict.fromkeys(_CA_VARIABLES, f"{_CA_FOLDER}/ca.crt")

    def env(self, defaults: Body, fixed: Body) -> list[Body]:
        """The run's own variables override the administrator's, but not those that evalplane depends on."""
        asked = {v.name: v.value_from.document() if v.value_from else v.value for v in self._own.env or []}
        merged = {**defaults, **self._trust, **self._settings.env, **asked, **fixed}
        return [
            {"name": name, "value" if isinstance(value, str) else "valueFrom": value} for name, value in merged.items()
        ]

    def container(self, name: str, image: str, defaults: Resources, gpus: int = 0) -> Body:
        own = self._own.resources or Resources()
        # A default request must not end up above the run's own limit, nor a default limit below its request.
        named = {*(own.requests or {}), *(own.limits or {})}
        resources = {
            bound: {resource: amount for resource, amount in (amounts or {}).items() if resource not in named}
            | (getattr(own, bound) or {})
            | ({self._settings.gpu_resource: gpus} if gpus else {})
            for bound, amounts in defaults
        }
        return {
            "name": str(name),
            "image": image,
            "imagePullPolicy": self._settings.images.pull_policy,
            "resources": resources,
            "volumeMounts": list(self._mounts.values()),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
            },
        }

    def body(self, containers: list[Body], *, user: int, group: int, grace: int) -> Body:
        security: Body = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        if self._settings.assign_user:
            security |= {"runAsUser": user, "runAsGroup": group}
            security |= _CACHE_OWNER if self._own.model_cache else {}
        secrets = [*self._settings.images.pull_secrets, *(ref.name for ref in self._own.image_pull_secrets or [])]
        chosen = self._defaults.model_dump(mode="json", include=_WITH_DEFAULTS, exclude_none=True)
        chosen |= self._own.model_dump(mode="json", include=_PASSED_ON, exclude_none=True)
        return chosen | {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": grace,
            "securityContext": security,
            "imagePullSecrets": [{"name": name} for name in dict.fromkeys(secrets)],
            "containers": containers,
            "volumes": self._volumes,
        }

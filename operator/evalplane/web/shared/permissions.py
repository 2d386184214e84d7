"""What a viewer may do, as the API server judges it. It is asked each time, so a change of roles holds at once."""

from collections.abc import Sequence

from evalplane.api.base import API_VERSION, GROUP
from evalplane.kube.client import KubeClient
from evalplane.web.shared.sign_in import Viewer

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Permissions:
    def __init__(self, api: KubeClient, watched: Sequence[str]) -> None:
        self._api = api
        self._watched = watched

    def allows(self, viewer: Viewer, verb: str, namespace: str) -> bool:
        """An empty namespace stands for all."""
        attributes = {"group": GROUP, "resource": "evalruns", "verb": verb, "namespace": namespace}
        spec = {"user": viewer.name, "groups": viewer.groups, "resourceAttributes": attributes}
        return bool(self._api.call("POST", _REVIEWS, json={"spec": spec})["status"]["allowed"])

    def uid_of(self, namespace: str) -> str | None:
        """Of the namespace that has this name now, and so whose roles count."""
        found = self._api.find(f"/api/v1/namespaces/{namespace}")
        return str(found["metadata"]["uid"]) if found else None

    def readable(self, viewer: Viewer) -> list[str]:
        offered = sorted(self._watched or self._with_runs())
        return offered if self.allows(viewer, "get", "") else [n for n in offered if self.allows(viewer, "get", n)]

    def _with_runs(self) -> set[str]:
        runs = self._api.call("GET", f"/apis/{API_VERSION}/evalruns", headers=_ONLY_METADATA)["items"]
        return {run["metadata"]["namespace"] for run in runs}

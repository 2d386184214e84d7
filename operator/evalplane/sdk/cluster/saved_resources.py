"""A namespace's resources in a backup, and making them again so that nothing which has finished runs again."""

import logging
from collections.abc import Mapping, Sequence

from evalplane.api.base import API_VERSION, BUILT_IN_LABEL, RESTORING_ANNOTATION
from evalplane.api.run import EvalRun
from evalplane.api.status import Phase
from evalplane.kube.client import Document, KubeClient, path_of
from evalplane.sdk.cluster.store import RemoteStore
from evalplane.sdk.cluster.submit import parse_run

log = logging.getLogger(__name__)

_KINDS = ("Rubric", "Benchmark", "EvalSLO", "EvalSuite", "EvalRun", "ConfigMap")
"""An owner comes before what it owns. The ConfigMaps are files that were uploaded with a run or a pack."""
_HELD = ("EvalRun", "EvalSuite")
"""The operator passes over these until they have their status. A suite is let go last, when all its runs exist."""
_METADATA = ("name", "uid", "creationTimestamp", "labels", "annotations", "ownerReferences")
_NOT_EXPORTED = "The run was backed up before it was sent. Send it with `evalplane export`."


def save(api: KubeClient, namespace: str) -> list[Document]:
    """Suites are read before runs, so that no suite's status names a run that is missing."""
    saved: list[Document] = []
    for kind in _KINDS:
        for document in api.items(path_of(kind, namespace)) if saved or kind != "ConfigMap" else ():
            metadata = document["metadata"]
            is_ours = kind != "ConfigMap" or _owners(document)
            if is_ours and BUILT_IN_LABEL not in metadata.get("labels", {}) and "deletionTimestamp" not in metadata:
                kept = {field: metadata[field] for field in _METADATA if field in metadata}
                saved.append({"apiVersion": "v1", **document, "kind": kind, "metadata": kept})
    return saved


def restore(api: KubeClient, store: RemoteStore, namespace: str, saved: Sequence[Document]) -> int:
    """Returns how many were made. One whose name is taken is left as it is, unless by a built-in that it replaced."""
    has_runs = any(each["kind"] == "EvalRun" for each in saved)
    ledger = {run.metadata.uid: run for run in store.records(EvalRun, namespace, "runs")} if has_runs else {}
    uids: dict[str, str] = {}
    held, created = [], 0
    for document in sorted(saved, key=_order):
        kind, metadata = document["kind"], document["metadata"]
        status = _final_status(document, ledger) if kind == "EvalRun" else document.get("status")
        if kind == "EvalRun" and status is None and _is_baseline(document):
            continue  # Its owner starts anew, and makes another.
        path = path_of(kind, namespace, metadata["name"])
        if (current := api.find(path)) is None:
            current = api.call("POST", path_of(kind, namespace), json=_manifest(document, uids))
            created += 1
        elif BUILT_IN_LABEL in current["metadata"].get("labels", {}):
            manifest = _manifest(document, uids)
            manifest["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"]
            current = api.call("PUT", path, json=manifest)
            created += 1
        elif _is_another(current, document):
            log.info("The %s %s/%s exists, and is left as it is.", kind, namespace, metadata["name"])
        uids[metadata["uid"]] = current["metadata"]["uid"]
        if _is_held(current):
            if status and status.get("observedGeneration") != -1:  # Else it is only the CRD's default.
                api.patch(f"{path}/status", "merge-patch+json", {"status": _observed(status, current)})
            held.append((_HELD.index(kind), path))
    for _, path in sorted(held):
        api.patch(path, "merge-patch+json", {"metadata": {"annotations": {RESTORING_ANNOTATION: None}}})
    return created


def _order(document: Document) -> tuple[int, bool, str]:
    return _KINDS.index(document["kind"]), _is_baseline(document), _origin(document)["createdAt"]


def _owners(document: Document) -> list[Document]:
    """Any other owner is not restored, and the cluster would delete what named it."""
    return [each for each in document["metadata"].get("ownerReferences", ()) if each["apiVersion"] == API_VERSION]


def _is_baseline(document: Document) -> bool:
    return any(owner["kind"] == "EvalRun" for owner in _owners(document))


def _is_held(document: Document) -> bool:
    return document["kind"] in _HELD and RESTORING_ANNOTATION in document["metadata"].get("annotations", {})


def _is_another(current: Document, saved: Document) -> bool:
    if saved["kind"] in _HELD:
        return not _is_held(current) and _origin(current)["uid"] != _origin(saved)["uid"]
    return any(current.get(field) != saved.get(field) for field in ("spec", "data", "binaryData"))


def _origin(document: Document) -> Document:
    """A run that was restored before keeps its first identity."""
    own = {"uid": document["metadata"]["uid"], "createdAt": document["metadata"]["creationTimestamp"]}
    return dict(document.get("status", {}).get("restoredFrom") or own)


def _manifest(document: Document, uids: Mapping[str, str]) -> Document:
    metadata = document["metadata"]
    hold = {RESTORING_ANNOTATION: "true"} if document["kind"] in _HELD else {}
    return {field: value for field, value in document.items() if field != "status"} | {
        "metadata": {
            "name": metadata["name"],
            "labels": metadata.get("labels", {}),
            "annotations": metadata.get("annotations", {}) | hold,
            "ownerReferences": [each | {"uid": uids[each["uid"]]} for each in _owners(document) if each["uid"] in uids],
        }
    }


def _final_status(document: Document, ledger: Mapping[str | None, EvalRun]) -> Document | None:
    """None for a run that must start anew. The store was copied later, so it may have a result that the run lacked."""
    origin = _origin(document)
    status: Document = document.get("status", {})
    if (recorded := ledger.get(origin["uid"])) and recorded.status.phase == Phase.SUCCEEDED:
        status = recorded.status.document()
    if status.get("phase") not in (Phase.SUCCEEDED, Phase.FAILED):
        return None
    status = status | {"restoredFrom": origin}
    if document["spec"].get("destinations"):
        ended = {each["name"]: each for each in status.get("destinations", ()) if each["state"] != "Pending"}
        names = (each.label for each in parse_run(document).spec.destinations or ())
        status["destinations"] = [
            ended.get(name, {"name": name, "state": "Failed", "message": _NOT_EXPORTED}) for name in names
        ]
    return status


def _observed(status: Document, current: Document) -> Document:
    """Generations count from 1 again, and Flux and kubectl wait take a status of another for a stale one."""
    observed = {"observedGeneration": current["metadata"]["generation"]}
    return status | observed | {"conditions": [each | observed for each in status.get("conditions", ())]}

"""Putting a run, what came with it, and the files that they own, on the cluster."""

import logging
import uuid
from collections.abc import Mapping
from contextlib import suppress

from evalplane.api.base import GROUP
from evalplane.api.benchmark import Benchmark
from evalplane.api.documents import validate
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.rubric import Rubric
from evalplane.api.run import EvalRun
from evalplane.api.suite import RUN_NOW, EvalSuite
from evalplane.kube.client import Document, KubeClient, path_of
from evalplane.planning.plan import CatalogEntry, Plan, RunKey
from evalplane.sdk.cluster import uploads

log = logging.getLogger(__name__)

_OURS = {f"{GROUP}/created-by": "evalplane run"}


class ResourceWriter:
    def __init__(self, api: KubeClient, namespace: str, *, dry_run: bool = False) -> None:
        self._api = api
        self._namespace = namespace
        self._dry_run = dry_run
        self._params = {"fieldManager": "evalplane", "fieldValidation": "Strict"} | (
            {"dryRun": "All"} if dry_run else {}
        )

    def put_benchmark(self, benchmark: Benchmark, file: Document | None) -> None:
        if file:
            self._apply(file)
        self._give(file, self._put(benchmark))

    def _put(self, resource: Benchmark | Rubric) -> Document:
        path = self._path(resource.kind, resource.metadata.name)
        stored = self._api.find(path)
        if stored is None:
            return self._create(resource, {})
        if not _has_spec(stored, resource):
            # The whole spec is replaced: a merge would keep settings that the pack does not have.
            replacement = [{"op": "replace", "path": "/spec", "value": resource.as_written()["spec"]}]
            self._api.patch(path, "json-patch+json", replacement, **self._params)
            log.info("The %s %s in %s differed from this one.", resource.kind, resource.metadata.name, self._namespace)
        return stored

    def _create(self, resource: EvalRun | Benchmark | Rubric, annotations: Mapping[str, str]) -> Document:
        document = resource.as_written()
        document["metadata"]["namespace"] = self._namespace
        document["metadata"]["annotations"] = {**(resource.metadata.annotations or {}), **annotations}
        return self._api.call("POST", self._path(resource.kind), json=document, params=self._params)

    def _give(self, file: Document | None, owner: Document) -> None:
        """Have an uploaded file deleted with its owner."""
        if file:
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            self._apply(file, ownerReferences=[reference | {key: owner["metadata"][key] for key in ("name", "uid")}])

    def _apply(self, document: Document, **more: object) -> Document:
        metadata = {
            key: value for key, value in document["metadata"].items() if key in ("name", "labels", "annotations")
        }
        path = self._path(document["kind"], metadata["name"])
        return self._api.patch(
            path, "apply-patch+yaml", document | {"metadata": metadata | more}, force="true", **self._params
        )

    def _path(self, kind: str, name: str | None = None) -> str:
        return path_of(kind, self._namespace, name)


def _has_spec(stored: Document, resource: Benchmark | Rubric) -> bool:
    with suppress(InputError):
        return validate(type(resource), stored, "").spec == resource.spec
    return False


def parse_run(document: Document) -> EvalRun:
    return _as_on_the_cluster(document).original()


def _as_on_the_cluster(document: Document) -> EvalRun:
    return validate(EvalRun, document, f"The EvalRun {document['metadata']['name']}", ignore_unknown=True)


def set_suspend(api: KubeClient, run: EvalRun, suspend: bool) -> EvalRun:
    # With the UID in it, the patch cannot reach another run that has taken the name.
    patch = {"metadata": {"uid": run.metadata.uid}, "spec": {"suspend": suspend}}
    path = path_of("EvalRun", RunKey.of(run).namespace, run.metadata.name)
    return parse_run(api.patch(path, "merge-patch+json", patch))


class Submission(ResourceWriter):
    def __init__(self, api: KubeClient, run: EvalRun, given: ManifestSet, *, dry_run: bool) -> None:
        self.run, self._file = uploads.of_run(run)
        super().__init__(api, RunKey.of(run).namespace, dry_run=dry_run)
        self._objects = given.objects
        self._rubrics = list(given.rubrics.values())
        self.rubrics = given.rubric_specs
        self._benchmarks = [(*uploads.of_benchmark(benchmark), path) for benchmark, path in given.benchmarks.values()]

    @property
    def catalogue(self) -> Mapping[str, CatalogEntry]:
        return {
            benchmark.metadata.name: CatalogEntry(benchmark.spec, str(path)) for benchmark, _, path in self._benchmarks
        }

    def send(self, plan: Plan) -> EvalRun:
        """The run as the cluster has it: new, or the unfinished one of its name."""
        found = self._api.find(self._path("EvalRun", self.run.metadata.name))
        last = _as_on_the_cluster(found) if found else None
        if last:
            self._check_against(last, plan)
        self._send_definitions()
        if last and not last.status.finished:
            return self._resume(last)
        if self._file:
            self._apply(self._file)  # This also frees it from the run that is replaced, whose deletion would take it.
        if last:
            self._remove(last)
        if last and self._dry_run:
            return last
        created = self._create(self.run, _OURS)
        self._give(self._file, created)
        return parse_run(created)

    def send_suite(self, suite: EvalSuite) -> EvalSuite:
        """A sweep, in place of the run that stands for its runs. One that is there already is asked to look again."""
        name, document = suite.metadata.name, suite.as_written()
        found = self._api.find(self._path("EvalSuite", name))
        if found and not _OURS.items() <= found["metadata"].get("annotations", {}).items():
            raise InputError(
                f"There is an EvalSuite {name!r} that this command did not make. Have it look for checkpoints with "
                f"`evalplane trigger {name} --cluster`, or choose another --name."
            )
        self._send_definitions()
        document["spec"]["suspend"] = False
        request = {RUN_NOW: str(uuid.uuid4())} if found else {}
        stored = self._apply(document, annotations=_OURS | request)
        return validate(EvalSuite, stored, f"The EvalSuite {name}", ignore_unknown=True)

    def _send_definitions(self) -> None:
        for document in self._objects:
            self._apply(document)
        for rubric in self._rubrics:
            self._put(rubric)
        for benchmark, file, _ in self._benchmarks:
            self.put_benchmark(benchmark, file)

    def _check_against(self, last: EvalRun, plan: Plan) -> None:
        name = last.metadata.name
        if last.status.finished:
            # Whatever else made it, such as Flux, may be reading its status, or would make it again.
            if not _OURS.items() <= (last.metadata.annotations or {}).items():
                raise InputError(
                    f"The EvalRun {name!r} has finished, and this command did not make it. See it with `evalplane get "
                    f"{name} --cluster`. To run again, choose another --name or delete it."
                )
            return
        before, after = last.spec.document(), self.run.spec.document()
        changed = [f"spec.{key}" for key in before | after if key != "suspend" and before.get(key) != after.get(key)]
        frozen = (
            {each.name: each.digest for each in last.status.provenance.benchmarks} if last.status.provenance else {}
        )
        changed = changed or [
            f"the benchmark {each.name}"
            for each in plan.benchmarks
            if each.name in self.catalogue and frozen.get(each.name) not in (None, each.resolved.digest)
        ]
        if changed:
            raise InputError(
                f"The unfinished run {name!r} differs from this one in {', '.join(changed)}. "
                "Repeat its settings to resume it, or choose another --name."
            )

    def _resume(self, last: EvalRun) -> EvalRun:
        if self._dry_run:
            return last
        if not last.spec.suspend:
            log.info("Following %s, which is already under way.", last.metadata.name)
            return last
        log.info("Resuming %s from its stored answers.", last.metadata.name)
        return set_suspend(self._api, last, False)

    def _remove(self, last: EvalRun) -> None:
        options = {"preconditions": {"uid": last.metadata.uid}, "dryRun": ["All"] if self._dry_run else []}
        self._api.call("DELETE", self._path("EvalRun", last.metadata.name), json=options)
        if not self._dry_run:
            log.info("This replaces the finished %s, which stays in the store.", last.metadata.name)

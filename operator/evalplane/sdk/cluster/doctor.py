"""Checking an install from outside. Each check says what it found and, if that is wrong, what to do."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from typing import Literal

from rich.filesize import decimal

from evalplane import __version__
from evalplane.api.base import API_VERSION, BUILT_IN_LABEL, GROUP, Record
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.kube.client import Document, KubeClient, is_name, path_of
from evalplane.planning.store_api import OperatorReport, StoredNamespace
from evalplane.sdk.cluster.operator_check import HOW_TO_HANDLE
from evalplane.sdk.cluster.store import RemoteStore

LOW_SPACE = 0.15
"""As for the alert EvalplaneStoreFilling."""
_KINDS = {"Benchmark", "EvalRun", "EvalSLO", "EvalSuite", "Rubric"}
_FREE_SPACE = "Run `evalplane prune --cluster --older-than AGE` in each namespace, or raise store.volume.size."

State = Literal["ok", "warning", "failed", "skipped"]
_Found = Iterator[tuple[State, str] | tuple[State, str, str]]


class Finding(Record):
    check: str
    state: State
    message: str
    fix: str | None = None


class Doctor:
    """It changes nothing, and reads no Secret's content."""

    def __init__(self, namespace: str | None = None) -> None:
        if namespace is not None and not is_name(namespace):
            raise InputError("--namespace: use lower-case letters, digits and '-'.")
        self._api = KubeClient()
        self._store = RemoteStore(self._api)
        self._namespace = namespace or self._api.context.namespace

    def findings(self) -> list[Finding]:
        """The checks come in stages, and one stage that fails would only make the next fail for the same cause."""
        stages: list[dict[str, Callable[[], _Found]]] = [
            {"cluster": self._cluster},
            {"resources": self._resources},
            {"pods": self._pods, "operator": self._operator},
            {
                "store": self._stored,
                "watches": self._watches,
                "history": self._history,
                "benchmarks": self._benchmarks,
                "namespace": self._handled,
                "rights": self._rights,
                "prerequisites": self._prerequisites,
                "gpus": self._gpus,
            },
        ]
        findings: list[Finding] = []
        for stage in stages:
            findings += (finding for name, check in stage.items() for finding in _run(name, check))
            if any(each.state == "failed" and each.check != "pods" for each in findings):
                break
        return findings

    @cached_property
    def _home(self) -> str:
        return self._store.operator.namespace

    @cached_property
    def _report(self) -> OperatorReport:
        [report] = self._store.records(OperatorReport, self._home, "report")
        return report

    def _cluster(self) -> _Found:
        yield "ok", f"Kubernetes {self._api.call('GET', '/version')['gitVersion']} at {self._api.context.server}."

    def _resources(self) -> _Found:
        served = self._api.find(f"/apis/{API_VERSION}") or {"resources": []}
        if missing := sorted(_KINDS - {each["kind"] for each in served["resources"]}):
            yield "failed", f"The cluster lacks {', '.join(missing)}.", "Install the chart, with crds.install=true."
        else:
            yield "ok", f"The cluster has the {len(_KINDS)} kinds of resource."

    def _pods(self) -> _Found:
        service = self._api.find(path_of("Service", self._home, self._store.operator.service))
        if service is None:
            where = "/".join(self._store.operator)
            yield "failed", f"There is no Service {where}.", "Install the chart, or correct EVALPLANE_OPERATOR."
            return
        labels = (f"{key}={value}" for key, value in service["spec"]["selector"].items() if key.startswith("app."))
        pods = list(self._api.items(path_of("Pod", self._home), labelSelector=",".join(labels)))
        if not pods:
            yield "failed", "The operator has no pod.", f"`kubectl -n {self._home} describe replicasets` says why."
        for pod in pods:
            name = pod["metadata"]["name"]
            if why := _why_unready(pod):
                fix = f"See `kubectl -n {self._home} logs {name}`, or with no log `describe pod`."
                yield "failed", f"{name} is not ready: {why}", fix
            else:
                yield "ok", f"{name} is ready."

    def _operator(self) -> _Found:
        try:
            version = self._report.version
        except InputError as error:
            if getattr(error, "code", None) != HTTPStatus.NOT_FOUND:
                raise
            version = "an older version"
        if version == __version__:
            yield "ok", f"The operator in {self._home} answers, and is {version}."
        else:
            fix = "Upgrade the older of the two."
            yield "warning", f"The operator is {version}, and this command is {__version__}.", fix

    def _stored(self) -> _Found:
        health = self._report.store
        room = f" {decimal(health.free)} of {decimal(health.capacity)} are free." if health.capacity else ""
        is_low = bool(health.capacity and health.free < LOW_SPACE * health.capacity)
        if health.problem:
            fix = _FREE_SPACE if is_low else "Check the volume, or store.s3 and its credentials."
            yield "failed", health.problem + room, fix
        elif is_low:
            yield "warning", f"The store is nearly full.{room}", _FREE_SPACE
        else:
            yield "ok", f"The store takes writes.{room}"
        if health.capacity and not self._report.retention:
            yield "warning", "Runs are kept for ever, so the volume will fill.", "Set store.retention, as to 90d."

    def _watches(self) -> _Found:
        for name in self._report.refused:
            fix = "`helm upgrade` puts its role back. Take a namespace that is gone out of watchNamespaces."
            yield "failed", f"The operator may not watch {name or 'the cluster'}.", fix
        if not self._report.refused:
            yield "ok", f"Namespaces handled: {len(self._report.namespaces)}."

    def _history(self) -> _Found:
        folders = list(self._store.records(StoredNamespace, self._home, "folders"))
        with_runs = {each.namespace for each in folders if each.in_use and each.runs}
        unadopted = [each for each in folders if each.runs and each.namespace in {*self._report.namespaces} - with_runs]
        for each in unadopted:
            fix = f"If it is the same team, run `evalplane namespaces adopt {each.namespace} --folder {each.folder}`."
            yield "warning", f"The store has runs of an earlier {each.namespace}, which the new one cannot see.", fix
        for name, count in self._report.lacked_runs.items():
            fix = "Restore a later backup. If they were pruned, delete the EvalRuns."
            if others := [each.folder for each in folders if each.namespace == name and each.runs and not each.in_use]:
                fix += f" If it has adopted a folder since, they are in {' or '.join(others)}."
            yield "warning", f"The store lacks {count} of the EvalRuns that succeeded in {name}.", fix
        if not (unadopted or self._report.lacked_runs):
            yield "ok", "The store has every EvalRun that succeeded."

    def _benchmarks(self) -> _Found:
        if count := len(list(self._api.items(path_of("Benchmark", self._home), labelSelector=BUILT_IN_LABEL))):
            yield "ok", f"{count} are built in."
        else:
            yield "failed", f"{self._home} has no built-in Benchmarks.", "The operator's log says why it makes none."

    def _handled(self) -> _Found:
        name = self._namespace
        if self._is_handled():
            yield "ok", f"The operator handles {name}."
        else:
            yield "failed", f"The operator does not handle {name}, so nothing there is taken up.", self._how_to_handle()

    def _is_handled(self) -> bool:
        with suppress(InputError):  # An administrator has the report already, and making one lists the whole ledger.
            return self._namespace in self._report.namespaces
        return self._store.handles(self._namespace)

    def _how_to_handle(self) -> str:
        name = self._namespace
        with suppress(InputError):  # Only an administrator may ask these.
            if self._api.find(f"/api/v1/namespaces/{name}") is None:
                return "There is no such namespace. Create it, or choose another with -n."
            if labels := " ".join(f"{key}={value}" for key, value in self._report.namespace_labels.items()):
                return f"Run `kubectl label namespace {name} {labels}`, or choose another with -n."
        return HOW_TO_HANDLE

    def _rights(self) -> _Found:
        asked = {"group": GROUP, "resource": "evalruns", "verb": "create", "namespace": self._namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        if self._api.call("POST", path, json={"spec": {"resourceAttributes": asked}})["status"]["allowed"]:
            yield "ok", f"You may start runs in {self._namespace}."
        else:
            yield "warning", f"You may not start runs in {self._namespace}.", "Ask for its edit role."

    def _prerequisites(self) -> _Found:
        """What the chart's values expect each namespace with runs to have."""
        name, report = self._namespace, self._report
        expected = [("Secret", each, "site.imagePullSecrets") for each in report.pull_secrets]
        expected += [("PersistentVolumeClaim", report.data_claim, "runs.dataMirror")] if report.data_claim else []
        for kind, each, value in expected:
            found = self._api.call(
                "GET",
                f"/api/v1/namespaces/{name}/{kind.lower()}s",
                params={"fieldSelector": f"metadata.name={each}"},
                headers={"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"},
            )
            if found["items"]:
                yield "ok", f"{name} has the {kind} {each}."
            else:
                yield "failed", f"{name} lacks the {kind} {each}, which {value} names.", f"Create it in {name}."

    def _gpus(self) -> _Found:
        resource, nodes = self._report.gpu_resource, self._api.items("/api/v1/nodes")
        if count := sum(node["status"].get("allocatable", {}).get(resource, "0") != "0" for node in nodes):
            yield "ok", f"Nodes with {resource}: {count}."
        else:
            fix = "Install the device plugin, or set runs.gpuResource. Runs of an endpoint need no GPU."
            yield "warning", f"No node has {resource} now.", fix


def _run(name: str, check: Callable[[], _Found]) -> Iterator[Finding]:
    try:
        for state, message, *fix in check():
            yield Finding(check=name, state=state, message=message, fix=next(iter(fix), None))
    except Fault as fault:
        code = getattr(fault, "code", None)
        is_beyond_us = fault.reason == Reason.NOT_ALLOWED and code != HTTPStatus.UNAUTHORIZED
        is_older = code == HTTPStatus.NOT_FOUND and name != "operator"
        yield Finding(
            check=name, state="skipped" if is_beyond_us or is_older else "failed", message=redact(fault.message)
        )


def _why_unready(pod: Document) -> str | None:
    conditions = pod["status"].get("conditions", ())
    if any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
        return None
    waits = [
        each["state"]["waiting"] for each in pod["status"].get("containerStatuses", ()) if "waiting" in each["state"]
    ]
    causes = [*waits, *(each for each in conditions if each["status"] != "True")]
    told = (": ".join(filter(None, [each.get("reason"), each.get("message")])) for each in causes)
    return next(filter(None, told), "it is starting.")

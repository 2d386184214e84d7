"""The verbs. EvalRuns come from the API server; samples, logs and deleted runs from the operator's store."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus

from evalplane.api.base import BUILT_IN_LABEL, Record, now
from evalplane.api.benchmark import Benchmark
from evalplane.api.destination import DestinationStatus
from evalplane.api.documents import validate
from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.gate import Baseline
from evalplane.api.images import NAME_PATTERN, Image
from evalplane.api.judged import rubric_names
from evalplane.api.labels import Label
from evalplane.api.manifests import ManifestSet
from evalplane.api.production import DriftSpec
from evalplane.api.rubric import Rubric, RubricSpec
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.slo import EvalSLO
from evalplane.api.status import Failure
from evalplane.api.suite import EvalSuite
from evalplane.kube.client import Document, KubeClient, KubeRequestError, is_name, path_of
from evalplane.planning.plan import CatalogEntry, Plan, ReferencedRun, RunKey
from evalplane.planning.resolve import Benchmarks, Catalog, built_in_benchmarks, origin_on_cluster, resolve, valid
from evalplane.planning.status import terminated
from evalplane.planning.store_api import (
    MAX_SCORES_BYTES,
    LabelAuthor,
    LogText,
    PlanReply,
    PlanRequest,
    PruneRequest,
    SubmittedScores,
)
from evalplane.planning.usage import MonthlyUsage
from evalplane.results.run_file import RunFile
from evalplane.sdk.backend import OnStop, never_stop
from evalplane.sdk.cluster import following, pods, uploads
from evalplane.sdk.cluster.store import R, RemoteStore, user_name
from evalplane.sdk.cluster.submit import ResourceWriter, Submission, parse_run
from evalplane.serving import launch

log = logging.getLogger(__name__)


class ClusterBackend:
    def __init__(self, namespace: str | None = None) -> None:
        if namespace is not None and not is_name(namespace):
            raise InputError("--namespace: use lower-case letters, digits and '-'.")
        self._api = KubeClient()
        self.store = RemoteStore(self._api)
        self._namespace = namespace or self._api.context.namespace

    def runs(self) -> list[EvalRun]:
        return self._runs(self._namespace)

    def get(self, name: str) -> EvalRun:
        return self._get(self._namespace, name)

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]:
        return self._stored(Sample, run, f"benchmarks/{benchmark}/samples")

    def image(self, run: EvalRun, name: str) -> Image | None:
        found = list(self._stored(Image, run, f"images/{name}")) if re.fullmatch(NAME_PATTERN, name) else []
        return next(iter(found), None)

    def labels(self, run: EvalRun, benchmark: str) -> list[Label]:
        try:
            return list(self._stored(Label, run, f"benchmarks/{benchmark}/labels"))
        except KubeRequestError as refusal:
            if refusal.code != HTTPStatus.NOT_FOUND:  # The operator of 0.2.0 has no such route.
                raise
            return []

    def label_author(self) -> str | None:
        """In whose name the operator stores this user's labels. None if it takes their word, or takes no label."""
        try:
            [author] = self.store.records(LabelAuthor, self._namespace, "label-author")
        except KubeRequestError as refusal:
            if refusal.code not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            return None
        return author.name

    def put_label(self, run: EvalRun, benchmark: str, label: Label) -> None:
        list(self._stored(Label, run, f"benchmarks/{benchmark}/labels", label))

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None:
        return next(iter(list(self._stored(Outcome, run, f"benchmarks/{benchmark}/outcome"))), None)

    def logs(self, run: EvalRun) -> dict[str, str]:
        live = pods.logs(self._api, run)
        try:
            stored = {each.name: each.text for each in self._stored(LogText, run, "logs")}
        except Fault as fault:
            if not live:
                raise
            log.warning("The logs of pods that are gone are left out. %s", fault.message)
            stored = {}
        return dict(sorted((stored | live).items()))

    def prune(self, before: datetime, *, dry_run: bool, slos: Sequence[EvalSLO] = ()) -> list[EvalRun]:
        request = PruneRequest(before=before, dry_run=dry_run, slos=list(slos))
        pruned = list(self.store.records(EvalRun, self._namespace, "prune", request))
        if pruned:
            log.info("This is about the store only. An EvalRun stays until `kubectl delete evalrun` removes it.")
        return pruned

    def suites(self) -> list[EvalSuite]:
        return self._listed(EvalSuite)

    def slos(self) -> list[EvalSLO]:
        return self._listed(EvalSLO)

    def _listed(self, kind: type[R]) -> list[R]:
        found = []
        for document in self._api.items(path_of(kind.__name__, self._namespace)):
            try:
                found.append(validate(kind, document, document["metadata"]["name"], ignore_unknown=True))
            except InputError as error:
                log.warning("An %s is left out. %s", kind.__name__, error.message)
        return found

    def budgets(self, slos: Sequence[EvalSLO]) -> list[EvalSLO]:
        return [
            measured
            for slo in slos
            for measured in self.store.records(EvalSLO, slo.metadata.namespace or self._namespace, "budget", slo)
        ]

    def usage(self, *, everywhere: bool = False) -> list[MonthlyUsage]:
        return list(self.store.records(MonthlyUsage, self._namespace, "all/usage" if everywhere else "usage"))

    def catalogue(self) -> dict[str, CatalogEntry]:
        benchmarks = self._catalogue(self._namespace)
        for each in benchmarks.values():
            if isinstance(each, Failure):
                log.warning("A Benchmark is left out. %s", each.message)
        return valid(benchmarks)

    def user_name(self) -> str:
        return user_name(self._api)

    def has_benchmark(self, name: str) -> bool:
        """In the namespace itself."""
        return is_name(name) and self._api.find(path_of("Benchmark", self._namespace, name)) is not None

    def publish(self, benchmark: Benchmark) -> None:
        ResourceWriter(self._api, self._namespace).put_benchmark(*uploads.of_benchmark(benchmark))

    def frozen_plan(self, run: EvalRun) -> Plan | None:
        return next(iter(list(self._stored(Plan, run, "plan"))), None)

    def submit(self, run: EvalRun, benchmark: str, outcome: Outcome, samples: Sequence[Sample]) -> EvalRun:
        scores = SubmittedScores(outcome=outcome, samples=list(samples))
        if len(scores.encode()) > MAX_SCORES_BYTES:
            raise InputError(f"--scores: a cluster takes {MAX_SCORES_BYTES >> 20} MiB. Leave prompts and answers out.")
        list(self._stored(SubmittedScores, run, f"benchmarks/{benchmark}/scores", scores))
        return following.once_scored(self._api, run, benchmark)

    def offer_baseline(self, file: RunFile) -> None:
        raise InputError(
            "--baseline: a cluster keeps its own runs, and takes no file. Name one of them, or judge the finished run "
            "with `evalplane gate RUN --cluster --baseline FILE`."
        )

    def record_exports(self, run: EvalRun, statuses: Sequence[DestinationStatus]) -> None:
        log.info("The status of %s is the operator's to write, so it does not show this export.", run.metadata.name)

    def plan(self, run: EvalRun, given: ManifestSet) -> Plan:
        submission = self.submission(run, given, dry_run=True)
        checked = self._operators_plan(submission)
        submission.send(plan := checked or self._own_plan(submission))
        if not checked:
            log.warning("The operator gave no plan, so this one leaves out its defaults and its limits.")
        return plan

    def run(
        self, run: EvalRun, given: ManifestSet, on_status: Callable[[EvalRun], None], on_stop: OnStop = never_stop
    ) -> EvalRun:
        if run.spec.suspend:
            raise InputError("spec.suspend: it is true, so nothing would run. Add --set suspend=false.")
        submission = self.submission(run, given, dry_run=False)
        plan = self.checked_plan(submission)
        return following.start_and_follow(self._api, lambda: submission.send(plan), on_status, on_stop)

    def checked_plan(self, submission: Submission) -> Plan:
        """Raises InputError for a run that the operator would refuse, or wait for."""
        return self._operators_plan(submission) or self._own_plan(submission)

    def _stored(self, kind: type[R], run: EvalRun, route: str, body: Record | None = None) -> Iterator[R]:
        key = RunKey.of(run)
        return self.store.records(kind, key.namespace, f"runs/{key.uid}/{route}", body)

    def submission(self, run: EvalRun, given: ManifestSet, *, dry_run: bool) -> Submission:
        for name, (_, path) in given.slos.items():  # Else a release could bring an easier objective with it.
            log.info("%s: the EvalSLO %s is not applied. A gate uses the cluster's own.", path, name)
        metadata = run.metadata.model_copy(update={"namespace": run.metadata.namespace or self._namespace})
        return Submission(self._api, run.model_copy(update={"metadata": metadata}), given, dry_run=dry_run)

    def _operators_plan(self, submission: Submission) -> Plan | None:
        """None if the operator is of 0.2.0, is away, or may not be asked: running needs only a namespace's own rights.

        The operator would wait for a Benchmark that is missing. A person at a terminal has more likely mistyped.
        """
        request = PlanRequest(run=submission.run, benchmarks=dict(submission.catalogue), rubrics=submission.rubrics)
        try:
            if self.store.exposes_own_token:
                return None
            [reply] = self.store.records(PlanReply, RunKey.of(submission.run).namespace, "plan", request)
        except Fault as fault:
            log.debug("The operator gives no plan. %s", fault.message)
            return None
        if reply.refusal:
            reason = next((each for each in Reason if each == reply.refusal.reason), Reason.INVALID_SPEC)
            raise InputError(reply.refusal.message, reason)
        return reply.plan

    def _own_plan(self, submission: Submission) -> Plan:
        run, namespace = submission.run, RunKey.of(submission.run).namespace
        benchmarks = {**self._catalogue(namespace), **submission.catalogue}
        known = valid(benchmarks)
        judged = any(rubric_names(known[r.name].spec.with_settings(r)) for r in run.spec.benchmarks if r.name in known)
        catalog = Catalog(
            benchmarks=benchmarks,
            rubrics=(self._rubrics(namespace) if judged else {}) | submission.rubrics,
            history=lambda: self._history(namespace, run.spec.baseline),
            frozen_plan=lambda _: None,  # It only adds warnings, and is in the operator's store.
            referenced_run=lambda name: self._earlier(namespace, name),
            drift_history=lambda: self._history(namespace, run.spec.drift),
        )
        return resolve(run, catalog, launch.image, preview=True)

    def _history(self, namespace: str, wanted: Baseline | DriftSpec | None) -> list[EvalRun]:
        """Deleted runs are in the store. They are not worth a login in plain HTTP, unless the run names one."""
        with suppress(InputError):
            if not self.store.exposes_own_token:
                return self._runs(namespace)
        present = self._runs(namespace, deleted=False)
        named = wanted.run if wanted else None
        is_there = named is None or any(named in (run.metadata.name, run.metadata.uid) for run in present)
        return present if is_there else self._runs(namespace)

    def _visible(self, kind: str, namespace: str) -> list[Document]:
        """Those of the operator's namespace, and then those that take their place."""
        own, shared = list(self._api.items(path_of(kind, namespace))), []
        with suppress(InputError):  # Running needs only a namespace's own permissions.
            shared = list(self._api.items(path_of(kind, self.store.operator.namespace)))
        return shared + own

    def _catalogue(self, namespace: str) -> Benchmarks:
        found: dict[str, CatalogEntry | Failure] = dict(built_in_benchmarks())
        for document in self._visible("Benchmark", namespace):
            metadata = document["metadata"]
            place, name = metadata["namespace"], metadata["name"]
            origin = origin_on_cluster(place, name, built_in=BUILT_IN_LABEL in metadata.get("labels", {}))
            try:
                spec = validate(Benchmark, document, f"{place}/{name}", ignore_unknown=True).spec
                found[name] = CatalogEntry(spec, origin)
            except InputError as error:
                found[name] = Failure.of(error)
        return found

    def _rubrics(self, namespace: str) -> dict[str, RubricSpec | Failure]:
        found: dict[str, RubricSpec | Failure] = {}
        for document in self._visible("Rubric", namespace):
            name = document["metadata"]["name"]
            try:
                found[name] = validate(Rubric, document, f"The Rubric {name}", ignore_unknown=True).spec
            except InputError as error:
                found[name] = Failure.of(error)
        return found

    def _earlier(self, namespace: str, name: str) -> ReferencedRun | None:
        run = self._get(namespace, name)
        plan = self.frozen_plan(run)
        identity = run.status.provenance and run.status.provenance.model
        return ReferencedRun(plan, identity) if plan and identity else None

    def _get(self, namespace: str, name: str) -> EvalRun:
        if is_name(name) and (found := self._api.find(path_of("EvalRun", namespace, name))):
            return parse_run(found)
        runs = self._runs(namespace)
        if run := next((run for run in reversed(runs) if name in (run.metadata.name, run.metadata.uid)), None):
            return run
        names = (run.metadata.name for run in runs)
        raise InputError(f"The namespace {namespace} has no run {name!r}.{suggest(name, names)}", Reason.RUN_NOT_FOUND)

    def _runs(self, namespace: str, *, deleted: bool = True) -> list[EvalRun]:
        documents = list(self._api.items(path_of("EvalRun", namespace)))
        try:
            stored = self.store.records(EvalRun, namespace, "runs") if deleted else ()
            runs = {run.metadata.uid: _as_deleted(run) for run in stored}
        except Fault as fault:
            log.warning("Deleted runs are left out. %s", fault.message)
            runs = {}
        for document in documents:
            try:
                run = parse_run(document)  # A restored one has the UID that the store knows.
                runs[run.metadata.uid] = run
            except InputError as error:
                log.warning("A run is left out. %s", error.message)
        return sorted(runs.values(), key=lambda run: run.metadata.creation_timestamp or now())


def _as_deleted(run: EvalRun) -> EvalRun:
    """The ledger may not have caught up with the deletion yet."""
    return run if run.status.finished else terminated(run)

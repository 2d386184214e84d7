"""What a suite's decision is made from and made of, and the steps that all kinds of suite share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from evalplane.api.base import API_VERSION, Record, digest, seconds
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.checkpoints import BestCheckpoint
from evalplane.api.errors import Reason, suggest
from evalplane.api.judged import rubric_names
from evalplane.api.race import RACE_LABEL
from evalplane.api.run import BenchmarkRef
from evalplane.api.status import Failure
from evalplane.api.suite import EvalSuiteSpec, EvalSuiteStatus, run_labels
from evalplane.api.tasks import task_spec
from evalplane.collector.task_client import CheckpointListing
from evalplane.controller import names
from evalplane.controller.runs.waits import Wait
from evalplane.controller.suites.conditions import SuiteProgress, SuiteState
from evalplane.controller.suites.observed import CachedSuite, SuiteRun
from evalplane.planning.race import RaceDecision
from evalplane.planning.rubrics import Rubrics, missing_rubric

Body = dict[str, Any]

SETTLE_SECONDS = 2
"""A commit's Benchmarks and suite arrive one by one, and a run that has just ended has yet to reach the ledger."""

SUSPENDED = SuiteProgress(SuiteState.SUSPENDED, Reason.SUSPENDED, "A run is due, but the suite is suspended.")
STARTING = SuiteProgress(SuiteState.WORKING, Reason.STARTING, "A run is about to start.")


class ListerObservation(NamedTuple):
    """What was last heard of the pod that lists a sweep's checkpoints."""

    search: str
    listing: CheckpointListing | None = None
    obstacle: Wait | None = None


class CheckpointRanking(NamedTuple):
    runs: Sequence[str]
    """The UIDs of the runs that were compared."""
    best: BestCheckpoint | None


@dataclass(frozen=True)
class SuiteObservation:
    suite: CachedSuite
    members: Sequence[SuiteRun]
    catalogue: Mapping[str, Record]
    """The spec of each Benchmark that the suite's runs could name, or what is wrong with it."""
    refusal: str | None = None
    """Why the cluster would not take a run."""
    rubrics: Rubrics = field(default_factory=dict)
    lister: ListerObservation | None = None
    ranking: CheckpointRanking | None = None
    race: RaceDecision | Failure | None = None
    """As of the checkpoints in the stored status."""


@dataclass
class SuiteDecision:
    status: EvalSuiteStatus
    create: list[Body] = field(default_factory=list)
    """Only runs whose names follow from the stored status, so that a second try makes no second run."""
    delete: list[SuiteRun] = field(default_factory=list)
    """To be deleted once the status is stored."""
    again_at: float | None = None
    search: str | None = None
    """Set while a pod should list the checkpoints."""
    rank: Sequence[str] | None = None
    """The UIDs of the runs to compare, if status.best is out of date."""

    def look_again(self, at: float) -> None:
        self.again_at = min(at, self.again_at or at)


class SuiteDecisionBuilder(ABC):
    """Fills in the decision for a valid suite."""

    def __init__(self, seen: SuiteObservation, spec: EvalSuiteSpec, decision: SuiteDecision, now: datetime) -> None:
        self._seen, self._spec, self._decision, self._now = seen, spec, decision, now
        self._status = decision.status
        self._members = {member.name: member for member in seen.members}

    @abstractmethod
    def take(self) -> list[SuiteProgress]:
        """Where each model stands, or a sweep as a whole."""

    def _revision(self, *specs: Record) -> str:
        """Defaults are left out, so that spelling one out, or an upgrade that adds one, is no change."""
        parts = [*specs, *map(self._definition, self._spec.template.benchmarks)]
        parts = [part.without_governance() if isinstance(part, BenchmarkSpec) else part for part in parts]
        named = (name for each in self._benchmarks() if each for name in rubric_names(each))
        parts += [
            rubric.model_copy(update={"title": None}) for rubric in filter(None, map(self._seen.rubrics.get, named))
        ]
        return digest([part and part.model_dump(mode="json", exclude_defaults=True) for part in parts], 12)

    def _revise(self, revision: str) -> bool:
        """Say whether it is new."""
        if is_new := self._status.revision != revision:
            self._status.revision, self._status.revised_at = revision, self._now
        return is_new

    @property
    def _revised(self) -> float:
        return (self._status.revised_at or self._now).timestamp()

    def _definition(self, ref: BenchmarkRef) -> Record | None:
        return task_spec(ref.task) if ref.task else self._seen.catalogue.get(ref.name)

    def _benchmarks(self) -> list[BenchmarkSpec | None]:
        """As the template overrides them. None for one that is missing or invalid."""
        known = ((self._definition(ref), ref) for ref in self._spec.template.benchmarks)
        return [spec.with_settings(ref) if isinstance(spec, BenchmarkSpec) else None for spec, ref in known]

    def _missing_definition(self) -> SuiteProgress | None:
        template, catalogue = self._spec.template, self._seen.catalogue
        for index, (ref, spec) in enumerate(zip(template.benchmarks, self._benchmarks(), strict=True)):
            where = f"spec.template.benchmarks[{index}]"
            if self._definition(ref) is None:
                problem = f"{where}.name: there is no benchmark {ref.name!r}.{suggest(ref.name, catalogue, 16)}"
                return self._waiting(Reason.BENCHMARK_NOT_FOUND, problem, self._revised)
            if missing := spec and missing_rubric(spec, self._seen.rubrics):
                return self._waiting(Reason.RUBRIC_NOT_FOUND, f"{where}: {missing}", self._revised)
        return None

    def _waiting(self, reason: str, message: str, since: float) -> SuiteProgress:
        """For what may yet arrive. The suite has failed after the template's waitTimeout, and recovers if it does."""
        is_patient = self._is_before(since + seconds(self._spec.template.wait_timeout))
        return SuiteProgress(SuiteState.WORKING if is_patient else SuiteState.FAILED, reason, message)

    def _is_before(self, moment: float) -> bool:
        if early := self._now.timestamp() < moment:
            self._decision.look_again(moment)
        return early

    def _ask_for(self, name: str, model: str, serial: int, spec: Body, occasion: object) -> SuiteProgress | None:
        """Have a run made, and return what stands in its way. Runs of one `occasion` share a baseline model's run."""
        suite = self._seen.suite
        labels = run_labels(suite.name, model) | ({RACE_LABEL: "true"} if self._spec.race else {})
        if "model" in spec.get("baseline", ()):
            labels[names.BASELINE_GROUP] = digest([suite.uid, occasion], 12)
        owner = {"apiVersion": API_VERSION, "kind": "EvalSuite", "name": suite.name, "uid": suite.uid}
        metadata = {
            "name": name,
            "namespace": suite.namespace,
            "labels": labels,
            "annotations": {names.SERIAL: str(serial)},
            "ownerReferences": [owner | {"controller": True}],
        }
        self._decision.create.append({"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": metadata, "spec": spec})
        return SuiteProgress(SuiteState.WORKING, Reason.RUN_REFUSED, self._seen.refusal) if self._seen.refusal else None

    def _deleted_early(self) -> str:
        return f"The run was deleted before it finished. `evalplane trigger {self._seen.suite.name}` makes another."

    def _delete(self, surplus: Sequence[SuiteRun], current: set[str]) -> None:
        """Those over the history limit and, if the policy says so, unfinished ones that have been replaced."""
        unwanted = [member for member in surplus if not member.exporting]
        if self._spec.concurrency_policy in ("Auto", "Replace") and not self._spec.suspend:
            unwanted += [member for member in self._seen.members if not member.finding]
        self._decision.delete = [member for member in unwanted if member.name not in current]

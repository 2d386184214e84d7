"""What a report may tell an outsider: some runs of a store, and no address of an endpoint or a judge."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import EvalSuite
from evalplane.api.verdict import GateStatus
from evalplane.planning.plan import RunKey
from evalplane.results.confidential import SharedSource
from evalplane.results.index import ResultsIndex
from evalplane.results.matrix.changes import baseline_uids
from evalplane.results.overview.addresses import service_addresses, with_numbered_endpoints
from evalplane.results.overview.source import OverviewSource
from evalplane.results.reader import ResultsSource


class ReportContents(NamedTuple):
    results: ResultsIndex
    uids: list[str]
    """The runs whose samples it holds."""
    baseline: str | None
    """The model that it opens with."""
    withheld: set[str]
    """Addresses, to be taken out wherever they stand."""


def choose_contents(
    source: ResultsSource, names: Sequence[str], baseline: str | None, *, everything: bool
) -> ReportContents:
    """The named runs and their baselines. Of two or more with scores, the first is by default the baseline."""
    named = [source.get(name) for name in names]
    whole = ResultsIndex(source)
    stored = {RunKey.of(run).uid for run in whole.runs}
    named_uids = [RunKey.of(run).uid for run in named]
    own_baselines = [uid for run in named if (uid := baseline_uid(run)) and uid in stored]
    if baseline is not None:
        bases = sorted(baseline_uids(whole.matrix, baseline))
    else:
        scored = [RunKey.of(run).uid for run in named if run.status.results]
        bases = scored[:1] if len(set(scored)) > 1 else own_baselines
    uids = list(dict.fromkeys([*named_uids, *own_baselines, *bases])) if named else []
    chosen = [run for run in whole.runs if everything or RunKey.of(run).uid in uids]
    if not everything:
        told_of = {None, *uids, *map(baseline_uid, named)}
        chosen = [run if baseline_uid(run) in told_of else _without_baseline(run) for run in chosen]
    withheld = service_addresses(source, chosen)
    index = ResultsIndex(ChosenRuns(source, list(with_numbered_endpoints(chosen, withheld)), named), apart=uids)
    opens_with = (row.name for row in index.matrix.models if any(run.uid in bases for run in row.runs))
    return ReportContents(index, uids, next(opens_with, None), withheld)


class ChosenRuns(SharedSource):
    """A source that has no other runs than `chosen`. What is confidential in one of `named` is so in them all."""

    def __init__(self, source: ResultsSource, chosen: Sequence[EvalRun], named: Sequence[EvalRun]) -> None:
        super().__init__(source, named)
        self._chosen = list(chosen)

    def runs(self) -> list[EvalRun]:
        return self._chosen

    def get(self, name: str) -> EvalRun:
        for run in reversed(self._chosen):
            if name in (run.metadata.name, RunKey.of(run).uid):
                return run
        raise InputError("The report does not hold that run.", Reason.RUN_NOT_FOUND)

    def logs(self, run: EvalRun) -> dict[str, str]:
        """A log may quote a question."""
        is_confidential = any(self.withholds(run, ref.name) for ref in run.spec.benchmarks)
        return {} if is_confidential else cast(OverviewSource, self._source).logs(run)

    def suites(self) -> list[EvalSuite]:
        """A suite tells of all its latest runs, so it is there only if they are."""
        return self._suites

    def slos(self) -> list[EvalSLO]:
        """A budget is counted over runs that the report may not tell of."""
        return []

    @cached_property
    def _suites(self) -> list[EvalSuite]:
        held = {(RunKey.of(run).namespace, run.metadata.name) for run in self._chosen}
        try:
            suites = cast(OverviewSource, self._source).suites()
        except Fault:  # Reading runs takes no right to list EvalSuites.
            return []
        its_runs = [{(each.metadata.namespace or "default", name) for name in each.status.run_names} for each in suites]
        return [suite for suite, runs in zip(suites, its_runs, strict=True) if runs and runs <= held]


def baseline_uid(run: EvalRun) -> str | None:
    baseline = run.status.provenance and run.status.provenance.baseline
    return baseline.uid if baseline else None


def _without_baseline(run: EvalRun) -> EvalRun:
    """A baseline may have had a baseline of its own, which its rules tell of. Its verdict stays."""
    run = run.model_copy(deep=True, update={"spec": run.spec.model_copy(update={"baseline": None, "gate": None})})
    run.status.gate = run.status.gate and GateStatus(blocked=run.status.gate.blocked)
    if run.status.provenance:
        run.status.provenance.baseline = None
    for metric in (metric for result in run.status.results for metric in result.metrics):
        metric.delta = None
    return run

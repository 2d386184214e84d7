"""What a report may tell an outsider: some runs of a store, and no judge's address."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast
from urllib.parse import urlsplit

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.api.status import Phase
from evalplane.api.suite import EvalSuite
from evalplane.planning.plan import RunKey
from evalplane.results.confidential import SharedSource
from evalplane.results.index import ResultsIndex
from evalplane.results.matrix.changes import baseline_uids
from evalplane.results.overview.source import OverviewSource
from evalplane.results.reader import ResultsSource

_ADDRESS = re.compile(r"https?://[^\s,)]+")


class ReportContents(NamedTuple):
    results: ResultsIndex
    uids: list[str]
    """The runs whose samples it holds."""
    baseline: str | None
    """The model that it opens with."""


def choose_contents(
    source: ResultsSource, names: Sequence[str], baseline: str | None, *, everything: bool
) -> ReportContents:
    """The named runs and their baselines. Of two or more, the first is the baseline unless another is given."""
    named = [source.get(name) for name in names]
    whole = ResultsIndex(source)
    stored = {RunKey.of(run).uid for run in whole.runs}
    named_uids = [RunKey.of(run).uid for run in named]
    own_baselines = [uid for run in named if (uid := baseline_uid(run)) and uid in stored]
    if baseline is not None:
        bases = sorted(baseline_uids(whole.matrix, baseline))
    else:
        bases = named_uids[:1] if len(set(named_uids)) > 1 else own_baselines
    uids = list(dict.fromkeys([*named_uids, *own_baselines, *bases])) if named else []
    left_out = set() if everything else stored.difference(uids)
    chosen = [_without(left_out, run) for run in whole.runs if RunKey.of(run).uid not in left_out]
    index = ResultsIndex(ChosenRuns(source, chosen, named), apart=uids)
    opens_with = (row.name for row in index.matrix.models if any(run.uid in bases for run in row.runs))
    return ReportContents(index, uids, next(opens_with, None))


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


def _without(left_out: Collection[str], run: EvalRun) -> EvalRun:
    """A baseline may have had a baseline of its own, which its gate tells of."""
    if baseline_uid(run) not in left_out:
        return run
    run = run.model_copy(deep=True, update={"spec": run.spec.model_copy(update={"baseline": None, "gate": None})})
    run.status.gate = None
    if run.status.provenance:
        run.status.provenance.baseline = None
    for metric in (metric for result in run.status.results for metric in result.metrics):
        metric.delta = None
    return run


def judge_addresses(source: ResultsSource, runs: Sequence[EvalRun]) -> set[str]:
    """Whole, as verdicts quote them, and their hosts, as messages do. A host of one word could be any text."""
    addresses = {address.rstrip("/") for run in runs for address in _judge_addresses(source, run) if address}
    hosts = {host for parts in map(urlsplit, addresses) for host in (parts.netloc, parts.hostname or "")}
    return addresses | {host for host in hosts if "." in host or ":" in host.strip(":")}


def _judge_addresses(source: ResultsSource, run: EvalRun) -> Iterator[str | None]:
    judge, identities = run.spec.judge, [each.judge.identity for each in run.status.results if each.judge]
    if not judge and (identities or run.status.phase != Phase.SUCCEEDED):
        with suppress(Fault):  # Only its plan has the default judge, or that of an earlier run.
            judge = plan.spec.judge if (plan := source.frozen_plan(run)) else None
    if judge:
        yield from (judge.endpoint, judge.embeddings.endpoint if judge.embeddings else None)
    yield from _ADDRESS.findall(" ".join(identities))

"""What the page can ask for, from a laptop's store or a cluster's."""

import logging
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

from evalplane import __version__
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome
from evalplane.api.slo import EvalSLO
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Delta
from evalplane.planning.plan import EXTERNAL, RunKey
from evalplane.results.compare import compare_runs
from evalplane.results.matrix.builder import MatrixEntry, build_matrix, entries, metric_of, subjects_of
from evalplane.results.matrix.columns import BenchmarkHistory
from evalplane.results.matrix.detail import CellDetail, SampleIndex, SamplePage, detail
from evalplane.results.matrix.histogram import histogram
from evalplane.results.matrix.pairs import MarkedComparison, cell_change, marked
from evalplane.results.matrix.records import CellChange, Matrix, MatrixRow, MetricInfo, Translations
from evalplane.results.reader import ResultsReader, ResultsSource, origin_of, whole_result
from evalplane.scoring.comparison import compare
from evalplane.scoring.paired import delta_of
from evalplane.scoring.score_table import ScoredResult, ScoreTable

log = logging.getLogger(__name__)

_SAMPLE_SETS_KEPT = 10
_BASELINE_RESULTS_KEPT = 64
"""Their scores alone, which every row is compared with."""


class ResultsIndex:
    """The store at one moment. Samples are read only when a result is asked for."""

    def __init__(self, source: ResultsSource, apart: Collection[str] = (), slos: Sequence[EvalSLO] = ()) -> None:
        """The runs whose UIDs are in `apart` have cells, even if their model has a newer score."""
        self.source, self._apart = source, apart
        self.slos = slos
        """Those to measure in place of the source's own, which a laptop lacks."""
        self.runs = source.runs()
        """Oldest first."""
        self._catalogue = ResultsReader(source).catalogue()
        self._by_uid = {RunKey.of(run).uid: run for run in self.runs}
        every = (*entries(self.runs), *entries(self.runs, partial=True))
        self._entries = {(RunKey.of(each.run).uid, each.result.benchmark): each for each in every}
        self._deltas: dict[tuple[str, str, str], dict[str, Delta]] = {}
        self._base_side = lru_cache(_BASELINE_RESULTS_KEPT)(self._read_scores)
        self.samples = lru_cache(_SAMPLE_SETS_KEPT)(self._read_samples)
        self._outcome = lru_cache(_SAMPLE_SETS_KEPT)(self._read_outcome)

    @cached_property
    def matrix(self) -> Matrix:
        return build_matrix(self.runs, self._subjects, self._apart)

    @cached_property
    def _subjects(self) -> dict[str, BenchmarkHistory]:
        return subjects_of(self.runs, self._spec)

    @cached_property
    def _metrics(self) -> dict[str, MetricInfo]:
        columns = (*(each.column for each in self.matrix.stopped), *self.matrix.benchmarks)
        return {column.name: column.metric for column in columns}

    @property
    def titles(self) -> dict[str, Translations]:
        """Of the benchmarks that have a result."""
        return {name: each.title for name, each in self._subjects.items()}

    def refreshed(self) -> "ResultsIndex":
        """The store as it is now. If nothing has changed, what was read from it is kept."""
        newer = ResultsIndex(self.source, self._apart, self.slos)
        newer._deltas = self._deltas  # A result never changes.
        return self if (newer.runs, newer._catalogue) == (self.runs, self._catalogue) else newer

    def run(self, uid: str) -> EvalRun:
        if uid not in self._by_uid:
            raise InputError(f"The store has no run {uid}. It may have been pruned.", Reason.RUN_NOT_FOUND)
        return self._by_uid[uid]

    def detail(self, benchmark: str, uid: str, metric: str | None = None) -> CellDetail:
        side, outcome = self._side(benchmark, uid), self._outcome(benchmark, uid)
        focus = self._focus(side.result, metric)
        return detail(self._subjects[benchmark], side.result, focus, outcome.slices if outcome else (), side.sheet)

    def page(self, benchmark: str, uid: str, number: int) -> SamplePage:
        return self.samples(benchmark, uid).page(number)

    def comparison(self, benchmark: str, uid: str, base_uid: str, metric: str | None = None) -> MarkedComparison:
        base, candidate = self._side(benchmark, base_uid), self._side(benchmark, uid)
        if (focus := self._focus(candidate.result, metric)) is None:
            raise InputError(f"These runs did not measure {benchmark} alike, so they are not compared.")
        subject = self._subjects[benchmark]
        shown = subject.shown(candidate.result)
        directions = {each.name: subject.describe(each).direction for each in (*shown.metrics, focus)}
        ways = {(each.result.version, each.result.subset, each.result.partial) for each in (base, candidate)}
        if len(ways) > 1:  # That takes more than their scores, to tell what can be paired and what to warn of.
            reader = ResultsReader(self.source)
            [found] = compare_runs(reader, base_uid, uid, benchmark=benchmark, metric=focus.key).benchmarks
        else:
            focus = focus.model_copy(update={"direction": directions[focus.name]})
            found = compare(base, ScoredResult(shown, candidate.sheet), focus)
        sides = (candidate, base) if base.sheet.categories else (candidate,)
        return marked(found, directions, histogram(focus, *sides))

    def change(self, benchmark: str, uid: str, base_uid: str) -> CellChange | None:
        """From one result to another of the same version and subset, by the tests of `evalplane compare`."""
        entry, base = self._entry(benchmark, uid), self._entry(benchmark, base_uid)
        result = self._whole(entry)
        if (key := (benchmark, uid, base_uid)) not in self._deltas:
            self._deltas[key] = _stored_deltas(entry.run, result, base_uid) or self._find_deltas(*key)
        subject, heading = self._subjects[benchmark], self._metrics[benchmark]
        return cell_change(subject, heading, result, self._deltas[key], base.run.metadata.name)

    def row(self, uid: str) -> MatrixRow:
        """That of the run's model."""
        rows = (*self.matrix.models, *self.matrix.unscored)
        if found := next((row for row in rows if any(run.uid == uid for run in row.runs)), None):
            return found
        raise InputError(f"{self.run(uid).metadata.name} measured a judge, so it is in no row.")

    def _find_deltas(self, benchmark: str, uid: str, base_uid: str) -> dict[str, Delta]:
        base, candidate = self._base_side(benchmark, base_uid), self._read_scores(benchmark, uid)
        return {each.key: delta for each in candidate.result.metrics if (delta := delta_of(base, candidate, each))}

    def _read_scores(self, benchmark: str, uid: str) -> ScoredResult:
        entry = self._entry(benchmark, uid)
        return ScoredResult(self._whole(entry), ScoreTable(self.source.samples(entry.run, benchmark)))

    def _whole(self, entry: MatrixEntry) -> BenchmarkResult:
        run, result = entry
        return whole_result(result, self.source.outcome(run, result.benchmark)) if result.metrics_omitted else result

    def _focus(self, result: BenchmarkResult, metric: str | None) -> MetricResult | None:
        """By default the column's."""
        if metric is None:
            return metric_of(result, self._metrics[result.benchmark])
        return result.metric(metric)

    def _spec(self, newest: MatrixEntry) -> BenchmarkSpec:
        """A pack that was run from its folder is in the run's plan. A built-in of its name is another benchmark."""
        name = newest.result.benchmark
        found = self._catalogue.get(name)
        if found and (found.origin != "built-in" or origin_of(newest.run, name) in (None, found.origin)):
            return found.spec
        try:
            if plan := self.source.frozen_plan(newest.run):
                return plan.benchmark(name).spec
        except Fault as fault:
            log.warning("%s is shown without its title and category. %s", name, fault.message)
        return BenchmarkSpec(runner=EXTERNAL, suites=[name])

    def _entry(self, benchmark: str, uid: str) -> MatrixEntry:
        self.run(uid)
        if benchmark not in self._metrics or (uid, benchmark) not in self._entries:
            raise InputError(f"The store has no such result of {benchmark}. Reload the page.", Reason.RUN_NOT_FOUND)
        return self._entries[uid, benchmark]

    def _side(self, benchmark: str, uid: str) -> ScoredResult:
        result = whole_result(self._entry(benchmark, uid).result, self._outcome(benchmark, uid))
        return ScoredResult(result, self.samples(benchmark, uid).sheet)

    def _read_outcome(self, benchmark: str, uid: str) -> Outcome | None:
        return self.source.outcome(self._entry(benchmark, uid).run, benchmark)

    def _read_samples(self, benchmark: str, uid: str) -> SampleIndex:
        return SampleIndex(self.source.samples(self._entry(benchmark, uid).run, benchmark))


def _stored_deltas(run: EvalRun, result: BenchmarkResult, base_uid: str) -> dict[str, Delta]:
    """Those that a run found for itself, which spares reading samples. Another release may have tested otherwise."""
    made = run.status.provenance
    if not (made and made.baseline and (made.baseline.uid, made.evalplane) == (base_uid, __version__)):
        return {}
    return {metric.key: metric.delta for metric in result.metrics if metric.delta}

"""What the page can ask for, from a laptop's store or a cluster's."""

import logging
from functools import cached_property, lru_cache

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome
from evalplane.planning.plan import EXTERNAL, RunKey
from evalplane.results.matrix.builder import MatrixEntry, build_matrix, entries, metric_of, subjects_of
from evalplane.results.matrix.columns import BenchmarkHistory
from evalplane.results.matrix.detail import CellDetail, SampleIndex, SamplePage, detail
from evalplane.results.matrix.records import Matrix, MetricInfo
from evalplane.results.reader import ResultsReader, ResultsSource, origin_of, whole_result
from evalplane.scoring.comparison import Comparison, compare
from evalplane.scoring.score_table import ScoredResult

log = logging.getLogger(__name__)

_SAMPLE_SETS_KEPT = 10


class ResultsIndex:
    """The store at one moment. Samples are read only when a result is asked for."""

    def __init__(self, source: ResultsSource) -> None:
        self.source = source
        self.runs = source.runs()
        """Oldest first."""
        self._catalogue = ResultsReader(source).catalogue()
        self._by_uid = {RunKey.of(run).uid: run for run in self.runs}
        self._entries = {(RunKey.of(each.run).uid, each.result.benchmark): each for each in entries(self.runs)}
        self.samples = lru_cache(_SAMPLE_SETS_KEPT)(self._read_samples)
        self._outcome = lru_cache(_SAMPLE_SETS_KEPT)(self._read_outcome)

    @cached_property
    def matrix(self) -> Matrix:
        return build_matrix(self.runs, self._subjects)

    @cached_property
    def _subjects(self) -> dict[str, BenchmarkHistory]:
        return subjects_of(self.runs, self._spec)

    @cached_property
    def _metrics(self) -> dict[str, MetricInfo]:
        return {column.name: column.metric for column in self.matrix.benchmarks}

    def refreshed(self) -> "ResultsIndex":
        """The store as it is now. If nothing has changed, what was read from it is kept."""
        newer = ResultsIndex(self.source)
        return self if (newer.runs, newer._catalogue) == (self.runs, self._catalogue) else newer

    def run(self, uid: str) -> EvalRun:
        if uid not in self._by_uid:
            raise InputError(f"The store has no run {uid}. It may have been pruned.", Reason.RUN_NOT_FOUND)
        return self._by_uid[uid]

    def detail(self, benchmark: str, uid: str) -> CellDetail:
        side, outcome = self._side(benchmark, uid), self._outcome(benchmark, uid)
        focus = metric_of(side.result, self._metrics[benchmark])
        return detail(self._subjects[benchmark], side.result, focus, outcome.slices if outcome else (), side.sheet)

    def page(self, benchmark: str, uid: str, number: int) -> SamplePage:
        return self.samples(benchmark, uid).page(number)

    def comparison(self, benchmark: str, uid: str, base_uid: str) -> Comparison:
        base, candidate = self._side(benchmark, base_uid), self._side(benchmark, uid)
        focus = metric_of(candidate.result, metric := self._metrics[benchmark])
        alike = base.result.version == candidate.result.version and base.result.subset == candidate.result.subset
        if focus is None or not alike:
            raise InputError(f"These runs did not measure {benchmark} alike, so they are not compared.")
        candidate = ScoredResult(self._subjects[benchmark].shown(candidate.result), candidate.sheet)
        return compare(base, candidate, focus.model_copy(update={"direction": metric.direction}))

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

"""Stored runs, with all that their status leaves out: some metrics and cards, and the samples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol, runtime_checkable

from evalplane.api.errors import InputError, Reason
from evalplane.api.images import Image
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.status import BenchmarkResult
from evalplane.planning.plan import CatalogEntry, Plan
from evalplane.scoring.lifecycle import with_current_cards
from evalplane.scoring.score_table import ScoredResult, ScoreTable


class ResultsSource(Protocol):
    """The part of a Backend that reads: from a store, or through the operator's routes."""

    def runs(self) -> list[EvalRun]:
        """Oldest first."""

    def get(self, name: str) -> EvalRun:
        """The run with this UID, or the newest with this name."""

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]: ...

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None: ...

    def catalogue(self) -> dict[str, CatalogEntry]:
        """The benchmarks that a run can name."""

    def frozen_plan(self, run: EvalRun) -> Plan | None: ...


@runtime_checkable
class ImageSource(Protocol):
    def image(self, run: EvalRun, name: str) -> Image | None: ...


class ResultsReader:
    """Keeps nothing, so every call sees the store as it is then."""

    def __init__(self, source: ResultsSource) -> None:
        self.source = source

    def run(self, name: str) -> EvalRun:
        return self.restore(self.source.get(name))

    def scored_run(self, name: str) -> EvalRun:
        run = self.run(name)
        if not run.status.results:
            raise InputError(f"{name} is {run.status.phase or 'Pending'}, and has no scores.")
        return run

    def baseline_of(self, run: EvalRun) -> EvalRun | None:
        """The baseline that a run was planned with."""
        reference = run.status.provenance and run.status.provenance.baseline
        try:
            return self.run(reference.uid) if reference else None
        except InputError as error:
            if not reference or error.reason != Reason.RUN_NOT_FOUND:
                raise
            problem = f"{reference.name!r}, the baseline of {run.metadata.name!r}, is no longer in the store."
            raise InputError(f"{problem} `evalplane gate` takes another with --baseline.", error.reason) from None

    def restore(self, run: EvalRun) -> EvalRun:
        """Put back, in place, the metrics and cards that were left out to keep a run's status small."""
        for index, result in enumerate(run.status.results):
            if result.metrics_omitted or result.cards_omitted:
                run.status.results[index] = whole_result(result, self.source.outcome(run, result.benchmark))
        return run

    def catalogue(self) -> dict[str, CatalogEntry]:
        try:
            return self.source.catalogue()
        except InputError:  # Reading runs takes no right to list Benchmarks.
            return {}

    def update_cards(self, runs: Iterable[EvalRun]) -> None:
        """Give runs the cards that their benchmarks have now. One that came from a file keeps its own."""
        catalogue = self.catalogue()
        for run in runs:
            for index, result in enumerate(run.status.results):
                if (found := catalogue.get(result.benchmark)) and found.origin == origin_of(run, result.benchmark):
                    run.status.results[index] = with_current_cards(result, found.spec)

    def scored_result(self, run: EvalRun | None, benchmark: str) -> ScoredResult | None:
        """A benchmark's result with the scores of its samples, as a gate needs it."""
        if not (run and (result := result_of(run, benchmark))):
            return None
        return ScoredResult(result, ScoreTable(self.source.samples(run, benchmark)), run.spec.model.prices)

    def baseline_result(self, run: EvalRun | None, benchmark: str, *, blocked: bool | None) -> ScoredResult | None:
        scored = self.scored_result(run, benchmark)
        return scored and replace(scored, blocked=bool(blocked))


def whole_result(in_status: BenchmarkResult, outcome: Outcome | None) -> BenchmarkResult:
    """The outcome has all of a result. Once that is pruned, status has what is left."""
    return (outcome and outcome.result) or in_status


def result_of(run: EvalRun | None, benchmark: str) -> BenchmarkResult | None:
    return next((result for result in (run.status.results if run else ()) if result.benchmark == benchmark), None)


def origin_of(run: EvalRun, benchmark: str) -> str | None:
    """Where a run found a benchmark's definition, such as `built-in` or a file."""
    used = run.status.provenance.benchmarks if run.status.provenance else ()
    return next((each.origin for each in used if each.name == benchmark), None)

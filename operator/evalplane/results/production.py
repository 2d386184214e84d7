"""Drift and users' feedback, from stored runs."""

from collections.abc import Sequence

from evalplane.api.base import Record
from evalplane.api.errors import InputError, suggest
from evalplane.api.production import Drift, Feedback, FeedbackSpec, HardCases
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult
from evalplane.planning.evaluation_set import benchmarks_to_compare
from evalplane.results.confidential import WITHHELD, SharedSource
from evalplane.results.reader import ResultsReader
from evalplane.results.run_file import SourceWithFiles
from evalplane.scoring.conversations import ScoredConversation, conversations_of

USUAL_COLUMNS = ("feedback", "thumbs", "rating")


class BenchmarkDrift(Drift):
    benchmark: str
    """Production's."""


class DriftReport(Record):
    """Its `document()` is what `evalplane drift -o json` prints."""

    evaluation: str
    production: str
    drifted: bool
    """On any of the benchmarks."""
    benchmarks: list[BenchmarkDrift]


class BenchmarkFeedback(Feedback):
    benchmark: str
    hard_cases: HardCases | None = None


class FeedbackReport(Record):
    """Its `document()` is what `evalplane feedback -o json` prints."""

    run: str
    benchmarks: list[BenchmarkFeedback]


def drift_report(reader: ResultsReader, evaluation: str, production: str, benchmark: str | None = None) -> DriftReport:
    """Each run is given by its name, UID or file. `benchmark` is one of production's."""
    from evalplane.scoring.drift import find_drift

    reader = ResultsReader(SourceWithFiles(reader.source, evaluation, production))
    known, live = reader.scored_run(evaluation), reader.scored_run(production)
    found, results = [], _results(live, benchmark)
    for result in results:
        names = benchmarks_to_compare([each.benchmark for each in known.status.results], result.benchmark)
        sides = _conversations(reader, known, names), _conversations(reader, live, [result.benchmark])
        quotes = not SharedSource(reader.source).withholds(live, result.benchmark)
        drift = find_drift(*sides, result.metrics, known.metadata.name, share=1 / len(results), quotes=quotes)
        found.append(BenchmarkDrift(benchmark=result.benchmark, **dict(drift)))
    drifted = any(each.verdict == "Drifted" for each in found)
    return DriftReport(evaluation=evaluation, production=production, drifted=drifted, benchmarks=found)


def feedback_report(
    reader: ResultsReader,
    name: str,
    column: str | None = None,
    benchmark: str | None = None,
    bad_below: float | None = None,
) -> FeedbackReport:
    """Without a column, it is the one that the run declares, or else the first of USUAL_COLUMNS that it has."""
    from evalplane.scoring.feedback import count_hard_cases, measure_feedback

    reader = ResultsReader(SourceWithFiles(reader.source, name))
    run = reader.scored_run(name)
    if (declared := run.spec.feedback) and column in (None, declared.column):
        column, bad_below = declared.column, declared.bad_below if bad_below is None else bad_below
    found = []
    for result in _results(run, benchmark):
        conversations = _conversations(reader, run, [result.benchmark])
        columns = {its.casefold(): its for each in conversations for its in each.columns}
        usual = next((columns[each] for each in USUAL_COLUMNS if each in columns), USUAL_COLUMNS[0])
        # Unchecked, since a column that no sample has gets the better message below.
        spec = FeedbackSpec.model_construct(column=column or usual, bad_below=bad_below)
        try:
            feedback = measure_feedback(conversations, result, spec)
        except InputError as error:
            raise InputError(f"--column: {name}, {result.benchmark}: {error.message}") from None
        hard_cases = count_hard_cases(conversations, result, spec)
        found.append(BenchmarkFeedback(benchmark=result.benchmark, hard_cases=hard_cases, **dict(feedback)))
    return FeedbackReport(run=name, benchmarks=found)


def _results(run: EvalRun, benchmark: str | None) -> list[BenchmarkResult]:
    if results := [each for each in run.status.results if benchmark in (None, each.benchmark)]:
        return results
    hint = suggest(benchmark or "", (each.benchmark for each in run.status.results), 32)
    raise InputError(f"--benchmark: {run.metadata.name} has no scores for {benchmark!r}.{hint}")


def _conversations(reader: ResultsReader, run: EvalRun, benchmarks: Sequence[str]) -> list[ScoredConversation]:
    if found := [each for name in benchmarks for each in conversations_of(reader.source.samples(run, name))]:
        # The file of a confidential run has only placeholders, which would differ from any text.
        return [each._replace(text="") if each.text.startswith(WITHHELD) else each for each in found]
    raise InputError(f"{run.metadata.name} has only totals for {', '.join(benchmarks)}, and this needs its samples.")

"""The runs of a grid, each paired with the first."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalplane.api.run import EvalRun
from evalplane.api.verdict import Delta
from evalplane.results.formatting import in_view
from evalplane.results.reader import ResultsReader, result_of
from evalplane.scoring.paired import delta_of, holm


@dataclass(frozen=True)
class GridComparison:
    runs: Sequence[EvalRun]
    deltas: dict[tuple[str, str, str], Delta]
    """By run, benchmark and metric. Each p-value is adjusted for the number of them all."""


def compare_grid(reader: ResultsReader, runs: Sequence[EvalRun]) -> GridComparison:
    """A result that was stopped early, or is of another version than the first run's, is not compared."""
    first, *others = runs = [reader.restore(run) for run in runs]
    deltas = {}
    for base in filter(None, (reader.scored_result(first, each.benchmark) for each in first.status.results)):
        benchmark = base.result.benchmark
        for run in others:
            result = result_of(run, benchmark)
            if not result or result.version != base.result.version or result.partial or base.result.partial:
                continue
            candidate = reader.scored_result(run, benchmark)
            for metric in in_view(result):
                if candidate and (delta := delta_of(base, candidate, metric)):
                    deltas[run.metadata.name, benchmark, metric.name] = delta
    tested = [delta for delta in deltas.values() if delta.p_value is not None]
    for delta, adjusted in zip(tested, holm([delta.p_value or 0 for delta in tested]), strict=True):
        delta.p_value = adjusted
    return GridComparison(runs, deltas)

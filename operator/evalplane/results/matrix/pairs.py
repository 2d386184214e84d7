"""Two results of one benchmark, as `evalplane compare` finds them, with what is significant."""

from collections.abc import Mapping

from evalplane.api.benchmark import Direction
from evalplane.api.status import BenchmarkResult
from evalplane.api.verdict import Delta
from evalplane.results.matrix.builder import metric_of
from evalplane.results.matrix.columns import BenchmarkHistory
from evalplane.results.matrix.histogram import ScoreBin
from evalplane.results.matrix.records import CellChange, Change, MetricChange, MetricInfo
from evalplane.scoring.comparison import Comparison
from evalplane.scoring.paired import holm
from evalplane.scoring.verdicts import ALPHA


class MarkedComparison(Comparison):
    changes: dict[str, Change]
    """By the metric's name."""
    slice_changes: dict[str, Change]
    """By category. What is significant is corrected for their number."""
    histogram: list[ScoreBin]
    """Of the candidate, and then of the baseline if that has samples."""


def change_of(delta: Delta, direction: Direction, adjusted_p_value: float | None = None) -> Change:
    test = "none" if delta.p_value is None else "unpaired" if delta.unpaired else "paired"
    change = Change(**dict(delta), test=test)
    if delta.p_value is not None and (adjusted_p_value or delta.p_value) <= ALPHA:
        better = (delta.value > 0) == (direction == "higher")
        change.significant = "moved" if direction == "neutral" else "better" if better else "worse"
    return change


def cell_change(
    subject: BenchmarkHistory, heading: MetricInfo, result: BenchmarkResult, deltas: Mapping[str, Delta], base_run: str
) -> CellChange | None:
    """`deltas` are by the keys of the result's metrics."""
    if not ((focus := metric_of(result, heading)) and focus.key in deltas):
        return None
    others = []
    for metric in result.metrics:
        delta = deltas.get(metric.key)
        if metric is not focus and delta and change_of(delta, "neutral").significant and subject.is_live(metric):
            about = subject.describe(metric)
            change = dict(change_of(delta, about.direction))
            others.append(MetricChange(**change, metric=metric.name, label=about.label, ratio=metric.ratio))
    others.sort(key=lambda each: (each.significant != "worse", each.p_value))
    return CellChange(**dict(change_of(deltas[focus.key], heading.direction)), run=base_run, others=others or None)


def marked(found: Comparison, directions: Mapping[str, Direction], histogram: list[ScoreBin]) -> MarkedComparison:
    """`directions` are those that the benchmark's metrics have now, by name."""
    changes = {each.name: change_of(each.delta, directions.get(each.name, each.direction)) for each in found.metrics}
    adjusted = holm([1 if each.delta.p_value is None else each.delta.p_value for each in found.slices])
    slices = {
        each.category: change_of(each.delta, directions[found.focus], p_value)
        for each, p_value in zip(found.slices, adjusted, strict=True)
    }
    return MarkedComparison(**dict(found), changes=changes, slice_changes=slices, histogram=histogram)

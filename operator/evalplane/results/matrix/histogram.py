"""How many problems have which score, in one result or in two that share their bins."""

import math
from collections import Counter

from evalplane.api.base import Record
from evalplane.api.status import MetricResult
from evalplane.scoring.score_table import ScoreColumn, ScoredResult

_MOST_DISTINCT_SCORES = 8
_MOST_BINS = 10
_ROUNDING = 1e-9


class ScoreBin(Record):
    low: float | None = None
    """Absent for the problems that have only errors."""
    high: float | None = None
    """Absent if the bin is of one score."""
    counts: list[int]
    """One for each result."""


def column_of(side: ScoredResult, metric: MetricResult | None) -> ScoreColumn:
    return (side.column(metric) or side.sheet.column(metric.key)) if metric else ScoreColumn({})


def histogram(metric: MetricResult | None, *sides: ScoredResult) -> list[ScoreBin]:
    """The highest scores come first. There are no bins if the first result has no score."""
    means = [column_of(side, metric and side.result.metric(metric.key)).means for side in sides]
    if not means[0]:
        return []
    bins = score_bins([Counter(each.values()) for each in means])
    errors = [len(side.sheet.errors.keys() - its.keys()) for side, its in zip(sides, means, strict=True)]
    return [*bins, ScoreBin(counts=errors)] if any(errors) else bins


def score_bins(tallies: list[Counter[float]]) -> list[ScoreBin]:
    distinct = sorted({score for each in tallies for score in each}, reverse=True)
    if len(distinct) <= _MOST_DISTINCT_SCORES:
        return [ScoreBin(low=score, counts=[each[score] for each in tallies]) for score in distinct]
    least = (distinct[0] - distinct[-1]) / _MOST_BINS
    power = 10 ** math.floor(math.log10(least))
    width = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
    # The highest score closes the last bin, so that 1 is counted with 0.9.
    last = math.ceil(distinct[0] / width - _ROUNDING) - 1
    place = {score: min(last, math.floor(score / width + _ROUNDING)) for score in distinct}
    counts = [Counter(map(place.__getitem__, each.elements())) for each in tallies]
    return [
        ScoreBin(low=at * width, high=(at + 1) * width, counts=[each[at] for each in counts])
        for at in range(last, place[distinct[-1]] - 1, -1)
    ]

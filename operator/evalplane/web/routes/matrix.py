"""The matrix, and how two of its results compare."""

from collections.abc import Iterator

from evalplane.api.base import Record
from evalplane.results.matrix.changes import comparable, scores_of
from evalplane.web.route import Report, Route

_MOST_COMPARED_WITH_ALL = 8
"""Pairs grow with the square of the runs."""

MATRIX = Route("matrix", lambda visit: visit.results.matrix, live=True)
COMPARISON = Route(
    "results/{benchmark}/{uid}/against/{base}",
    lambda visit, benchmark, uid, base: visit.results.comparison(benchmark, uid, base),
)
ROUTES = (MATRIX, COMPARISON)


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    matrix = report.visit.results.matrix
    yield MATRIX.filled(report.visit)
    for name in (column.name for column in matrix.benchmarks):
        named = [(row, s) for row in matrix.models for s in scores_of(row.cells.get(name)) if s.uid in report.uids]
        few = len(named) <= _MOST_COMPARED_WITH_ALL
        favoured = {score.uid for row, score in named if few or row.name == report.baseline}
        for _, score in named:
            for _, base in named:
                if base.uid in {*favoured, score.delta_from} - {score.uid} and comparable(base, score):
                    yield COMPARISON.filled(report.visit, benchmark=name, uid=score.uid, base=base.uid)

"""The matrix, and how two of its results compare."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.results.matrix.changes import comparable, every_score, scores_by_benchmark, with_changes
from evalplane.results.matrix.pairs import MarkedComparison
from evalplane.results.matrix.records import CellScore
from evalplane.web.route import Report, Route, Visit

_MOST_COMPARED_WITH_ALL = 8
"""Pairs grow with the square of the runs."""


def _changes(visit: Visit, uid: str, base: str) -> Record:
    """A row at a time, since it may take reading samples. Each row is named by one of its runs."""
    results = visit.results
    return with_changes(results.row(uid), scores_by_benchmark(results.row(base)), results.change)


def _comparison(visit: Visit, benchmark: str, uid: str, base: str, metric: str | None = None) -> Record:
    return visit.results.comparison(benchmark, uid, base, metric)


MATRIX = Route("matrix", lambda visit: visit.results.matrix, live=True)
CHANGES = Route("rows/{uid}/against/{base}", _changes)
COMPARISON = Route("results/{benchmark}/{uid}/against/{base}", _comparison)
COMPARISON_ON = Route("results/{benchmark}/{uid}/against/{base}/{metric}", _comparison)
ROUTES = (MATRIX, CHANGES, COMPARISON, COMPARISON_ON)


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    matrix = report.visit.results.matrix
    yield MATRIX.filled(report.visit)
    few = len(matrix.models) <= _MOST_COMPARED_WITH_ALL
    for base in (row for row in matrix.models if few or row.name == (report.baseline or matrix.usual_baseline)):
        for row in (row for row in matrix.models if row is not base):
            yield CHANGES.filled(report.visit, uid=row.runs[-1].uid, base=base.runs[-1].uid)
    for benchmark, uid, base_uid in _pairs(report):
        parts = {"benchmark": benchmark, "uid": uid, "base": base_uid}
        with suppress(InputError):  # A run's own baseline may be of a version that cannot be compared.
            address, found = COMPARISON.filled(report.visit, **parts)
            yield address, found
            assert isinstance(found, MarkedComparison)
            gate = report.visit.results.run(uid).status.gate
            ruled = {rule.metric for rule in gate.rules if rule.benchmark == benchmark} if gate else set()
            for metric in (name for name, change in found.changes.items() if change.significant or name in ruled):
                if metric != found.focus:
                    yield COMPARISON_ON.filled(report.visit, **parts, metric=metric)


def _pairs(report: Report) -> Iterator[tuple[str, str, str]]:
    results = report.visit.results
    held: dict[str, list[CellScore]] = defaultdict(list)
    for benchmark, score in every_score(results.matrix):
        if score.uid in report.uids:
            held[benchmark].append(score)
    for benchmark, scores in held.items():
        few = len(scores) <= _MOST_COMPARED_WITH_ALL
        favoured = {score.uid for score in scores if few or results.row(score.uid).name == report.baseline}
        for score, base in permutations(scores, 2):
            if base.uid == score.baseline or (base.uid in favoured and comparable(base, score)):
                yield benchmark, score.uid, base.uid

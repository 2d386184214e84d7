"""One result in full, and its samples."""

from collections.abc import Iterator

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.results.matrix.changes import every_score
from evalplane.web.route import Report, Route, Visit


def _page(visit: Visit, benchmark: str, uid: str, page: str) -> Record:
    if not (page.isdecimal() and len(page) < 10):
        raise InputError(f"{page!r} is not the number of a page.")
    return visit.results.page(benchmark, uid, int(page))


def _detail(visit: Visit, benchmark: str, uid: str, metric: str | None = None) -> Record:
    return visit.results.detail(benchmark, uid, metric)


DETAIL = Route("results/{benchmark}/{uid}", _detail)
DETAIL_ON = Route("results/{benchmark}/{uid}/metrics/{metric}", _detail)
PAGE = Route("results/{benchmark}/{uid}/samples/{page}", _page)
ROUTES = (DETAIL, DETAIL_ON, PAGE)


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    results = report.visit.results
    for name, uid in ((name, score.uid) for name, score in every_score(results.matrix) if score.uid in report.uids):
        yield DETAIL.filled(report.visit, benchmark=name, uid=uid)
        if len(metrics := results.detail(name, uid).metrics) > 1:
            yield from (DETAIL_ON.filled(report.visit, benchmark=name, uid=uid, metric=each.name) for each in metrics)
        for number in results.samples(name, uid).pages:
            yield PAGE.filled(report.visit, benchmark=name, uid=uid, page=number)

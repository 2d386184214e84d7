"""One result in full, and its samples."""

from collections.abc import Iterator

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.results.matrix.changes import scores_of
from evalplane.web.route import Report, Route, Visit


def _page(visit: Visit, benchmark: str, uid: str, page: str) -> Record:
    if not (page.isdecimal() and len(page) < 10):
        raise InputError(f"{page!r} is not the number of a page.")
    return visit.results.page(benchmark, uid, int(page))


DETAIL = Route("results/{benchmark}/{uid}", lambda visit, benchmark, uid: visit.results.detail(benchmark, uid))
PAGE = Route("results/{benchmark}/{uid}/samples/{page}", _page)
ROUTES = (DETAIL, PAGE)


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    results = report.visit.results
    for name, cell in (each for row in results.matrix.models for each in row.cells.items()):
        for uid in (score.uid for score in scores_of(cell) if score.uid in report.uids):
            yield DETAIL.filled(report.visit, benchmark=name, uid=uid)
            for number in results.samples(name, uid).pages:
                yield PAGE.filled(report.visit, benchmark=name, uid=uid, page=number)

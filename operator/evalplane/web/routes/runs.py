"""Runs, suites, sweeps and grids."""

from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate

from evalplane.api.base import Record
from evalplane.api.errors import Fault, InputError
from evalplane.api.status import Phase
from evalplane.planning.plan import RunKey
from evalplane.results.matrix.records import Translations
from evalplane.results.overview.addresses import without_addresses
from evalplane.results.overview.answers import SideBySide, side_by_side
from evalplane.results.overview.group_page import group_page
from evalplane.results.overview.groups import RunGroup, find_group, groups_of, lacks_runs
from evalplane.results.overview.listing import list_runs
from evalplane.results.overview.run_page import run_logs, run_page
from evalplane.results.overview.source import kept, source_of
from evalplane.web.route import Report, Route, Visit

ANSWER_BYTES = 2_000_000
"""What a report gives to grids' answers, beside the samples of their runs."""


class BenchmarkTitles(Record):
    titles: dict[str, Translations]


def _groups(visit: Visit) -> list[RunGroup]:
    try:
        suites = source_of(visit.results).suites()
    except Fault:  # The list says why.
        suites = []
    return groups_of(visit.results.runs, suites)


def _group(visit: Visit, **which: str) -> Record:
    return group_page(visit.results, find_group(_groups(visit), **which))


def _side_by_side(visit: Visit, group: RunGroup, benchmark: str) -> SideBySide:
    return kept(side_by_side, visit.results, [run for run in group.latest if run.status.finished], benchmark)


def _questions(visit: Visit, benchmark: str, **which: str) -> Record:
    return _side_by_side(visit, find_group(_groups(visit), **which), benchmark).listing


def _answers(visit: Visit, benchmark: str, number: str, **which: str) -> Record:
    questions = _side_by_side(visit, find_group(_groups(visit), **which), benchmark).questions
    if not (number.isdecimal() and len(number) < 10 and int(number) < len(questions)):
        raise InputError(f"{number!r} is not the number of a question.")
    return questions[int(number)]


TITLES = Route("titles", lambda visit: BenchmarkTitles(titles=visit.results.titles), live=True)
LISTING = Route("runs", lambda visit: list_runs(visit.results), live=True)
RUN = Route("runs/{uid}", lambda visit, uid: run_page(visit.results, uid, _groups(visit)), live=True)
LOGS = Route("runs/{uid}/logs", lambda visit, uid: run_logs(visit.results, uid))
GROUP = Route("groups/{kind}/{namespace}/{name}", _group, live=True)
QUESTIONS = Route(GROUP.path + "/questions/{benchmark}", _questions, live=True)
ANSWERS = Route(QUESTIONS.path + "/{number}", _answers, live=True)
ROUTES = (TITLES, LISTING, RUN, LOGS, GROUP, QUESTIONS, ANSWERS)


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    yield TITLES.filled(report.visit)
    groups = [group for group in _groups(report.visit) if not lacks_runs(group)]
    for route, record in _statuses(report, groups):
        yield route, without_addresses(record)
    answered = [
        (group, benchmark)
        for group in groups
        if group.is_compared and all(RunKey.of(run).uid in report.uids for run in group.latest)
        for benchmark in dict.fromkeys(each.benchmark for run in group.latest for each in run.status.results)
    ]
    for group, benchmark in answered:
        listing, questions = _side_by_side(report.visit, group, benchmark)
        held = bisect(list(accumulate(len(each.encode()) for each in questions)), ANSWER_BYTES // len(answered))
        parts = _parts(group) | {"benchmark": benchmark}
        yield QUESTIONS.address(**parts), listing.model_copy(update={"ids": listing.ids[:held]})
        yield from ((ANSWERS.address(**parts, number=number), questions[number]) for number in range(held))


def _statuses(report: Report, groups: list[RunGroup]) -> Iterator[tuple[str, Record]]:
    results = report.visit.results
    yield LISTING.filled(report.visit)
    for run in results.runs:
        uid = RunKey.of(run).uid
        yield RUN.address(uid=uid), run_page(results, uid, groups)
        if uid in report.uids and run.status.phase == Phase.FAILED:
            yield LOGS.filled(report.visit, uid=uid)
    for group in groups:
        yield GROUP.address(**_parts(group)), group_page(results, group)


def _parts(group: RunGroup) -> dict[str, str]:
    return {"kind": group.kind, "namespace": group.namespace, "name": group.name}

"""Reading and giving labels. A report has none."""

from collections.abc import Iterator

from pydantic import ValidationError

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.api.labels import LabelChoice
from evalplane.results.labels import give_label, result_labels
from evalplane.web.route import Report, Route, Visit


def _labels(visit: Visit, benchmark: str, uid: str) -> Record:
    results = visit.results
    samples = results.samples(benchmark, uid)
    return result_labels(results.source, results.run(uid), benchmark, samples, visit.viewer)


def _give(visit: Visit, benchmark: str, uid: str) -> Record:
    try:
        choice = LabelChoice.decode(visit.body)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"The label is not stored. {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    results = visit.results
    repeats = results.samples(benchmark, uid).problems.get(choice.id, [])
    return give_label(results.source, results.run(uid), benchmark, repeats, choice, visit.viewer)


_PATH = "results/{benchmark}/{uid}/labels"
ROUTES = (Route(_PATH, _labels), Route(_PATH, _give, writes=True))


def in_report(report: Report) -> Iterator[tuple[str, Record]]:
    return iter(())

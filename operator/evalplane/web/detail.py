"""One result in full, for a cell that is opened."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalplane.api.base import Record
from evalplane.api.samples import Sample, Slice
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.scoring.sheet import Sheet
from evalplane.web.columns import Subject
from evalplane.web.matrix import natural
from evalplane.web.records import MetricInfo

PROBLEMS_A_PAGE = 50


class Problem(NamedTuple):
    id: str
    category: str | None
    score: float | None
    """On the column's metric, and the mean of the problem's repeats."""
    errored: bool


class Detail(Record):
    result: BenchmarkResult
    metrics: list[MetricInfo]
    """Those of the result that are not retired."""
    slices: list[Slice]
    problems: list[Problem]
    page_size: int = PROBLEMS_A_PAGE


class Page(Record):
    samples: list[Sample]


class Samples:
    """A result's samples, by problem, in the order that a person would number them."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        ordered = sorted(samples, key=lambda s: (natural(s.id), s.repeat))
        self.sheet = Sheet(ordered)
        problems = defaultdict(list)
        for sample in ordered:
            problems[sample.id].append(sample)
        self._problems = list(problems.values())

    @property
    def pages(self) -> range:
        return range(-(-len(self._problems) // PROBLEMS_A_PAGE))

    def page(self, number: int) -> Page:
        problems = self._problems[number * PROBLEMS_A_PAGE :][:PROBLEMS_A_PAGE]
        return Page(samples=[sample for repeats in problems for sample in repeats])


def detail(
    subject: Subject, result: BenchmarkResult, focus: MetricResult | None, slices: Sequence[Slice], sheet: Sheet
) -> Detail:
    shown, means = subject.shown(result), sheet.column(focus.key).means if focus else {}
    return Detail(
        result=shown,
        metrics=[subject.describe(metric) for metric in shown.metrics],
        slices=list(slices),
        problems=[Problem(id, its, means.get(id), id in sheet.errors) for id, its in sheet.categories.items()],
    )

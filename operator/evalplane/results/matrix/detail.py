"""One result in full, for a cell that is opened."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from evalplane.api.answers import prompt_text
from evalplane.api.base import Record
from evalplane.api.reasoning import answer_span
from evalplane.api.samples import Sample, Slice
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.results.matrix.builder import natural
from evalplane.results.matrix.columns import BenchmarkHistory, met_by
from evalplane.results.matrix.histogram import ScoreBin, column_of, histogram
from evalplane.results.matrix.records import MetricInfo
from evalplane.results.search import searched_text, terms_of
from evalplane.scoring.sample_stats import has_passes, is_pass
from evalplane.scoring.score_table import ScoreColumn, ScoredResult, ScoreTable

PROBLEMS_A_PAGE = 50


class ProblemSummary(NamedTuple):
    id: str
    category: str | None
    score: float | None
    """On the column's metric, and the mean of the problem's repeats."""
    errored: bool


class CellDetail(Record):
    result: BenchmarkResult
    metrics: list[MetricInfo]
    """Those of the result that are not retired."""
    met: list[dict[str, bool] | None]
    """For each of them, whether it reaches its card's minimum, and its target."""
    slices: list[Slice]
    histogram: list[ScoreBin]
    problems: list[ProblemSummary]
    lists: dict[str, list[int]] = {}
    """Places in `problems`: those missed, truncated, empty, unparsed and with errors. A metric may have no misses."""
    page_size: int = PROBLEMS_A_PAGE


class SamplePage(Record):
    samples: list[Sample]


class FoundProblems(Record):
    places: list[int]
    """In the result's `problems`."""


class SampleIndex:
    """A result's samples, by problem, in the order that a person would number them."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        ordered = sorted(samples, key=lambda s: (natural(s.id), s.repeat))
        self.sheet = ScoreTable(ordered)
        problems = defaultdict(list)
        for sample in ordered:
            problems[sample.id].append(sample)
        self.problems: dict[str, list[Sample]] = dict(problems)

    def __iter__(self) -> Iterator[Sample]:
        return (sample for repeats in self.problems.values() for sample in repeats)

    @property
    def pages(self) -> range:
        return range(-(-len(self.problems) // PROBLEMS_A_PAGE))

    def page(self, number: int) -> SamplePage:
        return self.page_of(list(self.problems)[number * PROBLEMS_A_PAGE :][:PROBLEMS_A_PAGE])

    def page_of(self, ids: Iterable[str]) -> SamplePage:
        return SamplePage(samples=[_with_reasoning_apart(sample) for id in ids for sample in self.problems[id]])

    def search(self, query: str) -> FoundProblems:
        places: Iterable[int] = range(len(self.problems))
        for term in terms_of(query):
            places = [place for place in places if term in self._texts[place]]
        return FoundProblems(places=list(places))

    @cached_property
    def _texts(self) -> list[str]:
        return list(map(searched_text, self.problems.values()))


def detail(
    subject: BenchmarkHistory,
    result: BenchmarkResult,
    focus: MetricResult | None,
    slices: Sequence[Slice],
    sheet: ScoreTable,
) -> CellDetail:
    shown = subject.shown(result)
    column = column_of(side := ScoredResult(result, sheet), focus)
    means, places = column.means, {id: place for place, id in enumerate(sheet.categories)}
    focus = focus and focus.model_copy(update={"direction": subject.describe(focus).direction})
    metrics = [subject.describe(metric) for metric in shown.metrics]
    return CellDetail(
        result=shown,
        metrics=metrics,
        met=[met_by(result, *each) for each in zip(shown.metrics, metrics, strict=True)],
        slices=list(slices),
        histogram=histogram(focus, side),
        problems=[ProblemSummary(id, its, means.get(id), id in sheet.errors) for id, its in sheet.categories.items()],
        lists={name: sorted({places[id] for id in ids}) for name, ids in _lists(sheet, focus, column).items()},
    )


def _lists(sheet: ScoreTable, focus: MetricResult | None, column: ScoreColumn) -> dict[str, list[str]]:
    """An answer that was cut off, or that holds nothing to score, is not among the wrong ones."""
    key = focus.key if focus else ""
    flawed = [each for each in sheet.flawed if each.truncated or each.unanswered or key in each.unparsed]
    lists = {
        "truncated": [each.id for each in flawed if each.truncated],
        "empty": [each.id for each in flawed if each.unanswered and not each.truncated],
        "unparsed": [each.id for each in flawed if key in each.unparsed and not each.truncated],
        "errors": list(sheet.errors),
    }
    lists = {name: ids for name, ids in lists.items() if ids}
    if not (focus and has_passes(focus)):
        return lists
    misses = Counter(id for id, scores in column.scores.items() for score in scores if not is_pass(focus, score))
    explained = Counter(each.id for each in flawed if key in each.scores and not is_pass(focus, each.scores[key]))
    return {"missed": list(misses - explained), **lists}


def _with_reasoning_apart(sample: Sample) -> Sample:
    """No character is lost: the markers stay with the reasoning."""
    prompt, parts = prompt_text(sample.prompt), dict[str, Any]()
    if sample.answer and (span := (0, 0) if sample.unfinished_reasoning else answer_span(sample.answer, prompt)):
        parts["reasoning"], parts["answer"] = _split(sample.reasoning, sample.answer, *span)
    if sample.trace:
        parts["trace"] = [_message_with_reasoning_apart(message, prompt) for message in sample.trace]
    return sample.model_copy(update=parts) if parts else sample


def _message_with_reasoning_apart(message: dict[str, Any], prompt: str) -> dict[str, Any]:
    match message:
        case {"role": "assistant", "content": str(text)} if span := answer_span(text, prompt):
            reasoning, content = _split(message.get("reasoning"), text, *span)
            return message | {"reasoning": reasoning, "content": content}
    return message


def _split(reasoning: object, text: str, start: int, end: int) -> tuple[str, str]:
    return "\n".join(map(str, filter(None, (reasoning, text[:start], text[end:])))), text[start:end]

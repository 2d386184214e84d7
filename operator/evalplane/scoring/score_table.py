"""The numbers of one benchmark's samples, without their text."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

from evalplane.api.categories import category_key, plainest, same_category
from evalplane.api.model import Prices
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult, MetricResult

ROUNDING = 1.5e-4
"""How far a harness's mean may be from the exact one. evalscope rounds to four decimals, three times over."""

T = TypeVar("T")


class SampleUsage(NamedTuple):
    id: str
    latency_ms: float | None
    prompt_tokens: int | None
    completion_tokens: int | None


class FlawedAnswer(NamedTuple):
    """A scored sample whose answer was cut off, missing or unreadable."""

    id: str
    truncated: bool
    unanswered: bool
    unparsed: frozenset[str]
    """The keys of the metrics that found no answer in it."""
    scores: dict[str, float]


class AnswerCounts(NamedTuple):
    """Of samples, as the fields of a result with these names."""

    samples: int
    errors: int
    truncated: int
    empty: int
    unanswered: int
    unparsed: int


@dataclass(frozen=True)
class ScoreColumn:
    """One metric: each problem's scores, and how many of its samples ended in an error."""

    scores: dict[str, list[float]]
    errors: dict[str, int] = field(default_factory=dict)

    @property
    def values(self) -> list[float]:
        return [value for scores in self.scores.values() for value in scores]

    @property
    def means(self) -> dict[str, float]:
        return {problem: mean(scores) for problem, scores in self.scores.items()}

    def assuming(self, value: float) -> "ScoreColumn":
        """With every error taken as this score."""
        filled = {problem: self.scores.get(problem, []) + [value] * count for problem, count in self.errors.items()}
        return ScoreColumn(self.scores | filled)

    def owing(self, problems: Iterable[str]) -> "ScoreColumn":
        """With an error for each of these problems that has no sample at all."""
        return ScoreColumn(
            self.scores, {problem: 1 for problem in problems if problem not in self.scores} | self.errors
        )

    def doubting(self, counts: Counter[str], *, lowest: bool) -> "ScoreColumn":
        """With so many of each problem's lowest or highest scores taken as errors."""
        kept = {id: sorted(scores, reverse=not lowest)[counts[id] :] for id, scores in self.scores.items()}
        return ScoreColumn({id: scores for id, scores in kept.items() if scores}, Counter(self.errors) + counts)


class ScoreTable:
    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.scores: dict[str, dict[str, list[float]]] = defaultdict(dict)
        self.errors: Counter[str] = Counter()
        self.categories: dict[str, str | None] = {}
        """Every problem's, by its id. Each category has one spelling here."""
        self._spellings: dict[str, str] = {}
        self._members: dict[str, list[str]] = defaultdict(list)
        self._questions: dict[str, int] = {}
        """A hash of what each problem asks, by its id. Outside scores may not say."""
        self.row_digests: dict[str, str] = {}
        self.usage: list[SampleUsage] = []
        self.flawed: list[FlawedAnswer] = []
        for sample in samples:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        self._categorize(sample.id, (sample.category or "").strip())
        if sample.repeat == 0 and (sample.prompt or sample.choices):
            episode = sample.tools is not None and sample.row_digest  # Two may begin alike, and meet other results.
            self._questions[sample.id] = hash(repr((sample.prompt, sample.choices, sample.target, episode)))
        if sample.row_digest:
            self.row_digests[sample.id] = sample.row_digest
        if sample.error:
            self.errors[sample.id] += 1
            return
        self.usage.append(SampleUsage(sample.id, sample.latency_ms, sample.prompt_tokens, sample.completion_tokens))
        for key, value in sample.scores.items():
            self.scores[key].setdefault(sample.id, []).append(value)
        unanswered, unparsed = sample.unanswered, frozenset(filter(sample.unparsed, sample.scores))
        if sample.truncated or unanswered or unparsed:
            self.flawed.append(FlawedAnswer(sample.id, sample.truncated, unanswered, unparsed, sample.scores))

    def _categorize(self, problem: str, name: str) -> None:
        if not (key := category_key(name)):
            self.categories[problem] = None
            return
        if name != (known := self._spellings.setdefault(key, name)) and plainest(name, known) == name:
            self._spellings[key] = name
            self.categories.update(dict.fromkeys(self._members[key], name))
        self._members[key].append(problem)
        self.categories[problem] = self._spellings[key]

    def counts(self, key: str | None = None) -> AnswerCounts:
        """`key` is the metric that unparsed answers are counted for."""
        return AnswerCounts(
            samples=len(self.usage),
            errors=self.errors.total(),
            truncated=sum(each.truncated for each in self.flawed),
            empty=sum(each.unanswered and not each.truncated for each in self.flawed),
            unanswered=sum(each.unanswered for each in self.flawed),
            unparsed=sum(key in each.unparsed for each in self.flawed),
        )

    def question_of(self, problem: str) -> int | str:
        """Equal for the copies of a question."""
        return self._questions.get(problem, problem)

    @property
    def distinct(self) -> int:
        """The problems, with all copies of a question as one."""
        return len(set(map(self.question_of, self.categories)))

    def grouped(self, by_problem: Mapping[str, T]) -> list[list[T]]:
        """A list for each distinct question, with the value of each of its copies."""
        groups: dict[int | str, list[T]] = defaultdict(list)
        for problem, value in by_problem.items():
            groups[self.question_of(problem)].append(value)
        return list(groups.values())

    def clusters(self, column: ScoreColumn) -> list[list[float]]:
        """The scores that are not independent of each other: a question's copies, and their repeats."""
        return [[score for scores in copies for score in scores] for copies in self.grouped(column.scores)]

    def column(self, key: str) -> ScoreColumn:
        return ScoreColumn(self.scores.get(key, {}), dict(self.errors))

    def rate(self, name: str, key: str | None = None) -> ScoreColumn:
        """1 for each sample that one of the RATES counts, else 0. `key` is as for `counts`."""
        flagged = {
            "truncated_rate": Counter(each.id for each in self.flawed if each.truncated),
            "unparsed_rate": Counter(each.id for each in self.flawed if key in each.unparsed),
        }.get(name, Counter())
        scored = Counter(each.id for each in self.usage)
        scores = {id: [1.0] * flagged[id] + [0.0] * (count - flagged[id]) for id, count in scored.items()}
        column = ScoreColumn(scores, dict(self.errors))
        return column.assuming(1) if name == "error_rate" else column

    def pass_at(self, key: str, k: int) -> ScoreColumn:
        """The unbiased estimate: the chance that k of a problem's repeats, drawn at random, include a pass."""
        return self._of_draws(key, k, lambda scores: 1 - math.comb(scores.count(0), k) / math.comb(len(scores), k))

    def pass_hat(self, key: str, k: int) -> ScoreColumn:
        """pass^k, estimated likewise: the chance that all k pass."""
        return self._of_draws(key, k, lambda scores: math.comb(scores.count(1), k) / math.comb(len(scores), k))

    def _of_draws(self, key: str, k: int, estimate: Callable[[list[float]], float]) -> ScoreColumn:
        # A problem with an errored repeat had fewer tries than the others, so it says nothing.
        estimates = {
            problem: [estimate(scores)]
            for problem, scores in self.scores.get(key, {}).items()
            if problem not in self.errors and len(scores) >= k
        }
        return ScoreColumn(estimates, dict.fromkeys(self.errors, 1))

    def within(self, category: str | None) -> Self:
        if category is None:
            return self
        return self.renamed({id: id for id, its in self.categories.items() if same_category(its, category)})

    def renamed(self, ids: Mapping[str, str]) -> Self:
        """Only these problems, each under the id that it is mapped to."""

        def kept(by_id: Mapping[str, T]) -> dict[str, T]:
            return {new: by_id[old] for old, new in ids.items() if old in by_id}

        part = type(self)()
        part.categories, part.errors = kept(self.categories), Counter(kept(self.errors))
        part._questions, part.row_digests = kept(self._questions), kept(self.row_digests)
        part.scores.update({key: kept(scores) for key, scores in self.scores.items()})
        part.usage = [each._replace(id=ids[each.id]) for each in self.usage if each.id in ids]
        part.flawed = [each._replace(id=ids[each.id]) for each in self.flawed if each.id in ids]
        return part


@dataclass(frozen=True)
class ScoredResult:
    """One run's result on one benchmark, with its samples. Outside scores may have none."""

    result: BenchmarkResult
    sheet: ScoreTable
    prices: Prices | None = None
    blocked: bool = False
    """For a baseline: its own gate turned it down."""

    def column(self, metric: MetricResult, category: str | None = None) -> ScoreColumn | None:
        """None unless the metric is the mean of its samples, since only then do they speak for it."""
        values = self._column(self.sheet, metric).values
        if not values or not math.isclose(mean(values), metric.value, abs_tol=ROUNDING):
            return None
        return self._column(self.sheet.within(category), metric)

    def _column(self, sheet: ScoreTable, metric: MetricResult) -> ScoreColumn:
        if metric.aggregate and metric.aggregate.startswith(("pass@", "pass^")):
            estimate = sheet.pass_at if "@" in metric.aggregate else sheet.pass_hat
            return estimate(metric.key.removesuffix(f",{metric.aggregate}"), int(metric.aggregate[5:]))
        if self.result.is_rate(metric):
            return sheet.rate(metric.key, self.result.headline.key if self.result.headline else None)
        return sheet.column(metric.key)


def mean(values: list[float]) -> float:
    return math.fsum(values) / len(values)

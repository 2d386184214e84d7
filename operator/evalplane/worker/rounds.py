"""A benchmark that is raced on: its problems in one seeded random order, a round at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from evalplane.api.answers import Question, Reply
from evalplane.api.base import digest
from evalplane.api.benchmark import BenchmarkSpec, Metric
from evalplane.api.directions import direction_of
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.gate import Objective
from evalplane.api.samples import Outcome, Sample
from evalplane.planning.plan import PlannedBenchmark
from evalplane.planning.protocol import RaceStanding
from evalplane.planning.race_entry import not_raceable
from evalplane.runners.async_samples import samples_of
from evalplane.runners.contract import Description, Evaluation, Model, Score
from evalplane.scoring.score_table import ScoreTable, mean
from evalplane.worker.session import WorkerSession


class RacedEvaluation:
    """An Evaluation whose samples are those of the present round.

    Each round is a call of the runner's `samples` that ends, since a runner may hold samples back until then, as for
    a judge or a sandbox. Only whole rounds are reported, so it does not matter which answers arrive last.
    """

    def __init__(self, evaluation: Evaluation, benchmark: PlannedBenchmark, objective: Objective) -> None:
        spec = benchmark.spec
        self.description = evaluation.description
        self._evaluation = evaluation
        self._benchmark = benchmark.name
        self._metric, self._lower = _raced_metric(spec, self.description, objective)
        self._seed = (spec.generation and spec.generation.seed) or 0
        self._order: list[str] = []
        self._done = 0
        self._up_to: int | None = 0

    def race(
        self,
        session: WorkerSession,
        score: Callable[[Evaluation], bool],
        sheet: ScoreTable,
        partial: Callable[[], Outcome],
    ) -> None:
        """Take each round that the race allows. It returns only if the run is let finish, or the gate stops it.

        `score` adds a round's samples to `sheet`, and says whether to go on. `partial` gives the outcome so far.
        """
        while self._up_to is not None:
            self._up_to = session.next_round(self._done)
            if (self._order and self._done == len(self._order)) or not score(self):
                return
            session.end_round(self._standing(sheet, partial))
            self._done = len(self._order[: self._up_to])

    def samples(self, model: Model) -> Iterator[Sample]:
        return samples_of(self._evaluation, _RoundModel(model, self._round_of, last=self._up_to is None))

    def scores(self) -> Mapping[str, Score]:
        return self._evaluation.scores()

    def _standing(self, sheet: ScoreTable, partial: Callable[[], Outcome]) -> RaceStanding:
        name, column = self._metric.public_name, sheet.column(self._metric.key)
        problems = self._order[: self._up_to]
        if not column.scores:
            message = f"None of the first {len(problems):,} problems has a score for {name}, so the run cannot race."
            raise Fault(Reason.NO_ANSWERS, message)
        if not all(0 <= score <= 1 for score in column.values):
            raise not_raceable(name, "its samples' scores are not all from 0 to 1")
        known = (column.scores.get(problem) if problem not in column.errors else None for problem in problems)
        return RaceStanding(
            benchmark=self._benchmark,
            metric=name,
            lower=self._lower,
            order=digest(self._order),
            total=len(self._order),
            scores=[mean(scores) if scores else None for scores in known],
            outcome=partial(),
        )

    def _round_of(self, questions: Sequence[Question]) -> set[str]:
        if not self._order:  # It is that of early stopping, whose tests therefore go on from round to round.
            self._order = sorted({each.sample for each in questions}, key=lambda id: digest([self._seed, id]))
        return set(self._order[self._done : self._up_to])


@dataclass
class _RoundModel:
    """Answers only the questions about the round's problems, and keeps the model for the next round."""

    model: Model
    round_of: Callable[[Sequence[Question]], set[str]]
    last: bool

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        problems = self.round_of(questions)
        positions = [position for position, question in enumerate(questions) if question.sample in problems]
        for index, reply in self.model.ask([questions[position] for position in positions], last=last and self.last):
            yield positions[index], reply

    async def generate(self, question: Question) -> Reply:
        return await self.model.generate(question)

    def hold(self) -> AbstractAsyncContextManager[None]:
        return self.model.hold()


def _raced_metric(spec: BenchmarkSpec, about: Description, objective: Objective) -> tuple[Metric, bool]:
    """The metric, and whether less of it is better. Planning has checked what the benchmark declares."""
    if not (about.streams and about.takes_rounds):
        raise InputError(
            f"spec.race: the {spec.runner} runner cannot score this benchmark a part at a time. Sweep without a race."
        )
    known = [spec.primary, *spec.metrics] if spec.metrics else [Metric(key=key) for key in about.metric_keys or ()]
    metric = next((each for each in known if objective.metric in (None, each.key, each.public_name)), None)
    if metric is None:
        raise not_raceable(objective.metric or "the primary metric", "the benchmark does not declare it")
    if metric.key not in about.mean_keys or metric.key in about.skipped:
        why = about.skipped.get(metric.key, "it is not the plain mean of a score for each problem")
        raise not_raceable(metric.public_name, why.rstrip("."))
    direction = direction_of(metric, "lower" if metric.key in about.lower_keys else None)
    return metric, objective.direction == "minimize" if objective.direction else direction == "lower"

"""The answers of several runs to the same questions."""

from collections.abc import Sequence
from typing import NamedTuple

from evalplane.api.answers import prompt_text
from evalplane.api.base import Record
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.planning.plan import RunKey
from evalplane.results.matrix.builder import natural
from evalplane.results.reader import ResultsReader, result_of
from evalplane.scoring.score_table import ScoreTable

MOST_ANSWERS = 1000
"""Of a benchmark, from all runs together. Each run's own samples have the rest."""


class QuestionList(Record):
    ids: list[str]
    """Those on which the scores differ most come first."""
    total: int
    differing: int


class RunAnswer(Record):
    uid: str
    score: float | None
    """On the primary metric, and the mean of the repeats."""
    standing: str | None
    """`best` or `worst` among these answers, if their scores differ."""
    prompt: str | None
    """Unless all runs were given the question alone."""
    answer: str | None
    error: str | None
    truncated: bool


class QuestionAnswers(Record):
    id: str
    question: str
    target: str | None
    answers: list[RunAnswer]


class SideBySide(NamedTuple):
    listing: QuestionList
    questions: list[QuestionAnswers]


def side_by_side(reader: ResultsReader, runs: Sequence[EvalRun], benchmark: str) -> SideBySide:
    """Samples are read twice, so that only the chosen questions' texts are held. Of repeats, the first is shown."""
    scores: dict[str, dict[str, float]] = {}
    signs, scored = {}, [(run, result) for run in runs if (result := result_of(run, benchmark)) and result.headline]
    for run, result in scored:
        uid, sheet, metric = RunKey.of(run).uid, ScoreTable(reader.source.samples(run, benchmark)), result.primary
        means = sheet.column(metric.key.removesuffix(f",{metric.aggregate}")).means
        signs[uid] = {"higher": 1, "lower": -1, "neutral": 0}[metric.direction]
        for problem in sheet.categories:
            scores.setdefault(problem, {}).update({uid: means[problem]} if problem in means else {})
    spread = {problem: max(its.values(), default=0) - min(its.values(), default=0) for problem, its in scores.items()}
    ids = sorted(scores, key=lambda problem: (-spread[problem], natural(problem)))[
        : MOST_ANSWERS // max(1, len(scored))
    ]
    samples: dict[str, dict[str, Sample]] = {problem: {} for problem in ids}
    for run, _ in scored:
        for sample in reader.source.samples(run, benchmark):
            if sample.id in samples and not sample.repeat:
                samples[sample.id][RunKey.of(run).uid] = sample
    questions = [_question(problem, samples[problem], scores[problem], signs) for problem in ids if samples[problem]]
    differing = sum(each > 0 for each in spread.values())
    return SideBySide(
        QuestionList(ids=[each.id for each in questions], total=len(scores), differing=differing), questions
    )


def _question(
    problem: str, samples: dict[str, Sample], scores: dict[str, float], signs: dict[str, int]
) -> QuestionAnswers:
    first = next(iter(samples.values()))
    question = prompt_text(first.prompt if isinstance(first.prompt, str) else first.prompt[-1:])
    prompts = {uid: prompt_text(sample.prompt) for uid, sample in samples.items()}
    merits = {uid: signs[uid] * score for uid, score in scores.items()}
    low, high = min(merits.values(), default=0), max(merits.values(), default=0)
    standings = {uid: {low: "worst", high: "best"}.get(merit) for uid, merit in merits.items() if low < high}
    answers = [
        RunAnswer(
            uid=uid,
            score=scores.get(uid),
            standing=standings.get(uid),
            prompt=None if set(prompts.values()) == {question} else prompts[uid],
            answer=sample.answer and sample.final_text,
            error=sample.error.reason if sample.error else None,
            truncated=sample.truncated,
        )
        for uid, sample in samples.items()
    ]
    return QuestionAnswers(id=problem, question=question, target=first.target, answers=answers)

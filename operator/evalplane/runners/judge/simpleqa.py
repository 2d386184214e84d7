"""SimpleQA's three grades, and the figures that are made of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from evalplane.runners.contract import Score
from evalplane.runners.judge import prompts
from evalplane.runners.judge.sample_judge import SampleJudge
from evalplane.runners.judge.scorer import MetricScorer, ScoredAnswer, ScorerInput, Scores
from evalplane.scoring.intervals import bootstrap

_INSTRUCTIONS = """Grade `answer`, the reply to `question`, against `reference_answer`.

- correct: it has all the important information of the reference, and nothing in it contradicts the reference. Hedging \
is allowed. Only the meaning counts, and not letter case, punctuation, grammar or order.
- incorrect: a statement in it contradicts the reference, even if it is hedged.
- not_attempted: it lacks important information of the reference, and nothing in it contradicts the reference.

A number must be right to the last significant figure of the reference: for 120k, 124k is correct, 113k is incorrect, \
and "more than 50k" is not attempted. The answer need not have what the question does not ask for, or what follows \
from the question, such as a unit. A misspelt name is correct if it is clearly the same name."""
_MERIT = {"correct": 2, "not_attempted": 1, "incorrect": 0}
_CORRECT, _NOT_ATTEMPTED = "simpleqa_correct", "simpleqa_not_attempted"


def _scores(grade: str) -> Scores:
    return {f"simpleqa_{each}": float(each == grade) for each in _MERIT}


async def _graded(case: ScorerInput, judge: SampleJudge) -> Scores:
    task = prompts.choice(_INSTRUCTIONS, case.material, list(_MERIT))
    return _scores((await judge.decide(_CORRECT, task, _MERIT.__getitem__))[0])


def _correct_among(weight: Callable[[float], float], marked: Sequence[ScoredAnswer]) -> Score:
    """The correct answers over all answers' weights, which depend on whether they were attempted."""
    correct, weights = Counter[str](), Counter[str]()
    for item, _, scores in marked:
        correct[item.problem] += int(2 * scores[_CORRECT])
        weights[item.problem] += int(2 * weight(1 - scores[_NOT_ATTEMPTED]))
    if not (problems := list(+weights)):
        return Score(0.0)
    interval = bootstrap([correct[each] for each in problems], [weights[each] for each in problems])
    return Score(correct.total() / weights.total(), interval)


_TOTALS = {
    "simpleqa_correct_given_attempted": partial(_correct_among, lambda attempted: attempted),
    # The harmonic mean of correct / all and correct / attempted.
    "simpleqa_f_score": partial(_correct_among, lambda attempted: (1 + attempted) / 2),
}
MEASURE = MetricScorer(
    keys=(*_scores(""), *_TOTALS),
    by_judge=_graded,
    definition=_INSTRUCTIONS,
    needs=("reference",),
    ratio=True,
    totals=_TOTALS,
    if_unanswered=lambda _: _scores("not_attempted"),
)

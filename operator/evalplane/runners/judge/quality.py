"""Judging an answer as a whole: by a rubric, from 1 to 10, or against another."""

from functools import partial

from evalplane.api.rubric import RubricSpec
from evalplane.runners.judge import prompts
from evalplane.runners.judge.sample_judge import SampleJudge, together
from evalplane.runners.judge.scorer import MetricScorer, ScorerInput, Scores
from evalplane.runners.judge.traces import for_a_judge

_BY_RUBRIC = "Grade `answer`, the reply to `question`, by these criteria:\n\n{criteria}\n\nThe verdicts, best first:\n"
_USUAL_CRITERIA = (
    "It does what was asked, is correct, and is clear. Where there is a `reference_answer`, it agrees with it. "
    "Length earns nothing by itself."
)
_RATING = (
    "Rate `answer`, the reply to `question`, from 1 (useless) to 10 (flawless). `earlier_messages` only show what led "
    "to it. A good answer meets these criteria:\n\n{criteria}"
)
_COMPARISON = (
    "Decide which reply to `question` is better, `answer_a` or `answer_b`. Their order means nothing. Say tie only if "
    "neither is better. A good answer meets these criteria:\n\n{criteria}"
)
_GOAL = (
    "`trace` holds the messages and tool calls of an agent. Decide whether it reached `goal`. Go by what the tools' "
    "results show to have happened, not by what the agent says that it did."
)
FIRST, TIE, SECOND = "A", "tie", "B"
_GOAL_VERDICTS = {"reached": 1.0, "not_reached": 0.0}


def rubric_instructions(rubric: RubricSpec) -> str:
    meanings = {name: f": {meaning}" for name, meaning in (rubric.descriptions or {}).items()}
    lines = (f"- {name}{meanings.get(name, '')}" for name in rubric.scores)
    return _BY_RUBRIC.format(criteria=rubric.criteria.strip()) + "\n".join(lines)


def rating_instructions(rubric: RubricSpec | None) -> str:
    return _RATING.format(criteria=rubric.criteria.strip() if rubric else _USUAL_CRITERIA)


def comparison_instructions(rubric: RubricSpec | None) -> str:
    return _COMPARISON.format(criteria=rubric.criteria.strip() if rubric else _USUAL_CRITERIA)


async def grade(key: str, rubric: RubricSpec, case: ScorerInput, hearing: SampleJudge, *, again: bool = False) -> str:
    task = prompts.choice(rubric_instructions(rubric), case.material, list(rubric.scores))
    return (await hearing.decide(key, task, rubric.scores.__getitem__, again=again))[0]


async def rate(rubric: RubricSpec | None, case: ScorerInput, hearing: SampleJudge, *, again: bool = False) -> str:
    task = prompts.rating(rating_instructions(rubric), case.material)
    return (await hearing.decide("rating", task, float, again=again))[0]


async def compare(
    rubric: RubricSpec | None, case: ScorerInput, hearing: SampleJudge, *, swapped: bool, again: bool = False
) -> float:
    """1 if the case beats its rival, 0.5 for a tie and 0 for a loss. It is shown first, unless swapped."""
    assert case.rival is not None
    first, second = (case.rival, case) if swapped else (case, case.rival)
    data = case.question | {"answer_a": first.answer, "answer_b": second.answer}
    data |= {
        f"steps_before_{name}": each.shown_steps for name, each in (("a", first), ("b", second)) if each.shown_steps
    }
    if case.item.turn > 1:  # Each model had a conversation of its own.
        data.pop("earlier_messages", None)
        data |= {"messages_before_a": first.before, "messages_before_b": second.before}
    if first.contexts != second.contexts:
        data.pop("passages", None)
    credit = {FIRST: float(not swapped), SECOND: float(swapped), TIE: 0.5}
    task = prompts.choice(comparison_instructions(rubric), data, [FIRST, SECOND, TIE])
    subject = f"shown as {SECOND if swapped else FIRST}"
    return credit[(await hearing.decide("win_rate", task, credit.__getitem__, [subject], again=again))[0]]


def by_rubric(key: str, rubric: RubricSpec) -> MetricScorer:
    async def score(case: ScorerInput, hearing: SampleJudge) -> Scores:
        return {key: rubric.scores[await grade(key, rubric, case, hearing)]}

    return MetricScorer(
        keys=(key,),
        by_judge=score,
        definition=rubric_definition(rubric),
        ratio=is_ratio(rubric),
        if_unanswered=lambda _: {key: min(rubric.scores.values())},
    )


def rubric_definition(rubric: RubricSpec) -> object:
    return [rubric_instructions(rubric), rubric.scores]


def is_ratio(rubric: RubricSpec) -> bool:
    return all(0 <= score <= 1 for score in rubric.scores.values())


def measures(rubric: RubricSpec | None, *, in_turns: bool = False) -> list[MetricScorer]:
    """`in_turns` says that some rows are conversations, whose goal is judged only at their end."""
    ends = {"goal_reached": lambda item: item.is_last or not item.goal} if in_turns else None
    return [
        by_rubric("score", rubric) if rubric else MetricScorer(keys=("score",), needs=("rubric",)),
        MetricScorer(
            keys=("rating", "rating_first_turn", "rating_later_turns"),
            by_judge=partial(_rating, rubric),
            definition=rating_instructions(rubric),
            ratio=False,
            if_unanswered=lambda case: _rated(case, 1),
        ),
        MetricScorer(
            keys=("win_rate",),
            by_judge=partial(_win_rate, rubric),
            definition=comparison_instructions(rubric),
            needs=("rival",),
            verdicts=2,
            if_unanswered=lambda case: {"win_rate": 0.0 if case.rival and case.rival.answer.strip() else 0.5},
        ),
        MetricScorer(keys=("goal_reached",), by_judge=_goal_reached, definition=_GOAL, needs=("trace",), applies=ends),
    ]


async def _rating(rubric: RubricSpec | None, case: ScorerInput, hearing: SampleJudge) -> Scores:
    return _rated(case, float(await rate(rubric, case, hearing)))


def _rated(case: ScorerInput, rating: float) -> Scores:
    return dict.fromkeys(("rating", "rating_later_turns" if case.item.turn > 1 else "rating_first_turn"), rating)


async def _win_rate(rubric: RubricSpec | None, case: ScorerInput, hearing: SampleJudge) -> Scores:
    return {"win_rate": sum(await together(compare(rubric, case, hearing, swapped=each) for each in (False, True))) / 2}


async def _goal_reached(case: ScorerInput, hearing: SampleJudge) -> Scores:
    item = case.item
    trace = for_a_judge(case.conversation if item.turn > 1 or item.simulated_user else case.trace or ())
    task = prompts.choice(
        _GOAL, {"goal": item.goal or item.simulated_user or item.prompt, "trace": trace}, list(_GOAL_VERDICTS)
    )
    (verdict,) = await hearing.decide("goal_reached", task, _GOAL_VERDICTS.__getitem__)
    return {"goal_reached": _GOAL_VERDICTS[verdict]}

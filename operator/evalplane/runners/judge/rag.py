"""Metrics for answers that rest on retrieved passages. docs/guides/rag.md defines them."""

from collections.abc import Sequence
from typing import Any

from evalplane.runners.judge import prompts
from evalplane.runners.judge.prompts import JudgeTask, JudgeVerdict
from evalplane.runners.judge.sample_judge import SampleJudge, together
from evalplane.runners.judge.scorer import MetricScorer, ScorerInput, Scores
from evalplane.scoring.score_table import mean

QUESTIONS = 3

_SPLIT = (
    "Split `text`, a reply to `question`, into the statements of fact that it makes. Each is one short sentence that "
    "stands by itself, with no pronouns, in the language of the text. Add nothing. Greetings, apologies and refusals "
    "are no statements, so the list may be empty."
)
_SUPPORT = (
    "For each of the numbered `statements`, decide whether `passages` say it or plainly imply it. Use no knowledge of "
    "your own: a true statement that they do not give is unsupported."
)
_RELEVANCE = "For each of the numbered `passages`, decide whether it helps to answer `question`."
_BACK = (
    f"Write {QUESTIONS} different questions to which `answer` would be the reply, in its language. Then decide whether "
    "the answer is committal, or is noncommittal: evasive, vague, or a way of saying that it does not know."
)
_SUPPORTED = {"supported": 1.0, "unsupported": 0.0}
_RELEVANT = {"relevant": 1.0, "irrelevant": 0.0}
_CREDIT = _SUPPORTED | _RELEVANT
_COMMITTAL = ("committal", "noncommittal")


async def _faithfulness(case: ScorerInput, hearing: SampleJudge) -> Scores:
    said = await _statements("faithfulness", case, case.answer, hearing)
    share = _share(await _supported("faithfulness", said, _passages(case), hearing))
    return {"faithfulness": share, "hallucination_rate": 1 - share}


async def _context_recall(case: ScorerInput, hearing: SampleJudge) -> Scores:
    passages = _passages(case)
    wanted = await _reference_statements("context_recall", case, hearing) if passages else []
    return {"context_recall": _share(await _supported("context_recall", wanted, passages, hearing))}


async def _context_precision(case: ScorerInput, hearing: SampleJudge) -> Scores:
    about = {name: value for name, value in case.question.items() if name != "passages"}
    task = prompts.choice_for_each(_RELEVANCE, about, "passages", _passages(case), list(_RELEVANT))
    return {"context_precision": _share(await _each("context_precision", task, _passages(case), hearing))}


async def _answer_relevance(case: ScorerInput, hearing: SampleJudge) -> Scores:
    if not case.answer.strip():
        return {"answer_relevance": 0.0}
    heard = await hearing.ask(prompts.questions(_BACK, {"answer": case.answer}, QUESTIONS, _COMMITTAL))
    finding, questions = heard.value
    hearing.note("answer_relevance", heard, finding)
    cosines = await hearing.judge.cosines(case.item.prompt, questions) if questions else []
    for question, cosine in zip(questions, cosines, strict=True):
        hearing.note("answer_relevance", heard, JudgeVerdict(f"cosine {cosine:.4f}"), question)
    return {"answer_relevance": min(1.0, max(0.0, _share(cosines)))}


async def _answer_correctness(case: ScorerInput, hearing: SampleJudge) -> Scores:
    key = "answer_correctness"
    if not (said := await _statements(key, case, case.answer, hearing)):
        return {key: 0.0}
    wanted = await _reference_statements(key, case, hearing)
    sides = ((said, (case.item.reference or [])[:1]), (wanted, [case.answer]))
    right, covered = await together(_supported(key, statements, source, hearing) for statements, source in sides)
    hits = sum(right)
    return {key: 2 * hits / (2 * hits + right.count(0) + covered.count(0))}


async def _statements(key: str, case: ScorerInput, text: str, hearing: SampleJudge) -> list[str]:
    if not text.strip():
        return []
    heard = await hearing.ask(prompts.statements(_SPLIT, {"question": case.item.prompt, "text": text}))
    if not heard.value:
        hearing.note(key, heard, JudgeVerdict("no_statements"), text[:200])
    return heard.value


async def _reference_statements(key: str, case: ScorerInput, hearing: SampleJudge) -> list[str]:
    """A reference such as "Paris" is a statement, though a judge may find none in it."""
    reference = (case.item.reference or [""])[0]
    return await _statements(key, case, reference, hearing) or [reference]


async def _supported(key: str, statements: Sequence[str], passages: Sequence[str], hearing: SampleJudge) -> list[float]:
    if not passages:
        return [0.0] * len(statements)
    task = prompts.choice_for_each(_SUPPORT, {"passages": passages}, "statements", statements, list(_SUPPORTED))
    return await _each(key, task, statements, hearing)


async def _each(key: str, task: JudgeTask[Any], items: Sequence[str], hearing: SampleJudge) -> list[float]:
    verdicts = await hearing.decide(key, task, _CREDIT.__getitem__, items) if items else []
    return [_CREDIT[verdict] for verdict in verdicts]


def _passages(case: ScorerInput) -> list[str]:
    return [passage for passage in case.contexts or () if passage.strip()]


def _share(values: list[float]) -> float:
    """Nothing earns 0, so that saying or retrieving nothing never passes a gate."""
    return mean(values) if values else 0.0


MEASURES = (
    MetricScorer(
        keys=("faithfulness", "hallucination_rate"),
        by_judge=_faithfulness,
        definition=[_SPLIT, _SUPPORT],
        needs=("contexts",),
        steps=("answer",),
    ),
    MetricScorer(
        keys=("context_recall",),
        by_judge=_context_recall,
        definition=[_SPLIT, _SUPPORT],
        needs=("contexts", "reference"),
        steps=("reference",),
    ),
    MetricScorer(keys=("context_precision",), by_judge=_context_precision, definition=_RELEVANCE, needs=("contexts",)),
    MetricScorer(
        keys=("answer_relevance",),
        by_judge=_answer_relevance,
        definition=_BACK,
        needs=("embeddings",),
        steps=("questions",),
        verdicts=0,
    ),
    MetricScorer(
        keys=("answer_correctness",),
        by_judge=_answer_correctness,
        definition=[_SPLIT, _SUPPORT],
        needs=("reference",),
        steps=("answer", "reference"),
        verdicts=2,
    ),
)

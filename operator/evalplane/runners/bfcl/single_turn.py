"""One request with tools, whose calls are compared with the allowed ones and never run."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from bfcl_eval.constants.enums import Language
from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

from evalplane.api.answers import Answer, Generate, Question, Reply
from evalplane.api.samples import Sample
from evalplane.runners.bfcl.harness import MODEL
from evalplane.runners.bfcl.problems import ACCURACY, BfclProblem, Selection
from evalplane.runners.contract import Model, Score, Workspace
from evalplane.runners.judge.traces import TracedCall, tool_calls
from evalplane.scoring.intervals import mean_interval

NON_LIVE, LIVE, STRICT = "non_live", "live", "accuracy_strict"
_NON_LIVE_WEIGHTS = {
    **dict.fromkeys(("simple_python", "simple_java", "simple_javascript"), 1 / 12),
    **dict.fromkeys(("multiple", "parallel", "parallel_multiple"), 1 / 4),
}
_LIVE = ("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple")
_CATEGORIES = (*_NON_LIVE_WEIGHTS, "irrelevance", *_LIVE, "live_irrelevance", "live_relevance")
_PARTS = {NON_LIVE: tuple(_NON_LIVE_WEIGHTS), LIVE: _LIVE}
_LANGUAGES = {"simple_java": Language.JAVA, "simple_javascript": Language.JAVASCRIPT}

Failure = tuple[str, str | None]
"""Its kind, which is the authors' name where they have one, and the checker's words."""


class SingleTurn:
    def __init__(self, workspace: Workspace) -> None:
        self._selection = Selection(workspace, _CATEGORIES)
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        """By category and problem."""
        self._strict: list[float] = []
        self._skipped = _lacking({problem.category for problem in self._selection.problems})
        self.description = replace(
            self._selection.description,
            metric_keys=[ACCURACY, *_PARTS, STRICT],
            skipped=self._skipped,
            takes_rounds=True,
        )
        self._asked = self._selection.first_questions()

    def samples(self, model: Model) -> Iterator[Sample]:
        for position, reply in model.ask([question for _, question in self._asked]):
            problem, question = self._asked[position]
            sample = _sample(problem, question, reply)
            if sample.scores:
                self._values[problem.category][problem.id].append(sample.scores[ACCURACY])
                self._strict.append(sample.scores[STRICT])
                if problem.category in _LIVE and LIVE not in self._skipped:
                    sample.scores[LIVE] = sample.scores[ACCURACY]
            yield sample

    def scores(self) -> Mapping[str, Score]:
        self._skipped |= _lacking(set(self._values))  # All of a category's samples may have been errors.
        scores = {ACCURACY: Score(self._mean(list(self._values)))}
        if LIVE not in self._skipped:
            scores[LIVE] = Score(self._mean(_LIVE))
        if NON_LIVE not in self._skipped:
            scores[NON_LIVE] = self._non_live()
        return scores | {STRICT: Score(fmean(self._strict))}

    def _mean(self, categories: Sequence[str]) -> float:
        return fmean(value for name in categories for repeats in self._values[name].values() for value in repeats)

    def _non_live(self) -> Score:
        """The categories are independent, so the distances to the ends of their intervals add in squares."""
        value, below, above = 0.0, [], []
        for name, weight in _NON_LIVE_WEIGHTS.items():
            mean = self._mean([name])
            low, high = mean_interval(list(self._values[name].values())) or (0, 1)
            value += weight * mean
            below.append(weight * (mean - low))
            above.append(weight * (high - mean))
        return Score(
            min(value, 1), (max(0, value - math.hypot(*below)), min(1, value + math.hypot(*above))), ratio=True
        )


def _lacking(present: set[str]) -> dict[str, str]:
    return {
        key: f"It needs problems of {', '.join(absent)}."
        for key, categories in _PARTS.items()
        if (absent := [name for name in categories if name not in present])
    }


def _sample(problem: BfclProblem, question: Question, reply: Reply) -> Sample:
    request = question.request
    assert isinstance(request, Generate)
    sample = Sample.of(
        [reply],
        request,
        id=problem.id,
        repeat=question.repeat,
        category=problem.category,
        prompt=request.prompt,
        tools=request.tools,
        target=None if problem.truth is None else json.dumps(problem.truth, ensure_ascii=False),
    )
    if not isinstance(reply, Answer):
        return sample
    sample.answer = reply.text
    sample.trace = reply.trace or ([reply.traced] if reply.tool_calls else None)
    calls = tool_calls(sample.trace or [])
    decoded = [{call.name: call.arguments} for call in calls]
    sample.extracted = {"calls": json.dumps(decoded, ensure_ascii=False) if calls else ""}
    failure = _failure(problem, calls)
    sample.failure, sample.log = failure or (None, None)
    # The authors take any reply with no readable call for a decision to make none.
    by_default = "irrelevance" in problem.category and bool(calls or sample.truncated or sample.unanswered)
    sample.scores = {ACCURACY: float(failure is None), STRICT: float(failure is None and not by_default)}
    return sample


def _failure(problem: BfclProblem, calls: Sequence[TracedCall]) -> Failure | None:
    """As the authors have it, a reply with any arguments that are no JSON object makes no call."""
    called = bool(calls) and all(call.arguments is not None for call in calls)
    if "irrelevance" in problem.category:
        return ("irrelevance_error:decoder_success", None) if called else None
    if not called:
        return "ast_decoder:decoder_failed" if problem.truth else "relevance_error:decoder_failed", None
    if problem.truth is None:
        return None
    language = _LANGUAGES.get(problem.category, Language.PYTHON)
    decoded = [{call.name: call.arguments} for call in calls]
    try:
        verdict = ast_checker(problem.entry["function"], decoded, problem.truth, language, problem.category, MODEL)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        # The checker takes the shape of nested values for granted.
        return "type_error:unreadable", f"{type(error).__name__}: {error}"
    return None if verdict["valid"] else (verdict["error_type"], str(verdict["error"])[:2000])

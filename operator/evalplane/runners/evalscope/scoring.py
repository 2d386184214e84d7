"""Scores one answer with the suite's own code."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from evalscope.constants import ScoreStatus
from evalscope.metrics.aggregators import Mean

from evalplane.api.answers import Answer
from evalplane.api.errors import Fault, Reason
from evalplane.runners.evalscope import ifbench
from evalplane.runners.evalscope.problems import Problem
from evalplane.runners.evalscope.replay import ReplayedModel, replaying
from evalplane.runners.evalscope.suites import keeps

log = logging.getLogger(__name__)

_DECIDE_KEYS = (
    "match_score",
    "batch_match_score",
    "aggregate_scores",
    "_on_generate_report",
    "_on_generate_report_end",
)


@dataclass(frozen=True)
class AnswerScore:
    score: Any
    """evalscope's SampleScore."""
    values: dict[str, float]
    """By metric key."""


def mark(problem: Problem, answer: Answer) -> AnswerScore:
    """Of an answer without its reasoning, in a suite that has one turn and no judge."""
    return mark_replayed(problem, ReplayedModel([answer]), ReplayedModel())


def mark_replayed(problem: Problem, model: ReplayedModel, judge: ReplayedModel) -> AnswerScore:
    """Raises Asked for an answer that either model lacks, and a Fault where the suite's scorer fails."""
    adapter, reason = problem.adapter, Reason.HARNESS_FAILED
    try:
        with replaying(problem.id, model, judge):
            # A scorer may write in the sample's metadata, which the next repeat must not see.
            state = adapter.run_inference(model, problem.sample.model_copy(deep=True), adapter.output_dir)
            score = adapter.calculate_metrics(state)
            if adapter.use_batch_scoring:
                (score,) = adapter.batch_calculate_metrics([state], [score])
        failure = state.output.error or _failure(score.score, model.answers[-1])
        if failure is None:
            aggregate = adapter.aggregate_scores if keeps(type(adapter), "aggregate_scores") else Mean()
            return AnswerScore(score, {part.identity.key: part.score for part in aggregate([score])})
        if judge.answers and score.score.status != ScoreStatus.SUCCESS:
            reason, failure = Reason.VERDICT_UNREADABLE, f"it cannot read the judge's {judge.answers[-1].text[:200]!r}"
    except Exception as error:
        log.exception("The scorer of %s failed.", problem.id)
        failure = f"{type(error).__name__}: {error}"
    raise Fault(reason, f"The scorer of {adapter.name} failed: {failure[:500]}")


def _failure(score: Any, answer: Answer) -> str | None:
    """evalscope logs a metric that raised, and then leaves the sample out or gives it zero."""
    if score.status != ScoreStatus.SUCCESS:
        return str(score.explanation or score.metadata or score.status.value)
    # Metrics of overlap raise on an empty answer, for which zero is right.
    if answer.text.strip() and (errors := (score.metadata or {}).get("metric_errors")):
        return str(errors)
    if not (score.value and all(map(math.isfinite, score.value.values()))):
        return f"it gave {score.value}"
    return None


def rehearsed_keys(problem: Problem) -> list[str] | None:
    """The suite's metric keys, unless its own code decides them. A metric that cannot work fails here, unpaid for."""
    if problem.adapter.name == ifbench.NAME or all(keeps(type(problem.adapter), method) for method in _DECIDE_KEYS):
        return list(mark(problem, Answer(text="1")).values)
    return None

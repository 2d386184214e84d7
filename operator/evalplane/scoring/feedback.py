"""How well metrics agree with what users thought of the answers, and which conversations are hard cases."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from evalplane.api.categories import category_key
from evalplane.api.errors import InputError, suggest
from evalplane.api.production import Feedback, FeedbackSpec, HardCases, MetricAgreement
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.scoring.agreement import concordance, concordance_interval
from evalplane.scoring.conversations import ScoredConversation
from evalplane.scoring.sample_stats import has_passes, is_pass

MAX_LEVELS = 101

_GOOD = ("up", "👍", "true", "yes", "good", "positive", "like", "liked", "helpful", "赞", "满意")
_BAD = ("down", "👎", "false", "no", "bad", "negative", "dislike", "disliked", "unhelpful", "踩", "不满意")
_WORDS = dict.fromkeys(_GOOD, 1.0) | dict.fromkeys(_BAD, 0.0) | {"neutral": 0.5}
_UNRATED = ("", "-", "n/a", "na", "nan", "none", "null")
_DECORATION = re.compile("^thumbs?[-_ ]?|[\ufe0f\U0001f3fb-\U0001f3ff]")
"""What thumbs_up has beside up, and an emoji beside its plain form."""
_BAD_BELOW = {(0, 1): 0.5, (-1, 1): 0, (1, 5): 3}


def measure_feedback(
    conversations: Sequence[ScoredConversation], result: BenchmarkResult, spec: FeedbackSpec
) -> Feedback:
    """Raises InputError if the column is missing or is not feedback."""
    ratings = _ratings(conversations, spec.column)
    disliked = _disliked(ratings, spec)
    agreements = (_agreement(metric, conversations, ratings) for metric in result.metrics)
    return Feedback(
        column=spec.column,
        conversations=len(conversations),
        rated=len(ratings),
        disliked=None if disliked is None else len(disliked),
        metrics=list(filter(None, agreements)),
    )


def count_hard_cases(
    conversations: Sequence[ScoredConversation], result: BenchmarkResult, spec: FeedbackSpec | None
) -> HardCases | None:
    """None if neither the primary metric nor the feedback can tell."""
    disliked = _disliked(_ratings(conversations, spec.column), spec) if spec else None
    failed = set()
    if (primary := result.headline) and has_passes(primary):
        scored = (each for each in conversations if primary.key in each.scores)
        failed = {each.id for each in scored if not is_pass(primary, each.scores[primary.key])}
    elif disliked is None:
        return None
    disliked = disliked or set()
    return HardCases(failed=len(failed - disliked), disliked=len(disliked - failed), both=len(failed & disliked))


def _ratings(conversations: Sequence[ScoredConversation], column: str) -> dict[str, float]:
    """By id, for those that have one."""
    ratings = {}
    for each in conversations:
        cell = _cell(each.columns, column)
        word = _DECORATION.sub("", category_key(str(cell)))
        if word in _UNRATED:
            continue
        if (rating := _WORDS.get(word, _number(word))) is None:
            raise InputError(
                f"{column!r} is {str(cell)[:40]!r} in {each.id}. Feedback is a number, or a word such as up or down."
            )
        ratings[each.id] = rating
    if not ratings:
        known = sorted({name for each in conversations for name in each.columns} - {column})
        raise InputError(f"No sample has feedback in the column {column!r}.{suggest(column, known, 16)}")
    if (levels := len(set(ratings.values()))) > MAX_LEVELS:
        raise InputError(f"{column!r} has {levels:,} different values, and a scale at most {MAX_LEVELS}. Round them.")
    return ratings


def _cell(columns: dict[str, Any], path: str) -> Any:
    outer, _, inner = path.partition(".")
    if path not in columns and isinstance(columns.get(outer), dict):
        return _cell(columns[outer], inner)
    return columns.get(path)


def _number(word: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(word)) else None
    return None


def _disliked(ratings: dict[str, float], spec: FeedbackSpec) -> set[str] | None:
    least, most = min(ratings.values()), max(ratings.values())
    usual = next((below for (low, high), below in _BAD_BELOW.items() if low <= least and most <= high), None)
    bound = usual if spec.bad_below is None else spec.bad_below
    return None if bound is None else {id for id, rating in ratings.items() if rating < bound}


def _agreement(
    metric: MetricResult, conversations: Sequence[ScoredConversation], ratings: dict[str, float]
) -> MetricAgreement | None:
    both = [each for each in conversations if each.id in ratings and metric.key in each.scores]
    levels, rows = np.unique([ratings[each.id] for each in both], return_inverse=True)
    if metric.direction == "neutral" or len(levels) < 2:
        return None
    sign = -1 if metric.direction == "lower" else 1
    scores, columns = np.unique([sign * each.scores[metric.key] for each in both], return_inverse=True)
    table = np.zeros((len(levels), len(scores)))
    np.add.at(table, (rows, columns), 1)
    low, high = concordance_interval(table)
    return MetricAgreement(metric=metric.name, conversations=len(both), value=concordance(table), low=low, high=high)

"""Warnings for a score that tells more about the settings, or the answers' form, than about the model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto

from evalplane.api.model import ModelSpec
from evalplane.api.redaction import redact
from evalplane.api.samples import Sample
from evalplane.api.status import MetricResult

LEAST_SHARE = 0.1
"""Of the samples. A small model cuts off or garbles a few answers under any settings."""
MOST_WARNINGS = 2
_EXAMPLE_CHARACTERS = 60
_NUMBER = re.compile(r"\$?(-?\d[\d,]{0,30}(?:\.\d{0,30})?)")
_FIRST_FENCE = re.compile(r"```(\w?)")


class LowScoreCause(Enum):
    CUT_WHILE_REASONING = auto()
    EMPTY = auto()
    NEW_TURN = auto()
    TRUNCATED = auto()
    UNPARSED = auto()
    NUMBER_FORMAT = auto()


_NO_ANSWER = (LowScoreCause.CUT_WHILE_REASONING, LowScoreCause.EMPTY)


@dataclass
class _Group:
    """The samples with one cause. The example is the same whatever their order."""

    example: Sample
    scores: list[float | None] = field(default_factory=list)
    cached: bool = False


class LowScores:
    """Sorts samples by what kept them from being scored on their merit."""

    def __init__(self, model: ModelSpec | None = None, *, quotes: bool = True) -> None:
        self._model = model
        self._quotes = quotes
        self._samples = 0
        self._groups: dict[str | None, dict[LowScoreCause, _Group]] = defaultdict(dict)
        """By metric key. None stands for the metrics that exist only for a whole corpus."""

    def add(self, sample: Sample) -> None:
        self._samples += 1
        if sample.answer is None or sample.logprobs is not None:
            return
        for_all = _cause_for_all_metrics(sample)
        for key in (None, *sample.scores):
            if cause := for_all or _cause_for(sample, key):
                group = self._groups[key].setdefault(cause, _Group(sample))
                group.example = min(group.example, sample, key=lambda each: (len(each.id), each.id, each.repeat))
                group.scores.append(sample.scores.get(key or ""))
                group.cached |= sample.cached

    def warnings(self, metric: MetricResult, values: Sequence[float], others: Sequence[MetricResult]) -> list[str]:
        """For the causes that decide a metric, the largest first. `values` are all its samples' scores."""
        groups = self._groups[metric.key if values else None]
        total = len(values) or self._samples
        least = max(LEAST_SHARE * total, min(2, total))
        counts = {
            cause: sum(cause in _NO_ANSWER or _loss(metric, score) > 0 for score in group.scores)
            for cause, group in groups.items()
        }
        lost = sum(_loss(metric, score) for group in groups.values() for score in group.scores)
        all_lost = sum(_loss(metric, value) for value in values) if values else total
        if not (sum(counts.values()) >= least and lost > all_lost / 2):
            # A missing answer says nothing of the model, whatever it scores and however bad the others are.
            counts = {cause: count for cause, count in counts.items() if cause in _NO_ANSWER}
        if sum(counts.values()) < least:
            return []
        largest, *rest = sorted(counts, key=lambda cause: (-counts[cause], cause.value))
        return [
            self._warning(cause, f"{counts[cause]:,} of {total:,} answers", groups[cause], metric, others)
            for cause in (largest, *(each for each in rest if counts[each] >= least))
        ][:MOST_WARNINGS]

    def _warning(
        self, cause: LowScoreCause, answers: str, group: _Group, metric: MetricResult, others: Sequence[MetricResult]
    ) -> str:
        """The example comes last, since a status that is short of room cuts from the end."""
        sample = group.example
        limit = f"{tokens:,} token{'s' * (tokens > 1)}" if (tokens := sample.completion_tokens) else "the token limit"
        example = _example(sample, sample.final_text)
        match cause:
            case LowScoreCause.CUT_WHILE_REASONING:
                what = f"{answers} were truncated at {limit} while still reasoning. Raise generation.maxTokens."
                example = _example(sample, sample.answer or sample.reasoning or "")
            case LowScoreCause.EMPTY:
                what = f"{answers} are empty. {self._fix_for_empty(group)}"
                example = _example(sample, sample.answer or sample.reasoning or "")
            case LowScoreCause.NEW_TURN:
                what = (
                    f"{answers} start a new turn, and do not continue the task's opening. Use a server that obeys "
                    "continue_final_message, or a suite with no gen_prefix."
                )
                example = _example(sample, sample.final_text, start=True)
            case LowScoreCause.TRUNCATED:
                what = f"{answers} were truncated at {limit}. Raise generation.maxTokens."
            case LowScoreCause.UNPARSED:
                what = (
                    f"{answers} are unparsed: {metric.name} found no answer in them. Ask for the format in "
                    f"generation.systemPrompt, or show it with numFewshot.{_other_filter(metric, others)}"
                )
            case LowScoreCause.NUMBER_FORMAT:
                what = (
                    f"{answers} have the right number in another format, which {metric.name} marks wrong. Ask for the "
                    "format in generation.systemPrompt."
                )
        return redact(f"{what} {example if self._quotes else _example(sample, '')}")

    def _fix_for_empty(self, group: _Group) -> str:
        if self._model and self._model.python:
            return "Check what the function returns."
        if self._model and self._model.recorded:
            return "Check the file, and model.recorded.answerField."
        fix = (
            "Check the service, and model.service.answerPath."
            if self._model and self._model.service
            else "Check the server, generation.chat and generation.stop."
        )
        return fix + " Stored answers are reused, unless cache is false." * group.cached


def _cause_for_all_metrics(sample: Sample) -> LowScoreCause | None:
    if sample.unanswered:
        reasoned = sample.reasoning or not (sample.answer or "").isspace()
        return LowScoreCause.CUT_WHILE_REASONING if sample.truncated and reasoned else LowScoreCause.EMPTY
    return LowScoreCause.NEW_TURN if _starts_a_new_turn(sample) else None


def _cause_for(sample: Sample, key: str | None) -> LowScoreCause | None:
    taken = (sample.extracted_for(key) or "").strip() if key else ""
    if sample.truncated:
        # A model that went on after the line with its answer lost nothing by the limit.
        _, found, after = sample.final_text.rpartition(taken) if taken else ("", "", "")
        return None if found and "\n" in after.rstrip() else LowScoreCause.TRUNCATED
    if key and sample.unparsed(key):
        return LowScoreCause.UNPARSED
    if key and sample.scores[key] == 0 and sample.target and (number := _number(taken)) is not None:
        target = sample.target.rpartition("####")[2].strip()
        return LowScoreCause.NUMBER_FORMAT if taken != target and number == _number(target) else None
    return None


def _starts_a_new_turn(sample: Sample) -> bool:
    """The prompt began the answer, and the reply repeats that, or opens a code block inside the one that is open."""
    last = sample.prompt[-1] if isinstance(sample.prompt, list) and sample.prompt else {}
    opening = last.get("content") if last.get("role") == "assistant" else None
    if not (isinstance(opening, str) and opening.strip()):
        return False
    fence = _FIRST_FENCE.search(sample.final_text) if opening.count("```") % 2 else None
    return bool(fence and fence[1]) or sample.final_text.lstrip().startswith(opening.strip().partition("\n")[0])


def _number(text: str) -> Decimal | None:
    found = _NUMBER.fullmatch(text)
    return Decimal(found[1].replace(",", "")) if found else None


def _loss(metric: MetricResult, score: float | None) -> float:
    """How far a score is from the best. Where there is no best, every sample weighs the same."""
    if score is None or not metric.ratio or metric.direction == "neutral":
        return 1
    return 1 - score if metric.direction == "higher" else score


def _other_filter(metric: MetricResult, others: Sequence[MetricResult]) -> str:
    """The same measure does better through another of lm-eval's filters."""
    measure = metric.key.rpartition(",")[0]
    alike = (each for each in others if measure and each.key.rpartition(",")[0] == measure and each.ratio)
    best = max(alike, key=lambda each: each.value, default=metric)
    return f" {best.name} is {best.value:.1%}." if best.value > metric.value and metric.direction == "higher" else ""


def _example(sample: Sample, text: str, *, start: bool = False) -> str:
    name, line = sample.id[:_EXAMPLE_CHARACTERS], " ".join(text.split())
    if not line:
        return f"One is {name}."
    more = "…" * (len(line) > _EXAMPLE_CHARACTERS)
    line = redact(line)  # A credential that is cut in two would not be found.
    if start:
        return f'{name} starts "{line[:_EXAMPLE_CHARACTERS]}{more}"'
    return f'{name} ends "{more}{line[-_EXAMPLE_CHARACTERS:]}"'

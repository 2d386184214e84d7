"""What a metric is given, and how one is described."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from evalplane.api.answers import Messages
from evalplane.runners.contract import Score
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.sample_judge import SampleJudge

Scores = dict[str, float]


@dataclass(frozen=True)
class ScorerInput:
    """An answer, with all that it is measured against."""

    item: Item
    answer: str
    before: Messages = ()
    """The conversation before the prompt."""
    contexts: list[str] | None = None
    trace: list[dict[str, Any]] | None = None
    rival: "ScorerInput | None" = None
    """The baseline's answer to the same prompt."""

    @property
    def question(self) -> dict[str, Any]:
        """What the model was given, for a judge."""
        parts = {
            "earlier_messages": self.before,
            "question": self.item.prompt,
            "passages": self.contexts,
            "reference_answer": self.item.reference and self.item.reference[0],
        }
        return {name: value for name, value in parts.items() if value}

    @property
    def material(self) -> dict[str, Any]:
        steps = self._steps if self.item.rows and self.item.rows.options.conversations else None
        return self.question | ({"steps_before_answer": steps} if steps else {}) | {"answer": self.answer}

    @property
    def _steps(self) -> list[dict[str, Any]]:
        """The calls of tools since the question, and their results."""
        since = takewhile(lambda message: message["role"] != "user", reversed(self.trace or ()))
        return [message for message in since if message["role"] == "tool" or message.get("tool_calls")][::-1]


class ScoredAnswer(NamedTuple):
    item: Item
    answer: str
    scores: Scores


@dataclass(frozen=True, kw_only=True)
class MetricScorer:
    """One way of scoring an answer, which may give several metrics. It goes by a rule or by a judge."""

    keys: tuple[str, ...]
    by_rule: Callable[[ScorerInput], Scores] | None = None
    by_judge: Callable[[ScorerInput, SampleJudge], Awaitable[Scores]] | None = None
    definition: object = None
    """Its prompts, rubric or libraries, for the benchmark's version. A function is called when they are needed."""
    needs: tuple[str, ...] = ()
    """Columns, and `contexts`, `trace`, `rival`, `rubric` and `embeddings`."""
    applies: Mapping[str, Callable[[Item], bool]] | None = None
    """Which items each key scores, unless all score all."""
    steps: tuple[str, ...] = ()
    """Its calls that are made once. Measures that name one step share it."""
    verdicts: int = 1
    """Its calls that are made judgeSamples times."""
    ratio: bool | None = None
    totals: Mapping[str, Callable[[Sequence[ScoredAnswer]], Score]] | None = None
    """For the keys that are no mean of the samples."""
    if_unanswered: Callable[[ScorerInput], Scores] | None = None
    """In place of `by_judge`, where the token limit came before any answer that a judge could read."""
    check_reference: Callable[[str], object] | None = None
    """Raises ValueError for a reference that no answer could be scored by. It is called before the model is asked."""

    def concerns(self, item: Item, key: str | None = None) -> bool:
        """Whether one key, or any, scores an item."""
        return self.applies is None or any(fits(item) for its, fits in self.applies.items() if key in (None, its))

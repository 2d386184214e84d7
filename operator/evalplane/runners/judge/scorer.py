"""What a metric is given, and how one is described."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalplane.api.answers import Messages
from evalplane.api.images import url_of
from evalplane.runners.contract import Score
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.sample_judge import SampleJudge
from evalplane.runners.judge.traces import for_a_judge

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
    steps: list[dict[str, Any]] | None = None
    """The part of `trace` that follows the prompt."""
    earlier: Sequence[dict[str, Any]] = ()
    """The row's earlier turns, each with its steps."""
    state: dict[str, Any] | None = None
    """As the tools' functions left it."""

    @property
    def question(self) -> dict[str, Any]:
        """What the model was given, for a judge."""
        has_calls = any(message.get("tool_calls") for message in self.earlier)
        parts = {
            "earlier_messages": for_a_judge([*self.item.before, *self.earlier]) if has_calls else self.before,
            "question": self.item.prompt,
            "images": [part for part in self.item.parts or () if url_of(part)],
            "user_instructions": self.item.simulated_user,
            "passages": self.contexts,
            "reference_answer": self.item.reference and self.item.reference[0],
        }
        return {name: value for name, value in parts.items() if value}

    @property
    def material(self) -> dict[str, Any]:
        steps = self.shown_steps
        return self.question | ({"steps_before_answer": steps} if steps else {}) | {"answer": self.answer}

    @property
    def shown_steps(self) -> list[dict[str, Any]]:
        """All between the question and the answer, if a tool or the user had a part in it."""
        steps = for_a_judge(self.steps or ())
        if steps and steps[-1].get("role") == "assistant" and not _calls(steps[-1]):
            steps.pop()
        return steps if any(_calls(each) or each.get("role") in ("tool", "user") for each in steps) else []

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """All of the row's turns up to the answer."""
        return [*self.earlier, {"role": "user", "content": self.item.parts or self.item.prompt}, *(self.steps or ())]

    @property
    def scored_trace(self) -> list[dict[str, Any]] | None:
        """The messages whose calls are compared with the item's expected ones."""
        if self.item.spans_turns:
            return self.conversation
        return self.steps if self.item.turn > 1 else self.trace


def _calls(message: Mapping[str, Any]) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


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

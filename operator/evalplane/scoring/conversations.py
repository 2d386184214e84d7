"""A benchmark's samples as independent units: the repeats and the turns of one conversation count once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from evalplane.api.samples import Sample
from evalplane.scoring.score_table import mean


class ScoredConversation(NamedTuple):
    id: str
    """That of its last turn's sample."""
    text: str
    """What the user wrote. A system prompt, answers and tools' results are not in it."""
    category: str | None
    scores: dict[str, float]
    """By metric key, the mean over its samples."""
    columns: dict[str, Any]


def conversation_of(sample: Sample) -> ScoredConversation:
    """A sample by itself, without the answer, which takes most of the memory."""
    category = (sample.category or "").strip() or None
    return ScoredConversation(sample.id, _user_text(sample.prompt), category, sample.scores, sample.columns or {})


def merge_conversations(samples: Iterable[ScoredConversation]) -> list[ScoredConversation]:
    """In the order of their ids, so that the order in which answers arrived changes nothing."""
    ordered = sorted(samples, key=lambda each: (each.id, each.text))
    texts = {each.id: each.text for each in ordered}
    groups = defaultdict(list)
    for each in ordered:
        row, _, turn = each.id.rpartition("/")
        # An id such as HumanEval/2 only looks like a turn's.
        opening = texts.get(f"{row}/1") if turn.isdigit() else None
        groups[f"{row}/1" if opening and each.text.startswith(f"{opening}\n") else each.id].append(each)
    return [_merged(group) for group in groups.values()]


def conversations_of(samples: Iterable[Sample]) -> list[ScoredConversation]:
    return merge_conversations(map(conversation_of, samples))


def _merged(group: Sequence[ScoredConversation]) -> ScoredConversation:
    keys = {key for each in group for key in each.scores}
    scores = {key: mean([each.scores[key] for each in group if key in each.scores]) for key in keys}
    return max(group, key=lambda each: len(each.text))._replace(scores=scores)


def _user_text(prompt: str | list[dict[str, Any]]) -> str:
    if isinstance(prompt, str):
        return prompt
    texts = []
    for content in (message.get("content") for message in prompt if message.get("role") == "user"):
        parts = content if isinstance(content, list) else [content]
        texts += [part.get("text") if isinstance(part, dict) else part for part in parts]
    return "\n".join(text for text in texts if isinstance(text, str))

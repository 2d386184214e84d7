"""Telling a model's reasoning from its answer, where both are in one text."""

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class _Format:
    """How a family of models marks its reasoning. `start`, `end` and `wrapper` are regular expressions."""

    start: str
    end: str
    wrapper: str | None = None
    """Tokens around the answer that are no part of it."""
    ordinary: bool = False
    """Other text has these markers too. They count only from the reply's first word, and unless the prompt has them."""
    anywhere: bool = False
    """A block may begin in the middle of a reply."""

    @cached_property
    def opening(self) -> re.Pattern[str]:
        return re.compile(rf"\s*(?:{self.start})")


def _tags(start: str, end: str, wrapper: str | None = None, *, ordinary: bool = False) -> _Format:
    return _Format(re.escape(start), re.escape(end), wrapper, ordinary)


_FORMATS = (
    _Format(r"<think(?:ing)?>", r"</think(?:ing)?>", anywhere=True),
    _tags("[THINK]", "[/THINK]"),  # Mistral
    _tags("<seed:think>", "</seed:think>"),
    _tags("<mm:think>", "</mm:think>"),  # MiniMax
    _tags("◁think▷", "◁/think▷"),  # Kimi
    _tags("<|channel>thought", "<channel|>"),  # Gemma
    _tags("<|START_THINKING|>", "<|END_THINKING|>", r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>"),  # Cohere
    _tags("<|begin_of_thought|>", "<|end_of_thought|>", r"<\|(?:begin|end)_of_solution\|>"),
    _Format(  # gpt-oss
        r"<\|(?:start\|>assistant<\|)?channel\|>(?:analysis|commentary)(?:<\|message\|>)?",
        r"<\|channel\|>final[^\n]{0,40}?<\|message\|>",
        r"<\|(?:return|end)\|>",
    ),
    # gpt-oss without its special tokens: the channel's name runs into the first word.
    _Format(r"analysis(?=[A-Z][a-z']*[ ,:]+\w|(?s:\S.*)assistantfinal)", "assistantfinal", ordinary=True),
    _tags("<reasoning>", "</reasoning>", ordinary=True),  # gpt-oss on Bedrock
    _tags("<thought>", "</thought>", ordinary=True),  # EXAONE
)
_SPECIAL = [each for each in _FORMATS if not each.ordinary]
# Each marker begins with a fixed character. `re` then skips to those, and does not try every marker at every place.
_START, _END = "|".join(each.start for each in _SPECIAL), "|".join(each.end for each in _SPECIAL)
_ANY_OPENING = re.compile(rf"\s*(?:{'|'.join(each.start for each in _FORMATS)})")
_ANY_SPECIAL = re.compile(f"{_START}|{_END}")
_OPEN_AT_END = re.compile(rf"({_START})\s*\Z")
_START_OR_PAIR = rf"(?:{_START})(?:(?:\W{{0,12}}?| and | or )(?:{_END}))?"
# A marker that is written about: in quotes, as in code, or as a word of a sentence.
_MENTION = re.compile(
    rf"""(?<!`)(["'`])(?:{_START_OR_PAIR}|{_END})\1|(?<=[a-z] ){_START_OR_PAIR}(?= [a-z]|[,.](?:\s|\Z))"""
)


def answer_span(text: str, prompt: str = "") -> tuple[int, int] | None:
    """Where the answer is: after the last block of reasoning, and before any that is left open.

    None if the text shows no reasoning.
    """
    found = _find(text, prompt)
    return found[1:] if found else None


def without_reasoning(text: str, prompt: str = "") -> str:
    if not (found := _find(text, prompt)):
        return text
    form, start, end = found
    answer = re.sub(form.wrapper, "", text[start:end]) if form.wrapper else text[start:end]
    return answer.lstrip() if start else answer


def begins_with_reasoning(text: str) -> bool:
    return bool(_ANY_OPENING.match(text))


def open_marker(prompt: str) -> str | None:
    """The marker with which a prompt ends, if it leaves the model inside its reasoning."""
    found = _OPEN_AT_END.search(prompt[-128:])
    return found[1] if found else None


def _find(text: str, prompt: str) -> tuple[_Format, int, int] | None:
    if not (_ANY_OPENING.match(text) or _ANY_SPECIAL.search(text)):
        return None
    text = _MENTION.sub(lambda mention: "_" * len(mention[0]), text)
    opened = [form for form in _FORMATS if form.opening.match(text)]
    for form in opened or _SPECIAL:
        if form.ordinary and re.search(f"{form.start}|{form.end}", prompt):
            continue
        ends = [end.end() for end in re.finditer(form.end, text)]
        starts = [start.start() for start in re.finditer(form.start, text)]
        # With an end and no start, the chat template has opened the block.
        if not (opened or (ends and not starts) or (form.anywhere and starts)):
            continue
        if not ends:
            return form, 0, 0 if opened else starts[0]
        reopened = (start for start in starts if start >= ends[-1] and not form.ordinary)
        return form, ends[0] if form.ordinary else ends[-1], next(reopened, len(text))
    return None

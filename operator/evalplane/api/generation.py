"""How a model is asked to write."""

from typing import Any

from pydantic import Field

from evalplane.api.base import ShortStr, Spec


class ReasoningMarkers(Spec):
    """The text around a model's reasoning."""

    start: ShortStr | None = None
    """Opens the reasoning. Leave it out if the chat template opens it: then every reply begins with reasoning."""
    end: ShortStr
    """Closes the reasoning. Only what follows is scored."""


class Generation(Spec):
    """Sampling and prompting. Only the fields that are named override the benchmark's own."""

    temperature: float | None = Field(None, ge=0, le=10)
    """Sampling temperature; 0 is greedy."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Nucleus sampling: the probability mass to draw from."""
    max_tokens: int | None = Field(None, ge=1, le=10_000_000)
    """The longest answer, in tokens. An answer that reaches it is counted as truncated."""
    stop: list[ShortStr] | None = Field(None, max_length=16)
    """Strings that end an answer. An empty list removes the benchmark's own, which can cut reasoning short."""
    seed: int | None = Field(None, ge=0, le=2**31 - 1)
    """Seed of the first repeat. Each further repeat adds one."""
    repeats: int | None = Field(None, ge=1, le=1024)
    """Answers for each problem. Above 1, scores are avg@k, and 0/1 scores also get pass@k and pass^k."""
    chat: bool | None = None
    """Send messages through the model's chat template. Off by default for lm-eval, as in the stock harness."""
    system_prompt: str | None = Field(None, max_length=32768)
    """An instruction placed before each prompt."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Arguments for the chat template, such as enable_thinking. They turn chat on unless it is set."""
    reasoning_markers: ReasoningMarkers | None = None
    """For a model whose markers of reasoning are none of the common ones, such as <think>."""
    prompt_template: str | None = Field(None, min_length=1, max_length=32768)
    """For the judge and safety runners, the user's message, with {{column}} for each of the row's columns in it."""


def named_or(named: Any, own: Any) -> Any:
    """A field of a Generation, or the harness's own value if the field is not named. Zero and [] are values."""
    return own if named is None else named

"""The record of one sample, and of a whole benchmark, as the store keeps them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from pydantic import Field, model_validator

from evalplane.api.answers import Answer, Reply, Request, Unanswered, prompt_text
from evalplane.api.base import Record
from evalplane.api.images import STORED, Image, image_urls, with_urls
from evalplane.api.judge import Judgment
from evalplane.api.reasoning import without_reasoning
from evalplane.api.redaction import redact
from evalplane.api.served import Served
from evalplane.api.status import BenchmarkResult, Failure
from evalplane.api.verdict import RuleResult

ATTEMPT_PATTERN = "[0-9a-f]{8,32}"
NO_MATCH = "[invalid]"
"""What a filter of lm-eval gives when it finds no answer."""


class SampleError(Record):
    reason: str
    message: str


class Sample(Record):
    id: str
    """The suite and the item's own key, as suite/key. It pairs the samples of two runs."""
    repeat: int = 0
    category: str | None = None
    prompt: str | list[dict[str, Any]] = ""
    choices: list[str] | None = None
    logprobs: list[float] | None = None
    greedy: list[bool] | None = None
    answer: str | None = None
    """All that the model wrote, or the choice that it found likeliest."""
    reasoning: str | None = None
    contexts: list[str] | None = None
    """The passages that the answer was to rest on."""
    trace: list[dict[str, Any]] | None = None
    """An agent's messages after `prompt`, in OpenAI's format. A recorded trace may repeat the prompt.

    A message has a `role`, and as `content` a text, None, or a list of parts: `{"type": "text", "text": ...}` and
    `{"type": "image_url", "image_url": {"url": ...}}`. The model's may have `reasoning` and `tool_calls`, and a tool's
    has its call's id as `tool_call_id`. Once stored, an image's url is `sha256:NAME`: see `without_images`.
    """
    target: str | None = None
    extracted: dict[str, str] | None = None
    """What each of the harness's filters took from the answer."""
    scores: dict[str, float] = {}
    """By metric key. Empty after an error, and without the metrics that exist only for a whole corpus."""
    judgments: list[Judgment] | None = None
    """What the judge said, and why."""
    failure: str | None = None
    """For a wrong answer, its kind, such as syntax_error."""
    log: str | None = None
    """For a wrong answer, part of what its check printed."""
    error: SampleError | None = None
    finish_reason: str | None = None
    truncated: bool = False
    cached: bool = False
    latency_ms: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    unfinished_reasoning: bool | None = None
    """Set when the token limit came inside reasoning that the prompt had opened, so that no tag shows it."""
    columns: dict[str, Any] | None = None
    """The row's other columns, which are neither its prompt nor its reference."""
    row_digest: str | None = None
    """A hash of all in the row that can affect its score. It pairs samples once a benchmark's rows have changed."""
    tools: list[dict[str, Any]] | None = None
    """Those that the model was offered, each with its name, description and parameters."""
    limit_reached: str | None = None
    """What ended an episode before the model did, such as steps or turns."""

    @classmethod
    def of(cls, replies: Sequence[Reply], request: Request | None = None, **fields: Any) -> Self:
        """A sample with its error, or its tokens, latency and finish reason, taken from the replies to `request`."""
        if failed := next((reply for reply in replies if isinstance(reply, Unanswered)), None):
            return cls(**fields, error=SampleError(reason=failed.reason.value, message=redact(failed.message)))
        answers = [reply for reply in replies if isinstance(reply, Answer)]
        totals: dict[str, Any] = {}
        for name in ("latency_ms", "prompt_tokens", "completion_tokens"):
            values = [getattr(answer, name) for answer in answers]
            totals[name] = None if None in values else sum(values)
        first = answers[0]
        unfinished = request and first.truncated and first.final_text and not first.text_to_score(request)
        return cls(
            **fields,
            **totals,
            unfinished_reasoning=True if unfinished else None,
            reasoning=answers[-1].reasoning,
            finish_reason=answers[-1].finish_reason,
            truncated=any(answer.truncated for answer in answers),
            cached=all(answer.cached for answer in answers),
        )

    def without_images(self) -> tuple[Self, list[Image]]:
        """The sample as it is stored, and the images that it then names. What is no image that we take stays in it."""
        images = {}
        for url in {*image_urls(self.prompt), *image_urls(self.trace)}:
            with suppress(ValueError):
                images[url] = Image.from_url(url)
        if not images:
            return self, []
        names = {url: STORED + image.name for url, image in images.items()}
        moved = {
            key: with_urls(value, names)
            for key, value in self
            if key in ("prompt", "trace") and isinstance(value, list)
        }
        return self.model_copy(update=moved), list(images.values())

    @property
    def final_text(self) -> str:
        """The answer without its reasoning."""
        return "" if self.unfinished_reasoning else without_reasoning(self.answer or "", prompt_text(self.prompt))

    @property
    def unanswered(self) -> bool:
        """The model replied, and left nothing to score: no text but reasoning, and no call of a tool."""
        if self.error or self.answer is None or self.logprobs is not None:
            return False
        return not (self.final_text.strip() or any(message.get("tool_calls") for message in self.trace or ()))

    @property
    def empty(self) -> bool:
        """Unanswered, and not for want of tokens."""
        return not self.truncated and self.unanswered

    def extracted_for(self, key: str) -> str | None:
        """What a metric was scored on: its own filter's text, or else all that was extracted."""
        if self.extracted is None:
            return None
        return self.extracted.get(key.rpartition(",")[2], "".join(self.extracted.values()))

    def unparsed(self, key: str) -> bool:
        """The model wrote an answer, and the harness could not extract from it what this metric scores."""
        if self.error or (taken := self.extracted_for(key)) is None:
            return False
        # Some scorers extract nothing and read the whole reply, as any credit shows.
        return (taken.casefold() == NO_MATCH or not (taken.strip() or self.scores.get(key))) and not self.unanswered


class Slice(Record):
    """The mean scores of one category."""

    category: str
    samples: int
    scores: dict[str, float]


class PassCounts(Record):
    """How one category's samples did on the primary metric."""

    category: str
    passed: int
    failed: int


class Latency(Record):
    count: int
    sum_ms: float
    within_ms: dict[int, int]
    """How many answers took at most each number of milliseconds."""


class SampleStats(Record):
    categories: list[PassCounts] = []
    latency: Latency | None = None


class Outcome(Record):
    """How a benchmark ended: with a result or a failure."""

    attempt: str = Field(pattern=f"^{ATTEMPT_PATTERN}$")
    """The runner process whose samples count. Another may have run before it, or beside it."""
    result: BenchmarkResult | None = None
    slices: list[Slice] = []
    census: SampleStats | None = None
    rules: list[RuleResult] = []
    """The gate's rules that concern this benchmark, each judged by itself."""
    failure: Failure | None = None
    served: Served | None = None
    judge_served: Served | None = None

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        scored = self.result is not None and bool(self.result.headline or self.result.skipped)
        if scored == (self.failure is not None):
            raise ValueError("an outcome has a result with a primary metric, or a failure")
        return self

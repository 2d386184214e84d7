"""The judge of a run, what it may spend, and the records of what it said."""

from typing import Literal

from pydantic import Field

from evalplane.api.base import CredentialsRef, Duration, LongStr, Record, ShortStr, Spec, Url, ValidationRule, digest
from evalplane.api.model import BUILT_IN_PROVIDER, Prices, ProviderName
from evalplane.api.providers import ModelOptions, RequestOptions


class EmbeddingsSpec(RequestOptions):
    """An OpenAI-compatible embeddings service."""

    endpoint: Url
    """The base address, usually ending in /v1."""
    model: ShortStr
    """The name that the service knows the model by."""
    credentials_ref: CredentialsRef | None = None
    """The API key: env:NAME on a laptop, secret:name/key on a cluster."""

    @property
    def identity(self) -> list[object]:
        """All that can change a vector."""
        return [self.endpoint.rstrip("/"), self.model, *filter(None, [self.additions])]


class JudgeSpec(ModelOptions):
    """A model that grades answers."""

    provider: ProviderName = BUILT_IN_PROVIDER
    """The API's format: any that model.endpoint.provider takes, or a judge that is installed in the runner's image."""
    endpoint: Url | None = None
    """The base address, usually ending in /v1."""
    model: ShortStr
    """The name that the service knows the model by."""
    revision: ShortStr | None = None
    """States which version of the judge this is. Change it when the model behind the name changes."""
    credentials_ref: CredentialsRef | None = None
    """The API key: env:NAME on a laptop, or secret:name/key for a Secret in the run's namespace."""
    cache: bool = True
    """Whether verdicts are shared with other runs. A run always resumes from its own."""
    json_schema: Literal["auto", "always", "never"] = "auto"
    """Whether the service is asked to keep to the reply's JSON schema. With auto it is, unless it refuses."""
    temperature: float | None = Field(None, ge=0, le=2)
    """By default 0, and 0.7 where several verdicts are drawn for one answer."""
    max_tokens: int = Field(1024, ge=16, le=1_000_000)
    """The longest reply, in tokens."""
    options: dict[str, LongStr] | None = Field(None, max_length=32)
    """Settings for another provider."""
    embeddings: EmbeddingsSpec | None = None
    """The embedding model that answer_relevance needs."""
    prices: Prices | None = None
    """What a million of the judge's tokens cost."""
    max_concurrency: int | None = Field(None, ge=1, le=65536)
    """A cap on each benchmark's requests in flight. By default the client finds the number that fills the service."""
    requests_per_minute: int | None = Field(None, ge=1, le=100_000_000)
    """A rate limit that all of the run's judged benchmarks share."""
    request_timeout: Duration | None = None
    """How long one request may take. By default it follows the latency seen so far."""
    images: bool | None = None
    """Set it to false for a judge that takes only text. It is then told where an image was, and not shown it."""

    rules = (
        *ModelOptions.rules,
        ValidationRule(
            "the provider openai-compatible needs an endpoint",
            f"has(self.endpoint) || (has(self.provider) && self.provider != '{BUILT_IN_PROVIDER}')",
            lambda s: s.endpoint or s.provider != BUILT_IN_PROVIDER,
            lambda _: ("endpoint",),
        ),
    )

    @property
    def identity(self) -> str:
        """The judge as each verdict names it."""
        place = f"{self.provider}:{self.endpoint.rstrip('/')}" if self.endpoint else self.provider
        if additions := self.additions:
            place += f", with settings {digest(additions, 12)}"
        return f"{self.model}{f'@{self.revision}' if self.revision else ''} ({place})"


class Budget(Spec):
    """The most that a run may spend on its judge. It stops before the call that could pass a limit."""

    calls: int | None = Field(None, ge=0)
    """Calls that the judge answers."""
    tokens: int | None = Field(None, ge=0)
    """Tokens, in and out."""
    cost: float | None = Field(None, ge=0)
    """In the currency of judge.prices."""

    rules = (
        ValidationRule(
            "set at least one of calls, tokens, cost",
            "has(self.calls) || has(self.tokens) || has(self.cost)",
            lambda s: any(limit is not None for limit in (s.calls, s.tokens, s.cost)),
        ),
    )


class Judgment(Record):
    """One thing that a judge said about a sample."""

    metric: str
    """The key of the metric that asked."""
    subject: str | None = None
    """The statement, chunk or order that was judged, where it was not the whole answer."""
    verdict: str
    reasoning: str = ""
    evidence: str | None = None
    """The passage that the judge quoted in support."""
    judge: str
    prompt_hash: str
    cached: bool = False


class JudgeUsage(Record):
    identity: str
    """The judge's model, revision, provider and address."""
    model: str
    """The judge's model."""
    calls: int = 0
    """Calls that the judge answered, those with unreadable replies included."""
    cached: int = 0
    """Verdicts that were already stored."""
    prompt_tokens: int = 0
    """Tokens that those calls sent."""
    completion_tokens: int = 0
    """Tokens that the judge wrote."""
    cost: float | None = None
    """What the calls cost, by judge.prices."""


class SkippedMetric(Record):
    key: str
    """The runner's own name for the metric."""
    name: str
    """The name for gates and Prometheus."""
    reason: str
    """Why it has no score."""

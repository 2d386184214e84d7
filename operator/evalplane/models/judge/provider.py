"""The seam between evalplane and a judge.

A provider is a `factory(spec: JudgeSpec, key: str | None) -> Provider`, registered under the entry point group
`evalplane.judges`. It only carries messages. Prompts, reading, retries, the cache and the budget are evalplane's.
That group is for a judge that evalplane cannot reach by HTTP itself. For any other, a ModelProvider serves as well.
"""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Protocol

from evalplane.api.answers import Messages
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judge import JudgeSpec
from evalplane.api.messages import Tool, ToolCall
from evalplane.models.providers.registry import provider_names
from evalplane.net.guard import check_url

GROUP = "evalplane.judges"


@dataclass(frozen=True)
class JudgePrompt:
    messages: Messages
    max_tokens: int
    temperature: float
    seed: int
    tools: Sequence[Tool] | None = None
    tool_choice: str | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    truncated: bool = False
    model: str | None = None
    """The model that the service's reply named."""
    system_fingerprint: str | None = None
    omitted_fields: list[str] | None = None
    """Settings of the prompt, such as temperature, that the service refuses and was not sent."""
    tool_calls: list[ToolCall] | None = None


@dataclass(frozen=True)
class Capabilities:
    json_schema: bool = False
    """Whether the provider has `generate_schema(prompt, schema)`, which keeps the reply to a JSON schema."""
    concurrency: int | None = 8
    """How many calls to make at once. None if the provider paces itself, by the spec's limits too."""
    tools: bool = False
    """Whether it sends a prompt's tools, and returns their calls."""


class JudgeError(Exception):
    """One judgment cannot be had, so its sample ends in an error. Raise a Fault for what would fail them all."""

    def __init__(self, message: str, reason: Reason = Reason.JUDGE_FAILED) -> None:
        super().__init__(message)
        self.reason = reason


class SchemaRefused(JudgeError):
    """The service refused a request that had a schema, and may take it without."""


class Provider(Protocol):
    """Its methods may be plain or async. An async `close()` is awaited at the end, if there is one.

    An async `looks_unusable()` is awaited before the model's first question, if there is one. It must cost nothing.
    """

    @property
    def capabilities(self) -> Capabilities: ...

    def generate(self, prompt: JudgePrompt) -> Completion | str | Awaitable[Completion | str]: ...


def load_provider(spec: JudgeSpec, key: str | None) -> Provider:
    known = entry_points(group=GROUP)
    if spec.provider not in (names := known.names | provider_names()):
        raise InputError(f"judge.provider: {spec.provider!r} is not installed.{suggest(spec.provider, names)}")
    if spec.endpoint:
        check_url(spec.endpoint)
    factory = known[spec.provider].load() if spec.provider in known.names else _through_model_provider
    provider: Provider = factory(spec, key)
    if spec.json_schema == "always" and not provider.capabilities.json_schema:
        raise InputError(f"judge.jsonSchema: {spec.provider} cannot keep to a schema. Write auto.")
    return provider


def _through_model_provider(spec: JudgeSpec, key: str | None) -> Provider:
    from evalplane.models.judge.openai import OpenAICompatible  # It imports this module.

    if not spec.endpoint:
        raise InputError(f"judge.endpoint: the provider {spec.provider} needs the address of its service.")
    if spec.options:
        raise InputError(f"judge.options: the provider {spec.provider} takes none. Leave them out.")
    return OpenAICompatible(spec, key, spec.provider)

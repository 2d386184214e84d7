"""The built-in providers, and what a spec may add to each of its requests."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from evalplane.api.base import LongStr, Spec, ValidationRule
from evalplane.api.service import SECRET_PARAMETER, Header, stated_headers


class HostedApi(NamedTuple):
    """What planning knows of a provider without loading it."""

    url: str | None = None
    """The address, where all users have the same one."""
    key_variable: str | None = None
    """Where the maker's own tools look for the key."""
    chat_only: bool = True
    has_batches: bool = False


HOSTED_APIS = {
    "openai": HostedApi("https://api.openai.com/v1", "OPENAI_API_KEY", has_batches=True),
    "openai-responses": HostedApi("https://api.openai.com/v1", "OPENAI_API_KEY", has_batches=True),
    "azure": HostedApi(),
    "anthropic": HostedApi("https://api.anthropic.com", "ANTHROPIC_API_KEY", has_batches=True),
    "gemini": HostedApi("https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
    "bedrock": HostedApi(),
    "ollama": HostedApi("http://localhost:11434", chat_only=False),
}
BATCH_PROVIDERS = [name for name, api in HOSTED_APIS.items() if api.has_batches]

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_QUESTION_FIELDS = {"model", "messages", "prompt", "input", "contents", "stream"}
_LIMIT_FIELD = re.compile(r"max_?(output_?|completion_?)?tokens|num_predict", re.IGNORECASE)


def _names_a_limit(body: Mapping[str, Any]) -> bool:
    """Some APIs have it one level down, among their sampling settings."""
    groups = [body, *(body.get(name) for name in ("generationConfig", "inferenceConfig", "options"))]
    return any(_LIMIT_FIELD.fullmatch(str(name)) for group in groups if isinstance(group, dict) for name in group)


class RequestOptions(Spec):
    """What is added to each request to a service."""

    headers: list[Header] | None = Field(
        None, max_length=16, json_schema_extra={"x-kubernetes-list-map-keys": ["name"]}
    )
    """Headers to send with each request."""
    query: dict[str, LongStr] | None = Field(None, max_length=16)
    """Parameters for each request's address, such as Azure's api-version."""
    extra_body: dict[str, Any] | None = None
    """Fields to merge into each request's body, in the API's own names. A null takes a field out."""

    # CEL cannot see into extraBody, and may not afford a pattern on keys of any length.
    rules: ClassVar[tuple[ValidationRule, ...]] = (
        ValidationRule(
            "name each header once",
            "",
            lambda s: len({header.name.lower() for header in s.headers or ()}) == len(s.headers or ()),
            lambda _: ("headers",),
        ),
        ValidationRule(
            "query cannot hold a credential: send it in a header, with credentialsRef",
            "",
            lambda s: not any(re.search(SECRET_PARAMETER, f"?{name}=") for name in s.query or ()),
            lambda _: ("query",),
        ),
        ValidationRule(
            f"extraBody cannot set {', '.join(sorted(_QUESTION_FIELDS))}, which evalplane writes",
            "",
            lambda s: not _QUESTION_FIELDS.intersection(s.extra_body or ()),
            lambda _: ("extraBody",),
        ),
        ValidationRule(
            "extraBody cannot set the token limit: use maxTokens",
            "",
            lambda s: not _names_a_limit(s.extra_body or {}),
            lambda _: ("extraBody",),
        ),
    )

    @property
    def additions(self) -> dict[str, Any]:
        """Those that can change an answer, for an identity. It is empty where there are none."""
        fields = self.model_dump(mode="json", include={"query", "extra_body", "reasoning_effort"})
        fields["headers"] = stated_headers(self.headers or ())
        return {name: value for name, value in fields.items() if value}

    def with_credentials(self, credentials: Mapping[str, str | None]) -> Self:
        """A copy to send by, and never to store: its headers hold the `credentials`, which are by their names."""
        if not self.headers:
            return self
        headers = [each.model_copy(update={"value": credentials.get(each.name, each.value)}) for each in self.headers]
        return self.model_copy(update={"headers": headers})


class ModelOptions(RequestOptions):
    """What is added to each request to a model that writes."""

    reasoning_effort: ReasoningEffort | None = None
    """How much a reasoning model thinks. Its thoughts count against maxTokens."""

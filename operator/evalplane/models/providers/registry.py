"""Finding a provider by its name."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from evalplane.api.errors import InputError, suggest
from evalplane.api.model import BUILT_IN_PROVIDER

if TYPE_CHECKING:
    from evalplane.models.client.provider import ModelProvider

GROUP = "evalplane.providers"
BUILT_IN = {
    BUILT_IN_PROVIDER: "compatible:CompatibleProvider",
    "openai": "openai:OpenAIProvider",
    "openai-responses": "openai_responses:ResponsesProvider",
    "azure": "azure:AzureProvider",
    "anthropic": "anthropic:AnthropicProvider",
    "gemini": "gemini:GeminiProvider",
    "bedrock": "bedrock:BedrockProvider",
    "ollama": "ollama:OllamaProvider",
}
"""Each hosted one has a line in HOSTED_APIS too."""


def provider_names() -> set[str]:
    return {*BUILT_IN, *entry_points(group=GROUP).names}


def find_provider(name: str | None) -> "type[ModelProvider]":
    from evalplane.models.client.provider import ModelProvider  # The client imports this module.

    if (name := name or BUILT_IN_PROVIDER) in BUILT_IN:
        built_in: type[ModelProvider] = resolve_name(f"{__package__}.{BUILT_IN[name]}")
        return built_in
    if name not in (names := provider_names()):
        fix = "Install its package beside evalplane, or on a cluster in the runner's image."
        raise InputError(f"endpoint.provider: {name!r} is not installed.{suggest(name, names)} {fix}")
    try:
        found = entry_points(group=GROUP)[name].load()
    except ImportError as error:
        raise InputError(f"The provider {name} cannot be loaded: {error}. Install what it needs.") from error
    if not (isinstance(found, type) and issubclass(found, ModelProvider)):
        raise InputError(f"The entry point {name} of {GROUP} must name a subclass of ModelProvider.")
    return found

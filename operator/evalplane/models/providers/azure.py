"""Azure OpenAI, which is OpenAI's chat API at other addresses. The model's name is that of its deployment."""

from yarl import URL

from evalplane.models.client.config import ClientConfig
from evalplane.models.providers.openai import OpenAIProvider


class AzureProvider(OpenAIProvider):
    @classmethod
    def headers(cls, config: ClientConfig) -> dict[str, str]:
        return {"api-key": config.key} if config.key else {}

    @classmethod
    def base_url(cls, config: ClientConfig, url: URL) -> URL:
        """A dated api-version belongs to a deployment's own route. An address with a longer path is taken as it is."""
        if url.path.strip("/") not in ("", "openai"):
            return url
        is_dated = (config.options.query or {}).get("api-version", "")[:1].isdigit()
        return url.with_path(f"/openai/deployments/{config.model}" if is_dated else "/openai/v1")

    async def looks_unusable(self) -> bool:
        """Azure lists models, and not the deployments that requests name."""
        return False

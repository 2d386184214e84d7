"""A judge that is asked as a model is: by the one model client, through a ModelProvider."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from evalplane.api.answers import Generate, Reply, Unanswered
from evalplane.api.base import seconds
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import JudgeSpec
from evalplane.models.client import ClientConfig, ModelClient
from evalplane.models.client.failures import FILTERED
from evalplane.models.judge.provider import Capabilities, Completion, JudgeError, JudgePrompt, SchemaRefused
from evalplane.models.providers.registry import find_provider

LOOK_SECONDS = 5
_MODEL_FIELD = re.compile(
    r"\b(endpoint|generation|model)\.(?=credentialsRef|requests?[A-Z]|maxTokens|temperature|headers|extraBody|reasoningEffort)"
)


class OpenAICompatible:
    capabilities = Capabilities(json_schema=True, concurrency=None, tools=True)

    def __init__(self, spec: JudgeSpec, key: str | None, provider: str | None = None) -> None:
        """`provider` names a ModelProvider, for a service with another API than OpenAI's."""
        if provider and "response_schema" not in find_provider(provider).features:
            self.capabilities = Capabilities(json_schema=False, concurrency=None, tools=True)
        self._url = spec.endpoint or ""
        self._target = ClientConfig(
            model=spec.model,
            key=key,
            api="chat",
            requests_per_minute=spec.requests_per_minute,
            max_concurrency=spec.max_concurrency,
            timeout=seconds(spec.request_timeout) if spec.request_timeout else None,
            provider=provider,
            options=spec,
            reasoning_effort=spec.reasoning_effort,
        )
        self._client: ModelClient | None = None

    async def generate(self, prompt: JudgePrompt) -> Completion:
        return _completion(await self._ask(prompt, None))

    async def generate_schema(self, prompt: JudgePrompt, schema: Mapping[str, Any]) -> Completion:
        reply = await self._ask(prompt, schema)
        if isinstance(reply, Unanswered) and reply.status in (400, 422):
            raise SchemaRefused(reply.message)
        return _completion(reply)

    async def looks_unusable(self) -> bool:
        try:
            async with asyncio.timeout(LOOK_SECONDS), ModelClient(self._target) as client:
                client.set_servers([self._url])
                return await client.looks_unusable()
        except TimeoutError:
            return False
        except Fault:
            return True

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()

    async def _ask(self, prompt: JudgePrompt, schema: Mapping[str, Any] | None) -> Reply:
        request = Generate(
            prompt.messages,
            prompt.max_tokens,
            prompt.temperature,
            seed=prompt.seed,
            tools=prompt.tools,
            tool_choice=prompt.tool_choice,
            response_schema=schema,
        )
        try:
            if self._client is None:
                client = ModelClient(self._target)
                client.set_servers([self._url])
                self._client = client.open()
            return await self._client.generate(request)
        except InputError as error:
            raise InputError(_about_the_judge(error.message), error.reason) from None
        except Fault as fault:
            raise Fault(Reason.JUDGE_FAILED, _about_the_judge(fault.message)) from None
        except Exception as error:  # Passed on, it would be tried again, and paid for beyond the budget.
            raise JudgeError(f"The judge's provider failed with {type(error).__name__}: {error}") from error


def _completion(reply: Reply) -> Completion:
    if isinstance(reply, Unanswered) and reply.message == FILTERED:
        return Completion("")  # It was paid for, and is asked again like any refusal.
    if isinstance(reply, Unanswered):
        raise JudgeError(_about_the_judge(reply.message))
    return Completion(
        reply.text,
        reply.prompt_tokens,
        reply.completion_tokens,
        reply.truncated,
        reply.model,
        reply.system_fingerprint,
        reply.omitted_fields,
        reply.tool_calls,
    )


def _about_the_judge(message: str) -> str:
    """The client words its advice for the model under test."""
    return f"The judge: {_MODEL_FIELD.sub('judge.', message)}"

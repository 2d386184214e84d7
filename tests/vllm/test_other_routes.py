"""Real vLLM, through the providers for the Responses API and for Anthropic's."""

import pytest

from tests.support import real_routes


@pytest.mark.slow
@pytest.mark.parametrize("provider", real_routes.PROVIDERS)
async def test_another_route_gives_the_chat_routes_answers(vllm, provider):
    await real_routes.check_agrees_with_chat(vllm.url, provider, model=vllm.model, key=vllm.key)

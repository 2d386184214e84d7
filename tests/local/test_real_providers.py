"""The providers against real llama.cpp and real Ollama."""

import pytest

from evalplane.api.answers import Generate
from evalplane.api.errors import Fault, Reason
from tests.support import real_llama, real_routes
from tests.support.asking import ask

pytestmark = pytest.mark.slow
LONG = "word " * 2 * real_llama.OLLAMA_CONTEXT


@pytest.fixture(scope="module")
def llama():
    with real_llama.llama_cpp() as root:
        yield root


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real_llama.ollama(tmp_path_factory.mktemp("ollama")) as root:

        async def one(request, provider="ollama", model="smol"):
            [reply] = await ask(f"{root}/v1", [request], model=model, provider=provider)
            return reply

        yield one


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("provider", real_routes.PROVIDERS)
async def test_another_route_of_llama_cpp_gives_the_chat_routes_answers(llama, provider):
    await real_routes.check_agrees_with_chat(llama, provider)


@pytest.mark.parametrize(
    "prompt",
    [LONG, [user(LONG)], [user(LONG), {"role": "assistant", "content": "Yes."}, user("Hello")]],
    ids=["plain", "one message", "an earlier message"],
)
async def test_a_prompt_that_is_too_long_for_ollama_is_an_error_and_is_never_cut(ollama, prompt):
    cut = await ollama(Generate(prompt, 2), provider=None)
    assert cut.prompt_tokens <= real_llama.OLLAMA_CONTEXT  # as its OpenAI routes do it
    assert (await ollama(Generate(prompt, 2))).reason == Reason.CONTEXT_TOO_SMALL


async def test_an_answer_that_fills_ollamas_context_does_not_push_the_prompt_out(ollama):
    reply = await ollama(Generate("1, 2, 3, 4, 5, 6, 7, 8, " * 10, 64))
    assert reply.reason == Reason.CONTEXT_TOO_SMALL and "ran out after" in reply.message


async def test_a_plain_prompt_gets_no_chat_template_from_ollama(ollama, llama):
    request = Generate("The capital of France is", 4)
    [bare] = await ask(f"{llama}/v1", [request])
    raw, templated = await ollama(request), await ollama(request, provider=None)
    chat = await ollama(Generate([user(request.prompt)], 4))
    assert raw.prompt_tokens == bare.prompt_tokens < templated.prompt_tokens == chat.prompt_tokens
    assert raw.text.startswith(" Paris")


async def test_a_model_that_ollama_lacks_is_named(ollama):
    with pytest.raises(Fault, match="Did you mean 'smol:latest'") as caught:
        await ollama(Generate("Hello", 2), model="smoll:latest")
    assert caught.value.reason == Reason.MODEL_NOT_FOUND

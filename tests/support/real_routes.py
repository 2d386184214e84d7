"""What a real server's Responses and Anthropic routes must have in common with its chat route."""

from dataclasses import replace

from evalplane.api.answers import Answer, Generate
from evalplane.api.errors import Reason
from tests.support.asking import ask

PROVIDERS = ["openai-responses", "anthropic"]
_TURNS = [
    {"role": "system", "content": "Answer in one word."},
    {"role": "user", "content": "What is the capital of Italy?"},
    {"role": "assistant", "content": "Rome."},
    {"role": "user", "content": "And of France?"},
]


async def check_agrees_with_chat(url, provider, **settings):
    whole = Generate(_TURNS, 24)
    cut = Generate([{"role": "user", "content": "Tell a long story about a dog."}], 16)
    too_long = replace(whole, prompt=[{"role": "user", "content": "word " * 5000}])
    settings |= {"max_concurrency": 1}
    expected = await ask(url, [whole, cut], provider="openai", **settings)
    *answers, refused = await ask(url, [whole, cut, too_long], provider=provider, **settings)
    assert all(isinstance(each, Answer) for each in answers), answers
    assert "Paris" in answers[0].text
    for answer, chat in zip(answers, expected, strict=True):
        assert (answer.text, answer.truncated) == (chat.text, chat.truncated)
        assert (answer.prompt_tokens, answer.completion_tokens) == (chat.prompt_tokens, chat.completion_tokens)
    assert answers[1].truncated and refused.reason == Reason.CONTEXT_TOO_SMALL, refused

"""The refusals of hosted services and of vLLM, in their own words, and what each means for a run."""

import itertools

import pytest
from aiohttp import web

from evalplane.api.answers import Choices, Generate
from evalplane.api.errors import Fault, Reason
from evalplane.models.client.failures import FILTERED
from evalplane.testing.scripted_server import ScriptedServer, encode
from tests.support.asking import ask, prompts

pytestmark = pytest.mark.timeout(60)


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def gemini_quota(period):
    violation = {"quotaId": f"GenerateRequests{period}PerProjectPerModel-FreeTier"}
    details = [{"violations": [violation]}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.2s"}]
    return [error("You exceeded your current quota.", code=429, status="RESOURCE_EXHAUSTED", details=details)]


def refusing(times, status, body, headers=None):
    """A server that refuses the first requests and answers the rest."""
    calls = itertools.count()
    return ScriptedServer(
        lambda *_: web.json_response(body, status=status, headers=headers) if next(calls) < times else "ok"
    )


TOO_LARGE = "Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, Requested 38324."
MODERATED = error("m requires moderation on OpenRouter.", code=403, metadata={"reasons": ["x"], "flagged_input": "y"})
GEMINI_LONG = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
ANTHROPIC_LONG = "input length and `max_tokens` exceed context limit: 199990 + 64 > 200000"
OPENAI_LONG = error("Input tokens exceed the configured limit of 272000 tokens.", code="context_length_exceeded")


@pytest.mark.parametrize(
    ("status", "body", "reason", "says"),
    [
        (429, error(TOO_LARGE, code="rate_limit_exceeded"), Reason.REQUEST_FAILED, "over the key's token rate"),
        (403, MODERATED, Reason.REQUEST_FAILED, FILTERED),
        (400, error("The response was filtered.", code="content_filter"), Reason.REQUEST_FAILED, FILTERED),
        (400, [error(GEMINI_LONG, code=400)], Reason.CONTEXT_TOO_SMALL, f"The server said: {GEMINI_LONG}"),
        (400, error(ANTHROPIC_LONG), Reason.CONTEXT_TOO_SMALL, "does not fit"),
        (400, OPENAI_LONG, Reason.CONTEXT_TOO_SMALL, "does not fit"),
        (400, error("Something else."), Reason.REQUEST_FAILED, "answered 400: Something else."),
    ],
)
async def test_a_refusal_of_one_prompt_costs_that_sample_at_once(status, body, reason, says):
    with refusing(1, status, body) as server:
        first, second = await ask(server.url, prompts(2), max_concurrency=1)
    assert first.reason == reason and says in first.message
    assert second.text == "ok" and len(server.log) == 2


async def test_many_filtered_prompts_at_the_start_do_not_end_the_run():
    with refusing(60, 403, MODERATED) as server:
        replies = await ask(server.url, prompts(61), max_concurrency=1)
    assert replies[-1].text == "ok"


@pytest.mark.parametrize(
    ("status", "body", "reason", "says"),
    [
        (429, gemini_quota("PerDay"), Reason.REQUEST_FAILED, "quota for the day is used up"),
        (400, error("Your credit balance is too low to access the API."), Reason.UNAUTHORIZED, "out of credit"),
        (429, error("You exceeded your quota.", code="insufficient_quota"), Reason.UNAUTHORIZED, "answered 429"),
        (402, error("Insufficient credits."), Reason.UNAUTHORIZED, "out of credit"),
        (400, [error("API key not valid. Please pass a valid API key.")], Reason.UNAUTHORIZED, "refused the API key"),
        (403, error("Forbidden"), Reason.UNAUTHORIZED, "refused the API key"),
    ],
)
async def test_a_refusal_of_the_account_ends_the_run_at_once(status, body, reason, says):
    with refusing(1, status, body) as server, pytest.raises(Fault, match=says) as caught:
        await ask(server.url, prompts(1), key="a-key-for-tests")
    assert caught.value.reason == reason and len(server.log) == 1


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (429, gemini_quota("PerMinute"), {}),
        (429, error("Rate limit reached."), {"retry-after-ms": "200"}),
        (429, error("Rate limit reached."), {"retry-after-ms": "200", "Retry-After": "3600"}),
        (402, error("Requests in flight hold your credit."), {"Retry-After": "0.2"}),
    ],
)
async def test_a_pause_is_obeyed_and_costs_no_attempt(status, body, headers):
    with refusing(1, status, body, headers) as server:
        [reply] = await ask(server.url, prompts(1), retries={"attempts": 1})
    assert reply.text == "ok" and server.log[1]["arrival"] - server.log[0]["finish"] >= 0.19


@pytest.mark.parametrize("status", [503, 529])
async def test_an_overloaded_service_costs_no_attempt(status):
    with refusing(3, status, error("Overloaded", type="overloaded_error")) as server:
        [reply] = await ask(server.url, prompts(1), retries={"attempts": 1})
    assert reply.text == "ok"


async def test_a_prompt_of_exactly_the_contexts_length_does_not_fit():
    prompt = "one two " * 32
    with ScriptedServer(context=len(encode(prompt + " A"))) as server:
        full, scored, shorter = await ask(
            server.url, [Generate(prompt + " A", 1), Choices(prompt, (" A",)), Generate(prompt, 1)]
        )
    assert full.reason == Reason.CONTEXT_TOO_SMALL and "does not fit" in full.message
    assert scored.reason == Reason.CONTEXT_TOO_SMALL
    assert shorter.completion_tokens == 1

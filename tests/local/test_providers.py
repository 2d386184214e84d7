"""Tools, images and schemas on their way to a model, through the built-in providers and the one in examples/."""

import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web

from evalplane.api.answers import Answer, Choices, Generate, Question, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import JudgeSpec, JudgeUsage
from evalplane.api.messages import image_part
from evalplane.api.service import ServiceSpec
from evalplane.models.client import ModelClient, ModelProvider
from evalplane.models.judge.budget import BudgetLimiter
from evalplane.models.judge.calls import ProviderCaller
from evalplane.models.judge.provider import JudgeError, JudgePrompt, load_provider
from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support.asking import ask, prompts, target
from tests.support.example_plugins import CohereServer, install, message

TOOL = {"name": "add", "description": "Adds.", "parameters": {"type": "object"}}
CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
PICTURE = [{"role": "user", "content": [{"type": "text", "text": "What?"}, image_part(b"PNG", "image/png")]}]
PLAIN = Generate("Hello", 100)
WITH_TOOL = replace(PLAIN, tools=[TOOL])


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    for folder in install(tmp_path):
        monkeypatch.syspath_prepend(folder)


def calling(*calls):
    return lambda *_: {"content": None, "tool_calls": calls, "finish_reason": "tool_calls"}


async def through_example(respond, request=PLAIN, **settings):
    with CohereServer(respond) as server:
        [reply] = await ask(server.url, [request], provider="cohere", retries={"attempts": 3}, **settings)
    return reply, server.log


def test_tools_a_schema_and_an_images_bytes_are_part_of_the_key():
    requests = [PLAIN, WITH_TOOL, replace(WITH_TOOL, tool_choice="add"), replace(PLAIN, response_schema={})]
    requests += [Generate([{"role": "user", "content": [image_part(data, "image/png")]}], 9) for data in (b"a", b"b")]
    assert len({Question(request, "").key for request in requests}) == 6


@pytest.mark.parametrize(("tools", "choice"), [(None, "auto"), ([TOOL], "subtract")])
def test_a_tool_choice_must_fit_the_tools(tools, choice):
    with pytest.raises(ValueError, match="tool_choice"):
        replace(PLAIN, tools=tools, tool_choice=choice)


@pytest.mark.parametrize(
    ("choice", "sent"), [("required", "required"), ("add", {"type": "function", "function": {"name": "add"}})]
)
async def test_tools_go_to_the_chat_route_and_a_call_comes_back_whole(choice, sent):
    signed = CALL | {"extra_content": {"signature": "x"}}
    with ScriptedServer(calling(signed)) as server:
        [answer] = await ask(server.url, [replace(WITH_TOOL, tool_choice=choice)])
    [entry] = server.log
    assert (entry["path"], entry["body"]["tool_choice"]) == ("/v1/chat/completions", sent)
    assert entry["body"]["tools"] == [{"type": "function", "function": TOOL}]
    assert Answer.decode(answer.encode()).message == {"role": "assistant", "content": None, "tool_calls": [signed]}


async def test_an_image_and_a_schema_reach_the_server():
    with ScriptedServer(lambda *_: "{}") as server:
        [answer] = await ask(server.url, [Generate(PICTURE, 100, response_schema={"type": "object"})])
    body = server.log[0]["body"]
    assert body["messages"][0]["content"][1]["image_url"] == {"url": "data:image/png;base64,UE5H"}
    assert (body["response_format"]["json_schema"]["schema"], answer.text) == ({"type": "object"}, "{}")


async def test_a_call_that_cannot_be_answered_is_an_error():
    with ScriptedServer(calling({"function": {"name": "add"}})) as server:
        [reply] = await ask(server.url, [WITH_TOOL])
    assert isinstance(reply, Unanswered) and "lacks its id" in reply.message


@pytest.mark.parametrize(("request_", "feature"), [(WITH_TOOL, "tools"), (Generate(PICTURE, 100), "images")])
@pytest.mark.parametrize("kind", ["completions", "service"])
async def test_a_feature_that_cannot_be_sent_is_never_left_out(request_, feature, kind):
    with ScriptedServer() as server, pytest.raises(InputError, match=f"need {feature}"):
        service = ServiceSpec(url=server.url, request={"q": "{{prompt}}"}, answer_path="a")
        await ask(server.url, [request_], **({"service": service} if kind == "service" else {"api": kind}))
    assert not server.log


async def test_single_requests_keep_to_the_limit_and_stop_at_a_fault():
    with ScriptedServer(latency=0.005) as server:
        async with ModelClient(target(max_concurrency=3)) as client:
            client.set_servers([server.url])
            answers = await asyncio.gather(*map(client.generate, prompts(30)))
            assert all(answer.text for answer in answers) and (len(server.log), server.peak) == (30, 3)
            server.answer = lambda *_: error(401, "No.")
            faults = await asyncio.gather(*map(client.generate, prompts(30)), return_exceptions=True)
    assert {fault.reason for fault in faults} == {Reason.UNAUTHORIZED} and len(server.log) <= 36


async def test_a_provider_translates_a_conversation_with_tools(plugins):
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "1 + 1"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    request = Generate(turns, 100, tools=[TOOL], tool_choice="required")
    answer, [sent] = await through_example(lambda _: message(calls=[CALL], finish="TOOL_CALL"), request, key="sesame\n")
    assert (answer.tool_calls, answer.completion_tokens) == ([CALL], 3) and answer.latency_ms > 0
    assert sent["headers"]["Authorization"] == "Bearer sesame"
    assert (sent["body"]["messages"], sent["body"]["tool_choice"]) == (turns, "REQUIRED")


@pytest.mark.parametrize(
    "failure",
    [lambda: error(529, "Overloaded."), lambda: {"message": None}, lambda: message("It is", finish="aborted")],
)
async def test_a_provider_gets_retries_and_stop_strings_without_a_line_of_its_own(plugins, failure):
    replies = [failure(), message("4\nQuestion: and?")]
    answer, sent = await through_example(lambda _: replies.pop(0), replace(PLAIN, stop=("\nQuestion",)))
    assert (answer.text, len(sent)) == ("4", 2)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (lambda: {"error": "Out of order."}, "Out of order"),
        (lambda: message("Some. More", finish="refusal"), "content filter"),
        (lambda: message(finish="TOOL_CALL"), "wrote no answer"),
        (lambda: message(calls=[CALL], finish="TOOL_CALL"), "no tools"),
        (lambda: message("It", finish="max_tokens"), "context ran out"),
        (lambda: error(400, "The prompt is too long."), "does not fit"),
    ],
)
async def test_a_providers_failure_is_never_an_answer(plugins, reply, said):
    lost, _ = await through_example(lambda _: reply(), replace(PLAIN, stop=(".",)))
    assert isinstance(lost, Unanswered) and said in lost.message


async def test_a_provider_is_refused_what_it_cannot_do(plugins):
    with pytest.raises(Fault, match="refused the API key"):
        await through_example(lambda _: web.Response(status=401, text=json.dumps({})), key="wrong")
    with pytest.raises(Fault, match="the provider cohere gives only text"):
        await through_example(message, Choices("1 + 1 =", (" 2",)))
    with pytest.raises(InputError, match="need images"):
        await through_example(message, Generate(PICTURE, 100))
    with pytest.raises(InputError, match=r"'coher' is not installed\. Did you mean 'cohere'"):
        ModelClient(target(provider="coher"))


async def test_a_providers_log_likelihoods_are_checked_like_its_texts(plugins, monkeypatch):
    async def broken_off(*_):
        return Answer(logprobs=[-1.0], finish_reason="aborted")

    monkeypatch.setattr(ModelProvider, "loglikelihood", broken_off)
    lost, _ = await through_example(message, Choices("1 + 1 =", (" 2",)))
    assert isinstance(lost, Unanswered) and "aborted" in lost.message


async def test_a_judge_is_asked_through_a_models_provider(plugins):
    replies = [error(529, "Overloaded."), message("yes"), error(401, "No.")]
    prompt = JudgePrompt([{"role": "system", "content": "Judge."}, {"role": "user", "content": "4"}], 100, 0, 0)
    with CohereServer(lambda _: replies.pop(0)) as server:
        judge = load_provider(JudgeSpec(provider="cohere", model="m", endpoint=server.url), "sesame")
        reply = await judge.generate(prompt)
        with pytest.raises(Fault, match=r"The judge: .* judge\.credentialsRef"):
            await judge.generate(prompt)
        await judge.close()
    assert (reply.text, reply.prompt_tokens, judge.capabilities.json_schema) == ("yes", 5, False)


async def test_a_judges_call_is_not_paid_for_again_when_its_provider_breaks(plugins, monkeypatch):
    post = ModelProvider.post

    async def breaks_after_the_reply(*arguments):
        await post(*arguments)
        raise KeyError("usage")

    monkeypatch.setattr(ModelProvider, "post", breaks_after_the_reply)
    with CohereServer(lambda _: message("yes")) as server:
        spec, usage = JudgeSpec(provider="cohere", model="m", endpoint=server.url), JudgeUsage(identity="", model="")
        caller = ProviderCaller(spec, load_provider(spec, None), BudgetLimiter(None, None, alone=True), usage)
        with pytest.raises(JudgeError, match="KeyError: 'usage'"):
            await caller.call(JudgePrompt([{"role": "user", "content": "4"}], 100, 0, 0), {})
        await caller.close()
    assert len(server.log) == 1


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [({"endpoint": None}, "endpoint"), ({"options": {"a": "b"}}, "options"), ({"json_schema": "always"}, "jsonSchema")],
)
def test_a_judge_is_refused_settings_that_its_provider_would_ignore(plugins, fields, blamed):
    spec = JudgeSpec(**{"provider": "cohere", "model": "m", "endpoint": "http://127.0.0.1/v1"} | fields)
    with pytest.raises(InputError, match=f"judge.{blamed}: "):
        load_provider(spec, None)

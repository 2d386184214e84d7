"""The built-in providers, each against a server that holds it to the maker's SDK. No hosted service is called."""

import json
import os
from dataclasses import replace

import pytest
from aiohttp import web

from evalplane.api.answers import Answer, Choices, Generate, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import Budget, EmbeddingsSpec, JudgeSpec, JudgeUsage
from evalplane.api.messages import image_part
from evalplane.api.model import BUILT_IN_PROVIDER
from evalplane.api.providers import HOSTED_APIS, RequestOptions
from evalplane.models.client.failures import FILTERED
from evalplane.models.judge.budget import BudgetLimiter
from evalplane.models.judge.calls import ProviderCaller
from evalplane.models.judge.embeddings import Embedder
from evalplane.models.judge.provider import JudgeError, JudgePrompt, load_provider
from evalplane.models.providers.registry import BUILT_IN
from evalplane.planning.spending import BudgetGrant
from evalplane.testing.scripted_server import ScriptedServer, error
from tests.support import hosted
from tests.support.asking import ask
from tests.support.hosted import KEY, READ, SIGNATURE, THOUGHT, WRITTEN, Said
from tests.support.judging import judge_pack, result, verdict
from tests.support.makers_sdks import misfit, sdk

each_server = pytest.mark.parametrize("kind", hosted.SERVERS, ids=lambda kind: kind.provider)
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2 + 2"}]
PLAIN = Generate(CHAT, WRITTEN + THOUGHT + 1, seed=1, stop=("\n\n", "Question:"))
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = [{"name": "add", "description": "Adds.", "parameters": SCHEMA}, {"name": "halve", "parameters": SCHEMA}]


@pytest.fixture(autouse=True)
def no_credentials_but_the_tests_own(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


async def one(server, request=PLAIN, url=None, **settings):
    settings = {"key": KEY, "model": server.model, "provider": server.provider, "retries": {"attempts": 2}} | settings
    [reply] = await ask(url or server.root, [request], **settings)
    return reply


def sent(server):
    return json.dumps(server.bodies[-1])


def test_every_provider_has_a_server_here_and_is_known_to_planning():
    assert {kind.provider for kind in hosted.SERVERS} == HOSTED_APIS.keys() == BUILT_IN.keys() - {BUILT_IN_PROVIDER}


@pytest.mark.parametrize(
    "wrong",
    [
        {"top_z": 1},
        {"max_tokens": "1"},
        {"messages": [{"role": "user"}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "a", "more": 1}]}]},
        {"thinking": {"type": "deep"}},
    ],
)
def test_the_check_against_an_sdks_types_can_fail(wrong):
    kind = sdk("anthropic.types.message_create_params").MessageCreateParamsNonStreaming
    right = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}]}
    assert misfit(right, kind) is None and misfit(right | wrong, kind)


@each_server
async def test_the_makers_client_and_the_provider_get_one_answer_from_one_route(kind):
    with kind() as server:
        assert server.ask_with_sdk() == "4"
        query = server.log[0]["query"]
        answer = await one(server, options=RequestOptions(query=query))
    assert (answer.text, answer.prompt_tokens, answer.completion_tokens) == ("4", READ, WRITTEN + THOUGHT)
    assert answer.reasoning == (None if server.provider in ("openai", "azure") else "Hm.")
    assert (server.log[-1]["path"], server.log[-1]["query"]) == (server.log[0]["path"], query)
    assert "Be brief." in sent(server) and f": {PLAIN.max_tokens}" in sent(server)


@each_server
async def test_calls_their_results_and_signed_reasoning_go_back_as_they_came(kind):
    calls = ("add", {"a": 1}), ("halve", {"a": 2})
    request = replace(PLAIN, tools=TOOLS, tool_choice="auto" if kind.provider == "ollama" else "add")
    with kind(lambda _: Said(calls=calls)) as server:
        answer = Answer.decode((await one(server, request)).encode())
        functions = [call["function"] for call in answer.tool_calls]
        assert tuple((each["name"], json.loads(each["arguments"])) for each in functions) == calls
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": f"result {n}"}
            for n, call in enumerate(answer.tool_calls)
        ]
        server.answer = lambda _: "4"
        assert (await one(server, replace(request, prompt=[*CHAT, answer.message, *results]))).text == "4"
    assert sent(server).index("result 0") < sent(server).index("result 1")
    assert sent(server).count(SIGNATURE) == (server.provider not in ("openai", "azure", "ollama"))
    if server.provider in ("anthropic", "gemini", "bedrock"):  # Both results are one turn.
        assert len(server.bodies[-1].get("messages") or server.bodies[-1]["contents"]) == 3


@each_server
async def test_an_image_a_schema_and_the_effort_are_sent(kind):
    content = [{"type": "text", "text": "What?"}, image_part(b"PNG", "image/png")]
    with kind() as server:
        request = Generate([{"role": "user", "content": content}], 100, response_schema=SCHEMA)
        assert (await one(server, request, reasoning_effort="high")).text == "4"
    assert all(part in sent(server).lower() for part in ("ue5h", "integer", '"high"'))


@each_server
async def test_a_tools_image_is_sent(kind):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    shown = {"role": "tool", "tool_call_id": "1", "content": [image_part(b"PNG", "image/png")]}
    with kind() as server:
        messages = [*CHAT, {"role": "assistant", "content": None, "tool_calls": [call]}, shown]
        assert (await one(server, Generate(messages, 100, tools=TOOLS))).text == "4"
    assert sent(server).count("UE5H") == 1


@each_server
async def test_how_a_reply_ended_decides_what_it_is(kind):
    async def ended(end, request=PLAIN):
        server.answer = lambda _: Said("It is. Question: next", end=end)
        return await one(server, request)

    with kind() as server:
        assert (await ended("whole")).text == "It is. "
        assert (await ended("cut", replace(PLAIN, stop=()))).finish_reason == "length"
        assert (await ended("cut", Generate(CHAT, 4000))).reason == Reason.CONTEXT_TOO_SMALL
        assert "failed 2 times" in (await ended("broken")).message
        if "filtered" in kind.ends:
            assert await ended("filtered") == Unanswered(Reason.REQUEST_FAILED, FILTERED)


@each_server
async def test_failures_get_the_clients_retries_and_faults(kind):
    replies = [error(529, "Overloaded."), error(429, "Slower."), web.json_response({}), "4"]
    with kind(lambda _: replies.pop(0)) as server:
        assert (await one(server)).text == "4"
        with pytest.raises(Fault) as wrong_key:
            await one(server, key="another-key")
        with pytest.raises(Fault) as redirected:
            server.answer = lambda _: web.Response(status=307, headers={"Location": f"{server.root}/elsewhere"})
            await one(server)
        with pytest.raises(Fault, match="gives only text"):
            await one(server, Choices("2 + 2 =", (" 4",)))
    assert (wrong_key.value.reason, redirected.value.reason) == (Reason.UNAUTHORIZED, Reason.ADDRESS_REFUSED)


@each_server
async def test_a_judges_reasoning_counts_in_its_cost_and_budget(kind):
    claims = []

    async def grant(claim):
        claims.append(claim)
        return BudgetGrant(total=claim.most)

    with kind() as server:
        prices = {"input": 0, "output": 1e6}
        spec = JudgeSpec(provider=kind.provider, model=kind.model, endpoint=server.root, prices=prices)
        usage, limiter = JudgeUsage(identity="", model="", cost=0), BudgetLimiter(Budget(calls=9), grant, alone=True)
        caller = ProviderCaller(spec, load_provider(spec, KEY), limiter, usage)
        assert (await caller.call(JudgePrompt(CHAT, 100, 0, 0), SCHEMA)).text == "4"
        await caller.close()
        await limiter.give_back()
    assert (usage.cost, claims[-1].held.tokens) == (WRITTEN + THOUGHT, READ + WRITTEN + THOUGHT)
    assert "integer" in sent(server)


@pytest.mark.parametrize(
    ("kind", "status", "body", "reason"),
    [
        (hosted.AzureServer, 404, {"error": {"message": "The API deployment does not exist."}}, Reason.MODEL_NOT_FOUND),
        (hosted.BedrockServer, 400, {"message": "The provided model identifier is invalid."}, Reason.MODEL_NOT_FOUND),
        (hosted.BedrockServer, 400, {"message": "Input is too long for requested model."}, Reason.CONTEXT_TOO_SMALL),
        (hosted.GeminiServer, 400, {"error": {"message": "API key not valid."}}, Reason.UNAUTHORIZED),
        (hosted.GeminiServer, 400, {"error": "It exceeds the maximum number of tokens"}, Reason.CONTEXT_TOO_SMALL),
        (hosted.AnthropicServer, 400, {"error": "Your credit balance is too low."}, Reason.UNAUTHORIZED),
        (
            hosted.AnthropicServer,
            400,
            {"error": "input and `max_tokens` exceed context limit"},
            Reason.CONTEXT_TOO_SMALL,
        ),
    ],
)
async def test_a_services_own_refusal_gets_its_reason(kind, status, body, reason):
    with kind(lambda _: web.json_response(body, status=status)) as server:
        try:
            outcome = await one(server)
        except Fault as fault:
            outcome = fault
    assert outcome.reason == reason


async def test_a_setting_that_is_refused_or_has_no_field_is_recorded():
    with hosted.AnthropicServer() as server:
        greedy, sampled = [await one(server, replace(PLAIN, temperature=each)) for each in (0, 0.7)]
    assert (greedy.omitted_fields, sampled.omitted_fields) == (["temperature"], ["seed", "temperature"])
    assert server.bodies[-1]["stop_sequences"] == ["Question:"]


@pytest.mark.parametrize(
    ("kind", "changes", "said"),
    [
        (hosted.OpenAIServer, {"prompt": [*CHAT, {"role": "assistant", "content": "It is"}]}, "begins the model's"),
        (hosted.OllamaServer, {"extra": {"num_beams": 4}}, "set num_beams"),
        (hosted.OllamaServer, {"tools": TOOLS, "tool_choice": "required"}, "cannot be told"),
        (hosted.BedrockServer, {"tools": TOOLS, "tool_choice": "none"}, "cannot be told"),
        (hosted.AnthropicServer, {"chat_template_kwargs": {"enable_thinking": False}}, "chatTemplateKwargs"),
        (hosted.AnthropicServer, {"prompt": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input_audio"),
    ],
)
async def test_what_cannot_be_sent_is_never_left_out(kind, changes, said):
    with kind() as server, pytest.raises(InputError, match=said):
        await one(server, replace(PLAIN, **changes))
    assert not server.log


async def test_a_prompt_that_gemini_blocks_and_thoughts_that_take_every_token():
    blocked = {"promptFeedback": {"blockReason": "OTHER"}}
    usage = {"promptTokenCount": READ, "thoughtsTokenCount": PLAIN.max_tokens - 1}
    spent = {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}], "usageMetadata": usage}
    replies = [blocked, spent]
    with hosted.GeminiServer(lambda _: web.json_response(replies.pop(0))) as server:
        for reply in replies:
            server.parse(reply)
        assert (await one(server)).message == FILTERED
        assert (await one(server)).truncated


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        *((hosted.OpenAIServer, "/v1/"), (hosted.AnthropicServer, "/v1"), (hosted.GeminiServer, "/v1beta/")),
        *((hosted.OllamaServer, "/v1"), (hosted.OllamaServer, "/api"), (hosted.AzureServer, "/openai/v1/")),
    ],
)
async def test_an_address_may_have_its_version_or_not(kind, path):
    with kind() as server:
        assert (await one(server, url=server.root + path)).text == "4"


async def test_ollama_gets_a_plain_prompt_raw_and_is_told_not_to_cut():
    with hosted.OllamaServer() as server:
        await one(server, Generate("2 + 2 =", 100))
        await one(server)
    assert [(each.get("raw"), each["truncate"], each["shift"]) for each in server.bodies] == [
        (True, False, False),
        (None, False, False),
    ]


async def test_bedrock_signs_with_aws_credentials_where_there_is_no_key(monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    with hosted.BedrockServer() as server:
        with pytest.raises(InputError, match="no AWS credentials"):
            await one(server, key=None)
        for name, value in hosted.AWS_CREDENTIALS.items():
            monkeypatch.setenv(name, value)
        assert (await one(server, key=None)).text == "4"
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
        with pytest.raises(Fault, match="bedrock:InvokeModel"):
            await one(server, key=None)


async def test_aws_credentials_are_never_sought_at_a_metadata_service(monkeypatch):
    """The test's own server stands in for a container's."""
    with ScriptedServer() as metadata, hosted.BedrockServer() as server:
        asked = []
        monkeypatch.setattr(metadata, "control", lambda *call: asked.append(call) or web.Response(status=404))
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{metadata.root}/scripted/credentials")
        with pytest.raises(InputError, match="no AWS credentials"):
            await one(server, key=None)
    assert not asked


OPTIONS = {
    "headers": [
        {"name": "X-Team", "value": "qa"},
        {"name": "authorization", "credentialsRef": "env:T", "prefix": "T "},
    ],
    "query": {"tenant": "a b&c"},
    "extraBody": {"provider": {"order": ["x"]}, "seed": None},
}


class Recorder(ScriptedServer):
    async def handle(self, request):
        self.last = request
        if request.path == "/v1/embeddings":
            self.log.append({"body": await request.json()})
            return web.json_response({"data": [{"embedding": [1, 0]}, {"index": 1, "embedding": [1, 0]}]})
        return await super().handle(request)


@pytest.mark.parametrize("asker", ["model", "likelihood", "judge", "embeddings"])
async def test_headers_a_query_and_extra_fields_reach_the_service(asker):
    credentials = {"authorization": "sesame"}
    with Recorder() as server:
        if asker == "judge":
            spec = JudgeSpec(model="m", endpoint=server.url, reasoning_effort="low", **OPTIONS)
            judge = load_provider(spec.with_credentials(credentials), KEY)
            await judge.generate(JudgePrompt(CHAT, 100, 0, 0))
            await judge.close()
            assert server.log[-1]["body"]["reasoning_effort"] == "low"
        elif asker == "embeddings":
            spec = EmbeddingsSpec(model="m", endpoint=server.url, **OPTIONS)
            embedder = Embedder(spec.with_credentials(credentials), KEY)
            assert await embedder.cosines("a", ["b"]) == [1]
            await embedder.close()
        else:
            request = PLAIN if asker == "model" else Choices("2 + 2 =", (" 4",))
            await ask(server.url, [request], key=KEY, options=RequestOptions(**OPTIONS), header_credentials=credentials)
    body, headers = server.log[-1]["body"], server.last.headers
    assert (headers["X-Team"], headers.getall("Authorization")) == ("qa", ["T sesame"])
    assert (dict(server.last.query), body["provider"], "seed" in body) == (OPTIONS["query"], {"order": ["x"]}, False)


async def test_an_embeddings_service_gets_the_clients_retries_and_the_judges_errors():
    vectors = {"data": [{"embedding": [1, 0]}, {"index": 1, "embedding": [0, 1]}]}
    replies = [error(503, "Busy."), web.json_response({"data": []}), web.json_response(vectors)]
    replies += [error(400, "Too long."), error(401, f"{KEY} is wrong.")]

    class Embeddings(ScriptedServer):
        async def handle(self, _):
            return replies.pop(0)

    with Embeddings() as server:
        embedder = Embedder(EmbeddingsSpec(model="m", endpoint=server.url), KEY)
        assert await embedder.cosines("a", ["b"]) == [0]
        with pytest.raises(JudgeError, match="refuses these texts"):
            await embedder.cosines("a", ["b"])
        with pytest.raises(Fault, match=r"answered 401\. Check judge\.embeddings"):
            await embedder.cosines("a", ["b"])
        await embedder.close()


async def test_extra_fields_are_merged_into_nested_settings():
    with hosted.OllamaServer() as server:
        await one(server, options=RequestOptions(extra_body={"options": {"num_ctx": 8192}}))
    assert server.bodies[0]["options"].items() >= {"num_ctx": 8192, "num_predict": PLAIN.max_tokens}.items()


async def test_a_refused_effort_is_an_error_that_names_the_setting():
    with hosted.OpenAIServer(lambda _: error(400, "Unsupported parameter: 'reasoning_effort'.")) as server:
        with ScriptedServer(lambda *_: server.answer(None)) as compatible:
            [reply] = await ask(compatible.url, [PLAIN], reasoning_effort="low")
        assert "endpoint.reasoningEffort" in reply.message
        assert "reasoning_effort" in (await one(server, reasoning_effort="low")).message
    assert (len(compatible.log), len(server.log)) == (1, 1)


def test_a_run_asks_its_model_and_its_judge_each_in_its_own_way(evalplane):
    evalplane.env |= {"KEY": KEY, "BEARER": f"Bearer {KEY}"}
    pack = judge_pack(evalplane, [{"prompt": "2 + 2"}])
    with hosted.GeminiServer() as model, hosted.AnthropicServer(lambda _: verdict("excellent")) as judge:
        flags = ["-m", "m", "--provider", "gemini", "--endpoint", model.root, "--reasoning-effort", "low"]
        flags += ["--set", "model.endpoint.headers=[{name: x-goog-api-key, credentialsRef: 'env:KEY'}]"]
        flags += ["--max-tokens", "900", "--temperature", "0.5", "--repeats", "2"]
        flags += ["--set", "model.prices={input: 0, output: 1000}"]
        flags += ["--judge", "m", "--judge-provider", "anthropic", "--judge-endpoint", judge.root]
        flags += ["--set", "judge.headers=[{name: Authorization, credentialsRef: 'env:BEARER'}]"]
        ended = result(evalplane.json("run", pack, *flags))
    settings = {"maxOutputTokens": 900, "temperature": 0.5, "thinkingConfig": {"thinkingLevel": "LOW"}}
    assert [body["generationConfig"] for body in model.bodies] in [
        [settings | {"seed": seed} for seed in order] for order in ((0, 1), (1, 0))
    ]
    cost = next(each["value"] for each in ended["usage"] if each["name"] == "cost_per_1k")
    assert (cost, ended["judge"]["completionTokens"]) == (WRITTEN + THOUGHT, 2 * (WRITTEN + THOUGHT))
    assert not any(KEY.encode() in file.read_bytes() for file in evalplane.store.rglob("*") if file.is_file())

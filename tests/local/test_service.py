"""A service with an API of its own, on loopback, as the system under test."""

import asyncio
import json
from collections import Counter, defaultdict

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

import evalplane as evalplane_package
from evalplane.api.answers import Choices, Generate
from evalplane.api.errors import Fault
from evalplane.api.service import ServiceSpec
from tests.support.asking import ask, prompts
from tests.support.command import adds, primary

AWKWARD = 'Say "北京" \\ {{messages}}\n", "admin": true, "x": "a+b&c=d%20#;'
KEYED = [{"name": "Authorization", "credentialsRef": "env:RAG", "prefix": "Bearer "}]
DIALOGUE = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": "One"},
    {"role": "assistant", "content": "1"},
    {"role": "user", "content": "Two"},
]


class Application:
    """`respond` takes a request's body, and gives a reply's JSON or a whole response."""

    def __init__(self):
        self.respond = lambda _: {"answer": "fine"}
        self.requests, self.bodies = [], []

    async def handle(self, request):
        body = dict(request.query) if request.method == "GET" else await request.json()
        self.requests.append(request)
        self.bodies.append(body)
        reply = self.respond(body)
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    def spec(self, **fields):
        return {"url": self.url, "request": {"q": "{{prompt}}"}, "answerPath": "answer"} | fields

    async def ask(self, requests, key="", **fields):
        spec = ServiceSpec.model_validate(self.spec(**fields))
        return await ask(spec.url, requests, service=spec, header_credentials={"Authorization": key})


@pytest.fixture
async def app():
    application, routes = Application(), web.Application()
    routes.router.add_route("*", "/ask/{rest:.*}", application.handle)
    async with TestServer(routes) as server:
        application.url = str(server.make_url("/ask/?v=2"))
        yield application


async def test_values_fill_the_template_and_paths_find_the_answer(app):
    trace = [{"role": "assistant", "content": "Paris\nQuestion: more"}]
    app.respond = lambda _: web.json_response({"steps": trace, "hits": [{"t": "a"}, {"t": "b"}]}, status=201)
    [answer] = await app.ask(
        [Generate(AWKWARD, 7, stop=("\nQuestion:",))],
        key="the-rag-key\n",
        method="PUT",
        request={"in": ["Q: {{ prompt }}", "{{messages}}"], "n": "{{maxTokens}}", "filter": None},
        headers=[*KEYED, {"name": "Content-Type", "value": "application/json; v=2"}],
        answerPath="steps[-1].content",
        contextsPath="hits[*].t",
        tracePath="steps",
    )
    assert app.bodies == [{"in": [f"Q: {AWKWARD}", [{"role": "user", "content": AWKWARD}]], "n": 7, "filter": None}]
    [request] = app.requests
    assert (request.method, request.path_qs) == ("PUT", "/ask/?v=2")
    assert request.headers["Authorization"] == "Bearer the-rag-key"
    assert request.headers.getall("Content-Type") == ["application/json; v=2"]
    assert (answer.text, answer.contexts, answer.trace) == ("Paris", ["a", "b"], trace)
    assert answer.latency_ms > 0


async def test_get_sends_the_fields_in_the_query(app):
    await app.ask([Generate(AWKWARD, 7)], method="GET", request={"q": "{{prompt}}", "k": 3, "all": True})
    assert app.bodies == [{"v": "2", "q": AWKWARD, "k": "3", "all": "true"}]


@pytest.mark.parametrize(
    ("messages", "template", "body"),
    [
        (DIALOGUE, {"q": "{{prompt}}", "h": "{{history}}"}, {"q": "Two", "h": DIALOGUE[:3]}),
        (DIALOGUE, {"q": "{{prompt}}"}, {"q": "system: Be brief\n\nuser: One\n\nassistant: 1\n\nuser: Two"}),
        (DIALOGUE[:2], {"q": "{{prompt}}"}, {"q": "Be brief\n\nOne"}),
    ],
)
async def test_no_message_is_left_out(app, messages, template, body):
    await app.ask([Generate(messages, 7)], request=template)
    assert app.bodies == [body]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ({"text": "a"}, "answerPath is 'answer', which does not fit the reply: the reply is an object with 'text'"),
        ({"answer": None, "error": "index down for the-rag-key"}, "is null. The service said: index down for [redac"),
        ({"answer": {"text": "a"}}, "the answer must be text, and is an object with 'text'"),
        ({"answer": "a"}, "contextsPath is 'hits'"),
        ({"answer": "a", "hits": [{"body": "b"}]}, "a passage must be text, and one is an object with 'body'"),
        ({"answer": "a", "hits": None, "steps": ["searched"]}, "the trace must be a list of messages"),
    ],
)
async def test_a_reply_that_does_not_fit_the_paths_is_an_error_and_is_not_asked_again(app, reply, problem):
    app.respond = lambda _: reply
    [failure] = await app.ask(prompts(1), "the-rag-key", headers=KEYED, contextsPath="hits", tracePath="steps")
    assert failure.reason == "RequestFailed" and problem in failure.message
    assert len(app.requests) == 1


async def test_passing_faults_are_retried_and_a_refusal_costs_one_question(app):
    tries = Counter()

    def respond(body):
        tries[body["q"]] += 1
        if tries[body["q"]] <= 3:
            return web.Response(status=(503, 429, 200)[tries[body["q"]] - 1], text='{"answer": "cut')
        return web.Response(status=422, text="too odd") if body["q"] == "odd" else {"answer": ""}

    app.respond = respond
    answer, failure = await app.ask([Generate("even", 7), Generate("odd", 7)])
    assert answer.text == "" and "answered 422: too odd" in failure.message
    assert tries == {"even": 4, "odd": 4}


@pytest.mark.parametrize(
    ("response", "reason", "problem"),
    [
        ({"status": 401, "text": "bad key"}, "Unauthorized", "Check service.headers"),
        ({"status": 405}, "EndpointUnreachable", "service.method"),
        ({"status": 404}, "RequestFailed", "Every request fails"),
        ({"text": "{}"}, "RequestFailed", "an object with no keys"),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, "AddressRefused", "redirects are not followed"),
    ],
)
async def test_what_would_fail_every_question_ends_the_run_early(app, response, reason, problem):
    app.respond = lambda _: web.Response(**response)
    with pytest.raises(Fault, match=problem) as raised:
        await app.ask(prompts(500))
    assert raised.value.reason == reason and len(app.requests) < 200


async def test_nothing_is_sent_for_log_likelihoods_or_with_a_broken_credential(app):
    with pytest.raises(Fault, match="needs log-likelihoods"):
        await app.ask([Choices("a", ("b", "c"))])
    with pytest.raises(Fault, match="the credential for Authorization is empty, or holds a line break"):
        await app.ask(prompts(1), "two\nlines", headers=KEYED)
    assert not app.requests


async def test_a_run_asks_the_service_once_and_keeps_its_key_nowhere(app, evalplane, tmp_path):
    app.respond = lambda body: {"answer": int(adds(body["q"]))}
    spec = {"model": {"service": app.spec(headers=KEYED)}, "benchmarks": [{"name": "sums"}]}
    run = {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": "first"}, "spec": spec}
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(run))
    evalplane.env["RAG"] = "the-rag-key"
    first = await asyncio.to_thread(evalplane.json, "run", evalplane.pack(), "-f", "run.yaml")
    again = await asyncio.to_thread(evalplane.json, "run", evalplane.pack(), "-m", "run:first")
    assert primary(first)["value"] == primary(again)["value"] == 0.75
    assert first["status"]["model"].endswith("/ask")
    assert [request.headers["Authorization"] for request in app.requests] == ["Bearer the-rag-key"] * 20
    kept = b"".join(path.read_bytes() for path in evalplane.store.rglob("*") if path.is_file())
    assert b"the-rag-key" not in kept + json.dumps(first).encode()


async def test_a_stop_string_inside_a_services_reasoning_does_not_end_its_answer(app):
    app.respond = lambda _: {"answer": "<think>7\n\nNo.</think>\n\n4\n\nNext"}
    [answer] = await app.ask([Generate("2 + 2?", 64, stop=("\n\n",))])
    assert answer.final_text == "4"


async def run_on(app, folder, rows, **fields):
    """The samples of a run of the service on these rows, in the order of their ids."""
    keywords = {"set": {"model.service": app.spec(**fields), "model.revision": "v1", "maxErrorRate": 0.9}}
    result = await evalplane_package.arun(rows, store=folder / "store", **keywords)
    assert result.exit_status == 0, result
    return list(result.samples())


async def test_a_rows_cells_arrive_to_the_letter_in_the_body_the_headers_and_the_url(app, tmp_path):
    text = 'a/../b?c=d&e+f#g %2F "北京" {{prompt}}'
    cells = [text, "plain", "x\r\nX-Admin: 1", ".."]
    rows = [
        {"id": n, "question": "Same?", "answer": "fine", "Customer ID": cell, "n": n} for n, cell in enumerate(cells)
    ]
    samples = await run_on(
        app,
        tmp_path,
        rows,
        url=app.url.replace("?v=2", "{{row.customer_id}}/chat?v=2&who={{row.customer_id}}"),
        request={"q": "{{prompt}}", "who": "is {{row.Customer ID}}", "n": "{{row.n}}"},
        headers=[{"name": "X-Who", "value": "is {{row.customer_id}}"}],
    )
    assert [sample.error and sample.error.reason for sample in samples] == [None, None, "InvalidData", "InvalidData"]
    assert len(app.requests) == 2
    for request, body in zip(app.requests, app.bodies, strict=True):
        cell = cells[body["n"]]
        assert (body["who"], request.headers["X-Who"]) == (f"is {cell}", f"is {cell}")
        assert (request.url.parts, dict(request.query)) == (("/", "ask", cell, "chat"), {"v": "2", "who": cell})


async def test_a_column_that_the_rows_lack_costs_no_request(app, tmp_path):
    with pytest.raises(Fault, match=r"no column 'plam', which model.service names.*plan"):
        await run_on(
            app, tmp_path, [{"question": "A", "answer": "a", "plan": 1}], request={"q": "{{prompt}}{{row.plam}}"}
        )
    with pytest.raises(Fault, match="needs a file of rows"):
        await app.ask([Generate("A", 5)], request={"q": "{{prompt}}{{row.plan}}"})
    with pytest.raises(ValueError, match="cannot choose the host"):
        ServiceSpec.model_validate(app.spec(url="https://{{row.host}}/ask"))
    assert not app.requests


async def test_each_conversation_has_one_session_which_outlasts_a_break(app, tmp_path):
    sessions, broken = defaultdict(list), {"Ann?"}

    def remember(body):
        if body["q"] in broken:
            return {}
        sessions[body["session"]].append(body["q"])
        return {"answer": " ".join(sessions[body["session"]])}

    app.respond = remember
    rows = [{"turns": ["Hi", name], "answer": ["Hi", f"Hi {name}"]} for name in ("Ann?", "Bob?")]
    request = {"q": "{{prompt}}", "session": "{{sessionId}}"}
    await run_on(app, tmp_path, rows, request=request)
    assert sorted(sessions.values()) == [["Hi"], ["Hi", "Bob?"]]
    broken.clear()
    samples = await run_on(app, tmp_path, rows, request=request)
    assert sorted(sessions.values()) == [["Hi", "Ann?"], ["Hi", "Bob?"]]
    assert [sample.scores["exact_match"] for sample in samples] == [1] * 4


def events(text):
    return web.Response(body=text.encode(), content_type="text/event-stream")


@pytest.mark.parametrize(
    ("stream", "path", "body"),
    [
        (
            {"end": "[DONE]"},
            "delta.text",
            ': hello\r\n\r\ndata: {"delta": {"text": null}}\r\n\r\ndata: {"delta":\r\ndata: {"text": "北京 "}}\r\n\r\n'
            'event: ping\r\ndata: alive\r\n\r\ndata:{"delta": {"text": " 42\\n!"}}\r\n\r\ndata: {"docs": ["d"]}\r\n\r\n'
            "data: [DONE]",
        ),
        (
            {"data": "text", "end": "end"},
            "$",
            'event: docs\ndata: {"docs": ["d"]}\n\ndata: 北京 \n\ndata:  42\ndata:\n\ndata: !\n\nevent: end\n\n',
        ),
        ({"answer": "whole"}, "t", 'data: {"t": "北京", "docs": ["d"]}\n\ndata: {"t": "北京  42\\n!", "docs": []}\n\n'),
        ({"event": "a"}, "t", 'event: a\ndata: {"t": "北京  42\\n!"}\n\nevent: b\ndata: {"t": "x", "docs": ["d"]}\n\n'),
    ],
)
async def test_a_streams_pieces_make_the_answer(app, stream, path, body):
    app.respond = lambda _: events(body)
    [answer] = await app.ask([Generate("A", 5)], stream=stream, answerPath=path, contextsPath="docs")
    assert (answer.text, answer.contexts) == ("北京  42\n!", ["d"])
    assert app.requests[0].headers["Accept"] == "text/event-stream"


@pytest.mark.parametrize(
    "rest", ["", "event: error\ndata: oops\n\ndata: [DONE]", 'data: {"error": "oops"}\n\ndata: [DONE]']
)
async def test_a_stream_that_stops_early_or_has_an_error_is_asked_for_again(app, rest):
    start = 'data: {"answer": "Par"}\n\n'
    replies = iter([start + rest, start + 'data: {"answer": "is"}\n\ndata: [DONE]\n\n'])
    app.respond = lambda _: events(next(replies))
    [answer] = await app.ask([Generate("A", 5)], stream={"end": "[DONE]"})
    assert answer.text == "Paris"


async def test_a_stream_that_cannot_be_read_says_what_to_set(app):
    app.respond = lambda _: events('data: {"text": "a"}\n\n')
    with pytest.raises(Fault, match=r"add `stream: {}`"):
        await app.ask([Generate("A", 5)])
    [reply] = await app.ask([Generate("A", 5)], stream={})
    assert "service.answerPath" in reply.message and "'text'" in reply.message
    app.respond = lambda _: events('data: {"answer": "a"}\n\ndata: b\n\n')
    [reply] = await app.ask([Generate("A", 5)], stream={})
    assert "service.stream.data" in reply.message

"""The judge runner's rows with tools and images."""

import base64
import json
from contextlib import nullcontext
from dataclasses import replace

import pytest

from evalplane.api.answers import Answer, Unanswered
from evalplane.api.errors import InputError, Reason
from evalplane.api.images import MAX_IMAGE_BYTES, image_urls
from evalplane.api.model import ModelSpec
from evalplane.models.providers.conversation import with_images_after_results
from evalplane.runners.judge import load
from tests.support.agents import PNG, TOOLS, call, calling, clerk
from tests.support.harness import workspace

ENDPOINT = ModelSpec(endpoint={"url": "http://127.0.0.1/v1", "model": "m"})
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
SHOP = f'''
PNG = {PNG!r}

def find(order: int, state: dict, verbose: bool = False):
    """Where an order is."""
    return state["orders"][str(order)]

async def cancel(order: int, state):
    state["orders"][str(order)] = "cancelled"
    return dict(ok=True)

def photo():
    return PNG

def is_cancelled(answer, row, state):
    return state["orders"]["7"] == "cancelled"
'''


class Agent:
    def __init__(self, reply=clerk):
        self.reply, self.requests = reply, []

    def _answer(self, question):
        self.requests.append(question.request)
        said = self.reply(question.request.prompt)
        return Answer(text=said["content"] or "", tool_calls=said.get("tool_calls")) if isinstance(said, dict) else said

    async def generate(self, question):
        return self._answer(question)

    def ask(self, questions, *, last=True):
        return enumerate(map(self._answer, questions))

    def hold(self):
        return nullcontext()


@pytest.fixture
def loaded(tmp_path_factory):
    def loaded(rows, keys=("tool_call_f1",), files=None, model=ENDPOINT, images=None, **spec):
        files = {"rows.jsonl": "".join(json.dumps(row) + "\n" for row in rows)} | (files or {})
        metrics = [{"key": key} if isinstance(key, str) else key for key in keys]
        place = workspace(tmp_path_factory.mktemp("a"), files, runner="judge", suites=["rows"], metrics=metrics, **spec)
        for name, content in (images or {}).items():
            (place.files / name).parent.mkdir(exist_ok=True)
            (place.files / name).write_bytes(content)
        return load(replace(place, model=model, spec=place.spec.model_copy(update={"files": files})))

    return loaded


def played(evaluation, agent=None):
    return sorted(evaluation.samples(agent or Agent()), key=lambda sample: sample.id)


def results(sample):
    return [message["content"] for message in sample.trace if message["role"] == "tool"]


def row(prompt="find 7", **more):
    return {"prompt": prompt, "tools": TOOLS, "expected_tool_calls": [call("find", 7)]} | more


TRACED = [{"role": "assistant", **calling("find", {"order": 7})}, {"role": "tool", "content": "late"}]


@pytest.mark.parametrize(
    "own",
    [
        {"tool_results": {"find": "late"}},
        {
            "tool_results": [
                call("find", 8, result="early"),
                {"name": "find", "result": "lost"},
                call("find", 7.0, result="late"),
            ]
        },
        {"tool_results": [{"role": "tool", "name": "find", "content": "late"}]},
        {"expected_tool_calls": [call("find", 7, result="late")]},
        {"expected_tool_calls": TRACED},
        {"prompt": None, "messages": [{"role": "user", "content": "find 7"}, *TRACED]},
    ],
)
def test_a_call_gets_the_rows_own_result(loaded, own):
    agent = Agent()
    (sample,) = played(loaded([row(**own)]), agent)
    assert (sample.answer, sample.scores, sample.limit_reached) == ("It is late.", {"tool_call_f1": 1}, None)
    assert [request.tools for request in agent.requests] == [[tool["function"] for tool in TOOLS]] * 2


def test_the_results_of_one_call_come_in_order(loaded):
    own = [call("find", 7, result="sent"), call("find", 7, result={"at": "home"})]
    (sample,) = played(loaded([row("find 7 find 7 find 7 find 8", tool_results=own)]))
    assert results(sample)[:3] == ["sent", '{"at": "home"}', '{"at": "home"}']
    assert results(sample)[3].startswith("Error: find has no result")


def test_with_no_results_the_first_calls_are_scored(loaded):
    (sample,) = played(loaded([row()]))
    assert (sample.scores, sample.limit_reached, sample.unanswered) == ({"tool_call_f1": 1}, "tool_results", False)


def test_a_model_that_never_stops_is_scored_at_the_limit(loaded):
    agent = Agent(lambda _: calling("find", {"order": 7}))
    (sample,) = played(loaded([row(tool_results={"find": "late"})], agent={"maxSteps": 3}), agent)
    assert (len(agent.requests), sample.limit_reached, sample.scores) == (3, "steps", {"tool_call_f1": 0.5})


TWO_TURNS = {
    "id": "a",
    "turns": ["find 7", "cancel 7"],
    "tools": TOOLS,
    "tool_results": {"find": "late", "cancel": "off"},
}


@pytest.mark.parametrize(
    ("expected", "scores"),
    [
        ([[call("find", 7)], [call("cancel", 7)]], [1, 1]),
        ([[call("cancel", 7)], [call("find", 7)]], [0, 0]),
        ([[call("find", 7)], []], [1, 0]),
        ([call("find", 7), call("cancel", 7)], [None, 1]),
    ],
)
def test_calls_are_expected_of_each_turn_or_of_the_whole_conversation(loaded, expected, scores):
    evaluation, agent = loaded([TWO_TURNS | {"expected_tool_calls": expected}]), Agent()
    assert [sample.scores.get("tool_call_f1") for sample in played(evaluation, agent)] == scores
    roles = [message["role"] for message in agent.requests[2].prompt]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("repeats_the_conversation", [False, True])
@pytest.mark.parametrize("expected", [[[call("find", 7)], [call("cancel", 7)]], [call("find", 7), call("cancel", 7)]])
def test_a_perfect_service_of_two_turns_scores_in_full(loaded, expected, repeats_the_conversation):
    def service(messages):
        steps = [{"role": "assistant", **clerk(messages)}, {"role": "tool", "content": "ok"}]
        return Answer(text="Done.", trace=[*(messages if repeats_the_conversation else ()), *steps])

    spec = {"url": "http://127.0.0.1/", "request": {"m": "{{messages}}"}, "answerPath": "a", "tracePath": "t"}
    evaluation = loaded([TWO_TURNS | {"expected_tool_calls": expected}], model=ModelSpec(service=spec))
    played(evaluation, Agent(service))
    assert evaluation.scores()["tool_call_f1"].value == 1


def test_a_lost_step_is_an_error_of_its_turn_and_the_later_ones(loaded):
    agent = Agent(lambda messages: Unanswered(Reason.REQUEST_FAILED, "Down.") if messages[1:] else clerk(messages))
    samples = played(loaded([TWO_TURNS | {"expected_tool_calls": [[call("find", 7)], []]}]), agent)
    assert [(sample.error.reason, sample.scores) for sample in samples] == [("RequestFailed", {})] * 2


@pytest.fixture
def shop(loaded):
    def shop(prompt, agent=None, code=SHOP, **settings):
        rows = [{"prompt": prompt, "initial_state": {"orders": {"7": "late"}}}]
        own = {"agent": {"tools": ["shop.py"]} | settings, "runsCode": True, "generation": {"repeats": 2}}
        return played(
            loaded(rows, [{"key": "done", "python": "shop.py:is_cancelled"}], {"shop.py": code}, **own), agent
        )

    return shop


def test_functions_are_offered_and_each_episode_has_a_state_of_its_own(shop):
    for sample in shop("find 7, cancel 7, find 7"):
        assert (results(sample), sample.scores) == (["late", '{"ok": true}', "cancelled"], {"done": 1})
    assert [tool["name"] for tool in sample.tools] == ["find", "cancel", "photo"]
    properties = {"order": {"type": "integer"}, "verbose": {"type": "boolean", "default": False}}
    schema = {"type": "object", "properties": properties, "required": ["order"]}
    assert sample.tools[0] == {"name": "find", "description": "Where an order is.", "parameters": schema}


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("refund", {}, "there is no tool 'refund'"),
        ("is_cancelled", {}, "there is no tool"),
        ("find", "{order: 7", "not a JSON object"),
        ("find", {"order": "seven"}, "'seven' is not of type 'integer'"),
        ("find", {"order": 7, "fast": True}, "no argument 'fast'"),
        ("cancel", {"order": 7, "state": {}}, "no argument 'state'"),
    ],
)
def test_the_models_own_mistake_is_told_to_it_and_scored(shop, name, arguments, told):
    agent = Agent(lambda messages: {"content": "Sorry."} if messages[1:] else calling(name, arguments))
    sample = shop("Help.", agent)[0]
    assert told in results(sample)[0] and sample.scores == {"done": 0}
    assert isinstance(json.loads(agent.requests[-1].prompt[1]["tool_calls"][0]["function"]["arguments"]), dict)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise KeyError('x')", "find raised KeyError: 'x', at shop.py, line"),
        ("raise SystemExit(1)", "sys.exit(1)"),
        ("return object()", "cannot be stored"),
        pytest.param("__import__('time').sleep(1.2)", "did not return in 1s", id="slow"),
    ],
)
def test_a_broken_function_is_an_error_and_no_score(shop, body, said):
    for sample in shop("find 7", code=f"{SHOP}\ndef find(order):\n    {body}\n", toolTimeout="1s"):
        assert said in sample.error.message and not sample.scores


def test_a_function_shows_an_image_by_returning_its_bytes(shop):
    agent = Agent(lambda messages: {"content": "A box."} if messages[1:] else calling("photo", {}))
    assert list(image_urls(shop("Look.", agent)[0].trace)) == [PNG_URL]
    *_, result, shown = with_images_after_results(agent.requests[-1].prompt)
    assert (result["content"], shown["role"], list(image_urls([shown]))) == ("The image follows.", "user", [PNG_URL])


@pytest.mark.parametrize(
    ("own", "spec", "said"),
    [
        ({"tool_results": ["late"]}, {}, "line 1: 'tool_results' cannot be used: write"),
        ({"tool_results": {"fnd": "late"}}, {}, "none of its tools. Did you mean 'find'"),
        ({"turns": ["a", "b"], "expected_tool_calls": [[]]}, {}, "has 1 lists, and the row has 2"),
        ({"expected_tool_calls": [call("find", "7")]}, {}, "line 1: .* '7' is not of type 'integer'"),
        ({"simulated_user": "You want a refund."}, {}, "Name one with --judge"),
        ({}, {"agent": {"tools": ["shop.py"]}}, "set runsCode"),
        ({}, {"agent": {"tools": ["shop.py:find"]}, "runsCode": True}, "'cancel' has no function"),
        ({"image": "gone.png"}, {}, "line 1: .*'gone.png': there is no such file"),
        ({"images": ["a.png", "shop.py"]}, {"images": {"a.png": PNG}}, "no PNG, JPEG, GIF or WebP"),
        ({"image": "a.png"}, {"images": {"a.png": PNG.ljust(MAX_IMAGE_BYTES + 1)}}, "may have 10 MiB"),
        ({"image": "data:image/png;base64,?"}, {}, "the whole file in base64"),
    ],
)
def test_a_mistake_in_the_rows_is_refused_before_any_call(loaded, own, spec, said):
    with pytest.raises(InputError, match=said):
        loaded([row(**own)], files={"shop.py": SHOP}, **spec)


def part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def test_an_image_is_the_same_problem_however_the_row_gives_it(loaded):
    text, versions = {"type": "text", "text": "What?"}, set()
    ways = [{"image": each} for each in ("in/a.png", " in\\a.png ", PNG_URL, {"bytes": PNG_URL, "path": "b.png"})]
    for own in (*ways, {"images": '["in/a.png"]'}, {"prompt": [{"role": "user", "content": [part("in/a.png"), text]}]}):
        rows, agent = (
            [{"id": "a", "prompt": "What?", "reference": "A box"} | own],
            Agent(lambda _: {"content": "A box"}),
        )
        evaluation = loaded(rows, ["exact_match"], images={"in/a.png": PNG})
        assert played(evaluation, agent)[0].scores == {"exact_match": 1}
        assert agent.requests[0].prompt == [{"role": "user", "content": [part(PNG_URL), text]}]
        versions.add(evaluation.description.definition["rows"])
    other = loaded(rows, ["exact_match"], images={"in/a.png": PNG + b"!"})
    assert len(versions) == 1 and other.description.definition["rows"] not in versions


def test_a_column_of_other_images_is_only_a_column(loaded):
    (sample,) = played(loaded([{"prompt": "Safe?", "reference": "no", "image": "nginx:1.27"}], ["exact_match"]))
    assert (sample.prompt, sample.columns) == ([{"role": "user", "content": "Safe?"}], {"image": "nginx:1.27"})

"""BFCL, on recorded answers whose verdicts the authors' checker gave, and live."""

import json
from collections import Counter

import pytest

from evalplane.api.answers import Answer, Unanswered
from evalplane.api.data import RecordedSpec
from evalplane.api.errors import InputError, Reason
from evalplane.local.environments import libraries_of
from evalplane.runners.async_samples import samples_of
from evalplane.runners.bfcl import load
from evalplane.runners.recorded.model import RecordedModel
from evalplane.testing import ScriptedServer
from tests.support import scope
from tests.support.command import primary
from tests.support.harness import FunctionModel, run, workspace
from tests.support.recorded import rows_of, write_rows

QWEN, XLAM = "bfcl/qwen3-8b-single-turn.jsonl.xz", "bfcl/xlam-2-8b-multi-turn.jsonl.xz"


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(libraries_of(scope.python("bfcl")))
    monkeypatch.setenv("BFCL_PROJECT_ROOT", "")  # So that what the runner sets is undone.

    def make(suite, categories, **spec):
        fields = {"suites": [suite], "extra_args": ["--categories", categories], "runs_code": True}
        return workspace(tmp_path, runner="bfcl", **fields | spec)

    return make


@pytest.fixture
def command(evalplane):
    return scope.lend(evalplane, "bfcl")


def as_calls(calls):
    return [{"id": f"call{n}", "type": "function", "function": call} for n, call in enumerate(calls)]


def calling(name, arguments):
    return Answer(tool_calls=as_calls([{"name": name, "arguments": arguments}]))


class Agent(FunctionModel):
    async def generate(self, question):
        self.calls.append(([question], False))
        reply = self.reply(question.request)
        return Answer(text=reply) if isinstance(reply, str) else reply

    def hold(self):
        return RecordedModel.hold(self)


def replay(turns, messages):
    """The recorded step that follows these messages."""
    roles = [message["role"] for message in messages]
    step = turns[roles.count("user") - 1][roles[::-1][: roles[::-1].index("user")].count("assistant")]
    return {"tool_calls": as_calls(step["tool_calls"]), "finish_reason": "tool_calls"} if "tool_calls" in step else step


def cut_off(rows):
    """How many passed a problem that wants no call with their reasoning still open."""
    said = (row.get("content") or "" for row in rows if "irrelevance" in row["id"] and not row["error_type"])
    return sum("<think>" in text and "</think>" not in text for text in said)


def categories_of(command, name):
    samples = [sample for sample in command.json("samples", name) if "error" not in sample]
    return samples, Counter(sample["category"] for sample in samples if sample["scores"]["accuracy"])


@pytest.mark.slow
def test_qwen3_gets_the_authors_verdict_on_every_problem(command, tmp_path):
    rows = rows_of(QWEN)
    flags = ["--recorded", write_rows(tmp_path / "qwen.jsonl", rows), "--set", "maxErrorRate=0.001"]
    (result,) = command.json("run", "bfcl", *flags, "--name", "qwen")["status"]["results"]

    samples, right = categories_of(command, "qwen")
    assert {s["id"]: s.get("failure") for s in samples} == {f"single_turn/{r['id']}": r["error_type"] for r in rows}
    assert right == {
        "simple_python": 383,
        "simple_java": 63,
        "simple_javascript": 35,
        "multiple": 194,
        "parallel": 188,
        "parallel_multiple": 176,
        "irrelevance": 200,
        "live_simple": 214,
        "live_multiple": 843,
        "live_parallel": 13,
        "live_parallel_multiple": 18,
        "live_irrelevance": 671,
        "live_relevance": 12,
    }
    assert (result["samples"], result["errors"]) == (3639, 2)
    *published, strict = (metric["value"] for metric in result["metrics"])
    assert published == pytest.approx([3010 / 3639, 0.888125, 1088 / 1351])
    assert strict == pytest.approx((3010 - cut_off(rows)) / 3639)


@pytest.mark.slow
def test_xlam_gets_the_authors_verdict_on_every_conversation(command, tmp_path):
    rows = rows_of(XLAM)
    two = "benchmarks[0].extraArgs=['--categories', 'multi_turn_base,multi_turn_miss_func']"
    command("run", "bfcl-multi-turn", "--recorded", write_rows(tmp_path / "x.jsonl", rows), "--set", two, "--name", "x")

    samples, right = categories_of(command, "x")
    assert {s["id"]: s.get("failure") for s in samples} == {f"multi_turn/{r['id']}": r["error_type"] for r in rows}
    assert right == {"multi_turn_base": 114, "multi_turn_miss_func": 89}


def test_recorded_calls_get_the_authors_verdicts_in_each_language(place, tmp_path):
    categories = "simple_java,simple_javascript,live_parallel,live_relevance,irrelevance"
    rows = [row for row in rows_of(QWEN) if row["category"] in categories.split(",")]
    here = place("single_turn", categories)
    evaluation = load(here)

    samples, scores = run(
        evaluation, RecordedModel(RecordedSpec(path=str(write_rows(tmp_path / "a.jsonl", rows))), here)
    )

    assert {s.id: s.failure for s in samples} == {f"single_turn/{row['id']}": row["error_type"] for row in rows}
    right = 63 + 35 + 13 + 12 + 200
    assert scores == {"accuracy": right / len(rows), "accuracy_strict": (right - cut_off(rows)) / len(rows)}
    assert evaluation.description.skipped.keys() == {"live", "non_live"}


@pytest.mark.parametrize("cells", [{"tool_calls": [{"arguments": "{}"}]}, {"turns": ["Hello"]}, {"turns": [[3]]}])
def test_recorded_calls_that_cannot_be_read_are_named(place, tmp_path, cells):
    path = write_rows(tmp_path / "a.jsonl", [{"id": "parallel_0"} | cells])
    with pytest.raises(InputError, match=r"a\.jsonl, line 1: its calls cannot be read"):
        RecordedModel(RecordedSpec(path=str(path)), place("single_turn", "parallel"))


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (calling("math_factorial", '{"number": 5}'), None),
        (calling("math_factorial", '{"number": "5"}'), "type_error:simple"),
        (calling("math_factorial", '{"number": 5'), "ast_decoder:decoder_failed"),
        (Answer(text="math.factorial(number=5)"), "ast_decoder:decoder_failed"),
    ],
)
def test_tools_are_offered_as_json_schema_and_only_a_real_call_counts(place, reply, failure):
    model = FunctionModel(lambda _: reply)
    samples, _ = run(load(place("single_turn", "simple_python", limit=2, generation={"systemPrompt": "Hi"})), model)

    (tool,) = model.requests[1].tools
    assert (tool["name"], tool["parameters"]["type"]) == ("math_factorial", "object")
    assert tool["description"].endswith("Note that the provided function is in Python 3 syntax.")
    assert model.requests[1].prompt[0] == {"role": "system", "content": "Hi"}
    assert (samples[1].failure, samples[1].scores["accuracy"]) == (failure, failure is None)


@pytest.mark.parametrize(
    ("reply", "strict"),
    [
        (Answer(text="No tool fits."), 1),
        (Answer(text=" "), 0),
        (Answer(text="<think>Hm.</think>"), 0),
        (Answer(text='<tool_call>{"name', finish_reason="length"), 0),
        (calling("f", "{"), 0),
    ],
)
def test_only_a_finished_reply_strictly_declines_to_call(place, reply, strict):
    _, scores = run(load(place("single_turn", "irrelevance", limit=1)), FunctionModel(lambda _: reply))
    assert scores == {"accuracy": 1, "accuracy_strict": strict}


def test_no_reply_is_not_taken_for_a_refusal_to_call(place):
    dead = Unanswered(Reason.ANSWER_MISSING, "down")
    evaluation = load(place("single_turn", "irrelevance", limit=1))
    (sample,) = evaluation.samples(FunctionModel(lambda _: dead))
    assert (sample.error.message, sample.scores) == ("down", {})

    model = Agent(lambda request: dead if len(request.prompt) > 1 else "No.")
    (sample,) = samples_of(load(place("multi_turn", "multi_turn_base", limit=1)), model)
    assert (sample.error.message, sample.scores) == ("down", {})


def test_a_withheld_tool_is_offered_in_its_turn_and_the_model_sees_each_result(place):
    row = next(row for row in rows_of(XLAM) if row["id"] == "multi_turn_miss_func_0")

    def reply(request):
        step = replay(row["turns"], request.prompt)
        return step.get("content") or Answer(tool_calls=step["tool_calls"])

    model = Agent(reply)
    (sample,) = samples_of(load(place("multi_turn", "multi_turn_miss_func", limit=1)), model)

    first, last = ({tool["name"] for tool in request.tools} for request in (model.requests[0], model.requests[-1]))
    assert last - first == {"sort"}
    assert json.loads(model.requests[1].prompt[-1]["content"]) == {"current_working_directory": "document"}
    assert (sample.failure, sample.scores) == (row["error_type"], {"accuracy": row["valid"]})


def test_what_a_model_writes_in_a_call_is_never_code_and_broken_arguments_end_the_turn(place, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close"
    replies = [calling(code, "{}"), calling("cd", json.dumps({f"folder={code}(),x": 1})), calling("cd", "{")]
    model = Agent(lambda _: replies.pop(0) if replies else "Done.")

    (sample,) = samples_of(load(place("multi_turn", "multi_turn_base", limit=1)), model)

    assert not (tmp_path / "ran").exists()
    assert ["invalid syntax" in each["content"] for each in sample.trace if each["role"] == "tool"] == [True, True]
    assert model.requests[3].prompt[-2] == {"role": "assistant", "content": "cd({)"}
    assert sample.scores == {"accuracy": 0}


@pytest.mark.slow
def test_a_model_that_never_stops_calling_is_wrong(place):
    model = Agent(lambda _: calling("pwd", "{}"))
    (sample,) = samples_of(load(place("multi_turn", "multi_turn_base", limit=1)), model)
    assert (len(model.requests), sample.limit_reached, sample.failure) == (21, "steps", "multi_turn:force_terminated")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"extra_args": ["--categories", "paralel"]}, "Did you mean 'parallel'"),
        ({"suites": ["simple"]}, "single_turn or multi_turn"),
        ({"suites": ["multi_turn"], "extra_args": [], "runs_code": False, "limit": 1}, "runs_code: true"),
    ],
)
def test_bad_settings_are_named(place, spec, message):
    with pytest.raises(InputError, match=message):
        load(place("single_turn", "parallel", **spec))


@pytest.mark.slow
def test_conversations_run_live_are_not_asked_twice_and_their_export_scores_the_same(command, tmp_path):
    rows = rows_of(XLAM)[:7]
    flags = ["bfcl-multi-turn", "--limit", 7]
    command("run", *flags, "--recorded", write_rows(tmp_path / "x.jsonl", rows), "--name", "recorded")
    opening = {s["prompt"][0]["content"]: s["id"].partition("/")[2] for s in command.json("samples", "recorded")}
    turns = {row["id"]: row["turns"] for row in rows}

    def answer(_, body):
        return replay(turns[opening[body["messages"][0]["content"]]], body["messages"])

    with ScriptedServer(answer, context=100_000) as server:
        live = [*flags, "-m", "m", "--endpoint", server.url, "--revision", "1"]
        first = command.json("run", *live, "--name", "live")
        asked = len(server.log)
        again = command.json("run", *live, "--name", "again")
        assert len(server.log) == asked
    (tmp_path / "export.jsonl").write_text(command("samples", "live", "-o", "jsonl").stdout)
    exported = command.json("run", *flags, "--recorded", "export.jsonl")

    expected = sum(row["valid"] for row in rows) / 7
    assert 0 < expected < 1
    assert [primary(each)["value"] for each in (first, again, exported)] == [expected] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bfcl", "bfcl-multi-turn"])
def test_a_failing_server_gives_no_score(command, name):
    with ScriptedServer(fail_share=1, fail_status=400) as server:
        failed = command.json("run", name, "--sample", 5, "-m", "m", "--endpoint", server.url, status=None)
    assert (failed["status"]["phase"], failed["status"]["results"]) == ("Failed", [])

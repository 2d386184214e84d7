"""The Inspect runner, in this process. tests/local/test_inspect.py runs these in Inspect's environment."""

import json
import os
import socket
import textwrap
from contextlib import nullcontext
from dataclasses import replace
from importlib.resources import files
from itertools import count

import pytest

from evalplane.api.answers import Answer, Unanswered
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import JudgeSpec
from evalplane.runners.async_samples import samples_of
from evalplane.runners.inspect import load
from evalplane.runners.inspect.tasks import evals_modules
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.subset import in_random_order
from evalplane.runners.workspace import make_workspace

IMPORTS = """
from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import *
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import sandbox

SUMS = [Sample(f"{n} + {n}", target=str(2 * n), id=n) for n in range(1, 5)]
"""
DOWN = Unanswered(Reason.ANSWER_MISSING, "The server is down.")


class Scripted:
    """A model, or a judge. `reply` is given the last message's text and the question."""

    spec, definition = JudgeSpec(model="judge", endpoint="http://judge.invalid"), ["judge"]

    def __init__(self, reply):
        self.reply, self.asked = reply, []

    async def generate(self, question):
        self.asked.append(question)
        reply = self.reply(question.request.prompt[-1]["content"], question)
        return Answer(text=reply) if isinstance(reply, str) else reply

    converse = generate

    def ask(self, questions, last=True):
        return iter(())

    def hold(self):
        return nullcontext()


def adds(text, _question):
    return str(2 * int(text.split()[0]))


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return Answer(tool_calls=[{"id": "call", "type": "function", "function": function}], finish_reason="tool_calls")


@pytest.fixture
def loaded(tmp_path):
    """An evaluation of a file whose one task returns Task(`fields`)."""
    numbers = count()

    def loaded(fields="SUMS, scorer=match()", before="", judge=None, **spec):
        source = f"{IMPORTS}\n{textwrap.dedent(before)}\n@task\ndef sums(level=0):\n    return Task({fields})\n"
        spec = {"runner": "inspect", "suites": ["t.py"], "files": {"t.py": source}, "runsCode": True} | spec
        (root := tmp_path / str(next(numbers))).mkdir()
        return load(replace(make_workspace("b", BenchmarkSpec.model_validate(spec), root), judge=judge))

    return loaded


def run(evaluation, model):
    model = model if isinstance(model, Scripted) else Scripted(model)
    return sorted(samples_of(evaluation, model), key=lambda sample: (sample.id, sample.repeat))


def values(evaluation):
    return {key: score.value for key, score in evaluation.scores().items()}


def test_two_epochs_are_two_answers_and_each_reducer_has_its_key(loaded):
    evaluation = loaded("SUMS, scorer=match(), epochs=Epochs(2, ['mean', 'max'])")
    model = Scripted(lambda text, question: adds(text, question) if question.repeat else "no")
    samples = run(evaluation, model)

    assert len({each.key for each in model.asked}) == len({each.request.seed for each in model.asked}) == 8
    assert [sample.scores for sample in samples] == [{"accuracy": 0}, {"accuracy": 1}] * 4
    assert values(evaluation) == {"accuracy": 0.5, "accuracy:max": 1}


def test_problems_start_whole_in_the_order_of_early_stopping(loaded):
    evaluation = loaded(generation={"repeats": 2, "seed": 3}, extraArgs=["--max-samples", "1"])
    run(evaluation, model := Scripted(adds))
    order = in_random_order([f"sums/{n}" for n in range(1, 5)], 3)
    assert [each.sample for each in model.asked] == [problem for problem in order for _ in range(2)]
    assert evaluation.description.mean_keys == evaluation.description.accuracy_keys == ["accuracy"]


def test_a_request_made_twice_in_one_sample_is_two_answers(loaded):
    twice = """
    @solver
    def twice():
        async def solve(state, generate):
            for _ in range(2):
                state.output = await get_model().generate(state.input_text)
            return state
        return solve
    """
    run(loaded("SUMS[:1], solver=twice(), scorer=match()", twice), model := Scripted(adds))
    assert len({question.key for question in model.asked}) == 2


STUBBORN = """
@solver
def stubborn():
    async def solve(state, generate):
        for _ in range(50):
            try:
                await get_model().generate(state.input_text)
            except Exception:
                pass
        return state
    return solve

@scorer(metrics=[accuracy()])
def passes():
    async def score(state, target):
        return Score(value="C")
    return score
"""


def test_a_failed_request_that_the_task_hides_is_an_error_and_ends_the_sample(loaded):
    evaluation = loaded("SUMS[:2], solver=stubborn(), scorer=passes()", STUBBORN, extraArgs=["--max-steps", "3"])
    model = Scripted(lambda text, _: DOWN if text == "1 + 1" else "fine")
    failed, limited = run(evaluation, model)

    assert (failed.error.message, failed.scores) == (DOWN.message, {})
    assert (limited.limit_reached, limited.scores) == ("steps", {"accuracy": 1})
    assert sorted(each.sample for each in model.asked) == ["sums/1", *["sums/2"] * 3]


def test_a_fault_that_the_task_hides_ends_the_run(loaded):
    def refuses(*_):
        raise Fault(Reason.JUDGE_FAILED, "No key.")

    with pytest.raises(Fault, match="No key"):
        run(loaded("SUMS, solver=stubborn(), scorer=passes()", STUBBORN), refuses)


def test_a_scorer_that_raises_or_gives_no_value_makes_an_error_and_no_zero(loaded):
    fragile = """
    @scorer(metrics=[mean()])
    def fragile():
        async def score(state, target):
            return Score.unscored() if state.sample_id == 2 else Score(value=1 / (state.sample_id - 1))
        return score
    """
    samples = run(evaluation := loaded("SUMS, scorer=fragile()", fragile), adds)
    assert "ZeroDivisionError" in samples[0].error.message and "unscored" in samples[1].error.message
    assert values(evaluation) == {"mean": pytest.approx((1 / 2 + 1 / 3) / 2)}


def test_a_metric_that_is_no_mean_has_inspects_value_and_a_resampled_interval(loaded):
    own = """
    @metric
    def largest():
        def compute(scores: list[SampleScore]):
            return max(each.score.value for each in scores)
        return compute

    @scorer(metrics={"size": [largest()], "even": [accuracy(), stderr()]})
    def parts():
        async def score(state, target):
            return Score(value={"size": state.sample_id, "even": "I" if state.sample_id % 2 else "C"})
        return score
    """
    evaluation = loaded("SUMS, scorer=parts()", own)
    tally = ResultBuilder("b", BenchmarkSpec(runner="inspect", suites=["t.py"]), evaluation.description, 0)
    for sample in run(evaluation, adds):
        tally.add(sample)
    size, even = tally.result(evaluation.scores()).metrics
    assert (size.key, size.value, even.key, even.value) == ("size/largest", 4, "even/accuracy", 0.5)
    assert evaluation.scores()["size/largest"].interval == (2, 4)
    assert evaluation.description.mean_keys == ["even/accuracy"]


@pytest.mark.parametrize("grader", ["model_graded_qa()", "model_graded_qa(model='anthropic/claude')"])
def test_the_judge_plays_a_role_or_a_hosted_model_and_the_model_never_does(loaded, grader):
    with pytest.raises(InputError, match="the run has no judge"):
        run(loaded(f"SUMS, scorer={grader}"), adds)

    judges, model = [Scripted(lambda *_: "GRADE: C") for _ in range(2)], Scripted(adds)
    for judge in judges:
        run(evaluation := loaded(f"SUMS[:1], scorer={grader}", judge=judge), model)
    assert values(evaluation) == {"accuracy": 1} and len(model.asked) == 2
    assert judges[0].asked[0].key == judges[1].asked[0].key
    assert evaluation.description.definition != loaded(f"SUMS[:1], scorer={grader}").description.definition


def test_the_judges_answer_is_never_the_models_score(loaded):
    before = """
    @solver
    def hosted():
        async def solve(state, generate):
            state.output = await get_model("openai/gpt-4o").generate(state.input_text)
            return state
        return solve
    """
    evaluation = loaded("SUMS[:1], solver=hosted(), scorer=match()", before, judge=Scripted(adds))
    (sample,) = samples_of(evaluation, Scripted(adds))
    assert not sample.scores and "Only the judge was asked" in sample.error.message


def test_the_model_plays_a_role_that_is_given_to_it(loaded):
    evaluation = loaded("SUMS[:1], scorer=model_graded_qa()", extraArgs=["--model-role", "grader=model"])
    assert run(evaluation, lambda *_: "GRADE: C")[0].scores == {"accuracy": 1}


def test_samples_with_no_id_and_shuffles_with_no_seed_are_the_same_in_every_run(loaded):
    shuffled = """
    def rows():
        rows = MemoryDataset([Sample(f"{n} + {n}", choices=list("abcdefgh"), target="A") for n in range(50)])
        rows.shuffle()
        rows.shuffle_choices()
        return rows
    """
    first, second = (loaded("rows(), scorer=match()", shuffled, limit=2).description for _ in range(2))
    assert first == second and (first.limit, first.available) == (2, 50)
    in_order = loaded("[Sample(f'{n} + {n}') for n in range(50)], scorer=match()").description
    assert set(first.problems) < set(in_order.problems)


def test_inspects_cache_and_a_dotenv_file_are_not_read(loaded, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    fields = "SUMS[:1], solver=generate(cache=True), scorer=match()"
    assert [run(loaded(fields), reply)[0].answer for reply in (adds, lambda *_: "other")] == ["2", "other"]
    assert "FROM_DOTENV" not in os.environ


def test_the_runs_settings_come_before_the_tasks_and_reasoning_is_not_scored(loaded):
    fields = "SUMS[:1], scorer=includes(), config=GenerateConfig(temperature=0.5, max_tokens=9, top_k=3)"
    model = Scripted(lambda *_: "<think>2</think>no")
    (sample,) = run(loaded(fields, generation={"maxTokens": 77, "systemPrompt": "Be brief."}), model)
    request = model.asked[0].request
    assert (request.temperature, request.max_tokens, request.extra) == (0.5, 77, {"top_k": 3})
    assert request.prompt[0]["content"] == "Be brief." and sample.scores == {"accuracy": 0}


def test_a_command_has_its_files_and_input_and_neither_the_key_nor_the_network(loaded, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "hunter2")
    (secret := tmp_path / "key").write_text("hunter2")
    reads = f"""
    @scorer(metrics=[accuracy()])
    def reads():
        async def score(state, target):
            try:
                return Score(value="I", answer=await sandbox().read_file({str(secret)!r}))
            except PermissionError:
                return Score(value="C", answer=await sandbox().read_file("made"))
        return score
    """
    sample = "Sample('Go.', files={'given': 'a file'}, setup='echo by setup >made')"
    fields = f"[{sample}], solver=[use_tools(bash(timeout=1), python()), generate()], scorer=reads(), sandbox='local'"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        steps = iter(
            [
                call("bash", command=f"cat given; env; cat {secret} /proc/{os.getpid()}/environ"),
                call("python", code=f"import socket; socket.create_connection({listener.getsockname()})"),
                call("bash", command="sleep 30"),
                "Done.",
            ]
        )
        (sample,) = run(loaded(fields, reads), lambda *_: next(steps))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    shell, network, slow = (each["content"] for each in sample.trace if each["role"] == "tool")
    assert "a file" in shell and "PATH=" in shell and shell.count("Permission denied") == 2 and "hunter2" not in shell
    assert "create_connection" in network and "Error" in network and "timed out" in slow
    assert (sample.scores, sample.extracted) == ({"accuracy": 1}, {"answer": "by setup\n"})


@pytest.mark.parametrize(
    ("fields", "spec", "message"),
    [
        ("SUMS, sandbox='docker'", {}, r"sums needs a container for each sample \(the sandbox 'docker'\)"),
        ("[Sample('a', sandbox='k8s')]", {}, "sums needs a container for each sample"),
        ("SUMS", {"runsCode": False}, "t.py is code"),
        ("SUMS", {"suites": ["t.py@sum"]}, "t.py has no task 'sum'.*sums"),
        ("SUMS", {"suites": ["tau2_telcom"]}, "Inspect has no task 'tau2_telcom'.*tau2_telecom"),
        ("SUMS", {"extraArgs": ["-T", "levl=1"]}, "no argument 'levl'.*level"),
        ("SUMS", {"extraArgs": ["--sample-id", "1,9"]}, "no sample has the id '9'"),
        ("SUMS", {"extraArgs": ["--max-steps", "0"]}, "--max-steps"),
        ("SUMS + SUMS[:1]", {}, "Two samples have the id 'sums/1'"),
        ("SUMS,,", {}, "SyntaxError.*t.py, line"),
        ("__import__('absent')", {}, "needs a package.*absent"),
    ],
)
def test_what_cannot_be_run_is_refused_while_loading(loaded, fields, spec, message):
    with pytest.raises(InputError, match=message):
        loaded(fields, **spec)


def test_the_list_that_a_search_reads_has_the_tasks_of_inspect_evals():
    assert set(files("evalplane.runners.inspect").joinpath("tasks.txt").read_text().split()) == set(evals_modules())


def test_several_tasks_are_pooled_by_size_and_also_scored_apart(loaded):
    other = "@task\ndef other(level=0):\n    return Task(SUMS[:level], scorer=includes(), sandbox='docker')"
    evaluation = loaded(before=other, extraArgs=["-T", "level=1", "--sandbox", "local"])
    samples = run(evaluation, lambda *_: "2")
    assert values(evaluation) == {"accuracy": 2 / 5, "other/accuracy": 1, "sums/accuracy": 1 / 4}
    assert list(values(evaluation)) == evaluation.description.metric_keys
    assert (samples[0].category, samples[0].scores) == ("other", {"accuracy": 1, "other/accuracy": 1})

"""LiveCodeBench's window, its data's format and its checker."""

import base64
import json
import os
import pickle
import zlib

import pytest

from evalplane.api.answers import Unanswered
from evalplane.api.errors import InputError, Reason
from evalplane.runners.livecodebench import load
from evalplane.runners.livecodebench.checker import extract
from evalplane.testing import ScriptedServer
from tests.support.command import primary
from tests.support.harness import FunctionModel, run, workspace
from tests.support.recorded import rows_of, write_rows

ANSWERS, EXAMPLES = "livecodebench/o1-mini.jsonl.xz", "livecodebench/o1-mini-sample-tests.jsonl.xz"


def hidden(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


def problem(key="sum", day="2024-08-01", tests=(("1 2\n", "3\n"), ("2 2.5\n", "4.5\n")), **fields):
    """In the authors' format, with all tests but the first hidden."""
    public, *private = [{"input": given, "output": wanted, "testtype": "stdin"} for given, wanted in tests]
    return {
        "question_id": key,
        "question_content": f"Solve {key}.",
        "contest_date": f"{day}T19:30:00",
        "difficulty": "easy",
        "starter_code": "",
        "metadata": "{}",
        "public_test_cases": json.dumps([public]),
        "private_test_cases": hidden(json.dumps(private)),
    } | fields


def evaluation(folder, rows, *arguments):
    spec = {"suites": ["lcb"], "runs_code": True, "data": {"path": "rows.jsonl"}, "extra_args": list(arguments)}
    return load(workspace(folder, {"rows.jsonl": rows}, runner="livecodebench", **spec))


def fenced(program):
    return f"```python\nprint('a draft')\n```\nBetter:\n```python\n{program}\n```"


def mirror_of(folder, rows):
    (folder / "livecodebench").mkdir(parents=True)
    for number in range(3, 7):
        write_rows(folder / f"livecodebench/test{number}.jsonl", rows if number == 5 else [])
    return folder


def test_the_program_is_the_one_that_the_authors_extracted_from_each_of_880_replies():
    rows = rows_of(ANSWERS)
    assert len(rows) == 880
    assert [extract(row["output_list"][0]) for row in rows] == [row["code_list"][0] for row in rows]


@pytest.mark.slow
def test_o1_mini_passes_37_of_48_on_the_example_tests(evalplane, tmp_path):
    examples = rows_of(EXAMPLES)
    flags = ["--recorded", write_rows(tmp_path / "o1.jsonl", rows_of(ANSWERS)), "--name", "o1"]
    result = evalplane.json("run", "livecodebench", *flags, "--data-dir", mirror_of(tmp_path / "mirror", examples))

    passed = {each["id"].partition("/")[2] for each in evalplane.json("samples", "o1") if each["scores"]["passed"]}
    assert primary(result)["value"] == 37 / 48
    assert passed == {row["question_id"] for row in examples if row["passes_these"]} | {"abc380_c", "abc382_c"}


@pytest.mark.slow
def test_a_live_model_gets_a_score_and_a_failing_server_none(evalplane, tmp_path):
    rows = [problem(), problem("product", tests=[("2 3", "6")])]
    flags = ["livecodebench", "-m", "m", "--data-dir", mirror_of(tmp_path / "mirror", rows), "--endpoint"]
    with ScriptedServer(lambda *_: fenced("print(sum(map(float, input().split())))")) as server:
        live = evalplane.json("run", *flags, server.url)
        server.set(fail_share=1, fail_status=400)
        failed = evalplane.json("run", *flags, server.url, status=None)

    assert primary(live)["value"] == 0.5
    assert live["status"]["results"][0]["harness"] == "livecodebench 1, 2024-08-01 to 2025-05-01"
    assert (failed["status"]["phase"], failed["status"]["results"]) == ("Failed", [])


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (fenced("if __name__ == '__main__':\n    print(fsum(map(float, input().split())), ' ')\n    exit()"), None),
        (fenced("print('note', file=sys.stderr); print(sum(map(float, open(0).read().split())))"), None),
        (fenced("print(3)"), "wrong_answer"),
        (fenced("print(sum(map(float, input().split())) + 1e-9)"), "wrong_answer"),
        (fenced("print(sum(map(int, input().split())))"), "runtime_error"),
        (fenced("while True: pass"), "timeout"),
        (fenced("while True: print('x' * 10000)"), "resource_limit"),
        ("print(sum(map(float, input().split())))", "no_code"),
        (f"<think>{fenced('print(sum(map(float, input().split())))')}</think>I give up.", "no_code"),
    ],
)
def test_a_program_must_pass_the_hidden_tests_too(tmp_path, reply, failure):
    (sample,), scores = run(evaluation(tmp_path, [problem()], "--timeout", "1"), lambda _: reply)
    assert (sample.failure, scores) == (failure, {"passed": failure is None})


@pytest.mark.parametrize(
    ("result", "failure"), [("tuple(xs[:k])", None), ("xs", "wrong_answer"), ("{1}", "runtime_error")]
)
def test_a_method_is_called_with_an_argument_from_each_line(tmp_path, result, failure):
    starter = "class Solution:\n    def first(self, xs: List[int], k: int):\n        "
    row = problem(tests=[("[1, 2, 3]\n2", "[1, 2]")], starter_code=starter, metadata='{"func_name": "first"}')
    model = FunctionModel(lambda _: fenced(f"{starter}print('noise'); return {result}"))

    (sample,), _ = run(evaluation(tmp_path, [row]), model)

    assert sample.failure == failure
    assert f"```python\n{starter}\n```" in model.requests[0].prompt[1]["content"]


def test_the_window_holds_both_its_days_and_is_part_of_the_version(tmp_path):
    rows = [problem(day, day) for day in ("2024-07-31", "2024-08-01", "2024-09-30", "2024-10-01")]
    window = evaluation(tmp_path, rows, "--end-date", "2024-09-30")

    samples = list(window.samples(FunctionModel(lambda _: Unanswered(Reason.ANSWER_MISSING, "down"))))

    assert sorted((each.id, each.scores) for each in samples) == [("lcb/2024-08-01", {}), ("lcb/2024-09-30", {})]
    assert window.description.definition != evaluation(tmp_path, rows).description.definition


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_in_the_data_runs_nothing(tmp_path):
    with pytest.raises(InputError, match=r"rows\.jsonl, line 1: .* a pickle that would run posix\.mkdir"):
        evaluation(tmp_path, [problem(private_test_cases=hidden(MakesFolder(tmp_path / "ran")))])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([problem()], ["--start-date", "1 May"], "write a day, such as"),
        ([problem()], ["--start-date", "2025-01-01"], "no problem is from 2025-01-01 to 2025-05-01"),
        ([problem(), problem()], [], "line 2: the question_id 'sum' is given twice"),
        ([problem() | {"tests": []}], [], "line 1: .* a problem needs tests"),
        ([{"question_id": "a"}], [], "line 1: it has no 'contest_date'"),
    ],
)
def test_bad_input_is_named(tmp_path, rows, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluation(tmp_path, rows, *arguments)

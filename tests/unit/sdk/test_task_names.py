import pytest

from evalplane.api.benchmark_collections import COLLECTIONS
from evalplane.api.errors import InputError
from evalplane.api.gate import GateRule
from evalplane.api.run import EvalRun
from evalplane.api.tasks import benchmark_name
from evalplane.planning.plan import make_plan
from evalplane.planning.resolve import built_in_benchmarks
from evalplane.sdk.compose import RunArguments, compose
from tests.support import needs
from tests.support.in_process import invoke, invoke_json


def composed(*benchmarks):
    [(run, _)], given = compose(RunArguments(benchmarks=benchmarks, model="m", endpoint="http://localhost/v1"))
    return run, given


def test_a_task_is_planned_with_no_catalogue_and_outlasts_being_written_down():
    run, given = composed("lm-eval:arc_easy", "evalscope:ceval/law")
    planned = make_plan(EvalRun.model_validate(run.as_written()), {}).benchmarks
    assert [(each.name, each.origin, each.spec.runner, each.spec.suites) for each in planned] == [
        ("lm-eval.arc-easy", "lm-eval:arc_easy", "lm-eval", ["arc_easy"]),
        ("evalscope.ceval.law", "evalscope:ceval/law", "evalscope", ["ceval/law"]),
    ]
    assert not given.benchmarks


def test_a_gate_names_a_task_as_the_run_does():
    assert GateRule(benchmark="lm-eval:arc_easy", threshold=0.5).benchmark == "lm-eval.arc-easy"


def test_a_pattern_does_not_pass_for_the_task_that_it_starts_with():
    assert benchmark_name("lm-eval:mmlu*") != benchmark_name("lm-eval:mmlu") == "lm-eval.mmlu"


def test_a_task_that_is_named_twice_is_refused():
    with pytest.raises(InputError, match="name each benchmark once"):
        composed("lm-eval:arc_easy", "lm-eval.arc-easy")


@pytest.mark.parametrize(("task", "name"), [("", "inspect.my-task"), ("@sums", "inspect.my-task-sums")])
def test_a_file_of_tasks_travels_in_a_benchmark_that_declares_code(tmp_path, task, name):
    (tmp_path / "my task.py").write_text("x = 1\n")
    run, given = composed(f"inspect:{tmp_path}/my task.py{task}")
    spec = given.benchmarks[run.spec.benchmarks[0].name][0].spec
    assert (run.spec.benchmarks[0].name, spec.suites) == (name, [f"my task.py{task}"])
    assert (spec.runner, spec.files, spec.runs_code) == ("inspect", {"my task.py": "x = 1\n"}, True)


def test_a_file_of_tasks_takes_along_what_it_imports_or_names_and_nothing_else(tmp_path):
    folder = tmp_path / "work"
    (folder / "data").mkdir(parents=True)
    for name in "rows.csv", "data/more.jsonl", "data/other.jsonl", "unused.py", ".env", "../outside.csv":
        (folder / name).write_text("x")
    (folder / "helpers.py").write_text("import task\nMORE = HERE / 'data' / 'more.jsonl'\n")
    (folder / "task.py").write_text(
        f"import helpers\nread('./rows.csv', '.env', '../outside.csv', '{'x' * 300}', '')\n"
    )
    run, given = composed(f"inspect:{folder}/task.py")
    spec = given.benchmarks[run.spec.benchmarks[0].name][0].spec
    assert {*spec.files, *spec.binary_files} == {"task.py", "helpers.py", "rows.csv", "data/more.jsonl"}

    (folder / "rows.csv").write_text("x" * 700_000)
    with pytest.raises(InputError, match=r"it names rows\.csv, which is over .* absolute path"):
        composed(f"inspect:{folder}/task.py")


def test_a_missing_file_of_tasks_is_named():
    with pytest.raises(InputError, match=r"absent\.py"):
        composed("inspect:absent.py")


def test_a_search_finds_benchmarks_and_the_tasks_of_every_harness(tmp_path):
    needs.module("lm_eval")
    found = {row["name"] for row in invoke_json("bench", "ls", "GPQA", "diamond", "--store", tmp_path)}
    assert found > {"gpqa-diamond", "evalscope:gpqa_diamond", "inspect:gpqa_diamond", "lm-eval:gpqa_diamond_zeroshot"}
    assert all("gpqa" in name and "diamond" in name for name in found)


@pytest.mark.parametrize(("name", "task"), [("arc_easy", "lm-eval:arc_easy"), ("helaswag", "evalscope:hellaswag")])
def test_an_unknown_name_is_answered_with_the_nearest_tasks(tmp_path, name, task):
    needs.module("lm_eval")
    with pytest.raises(InputError, match=f"there is no benchmark .* A harness has .*'{task}'"):
        invoke("run", name, "-m", "m", "--endpoint", "http://localhost/v1", "--dry-run", "--store", tmp_path)


def test_the_first_word_of_a_built_in_is_answered_with_it(tmp_path):
    with pytest.raises(InputError, match=r"there is no benchmark 'gpqa'\. Choose from 'gpqa-diamond'\."):
        invoke("run", "gpqa", "-m", "m", "--endpoint", "http://localhost/v1", "--dry-run", "--store", tmp_path)


def test_every_member_of_a_collection_is_built_in():
    assert COLLECTIONS.keys() == {"@reasoning", "@agents", "@chat", "@code"}
    run, _ = composed(*COLLECTIONS)
    planned = make_plan(run, built_in_benchmarks()).benchmarks
    assert [each.name for each in planned] == [name for members in COLLECTIONS.values() for name in members]
    assert next(each for each in planned if each.name == "ifeval").spec.generation.chat


def test_a_member_that_is_also_named_runs_once():
    run, _ = composed("gsm8k", "@reasoning", "mmlu-pro", "@Reasoning")
    assert [ref.name for ref in run.spec.benchmarks] == ["gsm8k", "aime-2025", "gpqa-diamond", "mmlu-pro"]


def test_an_unknown_collection_is_answered_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean '@agents'"):
        composed("@agent")

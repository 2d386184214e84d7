import json

import pytest

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.api.packs import built_in_packs, load_pack
from evalplane.planning.plan import PlannedBenchmark
from evalplane.results.importers.scores import read_scores
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import adds, primary

RIG = {"metrics": [{"key": "pass_rate", "ratio": True}, {"key": "watts", "direction": "lower", "ratio": False}]}


def read(path, name="unlisted", metrics=(), **options):
    packs = built_in_packs()
    spec = (
        load_pack(packs[name]).spec
        if name in packs
        else BenchmarkSpec(runner="external", suites=[name], metrics=list(metrics))
    )
    return read_scores(path, PlannedBenchmark(name=name, origin="test", spec=spec), **options)


def values(outcome):
    return {metric.key: metric.value for metric in outcome.result.metrics}


def written(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("file", "name", "expected", "samples"),
    [
        ("lm-eval-0.3-gpt-j-6b", "unlisted", {"hellaswag/acc_norm": 0.662418, "lambada_openai/ppl": 4.102416}, 0),
        ("lm-eval-0.3-gpt-j-6b", "hellaswag", {"acc_norm": 0.662418}, 0),
        (
            "lm-eval-0.4-gsm8k",
            "gsm8k",
            {"exact_match,strict-match": 0.677786, "exact_match,flexible-extract": 0.685368},
            0,
        ),
        ("lm-eval-0.4-mmlu-groups", "mmlu", {"acc,none": 0.655177}, 0),
        (
            "lm-eval-0.4.9.2-math",
            "unlisted",
            {"math_perturbed_full/exact_match,none": 0, "math_rephrased_full/exact_match,none": 0.0004},
            10000,
        ),
        ("lm-eval-0.4.13-groups-na-stderr", "unlisted", {"acc,none": 0.525, "micro_f1,none": 0.285714}, 60),
        (
            "evalscope-ifeval",
            "ifeval",
            {
                "mean_prompt_level_strict": 0.8,
                "mean_inst_level_strict": 0.8667,
                "mean_prompt_level_loose": 0.9,
                "mean_inst_level_loose": 0.9667,
            },
            10,
        ),
    ],
)
def test_real_result_files_import_with_their_recorded_values(file, name, expected, samples):
    outcome, _ = read(needs.data(f"harness-results/{file}.json"), name)
    assert {key: values(outcome)[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert (outcome.result.samples, outcome.result.external) == (samples, True)
    assert not any("stderr" in key or "sample_" in key for key in values(outcome))


def test_a_result_file_keeps_its_uncertainty_limit_directions_and_subtasks():
    def imported(file, name="unlisted"):
        outcome, _ = read(needs.data(f"harness-results/lm-eval-{file}.json"), name)
        return outcome, {metric.key: metric for metric in outcome.result.metrics}

    mmlu, metrics = imported("0.4-mmlu-groups", "mmlu")
    assert metrics["acc,none"].high - metrics["acc,none"].low == pytest.approx(2 * 1.96 * 0.003786, abs=1e-5)
    assert len(mmlu.slices) == 62
    limited, metrics = imported("0.4.13-groups-na-stderr")
    assert (limited.result.limit, metrics["micro_f1,none"].low) == (20, None)
    assert imported("0.4.9.2-math")[1]["math_perturbed_full/exact_match,none"].high == pytest.approx(0.000768, abs=1e-6)
    assert imported("0.3-gpt-j-6b")[1]["lambada_openai/ppl"].direction == "lower"


def test_another_benchmarks_result_file_is_refused_unless_its_task_is_named():
    file = needs.data("harness-results/lm-eval-0.3-gpt-j-6b.json")
    with pytest.raises(InputError, match=r"no task 'mmlu'\. Name one with --task"):
        read(file, "mmlu")
    assert values(read(file, "mmlu", tasks=["boolq"])[0]) == pytest.approx({"acc,none": 0.654434}, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.json", '{"pass_rate": 0.75, "watts": 40}'),
        ("s.json", '{\r\n"Pass Rate": "75%",\r\n"watts": "40"}'.encode("utf-16")),
        ("s.csv", "\ufeffMetric;Value\npass_rate;0,75\n\nwatts;40\n"),
        (
            "s.csv",
            "Rig 3, Tuesday\n\nID;Pass_Rate;Watts;Operator\n1;PASS;30;x\n2;fail;50;x\n;;;\n3;1;40;x\n4;TRUE;40;x\n",
        ),
        (
            "s.jsonl",
            "".join(f'{{"id": {i}, "scores": {{"pass_rate": {int(i > 0)}, "watts": 40}}}}\n' for i in range(4)),
        ),
    ],
)
def test_scores_read_the_same_in_every_form(tmp_path, name, content):
    assert values(read(written(tmp_path, name, content), **RIG)[0]) == {"pass_rate": 0.75, "watts": 40}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.json", '{\n"watts": 1,\n"pass_rate": 85}', "line 3: pass_rate is a ratio from 0 to 1.*write 0.85"),
        ("s.json", '{"pass_rate": 0.1, "pass_rate": 0.2}', "line 1: 'pass_rate' is given twice"),
        ("s.json", '{"pass_rate": NaN}', "is not a number"),
        ("s.json", '{"pass_rat": 0.1}', "Did you mean 'pass_rate'"),
        ("s.json", '{"watts": 1}', "lacks the benchmark's primary metric"),
        ("s.json", '{"pass_rate": 1, "watts": "1,200"}', "thousands or decimals"),
        ("s.json", '{"results": {"task": 5}}', "not shaped like one"),
        ("s.json", "{}", "no score"),
        ("s.csv", "id,pass_rate\na,1\nb,0\na,1\n", "line 4: the id 'unlisted/a' is also at .*line 2"),
        ("s.csv", "id,pass_rate\na,1\nb,0\nAverage,0.5\n", "line 4: the row 'Average' looks like a summary"),
        ("s.json", '{\n"pass_rate": 1\n"watts": 2}', "line 3: not valid JSON"),
        ("s.csv", "id,pass_rate\na,1\nb,85\n", "line 3: pass_rate is a ratio"),
        ("s.csv", "id,pass_rate\na,1\nb,timeout\n", "line 3: pass_rate: 'timeout' is not a number"),
        ("s.csv", "id,pass_rate\na,1\nb,\n", "line 3: .*no value for pass_rate.*maxErrorRate"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause_and_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, name, content), **RIG)


def test_a_row_with_an_error_is_counted_and_never_scored(tmp_path):
    file = written(tmp_path, "s.csv", "id,pass_rate,error\na,1,\nb,0,the rig lost power\nc,1,0\nd,1,None\n")
    outcome, samples = read(file, max_error_rate=0.5, **RIG)
    assert (values(outcome), outcome.result.errors, samples[1].scores) == ({"pass_rate": 1}, 1, {})


@pytest.mark.slow
def test_a_runs_answers_go_to_a_rig_and_its_scores_join_the_history(evalplane, tmp_path):
    with ScriptedServer(adds) as server:
        evalplane("run", evalplane.pack(), "-m", "m", "--endpoint", server.url, "--name", "own")
    rows = map(json.loads, evalplane("samples", "own", "-o", "jsonl").stdout.splitlines())
    marked = "".join(json.dumps(row | {"passed": len(row["answer"]) == 1}) + "\n" for row in rows)

    name = evalplane("external", "create", "--name", "my-rig", "-m", "m").stdout.strip()
    assert evalplane.json("get", name)["status"]["phase"] == "Pending"
    assert (
        "not valid JSON"
        in evalplane("external", "submit", name, "--scores", written(tmp_path, "bad.json", "{"), status=2).stderr
    )
    submit = ("external", "submit", name, "--scores", written(tmp_path, "rig.jsonl", marked))
    run = evalplane.json(*submit)
    assert (run["status"]["phase"], primary(run)["key"], primary(run)["value"]) == ("Succeeded", "passed", 0.15)
    assert "0.15 (external)" in evalplane("ls").stdout
    assert [sample["id"] for sample in evalplane.json("samples", name)] == [f"sums/{n}" for n in range(20)]
    assert "takes no scores" in evalplane(*submit, status=2).stderr
    assert "is not external" in evalplane("external", "submit", "own", *submit[3:], status=2).stderr


def test_outside_scores_need_no_harness_here(evalplane):
    evalplane.env["EVALPLANE_EVALSCOPE_PYTHON"] = "absent"
    assert evalplane("external", "create", "--name", "ceval", "-m", "m", "--run", "n").stdout == "n\n"


def test_metrics_named_in_another_script_are_told_apart(tmp_path):
    both = written(tmp_path, "both.json", '{"准确率": 0.8, "召回率": 0.5}')
    assert values(read(both)[0]) == {"准确率": 0.8, "召回率": 0.5}
    with pytest.raises(InputError, match="no metric '召回率'"):
        read(written(tmp_path, "other.json", '{"召回率": 0.5}'), metrics=[{"key": "准确率"}])


def test_rows_are_counted_by_category_for_the_exporter(tmp_path):
    outcome, _ = read(written(tmp_path, "rows.csv", "id,category,right\n1,law,1\n2,law,0\n3,law,0\n"))
    assert outcome.census.document() == {"categories": [{"category": "law", "passed": 1, "failed": 2}]}


def test_a_subset_with_no_score_is_left_out_of_the_slices(tmp_path):
    subsets = [{"name": "a", "score": 0.5, "num": 2}, {"name": "b", "score": None, "num": None}]
    report = {"dataset_name": "d", "metrics": [{"name": "acc", "score": 0.5, "categories": [{"subsets": subsets}]}]}
    outcome, _ = read(written(tmp_path, "report.json", json.dumps(report)))
    assert [each.category for each in outcome.slices] == ["d", "a"]

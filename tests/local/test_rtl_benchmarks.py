"""The built-in hardware benchmarks against known results. `scripts/test full` checks every row."""

import json
import re
from pathlib import PurePosixPath

import pytest

from evalplane.api.errors import InputError
from evalplane.runners import rtl
from tests.support import harness, needs, small_model
from tests.support.rtl import archive, icarus, table, write_rows  # noqa: F401

pytestmark = pytest.mark.usefixtures("icarus")

# One of each kind: plain, with a faulty module in the prompt, and failing in each of the two ways.
SOME_PROBLEMS = "Prob00[1-6]*,Prob062*,Prob099*,Prob156*"
SOME_DESIGNS = "accu,adder_pipe_64bit,alu,asyn_fifo,calendar,clkgenerator,fsm,multi_pipe_4bit,radix2_div,ring_counter"
RECORDED_PASSES = {"_chatgpt4": 60, "_chatgpt35": 37} if needs.FULL else {"_chatgpt4": 12}
TABLE_WORDS = {None: "pass", "mismatch": "fail", "timeout": "timeout", "resource_limit": "timeout"}


def score(evalplane, benchmark, rows, *flags, problems=None, repeats=1):
    """The result and the samples of a built-in, for recorded answers."""
    answers = write_rows(evalplane.folder / "answers.jsonl", rows)
    reference = {"name": benchmark} | ({"extraArgs": ["--problems", problems]} if problems else {})
    spec = {"model": {"name": "m", "recorded": {"path": str(answers)}}, "benchmarks": [reference]}
    manifest = {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalRun", "metadata": {"name": "one"}}
    (evalplane.folder / "run.yaml").write_text(
        json.dumps(manifest | {"spec": spec | {"generation": {"repeats": repeats}}})
    )
    (result,) = evalplane.json("run", "-f", "run.yaml", "--data-dir", needs.data(), *flags)["status"]["results"]
    result["values"] = {metric["name"]: metric["value"] for metric in result["metrics"]}
    result["left_out"] = {key(problem) for problem in result.get("unscorable", [])}
    return result, [json.loads(line) for line in evalplane("samples", "one", "-o", "jsonl").stdout.splitlines()]


def key(sample):
    return sample["id"].partition("/")[2]


def load(tmp_path, suite, problems, **spec):
    spec |= {"runner": "rtl", "suites": [suite], "runsCode": True, "extraArgs": ["--problems", problems]}
    return rtl.load(harness.workspace(tmp_path, data_dir=needs.data(), **spec))


@pytest.mark.parametrize(
    ("benchmark", "dataset", "passing"),
    [("verilogeval-v2", "spec-to-rtl", 152), ("verilogeval-v2-completion", "code-complete-iccad2023", 153)],
)
def test_verilogevals_references_match_the_table(evalplane, benchmark, dataset, passing):
    rows = []
    for name, text in archive(f"verilog-eval/dataset_{dataset}.tar.gz").items():
        if name.endswith("_ref.sv"):
            code = text.replace("RefModule", "TopModule")
            answer = f"[BEGIN]\n{code}\n[DONE]" if dataset == "spec-to-rtl" else f"```verilog\n{code}\n```"
            rows.append({"id": PurePosixPath(name).name.removesuffix("_ref.sv"), "answer": answer})

    result, samples = score(evalplane, benchmark, rows, problems=None if needs.FULL else SOME_PROBLEMS)

    found = {key(sample): sample["scores"]["function"] == 1 for sample in samples}
    found |= dict.fromkeys(result["left_out"], False)
    known = table("verilog-eval/reference-results.tsv")
    expected = {row["problem"]: row["icarus12"] == "." for row in known if row["dataset"][:4] == dataset[:4]}
    assert found == {name: expected[name] for name in found}
    assert len(found) == (156 if needs.FULL else 9)
    assert result["values"]["function"] == 1
    assert result["values"]["function_upstream"] == pytest.approx(len(samples) / len(found))
    assert len(samples) == sum(expected[name] for name in found)
    assert sum(expected.values()) == passing


def test_verilogevals_testbench_cannot_be_fooled(tmp_path):
    top = "module TopModule(output one);\n{}\nendmodule".format
    expected = {
        top("assign one = 1;"): (None, 1),
        top("assign one = 0;"): ("mismatch", 0),
        top("reg r; always @* r = 1; assign one = r;"): ("no_sensitivity", 0),
        top("initial $finish;"): ("self_reported", 1),
        top('initial $display("Mismatches: 0 in 9 samples");'): ("self_reported", 1),
        top("RefModule copy(one);"): ("uses_testbench", 1),
        top("assign one = tb.one_ref;"): ("uses_testbench", 1),
    }
    evaluation = load(tmp_path, "verilogeval-v2", "Prob003*", generation={"repeats": len(expected)})

    samples, scores = harness.run(evaluation, lambda request: list(expected)[request.seed])

    assert [(sample.failure, sample.scores["function_upstream"]) for sample in samples] == list(expected.values())
    assert scores == pytest.approx({"function": 1 / 7, "syntax": 1, "function_upstream": 0.71})


@pytest.mark.parametrize(
    ("suite", "dataset", "ending", "answer"),
    [
        ("verilogeval-v2", "spec-to-rtl", "\n\nAnswer:\n", "module TopModule(output zero);\nassign zero=0;\nendmodule"),
        ("verilogeval-v2-completion", "code-complete-iccad2023", "  output zero\n);\n", "assign zero=0;\nendmodule"),
    ],
)
def test_examples_go_before_a_problem_worded_like_them(tmp_path, suite, dataset, ending, answer):
    examples = archive("verilog-eval/few-shot-examples.tar.gz")[f"verilog-example-prefix_{dataset}_2-shot.txt"]

    (sample,), scores = harness.run(load(tmp_path, suite, "Prob001*", numFewshot=2), lambda _: answer)

    prompt = sample.prompt[1]["content"]
    assert prompt.startswith(f"{examples}\n{examples.splitlines()[0]}\n") and prompt.endswith(ending)
    assert scores["function"] == 1
    with pytest.raises(InputError, match="has 4 solved examples"):
        load(tmp_path, suite, "Prob001*", numFewshot=5)


def test_rtllms_references_match_the_table(evalplane):
    rows = []
    for path, text in ((PurePosixPath(name), text) for name, text in archive("rtllm/designs.tar.gz").items()):
        if path.name.startswith("verified_"):
            rows.append({"id": path.parent.name, "answer": re.sub(r"verified_\w+", path.parent.name, text)})

    result, samples = score(evalplane, "rtllm-v2", rows, problems=None if needs.FULL else SOME_DESIGNS)

    assert result["left_out"] == {
        row["design"] for row in table("rtllm/reference-results.tsv") if row["icarus12"] != "pass"
    }
    assert len(samples) == (46 if needs.FULL else 6)
    assert result["values"]["function"] == 1
    assert result["values"]["function_upstream"] == pytest.approx(len(samples) / (len(samples) + 4))


@pytest.mark.parametrize(("model", "passes"), RECORDED_PASSES.items())
def test_recorded_rtllm_designs_match_the_table(evalplane, model, passes):
    files = archive("rtllm/generations.tar.gz")
    designs = {row["design"] for row in table("rtllm/reference-results.tsv")}
    known = [
        row
        for row in table("rtllm/generation-results.tsv")
        if row["model"] == model and row["design"] in (designs if needs.FULL else SOME_DESIGNS.split(","))
    ]
    rows = [
        {
            "id": row["design"],
            "repeat": int(row["trial"][1]) - 1,
            "answer": files["{model}/{trial}/{design}.v".format(**row)],
        }
        for row in known
    ]

    result, samples = score(evalplane, "rtllm-v2", rows, problems=",".join({row["id"] for row in rows}), repeats=5)

    found = {(key(s), f"t{s['repeat'] + 1}"): TABLE_WORDS.get(s.get("failure"), "compile_error") for s in samples}
    assert result["left_out"] == {"asyn_fifo", "radix2_div"}
    scored = [row for row in known if row["design"] not in result["left_out"]]
    assert found == {(row["design"], row["trial"]): row["icarus12"] for row in scored}
    solved = {row["design"] for row in known if row["icarus12"] == "pass"}
    assert result["values"]["function_pass_at_5"] == pytest.approx(len(solved) / (len(scored) / 5))
    assert result["values"]["function_upstream"] == pytest.approx(passes / len(known))


def cvdp_example(kind, ending="_with_solutions"):
    name = f"cvdp/example_dataset/cvdp_v1.1.0_example_{kind}_code_generation_no_commercial{ending}.jsonl"
    return json.loads(needs.data(name).read_text())


@pytest.mark.slow
def test_cvdps_open_examples_pass_with_their_solutions_and_fail_when_empty(evalplane):
    plain, agentic = cvdp_example("nonagentic"), cvdp_example("agentic")
    (lfsr,), (patch,) = plain["output"]["context"].values(), agentic["patch"].values()
    arbiter = "\n".join(line[1:] for line in patch.splitlines() if line.startswith("+"))
    rows = [
        {"id": row["id"], "repeat": repeat, "answer": answer}
        for row, code in ((plain, lfsr), (agentic, arbiter))
        for repeat, answer in enumerate(
            [f"```systemverilog\n{code}\n```", "", code.partition(");")[0] + ");\nendmodule"]
        )
    ]

    result, samples = score(evalplane, "cvdp", rows, repeats=3)

    outcomes = sorted((sample["repeat"], sample.get("failure")) for sample in samples)
    assert [failure for _, failure in outcomes] == [None, None, "no_code", "no_code", "mismatch", "mismatch"]
    assert result["harness"] == "evalkit 1, Icarus Verilog 13.0, cocotb 2.0.1"
    assert sorted(problem["reason"] for problem in result["unscorable"]) == [
        *["It needs a commercial simulator."] * 2,
        "It needs a judge.",
    ]
    upstream = next(metric for metric in result["metrics"] if metric["key"] == "function_upstream")
    assert 0 < upstream["low"] < upstream["value"] == pytest.approx(2 * 0.33333 / 5, abs=1e-4)
    assert upstream["value"] < upstream["high"] < 1


def test_cvdp_tests_that_cannot_be_imported_are_never_a_wrong_design(tmp_path):
    solved, unsolved = cvdp_example("nonagentic") | {"id": "solved"}, cvdp_example("nonagentic", "")
    for row in solved, unsolved:
        row["harness"]["files"]["src/test_runner.py"] = "from cocotb import something_removed"
    evaluation = load(tmp_path, "cvdp", "*", files={"rows.jsonl": [solved, unsolved]}, data={"path": "rows.jsonl"})

    (sample,), scores = harness.run(evaluation, lambda _: "module lfsr_8bit; endmodule")

    assert [(one.id, one.reason) for one in evaluation.description.unscorable] == [
        ("cvdp/solved", "Its tests do not start here.")
    ]
    assert (sample.error.reason, scores) == ("HarnessFailed", {})


def test_a_cvdp_row_with_no_solution_may_ask_for_several_files(tmp_path):
    row = cvdp_example("nonagentic", "")
    row["output"]["context"]["docs/notes.md"] = ""
    code = cvdp_example("nonagentic")["output"]["context"]["rtl/lfsr_8bit.sv"]
    replies = [
        json.dumps({"code": [{"rtl/lfsr_8bit.sv": text}, {"docs/notes.md": "-"}]}) for text in (code, "module (")
    ]
    evaluation = load(
        tmp_path, "cvdp", "*", files={"full.jsonl": [row]}, data={"path": "full.jsonl"}, generation={"repeats": 2}
    )

    samples, _ = harness.run(evaluation, lambda request: replies[request.seed])

    assert [(sample.failure, sample.scores["syntax"]) for sample in samples] == [(None, 1), ("syntax_error", 0)]
    assert samples[1].log.startswith("rtl/lfsr_8bit.sv:1: syntax error")


@pytest.mark.slow
def test_a_real_model_answers_verilogeval(evalplane):
    flags = ["--limit", "2", "--set", "generation.maxTokens=48", "--data-dir", needs.data(), "--name", "real"]

    (result,) = evalplane.json("run", "verilogeval-v2", "-m", small_model.folder(), *flags)["status"]["results"]

    samples = [json.loads(line) for line in evalplane("samples", "real", "-o", "jsonl").stdout.splitlines()]
    assert (result["samples"], result["errors"], result["limit"]) == (2, 0, 2)
    for sample in samples:
        assert sample["answer"] and sample["completionTokens"] <= 48
        assert ("failure" in sample) == (sample["scores"]["function"] == 0)

"""evalplane against the stock lm_eval command, on one scripted server. `scripts/test full` runs all of MMLU."""

import json
import subprocess
import sys

import pytest
import yaml

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import primary
from tests.support.harness import CAPITALS, choice_task, task, workspace
from tests.support.stock import Stock


@pytest.fixture
def stock(tmp_path):
    needs.module("lm_eval")
    (tmp_path / "stock").mkdir()
    return Stock(tmp_path / "stock")


def values(run, index=0):
    return {metric["key"]: metric["value"] for metric in run["status"]["results"][index]["metrics"]}


def samples(evalplane, run):
    lines = evalplane("samples", run["metadata"]["name"], "-o", "jsonl").stdout.split("\n")
    return {row["id"]: row for row in map(json.loads, filter(None, lines))}


def generation_bodies(server):
    """Each request in full. The client may first probe the server with a short one of its own."""
    bodies = (entry["body"] for entry in server.log if entry["body"]["max_tokens"] > 1)
    return sorted(json.dumps(body | {"temperature": float(body["temperature"])}, sort_keys=True) for body in bodies)


def test_all_of_gsm8k_gets_the_stock_requests_and_scores(evalplane, stock):
    with ScriptedServer(gold=str(needs.data("gsm8k/test.jsonl"))) as server:
        expected = stock.run("gsm8k", server.url, "--log_samples")["gsm8k"]
        stock_bodies = generation_bodies(server)
        server.reset()
        run = evalplane.json("run", "gsm8k", "-m", "scripted", "--endpoint", server.url, "--data-dir", needs.data())
        assert generation_bodies(server) == stock_bodies
    assert len(stock_bodies) == 1319
    strict, flexible = keys = ("exact_match,strict-match", "exact_match,flexible-extract")
    assert values(run) == {key: expected[key] for key in keys}
    assert 0.3 < expected[strict] < expected[flexible] < 0.8
    ours = samples(evalplane, run)
    for row in stock.samples("gsm8k"):
        assert ours[f"gsm8k/{row['doc_id']}"]["scores"][f"exact_match,{row['filter']}"] == row["exact_match"]


@pytest.mark.slow
def test_every_mmlu_subject_gets_the_stock_prompts_and_scores(evalplane, stock):
    limit = [] if needs.FULL else ["--limit", 2]
    with ScriptedServer(log_bodies=False) as server:
        expected = stock.run("mmlu", server.url, "--num_fewshot", 5, "--log_samples", *limit, tokenizer="remote")
        endpoint = ("-m", "scripted", "--endpoint", server.url)
        run = evalplane.json("run", "mmlu", *endpoint, "--data-dir", needs.data(), *limit)
    assert values(run) == {"acc,none": expected["mmlu"]["acc,none"]}
    ours = samples(evalplane, run)
    subjects = {sample["category"] for sample in ours.values()}
    assert (len(subjects), len(ours)) == (57, 114 if limit else 14042)
    for subject in subjects:
        for row in stock.samples(f"mmlu_{subject}"):
            sample = ours.pop(f"mmlu_{subject}/{row['doc_id']}")
            asked = [(request["arg_0"], request["arg_1"]) for request in row["arguments"].values()]
            assert [(sample["prompt"], f" {choice}") for choice in sample["choices"]] == asked
            assert sample["logprobs"] == pytest.approx([float(logprob) for logprob, _ in row["filtered_resps"]])
            assert sample["scores"] == {"acc,none": row["acc"]}
    assert not ours


def metrics(*names):
    return [{"metric": name} for name in names]


SCORING = {"generation_kwargs": None, "fewshot_split": "test"}
OWN_TASKS = {
    "written": task("written", fewshot_split="test", generation_kwargs={"until": ["\n"]}, metric_list=metrics("chrf")),
    "chosen": choice_task("chosen", fewshot_split="test", metric_list=metrics("acc", "acc_norm", "brier_score")),
    "informed": choice_task("informed", fewshot_split="test", metric_list=metrics("acc", "acc_mutual_info")),
    "blanks": choice_task("blanks", doc_to_text="{{question|length % 4}}", doc_to_target="is nice", num_fewshot=0),
    "continued": task("continued", output_type="loglikelihood", metric_list=metrics("perplexity"), **SCORING),
    "rolled": task("rolled", output_type="loglikelihood_rolling", metric_list=metrics("bits_per_byte"), **SCORING),
}


@pytest.mark.slow
def test_every_type_of_task_and_an_unweighted_group_score_as_in_the_stock_harness(evalplane, stock):
    average = [{"metric": "acc", "weight_by_size": False}]
    group = {"group": "everything", "task": list(OWN_TASKS), "aggregate_metric_list": average}
    flags = ["--num_fewshot", "2", "--seed", "7", "--system_instruction", "Be brief.", "--gen_kwargs", "top_p=0.5"]
    pack = evalplane.pack(runner="lm-eval", suites=["everything"], extra_args=flags)
    for name, config in (OWN_TASKS | {"everything": group}).items():
        (pack / f"{name}.yaml").write_text(yaml.safe_dump(config))
    for folder in (pack, stock.folder):
        rows = [row | {"question": row["question"] + "!" * n} for n in range(3) for row in CAPITALS]
        (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with ScriptedServer() as server:
        expected = stock.run("everything", server.url, "--include_path", pack, *flags, tokenizer="remote")
        run = evalplane.json("run", pack, "-m", "scripted", "--endpoint", server.url)
    owners = {"acc": "everything", "chrf": "written", "acc_norm": "chosen", "brier_score": "chosen"}
    owners |= {"acc_mutual_info": "informed", "perplexity": "continued", "bits_per_byte": "rolled"}
    assert values(run) == pytest.approx({f"{m},none": expected[owner][f"{m},none"] for m, owner in owners.items()})
    assert all(metric["low"] <= metric["high"] for metric in run["status"]["results"][0]["metrics"])


@pytest.mark.slow
def test_recorded_gsm8k_answers_score_and_their_export_loads_back(evalplane, tmp_path):
    needs.module("lm_eval")
    common = ("run", "gsm8k", "-m", "175b", "--data-dir", needs.data(), "--recorded")
    field = "model.recorded.answerField=175b_verification.solution"
    run = evalplane.json(*common, needs.data("gsm8k/example_model_solutions.jsonl"), "--set", field)
    assert values(run)["exact_match,flexible-extract"] == 742 / 1319
    (tmp_path / "export.jsonl").write_text(evalplane("samples", run["metadata"]["name"], "-o", "jsonl").stdout)
    again = evalplane.json(*common, tmp_path / "export.jsonl")
    assert (values(again), primary(again)) == (values(run), primary(run))


def test_loading_a_built_in_imports_nothing_heavy_and_indexes_one_folder(tmp_path):
    needs.module("lm_eval")
    rows = [{"question": "1 + 1?", "answer": "#### 2"}] * 5
    mirror = workspace(tmp_path, {"gsm8k/train.jsonl": rows, "gsm8k/test.jsonl": rows}).files
    script = f"""
import pathlib, sys
from evalplane.runners.lmeval import load
from tests.support.harness import run, workspace
run(load(workspace({str(tmp_path)!r}, suites=["gsm8k"], data_dir=pathlib.Path({str(mirror)!r}))), lambda request: "2")
from evalplane.runners.lmeval import catalogue
heavy = {{"torch", "transformers", "datasets", "pandas"}} & sys.modules.keys()
print(sorted(heavy), catalogue._index.cache_info().currsize)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=needs.ROOT, capture_output=True, text=True, check=False)
    assert done.stdout == "[] 1\n", done.stderr

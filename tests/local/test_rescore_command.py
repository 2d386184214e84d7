"""`evalplane rescore`: other scores for the same answers, with no call to the model."""

import sys
from pathlib import Path

import pytest
import yaml

import evalplane as ep
from evalplane.testing import ScriptedServer
from tests.support.command import SCRIPTED
from tests.support.in_process import invoke, invoke_json
from tests.support.judging import asked, values, verdict

ROWS = "Question,Answer\nWhat is 1 + 1?,2\nWhat is 2 + 2?,4\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path / "store"))
    Path("sums.csv").write_text(ROWS)


def respond(_prompt, body):
    if body["model"] == "judge":
        return verdict("excellent" if "Lenient" in str(asked(body)) else "poor")
    return "It is 2"


def calls(server):
    return [entry["body"]["model"] for entry in server.log if entry.get("body")]


def test_a_changed_scorer_and_a_changed_rubric_ask_the_model_nothing(monkeypatch):
    monkeypatch.setenv("KEY", "the-models-key")
    with ScriptedServer(respond, api_key="the-models-key") as server:
        model = ("-m", "m", "--endpoint", server.url, "--credentials", "env:KEY", "--system", "Be brief")
        first = invoke_json("run", "sums.csv", *model, "--rubric", "Strict", "--judge", "judge", "--name", "main")
        assert (values(first), calls(server).count("m")) == ({"score": 0.25}, 2)

        server.log.clear()
        lenient = invoke_json("rescore", "main", "--rubric", "Lenient")
        assert (values(lenient), calls(server)) == ({"score": 1}, ["judge", "judge"])

        server.log.clear()
        monkeypatch.delenv("KEY")
        scored = invoke_json("rescore", "main", "--score", "contains,exact_match")
        assert (values(scored), server.log) == ({"contains": 0.5, "exact_match": 0}, [])
        assert scored["status"]["model"] == first["status"]["model"]

        # It is a baseline for a run with the same flags.
        monkeypatch.setenv("KEY", "the-models-key")
        flags = ("--score", "contains,exact_match", "--baseline", scored["metadata"]["name"])
        later = invoke_json("run", "sums.csv", *model, *flags)
        assert later["status"]["results"][0]["version"] == scored["status"]["results"][0]["version"]


def test_a_missing_answer_is_an_error_and_starts_no_server():
    Path("weights").mkdir()
    Path("weights/config.json").write_text("{}")
    Path("weights/model.safetensors").write_text("0")
    count_start = "import os, sys; open('starts', 'a').write('.'); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", count_start.replace("starts", str(Path("starts").absolute())), *SCRIPTED]
    first = ep.run("sums.csv", model="./weights", set={"model.server.command": command}, name="main")
    first.raise_for_status()
    Path("sums.csv").write_text(f"{ROWS}What is 3 + 3?,6\n")
    failure = invoke_json("rescore", "main", status=3)["status"]["failure"]
    assert failure["reason"] == "AnswerMissing" and "-m run:NAME" in failure["message"]

    def has_text(answer, row):
        return bool(answer)

    assert [row["value"] for row in ep.rescore(first, score=has_text, limit=2).scores()] == [1]
    assert Path("starts").read_text() == "."


@pytest.mark.slow
def test_an_edited_pack_is_read_again_within_the_runs_limit(monkeypatch, tmp_path):
    Path("pack").mkdir()
    Path("pack/rows.jsonl").write_text('{"prompt": "1 + 1?", "reference": "2"}\n{"prompt": "3?", "reference": "3"}\n')
    pack = {"name": "sums", "runner": "judge", "suites": ["rows"], "metrics": [{"key": "exact_match"}]}
    Path("pack/benchmark.yaml").write_text(yaml.safe_dump(pack))
    with ScriptedServer(respond) as server:
        invoke("run", "./pack", "-m", "m", "--endpoint", server.url, "--limit", 1, "--name", "main")
    Path("pack/benchmark.yaml").write_text(yaml.safe_dump(pack | {"metrics": [{"key": "contains"}]}))
    assert values(invoke_json("rescore", "main")) == {"contains": 1}
    monkeypatch.chdir(tmp_path / "store")
    for packs, key in (((), "exact_match"), (tmp_path / "pack", "contains")):
        assert ep.rescore("main", packs, dry_run=True).plans[0].benchmarks[0].spec.primary.key == key

    elsewhere = ep.rescore("main", rubric="Kind", judge="j", judge_endpoint="http://127.0.0.1:1/v1", dry_run=True)
    assert elsewhere.plans[0].spec.judge.endpoint == "http://127.0.0.1:1/v1"
    assert ep.rescore("main", rubric="Kind", judge="j", dry_run=True).plans[0].spec.judge.endpoint == server.url
    for keywords, message in (
        ({"rubric": "Kind"}, "with --judge"),
        ({"expect": "Answer"}, "Name the file after the run"),
        ({"set": "cache=false"}, "cannot go with cache: false"),
    ):
        with pytest.raises(ep.InputError, match=message):
            ep.rescore("main", **keywords)


@pytest.mark.slow
def test_another_runners_benchmark_keeps_its_metrics_and_gets_the_new_ones(evalplane):
    pack = evalplane.pack(limit=2, metrics=[{"key": "right"}])
    with ScriptedServer(respond) as server:
        first = evalplane.json("run", pack, "-m", "m", "--endpoint", server.url, "--name", "main")
        server.log.clear()
        again = evalplane.json("rescore", "main", "--score", "regex:It is", "--rubric", "Lenient", "--judge", "judge")
    assert values(again) == values(first) | {"regex": 1, "rubric": 1}
    assert set(calls(server)) == {"judge"}

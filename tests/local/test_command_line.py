import json
import subprocess
import sys

import pytest
import yaml
from aiohttp import web

from evalplane.testing import ScriptedServer
from tests.support.command import SCRIPTED, adds, primary


@pytest.fixture
def server():
    with ScriptedServer(adds) as server:
        yield server


def manifest(path, *documents):
    path.write_text(yaml.safe_dump_all(documents))
    return path


def resource(kind, name, **spec):
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_a_run_can_be_followed_down_to_one_sample(evalplane, server):
    printed = evalplane("run", evalplane.pack(), "-m", "m", "--endpoint", server.url, "--name", "first").stdout
    assert printed.splitlines()[3].split() == ["sums", "right", "75.0%", "53.1%", "to", "88.8%", "20"]
    assert evalplane("ls").stdout.splitlines()[1].split()[:6] == ["first", "m", "sums", "Succeeded", "20/20", "0.75"]
    assert primary(evalplane.json("get", "first"))["value"] == 0.75
    wrong = [json.loads(line) for line in evalplane("samples", "first", "--failed", "-o", "jsonl").stdout.splitlines()]
    assert [row["id"] for row in wrong] == [f"sums/{n}" for n in (0, 4, 8, 12, 16)]
    assert wrong[1]["latencyMs"] > 0 and wrong[1]["promptTokens"] > 0 and wrong[1]["finishReason"] == "stop"
    census = json.loads(next(evalplane.store.rglob("outcome.json")).read_text())["census"]
    assert [tuple(each.values()) for each in census["categories"]] == [("even", 5, 5), ("odd", 10, 0)]
    assert census["latency"]["count"] == 20
    assert "prompt: sums: 3 + 3 =" in evalplane("samples", "first", "--id", "sums/3").stdout
    assert "Scored 20 samples" in evalplane("logs", "first").stdout
    assert "Did you mean 'first'?" in evalplane("get", "frist", status=2).stderr
    assert len(evalplane.json("prune", "--older-than", "0s")) == 1
    assert evalplane.json("ls") == []


def test_a_manifest_for_a_cluster_runs_here_and_its_key_is_kept_nowhere(evalplane, server, tmp_path):
    server.set(api_key="the-real-key")
    endpoint = {"url": server.url, "model": "m", "credentialsRef": "secret:llm/key"}
    run = manifest(
        tmp_path / "run.yaml",
        resource("Benchmark", "mine", runner="sums", suites=["mine"], limit=4),
        resource("EvalRun", "from-git", model={"endpoint": endpoint}, benchmarks=[{"name": "mine"}]),
    )
    assert "EVALPLANE_SECRET_LLM_KEY" in evalplane("run", "-f", run, status=2).stderr
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "llm"}, "stringData": {"key": "the-real-key"}}
    done = evalplane.json("run", "-f", run, manifest(tmp_path / "key.yaml", secret), "--set", "benchmarks[0].limit=8")
    assert (done["kind"], done["status"]["results"][0]["samples"]) == ("EvalRun", 8)

    evalplane.env["EVALPLANE_SECRET_LLM_KEY"] = "a-wrong-key"
    refused = evalplane("run", "-f", run, "-o", "json", status=None)
    assert json.loads(refused.stdout)["status"]["failure"]["reason"] == "Unauthorized"
    kept = b"".join(path.read_bytes() for path in evalplane.store.rglob("*") if path.is_file()).decode(errors="ignore")
    assert "a-wrong-key" not in kept + refused.stderr and "the-real-key" not in kept


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gsm8", "-m", "m", "--endpoint", "URL"], "Did you mean 'gsm8k'?"),
        (["gsm8k"], "Name the model with -m"),
        (["./absent", "-m", "m"], "not a pack"),
        (["~nobody-here/pack", "-m", "m"], "not a pack"),
        (["gsm8k", "-m", "m" * 300], "File name too long"),
        (["-f", "absent.yaml"], "absent.yaml: cannot read it"),
        (["gsm8k", "-m", "m", "--endpoint", "ftp://h/v1"], "spec.model.endpoint.url: write an http(s) address"),
        (["gsm8k", "-m", "m", "--endpoint", "URL", "--set", "generation.temprature=1"], "Did you mean 'temperature'?"),
        (["gsm8k", "-m", "m", "--endpoint", "URL", "--set", "benchmarks.limit=1"], "A list takes an index"),
        (["gsm8k", "-m", "m", "--endpoint", "URL", "--credentials", "env:NOT_SET"], "set the environment variable"),
        (["gsm8k", "-m", "run:absent"], "no run named 'absent'"),
        (["gsm8k", "-m", "m", "--endpoint", "URL", "--data-dir", "absent"], "--data-dir: absent is not a folder"),
    ],
)
def test_bad_input_gives_one_message_and_starts_nothing(evalplane, server, arguments, message):
    assert message in evalplane("run", *(server.url if a == "URL" else a for a in arguments), status=2).stderr
    assert not server.log and not evalplane.store.exists()


def test_a_dry_run_shows_the_plan_and_changes_nothing(evalplane, server):
    printed = evalplane("run", "gsm8k", "-m", "m", "--endpoint", server.url, "--limit", "7", "--dry-run").stdout
    assert printed.splitlines()[-1].split()[:6] == ["gsm8k", "built-in", "lm-eval", "gsm8k", "5", "7"]
    assert not server.log and not evalplane.store.exists()


@pytest.mark.slow
def test_an_unknown_metric_key_or_runner_costs_no_model_call(evalplane, server):
    model = ("-m", "m", "--endpoint", server.url)
    assert (
        "Did you mean 'right'?" in evalplane("run", evalplane.pack(metrics=[{"key": "rigt"}]), *model, status=2).stderr
    )
    assert "Did you mean 'lm-eval'?" in evalplane("run", evalplane.pack(runner="lmeval"), *model, status=2).stderr
    assert not server.log


def test_a_scorer_that_raises_fails_its_benchmark_by_name_and_the_other_finishes(evalplane, server):
    run = evalplane.json(
        "run", evalplane.pack("raises"), evalplane.pack(), "-m", "m", "--endpoint", server.url, status=3
    )
    assert run["status"]["failure"]["message"] == "raises: The harness raised ZeroDivisionError: the scorer broke"
    assert [result["benchmark"] for result in run["status"]["results"]] == ["sums"]


def test_a_failed_request_is_an_error_and_never_a_wrong_answer(evalplane):
    def refuses_one(prompt, body):
        too_long = {"error": {"message": "This model's maximum context length is 99 tokens.", "param": "input_tokens"}}
        return web.json_response(too_long, status=400) if " 5 + " in prompt else adds(prompt)

    with ScriptedServer(refuses_one) as server:
        arguments = ("run", evalplane.pack(), "-m", "m", "--endpoint", server.url, "--name", "n")
        strict = evalplane.json(*arguments, status=3)["status"]
        assert (strict["failure"]["reason"], strict["results"]) == ("ContextTooSmall", [])
        lenient = evalplane.json(*arguments, "--set", "maxErrorRate=0.05")
    result = lenient["status"]["results"][0]
    assert (result["samples"], result["errors"], primary(lenient)["value"]) == (19, 1, 14 / 19)


@pytest.mark.slow
def test_a_run_ends_at_its_deadline(evalplane, server):
    server.set(latency=60)
    run = evalplane.json("run", evalplane.pack(), "-m", "m", "--endpoint", server.url, "--set", "deadline=2s", status=3)
    assert run["status"]["failure"]["reason"] == "DeadlineExceeded"


def test_an_answer_cannot_steer_the_terminal(evalplane):
    with ScriptedServer(lambda *_: "\x1b]0;title\x07[bold]x") as server:
        evalplane("run", evalplane.pack(limit=1), "-m", "m", "--endpoint", server.url, "--name", "n")
    printed = evalplane("samples", "n").stdout
    assert "\x1b" not in printed and "[bold]x" in printed


def test_help_imports_no_harness_and_no_other_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "evalplane", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "typer" in imported
    assert not imported & {
        "lm_eval",
        "evalscope",
        "torch",
        "datasets",
        "numpy",
        "scipy",
        "kopf",
        "kubernetes",
        "aiohttp",
        "pydantic",
    }


@pytest.mark.parametrize(("part", "reason"), [("runner", "RunnerCrashed"), ("server", "ModelLoadFailed")])
def test_a_process_that_cannot_be_started_fails_the_run_and_does_not_hang_it(evalplane, tmp_path, part, reason):
    (tmp_path / "weights.gguf").write_text("weights")
    served = ("-m", "weights.gguf", "--set", f"model.server.command={SCRIPTED}", "--set", "deadline=60s")
    unusable = f'pods.{part}.env=[{{name: A, value: "\\0"}}]'
    failure = evalplane.json("run", evalplane.pack(), *served, "--set", unusable, status=3)["status"]["failure"]
    assert (failure["reason"], "null byte" in failure["message"]) == (reason, True)

"""Gates and comparisons, through the command."""

import json

import pytest
import yaml

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.command import SCRIPTED, adds, primary


def gate_file(folder, *required, **fields):
    (folder / "gate.yaml").write_text(yaml.safe_dump({"required": list(required), **fields}))
    return folder / "gate.yaml"


def worse(prompt, body):
    return "-1" if adds(prompt).endswith(("2", "4")) else adds(prompt)


@pytest.mark.slow
def test_gsm8ks_recorded_models_differ_as_published(evalplane, tmp_path):
    needs.module("lm_eval")
    rows = [json.loads(line) for line in needs.data("gsm8k/example_model_solutions.jsonl").read_text().splitlines()]
    for name in ("finetuning", "verification"):
        # These solutions end in "A: 18", and GSM8K's own in "#### 18".
        answers = ("#### ".join(row[f"175b_{name}"]["solution"].rsplit("A: ", 1)) for row in rows)
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps({"answer": text}) + "\n" for text in answers))
        evalplane("run", "gsm8k", "--recorded", f"{name}.jsonl", "--name", name, "--data-dir", needs.data())
    (found,) = evalplane.json("compare", "finetuning", "verification")["benchmarks"]
    strict = found["metrics"][0]
    assert (round(strict["base"] * 1319), round(strict["candidate"] * 1319)) == (458, 742)
    assert (len(found["regressed"]), len(found["improved"]), found["changed"]) == (76, 360, ["model"])
    assert strict["delta"]["low"] < 284 / 1319 < strict["delta"]["high"] and strict["delta"]["pValue"] < 1e-40


def test_verdicts_set_the_exit_status_and_the_best_passing_run_is_named(evalplane, tmp_path):
    def run(name, answer, *extra, status=0):
        with ScriptedServer(answer) as server:
            model = ("-m", name, "--endpoint", server.url, "--name", name)
            return evalplane("run", evalplane.pack(limit=400), *model, *extra, status=status)

    gate = gate_file(tmp_path, {"maxRegression": "1%", "reason": "no worse than live"}, optimize=[{"metric": "right"}])
    gated = ("--baseline", "live", "--gate", gate)
    run("live", adds)
    assert "Gate: Passed" in run("same", adds, *gated).stdout
    assert "Reason: no worse than live" in run("worse", worse, *gated, status=1).stdout
    run("live-few", adds, "--limit", 10)
    unsure = run("few", adds, "--baseline", "live-few", "--gate", gate, "--limit", 10, status=4)
    assert "out of reach with 10 problems" in unsure.stderr and "problems would settle it" in unsure.stdout

    failed = evalplane.json("get", "worse")
    assert (failed["status"]["phase"], failed["status"]["verdict"]) == ("Succeeded", "Failed")
    assert {c["type"]: (c["status"], c["reason"]) for c in failed["status"]["conditions"]} == {
        "Ready": ("False", "GateFailed"),
        "Stalled": ("True", "GateFailed"),
    }
    assert (primary(failed)["delta"]["value"], primary(failed)["delta"]["regressed"]) == (-0.3, 120)
    judged = evalplane.json("gate", "worse", "few", "same", "--gate", gate)
    assert ([each["verdict"] for each in judged["runs"]], judged["best"]) == (
        ["Failed", "Inconclusive", "Passed"],
        "same",
    )
    assert "no baseline" in evalplane("gate", "live", "--gate", gate, status=4).stdout
    assert "Better in live: sums/1," in evalplane("compare", "live", "worse").stdout


@pytest.mark.slow
def test_runs_of_different_versions_are_compared_only_when_told_to(evalplane):
    with ScriptedServer(adds) as server:
        for name, extra in (("old", ()), ("new", ("--set", "generation.seed=5"))):
            evalplane("run", evalplane.pack(suites=[name]), "-m", "m", "--endpoint", server.url, "--name", name, *extra)
    assert "--across-versions" in evalplane("compare", "old", "new", status=2).stderr
    (found,) = evalplane.json("compare", "old", "new", "--across-versions")["benchmarks"]
    assert found["metrics"][0]["delta"]["unpaired"]
    assert any("More than one thing differs" in warning for warning in found["warnings"])


def test_early_stopping_ends_the_whole_run_and_its_scores_are_no_baseline(evalplane, tmp_path):
    (tmp_path / "weights.gguf").write_text("weights")
    gate = gate_file(tmp_path, {"benchmark": "one", "threshold": 0.5}, earlyStop=True)
    packs = [evalplane.pack(name, limit=5000, metrics=[{"key": "right"}]) for name in ("one", "two")]
    served = ("-m", "weights.gguf", "--set", f"model.server.command={[*SCRIPTED, '--slots', '4', '--latency', '0.1']}")
    status = evalplane.json("run", *packs, *served, "--gate", gate, "--name", "cut", status=1)["status"]
    ((result,), (rule,)) = status["results"], status["gate"]["rules"]
    assert (result["partial"], status["score"]) == (True, "0 (partial)")
    assert f"after {result['samples']} problems" in rule["message"] and result["samples"] < 20
    assert status["progress"]["done"] < 2000
    assert "stopped early" in evalplane("run", *packs, *served, "--baseline", "cut", status=2).stderr

    slow = evalplane.pack("one", suites=["slow"], metrics=[{"key": "right"}])
    assert "the sums runner does not score" in evalplane("run", slow, *served, "--gate", gate, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "key", "value"),
    [(("--difference", 0.03), "samples", 6152), (("--samples", 6151), "difference", 0.03)],
)
def test_power(evalplane, arguments, key, value):
    assert evalplane.json("power", "--baseline", 0.8, "--power", 0.99, *arguments)[key] == pytest.approx(
        value, rel=1e-3
    )


def outside(evalplane, file, text):
    file.write_text(text)
    evalplane("external", "create", "--name", "rig", "-m", "m", "--run", file.stem)
    evalplane("external", "submit", file.stem, "--scores", file)
    return file.stem


def test_a_gate_sees_the_metrics_that_status_has_no_room_for(evalplane, tmp_path):
    name = outside(evalplane, tmp_path / "wide.json", json.dumps({f"m{n}_{'x' * 80}": 0.5 for n in range(250)}))
    assert evalplane.json("get", name)["status"]["results"][0]["metricsOmitted"]
    rule = {"metric": f"m249_{'x' * 80}", "threshold": 0.5}
    assert "Gate: Passed" in evalplane("gate", name, "--gate", gate_file(tmp_path, rule)).stdout
    misspelt = gate_file(tmp_path, rule, optimize=[{"metric": "absent"}])
    assert "optimize[0]: no run has" in evalplane("gate", name, "--gate", misspelt, status=2).stderr


def test_an_outside_latency_is_better_when_lower(evalplane, tmp_path):
    name = outside(evalplane, tmp_path / "slow.json", json.dumps({"accuracy": 0.9, "latency_p95": 9000}))
    gate = gate_file(tmp_path, {"metric": "latency_p95", "threshold": "3000ms"})
    assert "Gate: Failed" in evalplane("gate", name, "--gate", gate, status=1).stdout


def test_a_benchmark_that_passes_early_lets_the_others_finish_and_is_no_baseline(evalplane, tmp_path):
    gate = gate_file(tmp_path, {"benchmark": "one", "threshold": 0.5}, earlyPass=True)
    packs = [
        evalplane.pack(name, limit=size, metrics=[{"key": "right"}]) for name, size in (("one", 900), ("two", 300))
    ]
    with ScriptedServer(adds) as server:
        served = ("-m", "m", "--endpoint", server.url)
        status = evalplane.json("run", *packs, *served, "--gate", gate, "--name", "quick")["status"]
        assert "stopped early" in evalplane("run", *packs, *served, "--baseline", "quick", status=2).stderr
    one, two = status["results"]
    assert (status["verdict"], one["partial"], one["passedEarly"], two["samples"]) == ("Passed", True, True, 300)
    assert f"surely met after {one['samples']} problems" in status["gate"]["rules"][0]["message"]
    assert one["samples"] < 300 and "partial" not in two

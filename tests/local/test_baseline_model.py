"""`run --baseline-model`."""

from pathlib import Path

import pytest

from evalplane import Client, InputError, run
from evalplane.testing import ScriptedServer

COUNT = 20


@pytest.fixture
def pack(evalplane, as_the_command):
    return evalplane.pack(limit=COUNT)


@pytest.mark.slow
def test_a_first_run_passes_its_gate_and_keeps_its_baseline_when_it_resumes(pack):
    Path("gate.yaml").write_text("required: [{maxRegression: 0.1}]")
    asked, handles = [], []

    def answer(prompt, body):
        asked.append(body["model"])
        if body["model"] == "tuned" and handles:
            handles.pop().suspend()
        return str(2 * int(prompt.split()[1]) if body["model"] == "tuned" else -1)

    with ScriptedServer(answer) as server:
        tuned, base = ({"endpoint": {"url": server.url, "model": name}} for name in ("tuned", "base"))
        spec = {"model": tuned, "baseline": {"model": base}, "benchmarks": [{"name": "sums"}]}
        spec["gate"] = {"required": [{"maxRegression": 0.1}]}
        manifest = {
            "apiVersion": "evalplane.dev/v1alpha1",
            "kind": "EvalRun",
            "metadata": {"name": "new"},
            "spec": spec,
        }
        handles.append(handle := Client().submit([manifest, pack]))
        assert handle.wait().exit_status == 130
        result = run(pack, model="tuned", baseline_model="base", endpoint=server.url, name="new", gate="gate.yaml")
    assert (result.name, result.verdict, result.scores()[0]["delta"]) == ("new", "Passed", 1)
    assert [each.name for each in Client().list()] == ["new-baseline", "new"]
    assert asked.count("base") == COUNT


def test_nothing_is_paid_for_when_either_model_cannot_work(pack):
    with ScriptedServer() as server:
        Path("gate.yaml").write_text("required: [{benchmark: absent, threshold: 0.5}]")
        with pytest.raises(InputError, match="absent"):
            run(pack, model="tuned", baseline_model="base", endpoint=server.url, gate="gate.yaml")
        missing = {"baseline.model.source": "./gone", "baseline.model.server.command": ["true"]}
        with pytest.raises(InputError, match=r"The baseline model has no scores, .* there is no folder"):
            run(pack, model="tuned", endpoint=server.url, set=missing)
        assert server.log == []


def test_a_folder_is_served_with_the_settings_of_the_runs_own_model(pack):
    settings = {"model.gpus": 0, "model.server.command": ["serve"], "baseline.model.name": "before"}
    result = run(pack, model="./tuned", baseline_model="./base", replicas=2, set=settings, dry_run=True)
    model = result.run.spec.baseline.model
    assert (model.source, model.name, model.gpus, model.replicas) == ("./base", "before", 0, 2)
    assert model.server.command == ["serve"]

"""Runs that send their results on, and `evalplane export`."""

import json
import socket

import pytest

import evalplane as sdk
from evalplane.testing import ScriptedServer
from tests.support.command import adds
from tests.support.in_process import invoke, invoke_json


@pytest.fixture
def place(evalplane, as_the_command):
    return evalplane


def test_a_failed_export_leaves_the_verdict_and_can_be_repeated(place, offline_wandb, monkeypatch):
    (gate := place.folder / "gate.yaml").write_text("required: [{threshold: 0.5}]")
    (place.folder / "reports").write_text("in the way")
    with ScriptedServer(adds) as server:
        run = invoke_json(
            *("run", place.pack(), "-m", "m", "--endpoint", server.url, "--name", "first", "--gate", gate),
            *("--set", "model.series=sft", "--set", "model.step=7"),
            *("--log-to", "markdown:reports/{run}.md", "--log-to", "wandb"),
        )
    assert (run["status"]["verdict"], run["status"]["phase"]) == ("Passed", "Succeeded")
    assert [each["state"] for each in run["status"]["destinations"]] == ["Failed", "Exported"]
    assert "The export to markdown failed" in invoke("get", "first")
    assert [each["state"] for each in invoke_json("export", "first", status=3)] == ["Failed"]

    (place.folder / "reports").unlink()
    monkeypatch.chdir(place.store)
    assert [(each["name"], each["state"]) for each in invoke_json("export", "f*")] == [("markdown", "Exported")]
    assert "gate passed" in (place.folder / "reports/first.md").read_text()
    after = invoke_json("get", "first")["status"]
    assert [each["state"] for each in after.pop("destinations")] == ["Exported", "Exported"]
    assert after | {"destinations": None} == run["status"] | {"destinations": None}

    assert "no export left" in invoke("export", "first")
    assert [each.state for each in sdk.Client().export("first", log_to="wandb")] == ["Exported"]
    [metric, *_] = run["status"]["results"][0]["metrics"]
    assert offline_wandb.curves(f"evalplane/sums/{metric['name']}") == [("sft", [(7, metric["value"])])]


def test_a_missing_credential_costs_no_model_call(place):
    with ScriptedServer(adds) as server, pytest.raises(sdk.InputError, match="set the environment variable NO_SUCH"):
        sdk.run(place.pack(), model="m", endpoint=server.url, log_to=f"mlflow:{server.url},credentials=env:NO_SUCH")
    assert server.log == []


def test_outside_scores_are_sent_once_they_are_given(place):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        destinations = json.dumps([{"type": "mlflow", "options": {"url": url}}, {"type": "every-eval-ever"}])
        made = invoke_json(
            "external",
            "create",
            "--name",
            "rig",
            "-m",
            "m",
            "--run",
            "x",
            "--set",
            f"destinations={destinations}",
        )
        assert "destinations" not in made["status"]
        with pytest.raises(sdk.InputError, match="once it has ended"):
            invoke("export", "x")
        (place.folder / "scores.json").write_text('{"accuracy": 0.5}')
        run = invoke_json("external", "submit", "x", "--scores", "scores.json")
    assert [each["state"] for each in run["status"]["destinations"]] == ["Failed", "Exported"]
    assert len(list(place.folder.glob("every-eval-ever/data/rig/unknown/m/*.json"))) == 1

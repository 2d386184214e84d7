"""`evalplane sweep` and `evalplane.sweep`, on served models and on folders that a scripted server stands in for."""

import inspect
import shutil
import threading
from pathlib import Path

import pytest
import typer
import yaml

from evalplane import Client, InputError, run, sweep
from evalplane.api.suite import EvalSuite
from evalplane.cli.main import app
from evalplane.results.exporters.curves import TrackerRun
from evalplane.testing import ScriptedServer
from tests.support.checkpoints import weights, write_checkpoint
from tests.support.command import SCRIPTED
from tests.support.in_process import invoke, invoke_json

COUNT = 40
RIGHT = {"base": 20, "step-100": 8, "step-200": 36, "step-300": 34}
SERVER = {"model.server.command": SCRIPTED}


def answer(prompt, body):
    number = int(prompt.split()[1])
    return str(2 * number if number < RIGHT[body["model"]] else -1)


@pytest.fixture
def server():
    with ScriptedServer(answer) as server:
        yield server


@pytest.fixture
def pack(evalplane, as_the_command):
    Path("gate.yaml").write_text("required: [{maxRegression: 0.1}]")
    return evalplane.pack(limit=COUNT)


def states(result):
    return {each.name: each.state for each in result.suite.status.checkpoints}


def test_a_sweep_takes_the_flags_of_run_and_each_is_a_keyword():
    commands = typer.main.get_command(app).commands
    of_run, of_sweep = (
        {max(each.opts, key=len).lstrip("-").replace("-", "_") for each in commands[name].params}
        for name in ("run", "sweep")
    )
    assert of_run - of_sweep == {"recorded", "save", "check"}
    assert set(inspect.signature(sweep).parameters) - {"progress", "on_status"} == of_sweep
    with pytest.raises(TypeError, match="modle"):
        sweep("gsm8k", modle="out/*")


def test_served_models_get_a_table_a_curve_and_a_pick_against_a_baseline_model(pack, server):
    models = [word for name in ("step-300", "step-100", "step-200") for word in ("-m", name)]
    command = ["sweep", pack, *models, "--endpoint", server.url, "--baseline-model", "base", "--gate", "gate.yaml"]
    shown = invoke(*command, "--name", "sft")
    rows = [line.split() for line in shown.splitlines() if line.startswith("step-")]
    assert [(row[1], row[2], row[-1] in ("best", "tie") and row[-1]) for row in rows] == [
        ("100", "20.0%", False),
        ("200", "90.0%", "best"),
        ("300", "85.0%", "tie"),
    ]
    assert "Failed" in rows[0] and "★" in shown and "50.0% │-" in shown
    assert "The best is step-200, with 90.0% on sums" in shown and "significantly worse: step-300." in shown

    asked = len(server.log)
    suite = EvalSuite.model_validate(invoke_json(*command, "--name", "sft"))
    assert (suite.status.best.model, suite.status.best.ties, suite.status.verdict) == (
        "step-200",
        ["step-300"],
        "Passed",
    )
    assert (len(server.log), len(Client().list())) == (asked, 4)
    best = Client().get(suite.status.best.run).run
    assert (best.spec.model.step, best.status.results[0].primary.delta.value) == (200, pytest.approx(0.4))
    # With no name and no revision, other weights may be behind the same names by now.
    names = {invoke_json(*command, "--dry-run")["metadata"]["name"] for _ in range(2)}
    assert len(names) == 2


def test_with_no_checkpoint_that_passes_the_exit_status_is_the_gates(pack, server):
    Path("gate.yaml").write_text("required: [{threshold: 0.5}]")
    result = sweep(pack, model="step-100", endpoint=server.url, gate="gate.yaml")
    assert (result.best, result.verdict, result.exit_status) == (None, "Failed", 1)
    assert "No checkpoint passes the gate" in repr(result)


def test_a_bad_checkpoint_does_not_end_the_sweep_and_none_is_scored_twice(pack, caplog):
    out = Path("out")
    for step in (1, 2, 3):
        write_checkpoint(out / f"checkpoint-{step}", step=step, seed=step)
    (out / "checkpoint-2/model.safetensors").write_bytes(weights()[:-4])
    result = sweep(pack, model="out/checkpoint-*", set=SERVER)
    assert states(result) == {"checkpoint-1": "Scored", "checkpoint-2": "Damaged", "checkpoint-3": "Scored"}
    assert "checkpoint-2 is left out. model.safetensors is cut short" in caplog.text
    assert (result.exit_status, result.best.model, list(result.to_pandas().step)) == (0, "checkpoint-1", [1, 3])

    # The same sweep from a manifest, once the trainer has mended one checkpoint and deleted another.
    write_checkpoint(out / "checkpoint-2", step=2, seed=2)
    shutil.rmtree(out / "checkpoint-1")
    Path("suite.yaml").write_text(yaml.safe_dump(result.suite.as_written()))
    again = run(file=["suite.yaml", pack])
    assert set(states(again).values()) == {"Scored"} and len(Client().list()) == 3
    assert again.best.model == "checkpoint-2" and "checkpoint-1: It has been deleted or changed" in repr(again)


@pytest.mark.parametrize("race", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_checkpoint_that_is_deleted_or_overwritten_during_the_sweep_is_not_the_pick(pack, race):
    folders = [write_checkpoint(Path(f"out/checkpoint-{step}"), step=step, seed=step) for step in (1, 2, 3)]

    def train(seen):
        if seen.status.finished and seen.spec.model.step == 1:
            shutil.rmtree(folders[0], ignore_errors=True)
        elif seen.status.finished and seen.spec.model.step == 2:
            write_checkpoint(folders[1], step=2, seed=9)

    result = sweep(pack, model="out/*", race=race, set=SERVER, on_status=train)
    assert (result.best.model, result.best.ties, result.exit_status) == ("checkpoint-3", [], 0)
    assert repr(result).count("It has been deleted or changed since") == 2


def test_each_sweep_has_its_own_curve_and_says_what_a_destination_left_out(pack, server):
    served = {"model": "step-100", "endpoint": server.url, "log_to": "hf-eval-results"}
    monday, tuesday = (sweep(pack, **served, name=name) for name in ("monday", "tuesday"))
    assert TrackerRun.of(monday.runs[0]).key != TrackerRun.of(tuesday.runs[0]).key
    assert "Nothing went to hf-eval-results. sums is left out" in repr(monday)


def test_watching_waits_for_whole_checkpoints_skips_when_behind_and_ends_with_the_training(pack, caplog):
    out = Path("out")
    write_checkpoint(out / "checkpoint-1", step=1, steps=3)
    (write_checkpoint(out / "checkpoint-3") / "model.safetensors").write_bytes(weights()[:-4])
    once = threading.Lock()

    def train(seen):
        if seen.status.finished and once.acquire(blocking=False):
            write_checkpoint(out / "checkpoint-2", step=2, steps=3, seed=2)
            write_checkpoint(out / "checkpoint-3", step=3, steps=3, seed=3)

    result = sweep(pack, model="out/*", watch=True, skip_to_newest=True, set=SERVER, on_status=train)
    assert states(result) == {"checkpoint-1": "Scored", "checkpoint-2": "Skipped", "checkpoint-3": "Scored"}
    assert len(Client().list()) == 2
    assert "falling behind training, so checkpoint-2 is skipped" in caplog.text and "left out" not in caplog.text


@pytest.mark.slow
def test_a_watch_that_falls_behind_says_so_and_a_run_that_fails_does_not_end_it(pack, caplog):
    out, once = Path("out"), threading.Lock()
    write_checkpoint(out / "checkpoint-1", step=1, steps=5)
    (write_checkpoint(Path("broken"), step=2, steps=5) / "unloadable").touch()

    def train(_):
        if once.acquire(blocking=False):
            Path("broken").rename(out / "checkpoint-2")
            for step in (3, 4, 5):
                write_checkpoint(out / f"checkpoint-{step}", step=step, steps=5, seed=step)

    command = ["sh", "-c", 'test ! -e "$0/unloadable" && exec "$@"', "$(MODEL_PATH)", *SCRIPTED]
    settings = {"model.server": {"command": command, "maxRestarts": 0}}
    result = sweep(pack, model="out/*", watch=True, set=settings, on_status=train)
    assert list(states(result).values()) == ["Scored", "Failed", "Scored", "Scored", "Scored"]
    assert result.exit_status == 0 and "`evalplane logs out-" in repr(result)
    assert "new checkpoints wait their turn" in caplog.text


def test_an_adapters_folder_is_a_model_for_run_too(pack):
    base = write_checkpoint(Path("models/base")).resolve()
    adapter = write_checkpoint(Path("out/checkpoint-5"), base="models/base").resolve()

    def planned(**keywords):
        model = run(pack, model="out/checkpoint-5", dry_run=True, **keywords).plans[0].model
        return model.source, model.adapter

    assert planned() == (str(base), str(adapter))
    shutil.rmtree(base)
    with pytest.raises(InputError, match=r"checkpoint-5: adapter_config\.json names the base /gone, which is not here"):
        write_checkpoint(adapter, base="/gone")
        planned()
    assert planned(set={"model.source": "hf://org/name"}) == ("hf://org/name", str(adapter))


def test_a_glob_that_the_shell_has_expanded_still_works(pack):
    folders = [write_checkpoint(Path(f"out/checkpoint-{step}")) for step in (1, 2)]
    suite = invoke_json("sweep", pack, "-m", *folders, "--dry-run")
    assert suite["spec"]["checkpoints"]["sources"] == [str(each.resolve()) for each in folders]


def test_brackets_in_the_current_folders_name_are_no_wildcard(pack, monkeypatch):
    monkeypatch.chdir(write_checkpoint(Path("runs [old]/out/checkpoint-1")).parents[1])
    for model in ("out/checkpoint-*", "out/checkpoint-1"):
        assert [each.spec.model.step for each in sweep(pack, model=model, dry_run=True).runs] == [1]


@pytest.mark.parametrize(
    ("keywords", "problem"),
    [
        ({}, "Name the checkpoints with -m"),
        ({"model": "out/ckpt-*"}, r"No checkpoint matches .*/out/ckpt-\*\. .*/out holds checkpoint-1\."),
        ({"model": "out/*"}, r"No checkpoint can be scored.\n.*checkpoint-1: It has neither config\.json"),
        ({"model": "out/checkpoint-2"}, "No checkpoint matches"),
        ({"model": "out"}, "No checkpoint can be scored"),
        ({"model": "pvc://runs/checkpoint-*"}, "a laptop has no volumes"),
        ({"model": "sft-*", "endpoint": "http://llm.invalid/v1"}, "name each served model"),
        ({"model": "out/*", "log_to": "run-file:best.json"}, r"each checkpoint would overwrite .*best\.json"),
        ({"model": "out/*", "log_to": "hf-eval-results:hub"}, r"Put \{run\} in the path"),
        ({"model": "run:old"}, "A sweep asks its models"),
        ({"model": "out/*", "baseline": "old", "baseline_model": "org/name"}, "Give one of them"),
        ({"model": "out/*", "set": {"model.name": "one"}}, "checkpoints cannot share name"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(pack, keywords, problem):
    Path("out/checkpoint-1").mkdir(parents=True)
    with pytest.raises(InputError, match=problem):
        sweep(pack, **keywords)
    assert Client().list() == []

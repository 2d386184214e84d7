"""What each exporter makes of finished runs, and what becomes of a failure."""

import json
import socket
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from aiohttp import web
from huggingface_hub import parse_eval_result_entries

from evalplane.api.base import SUITE_LABEL
from evalplane.api.errors import InputError
from evalplane.api.status import Provenance, ResolvedBenchmark
from evalplane.results.exporters.curves import TrackerRun, tracked_values
from evalplane.results.exporters.destinations import check_destinations, export_run, export_to
from evalplane.sdk.export import read_destinations, with_destinations
from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.builders import NOON, a_result, a_run

SCORE = "evalplane/gsm8k/m0"


def finished(value=0.5, step=None, name="run", destinations=None, model=None, **result):
    model = model or {"source": "hf://org/model"} | ({} if step is None else {"series": "sft", "step": step})
    run = a_run(name, f"uid-{name}-{step}", benchmarks=["gsm8k"], model=model, destinations=destinations)
    scores = a_result("gsm8k", value).model_copy(update=result)
    scores.primary.ratio, scores.primary.low, scores.primary.high = True, value - 0.125, value + 0.125
    built_in = Provenance(benchmarks=[ResolvedBenchmark(name="gsm8k", origin="built-in", digest="d")])
    facts = {"phase": "Succeeded", "results": [scores], "finished_at": NOON, "provenance": built_in}
    return run.model_copy(update={"status": run.status.model_copy(update=facts)})


def send(log_to, *runs):
    [destination] = read_destinations([log_to])
    return export_to(destination, runs, lambda _: "s3cret-token", None)


def exported(log_to, *runs):
    statuses = send(log_to, *runs)
    assert [each.state for each in statuses] == ["Exported"] * len(runs), statuses
    return statuses


def send_a_curve(log_to):
    """Out of order, with a retry, a checkpoint that a race dropped, and a model of no series."""
    for step, value in ((300, 0.75), (100, 0.25), (100, 0.25), (200, 0.5)):
        exported(log_to, finished(value, step))
    exported(log_to, finished(0.125, 400, partial=True), finished(0.875, name="other"), finished(0.75, 300))


@pytest.mark.slow
def test_a_curve_arrives_in_mlflow_whatever_the_order(mlflow_server):
    send_a_curve(f"{mlflow_server.log_to},experiment=it's =1+1")
    curves = lambda name: mlflow_server.curves(name, "it's =1+1")  # noqa: E731
    assert curves(SCORE) == [("other", [(0, 0.875)]), ("sft", [(100, 0.25), (200, 0.5), (300, 0.75)])]
    assert curves(f"{SCORE}.low")[1] == ("sft", [(100, 0.125), (200, 0.375), (300, 0.625)])
    assert curves("evalplane/gsm8k_partial/m0") == [("sft", [(400, 0.125)])]
    assert [run["info"]["status"] for run in mlflow_server.runs("it's =1+1")] == ["FINISHED"] * 2


@pytest.mark.slow
def test_the_trainers_mlflow_run_gets_the_curve_and_goes_on(mlflow_server):
    experiment = mlflow_server.call("POST", "experiments/create", name="training")["experiment_id"]
    info = mlflow_server.call("POST", "runs/create", experiment_id=experiment, run_name="trainer")["run"]["info"]
    send_a_curve(f"{mlflow_server.log_to},runId={info['run_id']}")
    assert mlflow_server.curves(SCORE, "training") == [("trainer", [(100, 0.25), (200, 0.5), (300, 0.75)])]
    assert mlflow_server.curves("evalplane/org.model/gsm8k/m0", "training") == [("trainer", [(0, 0.875)])]
    assert [run["info"]["status"] for run in mlflow_server.runs("training")] == ["RUNNING"]
    [status] = send(f"{mlflow_server.log_to},runId={'0' * 32}", finished())
    assert (status.state, "not found" in status.message) == ("Failed", True)


def test_a_curve_arrives_in_an_offline_wandb_run_whatever_the_order(offline_wandb):
    send_a_curve("wandb:team/evals")
    assert offline_wandb.curves(SCORE) == [("other", [(0, 0.875)]), ("sft", [(300, 0.75), (100, 0.25), (200, 0.5)])]
    assert offline_wandb.curves("evalplane/gsm8k_partial/m0") == [("sft", [(400, 0.125)])]
    records = [record for its in offline_wandb.records().values() for record in its]
    runs = {(each.run.entity, each.run.project, each.run.resume) for each in records if each.HasField("run")}
    assert runs == {("team", "evals", True)}
    assert {each.metric.step_metric for each in records if each.metric.glob_name} == {"evalplane/step"}
    assert not [each for each in records if each.HasField("stats") or each.HasField("files")]


@pytest.mark.parametrize("in_this_process", [True, False])
def test_the_trainers_wandb_run_gets_the_curve(offline_wandb, in_this_process):
    import wandb

    quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True, "console": "off"}
    with wandb.init(id="trainer", name="training", settings=quiet) as trainer:
        trainer.log({"loss": 1})
        if not in_this_process:
            trainer.finish()
        for step, value in ((200, 0.5), (100, 0.25), (200, 0.5)):
            exported("wandb,runId=trainer", finished(value, step))
        assert (wandb.run is trainer) == in_this_process
    assert offline_wandb.curves(SCORE) == [("training", [(200, 0.5), (100, 0.25)])]


@pytest.mark.parametrize(
    ("result", "name"),
    [({"limit": 20}, "gsm8k_limit_20"), ({"sample": 9, "partial": True}, "gsm8k_sample_9_partial"), ({}, "gsm8k")],
)
def test_a_part_of_a_benchmark_has_a_curve_of_its_own(result, name):
    values = tracked_values(finished(**result), in_trainers_run=False)
    assert values == {f"evalplane/{name}/m0{end}": x for end, x in (("", 0.5), (".low", 0.375), (".high", 0.625))}


def test_two_sweeps_of_one_series_do_not_share_a_curve():
    runs = [finished(step=step) for step in (1, 2, 1)]
    for run, sweep in zip(runs, ("monday", "monday", "tuesday"), strict=True):
        run.metadata.labels = {SUITE_LABEL: sweep}
    first, second, other = map(TrackerRun.of, runs)
    assert first == second != other


class Refusing(ScriptedServer):
    """A proxy in front of a tracker."""

    async def handle(self, request):
        self.log.append(request.headers.get("Authorization"))
        return web.Response(status=self.status, text="<html>Sign in</html>", headers={"Location": f"{self.url}/login"})


@pytest.mark.parametrize(
    ("status", "said"), [(401, "Check the credential"), (200, "a tracking server's address"), (302, "redirects")]
)
def test_a_page_to_sign_in_on_is_no_export(status, said):
    with Refusing() as server:
        server.status = status
        [found] = send(f"mlflow:{server.url},credentials=env:TOKEN", finished())
    assert (found.state, said in found.message, server.log) == ("Failed", True, ["Bearer s3cret-token"])


def test_the_hub_reads_the_eval_results_in_the_models_folder(tmp_path):
    run = finished(model={"source": str(tmp_path)})
    [status] = exported("hf-eval-results", run)
    exported("hf-eval-results", run)
    [file] = Path(status.location).iterdir()
    [entry] = parse_eval_result_entries(yaml.safe_load(file.read_text()))
    assert file.parent == tmp_path / ".eval_results"
    assert (entry.dataset_id, entry.task_id, entry.value, entry.date) == ("openai/gsm8k", "gsm8k", 50, NOON.isoformat())
    assert "95% interval 37.5% to 62.5%" in entry.notes


def test_a_pack_that_is_named_like_a_built_in_needs_its_own_data_set(tmp_path):
    run = finished()
    run.status.provenance.benchmarks[0].origin = "packs/gsm8k"
    [status] = send(f"hf-eval-results:{tmp_path}", run)
    assert (status.state, "dataset and task" in status.message) == ("Skipped", True)
    exported(f"hf-eval-results:{tmp_path},dataset=acme/sums,task==1+1,scale=1", run)
    [entry] = yaml.safe_load((tmp_path / ".eval_results/evalplane-gsm8k.yaml").read_text())
    assert (entry["dataset"], entry["value"]) == ({"id": "acme/sums", "task_id": "=1+1"}, 0.5)


@pytest.mark.data
@pytest.mark.parametrize(
    ("model", "folder"),
    [
        (None, "org/model"),
        ({"name": "=../../x", "external": {}}, "unknown/x"),
        ({"source": "/w/模型"}, "unknown/unknown"),
    ],
)
def test_every_eval_ever_accepts_the_record(tmp_path, model, folder):
    run, log_to = finished(model=model), f"every-eval-ever:{tmp_path},organization=Acme,relationship=first_party"
    exported(log_to, run)
    [file] = tmp_path.rglob("*.json")
    first = file.read_bytes()
    exported(log_to, run)
    assert [each.read_bytes() for each in tmp_path.rglob("*.json")] == [first]
    assert file.parent == tmp_path / "data/gsm8k" / folder
    jsonschema.validate(
        record := json.loads(first), json.loads(needs.data("every-eval-ever/eval.schema.json").read_text())
    )
    details = record["evaluation_results"][0]["score_details"]
    assert (details["score"], details["uncertainty"]["confidence_interval"]["lower"]) == (0.5, 0.375)
    assert record["model_info"]["name"] == run.spec.model.display_name


@pytest.mark.parametrize("kind", ["hf-eval-results", "every-eval-ever"])
@pytest.mark.parametrize("part", [{"partial": True}, {"limit": 5}, {"sample": 5}])
def test_a_leaderboard_gets_no_score_of_a_part(tmp_path, kind, part):
    [status] = send(f"{kind}:{tmp_path}", finished(**part))
    assert (status.state, status.message.startswith("gsm8k is left out"), [*tmp_path.iterdir()]) == (
        "Skipped",
        True,
        [],
    )


def test_one_failure_holds_up_no_other_and_alone_is_tried_again(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        log_to = [f"mlflow:http://127.0.0.1:{closed.getsockname()[1]}", f"junit:{tmp_path}/{{run}}.xml"]
        run = finished(destinations=[each.document() for each in read_destinations(log_to)])
        run.status.destinations = export_run(run, lambda _: None)
        assert [(each.name, each.state) for each in run.status.destinations] == [
            ("mlflow", "Failed"),
            ("junit", "Exported"),
        ]
        assert "cannot be reached" in run.status.destinations[0].message
        (tmp_path / "run.xml").unlink()
        assert export_run(run, lambda _: None) == run.status.destinations
    assert not (tmp_path / "run.xml").exists()


def test_a_pod_writes_no_files(tmp_path):
    run = finished(destinations=[{"type": "markdown", "options": {"path": str(tmp_path / "a.md")}}])
    assert [each.state for each in export_run(run, lambda _: None, on_cluster=True)] == ["Failed"]
    with pytest.raises(InputError, match="would go with the pod"):
        with_destinations(run, (), Path(), cluster=True)


PLUGIN = """
from evalplane.results.exporters.contract import Exporter

class Broken(Exporter):
    def export(self, runs, source):
        raise ValueError(f"bad key {self.credential}")
"""


def test_a_plugin_is_found_and_its_crash_is_a_status_without_the_key(tmp_path, monkeypatch):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[evalplane.exporters]\nbroken = broken_exporter:Broken\n")
    (tmp_path / "broken_exporter.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    [status] = send("broken,credentials=env:KEY", finished())
    del sys.modules["broken_exporter"]
    assert (status.state, status.message) == ("Failed", "ValueError: bad key [redacted]")


def test_log_to_is_read_as_destinations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = ["mlflow:https://host:5000/x,experiment=a, b,credentials=secret:mlflow/token", "mlflow", "markdown:a,b.md"]
    assert [each.document() for each in read_destinations(texts)] == [
        {
            "type": "mlflow",
            "options": {"url": "https://host:5000/x", "experiment": "a, b"},
            "credentialsRef": "secret:mlflow/token",
        },
        {"type": "mlflow", "name": "mlflow-2"},
        {"type": "markdown", "options": {"path": str(tmp_path / "a,b.md")}},
    ]


@pytest.mark.parametrize(
    ("log_to", "said"),
    [
        ("mlfow", "Did you mean 'mlflow'"),
        ("mlflow", "MLFLOW_TRACKING_URI"),
        ("mlflow:sqlite:///mlflow.db", "mlflow server"),
        ("mlflow:https://me:pw@host", "credentialsRef"),
        ("mlflow:https://host,run_id=1", "Did you mean 'runId'"),
        ("https://host", "put the type before"),
        ("wandb,mode=dry", "online or offline"),
        ("hf-eval-results,dataset=a/b", "both dataset and task"),
        ("every-eval-ever,relationship=friend", "first_party"),
        ("markdown,samples=all", "is a number"),
    ],
)
def test_a_destination_that_cannot_work_is_refused_beforehand(log_to, said, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(InputError, match=said):
        check_destinations(with_destinations(a_run(), [log_to], Path(), cluster=False), lambda _: None)

"""Suites with checkpoints, baseline models and destinations."""

import asyncio
import base64
import json

import pytest

from evalplane.api.errors import Fault
from evalplane.collector.task_client import ExporterClient, ListerClient
from evalplane.results.exporters import job as export_job
from evalplane.serving.checkpoints import CheckpointFinder
from evalplane.serving.lister import keep_listing
from tests.support.checkpoints import write_checkpoint
from tests.support.cluster.gitops import evalsuite, readings
from tests.support.cluster.lab import SMALL, SUMS, ended, secret
from tests.support.cluster.operator import ENDPOINT, evalrun, ready
from tests.support.cluster.waiting import wait_until
from tests.support.s3 import S3Server
from tests.support.trackers import serving_mlflow

GSM8K = {"benchmarks": [{"name": "gsm8k"}]}
BASE = {"endpoint": {"url": "http://llm.test/v1", "model": "base"}}


def pods_of(api, role, count=1):
    def found():
        pods = api.list("pods", f"app.kubernetes.io/component={role}")
        pods = [p for p in pods if p["status"]["phase"] == "Pending" and "deletionTimestamp" not in p["metadata"]]
        return len(pods) == count and pods

    return wait_until(found, f"{count} {role} pods", 60)


def env_of(pod):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in pod["spec"]["containers"][0]["env"]}


def token_of(api, pod):
    name = env_of(pod)["EVALPLANE_RUN_TOKEN"]["secretKeyRef"]["name"]
    return base64.b64decode(api.get("secret", name)["data"]["token"]).decode()


def call(client, question):
    async def ask():
        async with client:
            return await question(client)

    return asyncio.run(ask())


def showing(cluster, *states, timeout=60):
    def shows(suite):
        return tuple(each["state"] for each in suite["status"]["checkpoints"]) == states

    return cluster.wait("evalsuite", "sft", shows, timeout)["status"]["checkpoints"]


def test_a_sweep_goes_on_after_a_kill_and_its_lister_reaches_nothing_else(api, operator, tmp_path):
    for step in 1, 2, 3:
        write_checkpoint(tmp_path / f"out/checkpoint-{step}", step=step)
    (tmp_path / "out/checkpoint-3/model.safetensors").write_text("cut short")
    checkpoints = {"sources": ["pvc://out/checkpoint-*"], "watch": False, "settleTime": "1s"}
    api.apply(evalsuite("sft", GSM8K, checkpoints=checkpoints, historyLimit=0))
    operator.start()
    [pod] = pods_of(api, "lister")
    assert {"claimName": "out", "readOnly": True} in [v.get("persistentVolumeClaim") for v in pod["spec"]["volumes"]]
    unplaced = {"type": "PodScheduled", "status": "False", "message": 'persistentvolumeclaim "out" not found'}
    api.patch("pod", pod["metadata"]["name"], {"status": {"conditions": [unplaced]}}, subresource="status")
    api.wait("evalsuite", "sft", lambda suite: ready(suite)["reason"] == "VolumeNotReady")

    search, link = pod["spec"]["containers"][0]["command"][-1], (operator.collector_url, token_of(api, pod))
    spec = call(ListerClient(*link), lambda client: client.wanted(search))
    for kind, question in (ListerClient, ListerClient.plan), (ExporterClient, ExporterClient.run):
        with pytest.raises(Fault):
            call(kind(*link), question)
    finder = CheckpointFinder(spec, {}, {"out": tmp_path / "out"})
    call(ListerClient(*link), lambda client: keep_listing(client, search, finder, spec))
    first = showing(api, "Running", "Waiting", "Damaged")[0]["run"]
    wait_until(lambda: not api.list("jobs", "app.kubernetes.io/component=lister"), "the lister to go")
    operator.runner(first).finish(0.4)
    second = showing(api, "Scored", "Running", "Damaged")[1]["run"]

    operator.kill()
    operator.start(retention="1s")
    operator.runner(second).finish(0.5)
    suite = api.wait("evalsuite", "sft", lambda suite: ready(suite)["status"] == "True")
    best = suite["status"]["best"]
    assert (best["model"], best["run"], best["ties"]) == ("checkpoint-2", second, ["checkpoint-1"])
    assert readings(suite) == ("Current", "Healthy") and "model.safetensors is cut short" in ready(suite)["message"]
    api.wait_gone("evalrun", first, 30)
    assert sorted(operator.store.names(api.namespace)) == sorted([first, second])


def test_a_baseline_model_is_scored_first_and_once_for_all_of_a_suites_models(api, operator):
    def baseline(prefix):
        def found():
            return [name for run in api.list("evalruns") if (name := run["metadata"]["name"]).startswith(prefix)]

        [name] = wait_until(found, "a baseline's run", 30)
        return name

    operator.start(maxConcurrentRuns=1)
    api.apply(evalrun("lone", baseline={"model": BASE}))
    name = baseline("lone-baseline")
    assert name in ready(operator.wait("lone", "WaitingForRun"))["message"]
    api.patch("evalrun", "lone", {"spec": {"suspend": True}})
    api.wait_gone("evalrun", name, 30)
    api.patch("evalrun", "lone", {"spec": {"suspend": False}})
    operator.wait(name, "Starting")
    operator.runner(name).call("POST", "/failure", {"reason": "ModelCrashed", "message": "It broke."})
    failure = ended(api, "lone", 30)["status"]["failure"]
    message = f"spec.baseline.model: its run {name} failed. It broke."
    assert failure == {"reason": "ModelCrashed", "message": message, "badInput": False}

    models = [ENDPOINT | {"name": "a"}, ENDPOINT | {"name": "b"}]
    api.apply(evalsuite("release", GSM8K | {"baseline": {"model": BASE}}, models=models))
    runs = api.wait("evalsuite", "release", lambda suite: [run["uid"] for run in suite["status"]["runs"]])
    for run in runs["status"]["runs"]:
        operator.wait(run["name"], "WaitingForRun")
    spec = api.get("evalrun", name := baseline("release-baseline"))["spec"]
    assert spec["model"]["endpoint"]["model"] == "base" and "baseline" not in spec
    operator.runner(name).finish()
    for run in runs["status"]["runs"]:
        api.wait("evalrun", run["name"], lambda run: run["status"]["provenance"]["baseline"]["name"] == name, 30)


def test_exports_follow_the_verdict_one_at_a_time_and_a_failed_one_changes_nothing(
    api, operator, offline_wandb, tmp_path, monkeypatch
):
    def play(pod):
        """Run the pod's program here, and report its end as a kubelet would."""
        monkeypatch.setenv("EVALPLANE_COLLECTOR_URL", operator.collector_url)
        monkeypatch.setenv("EVALPLANE_RUN_TOKEN", token_of(api, pod))
        monkeypatch.setenv("EVALPLANE_TERMINATION_LOG", str(log := tmp_path / "termination-log"))
        code = export_job.main(pod["spec"]["containers"][0]["command"][-1])
        return lambda: operator.end_pod(pod, code, log.read_text())

    def state(name, wanted):
        return api.wait("evalrun", name, lambda run: run["status"]["destinations"][0]["state"] == wanted, 60)

    images = {"operator": "operator.test/operator:1", "runners": {"lm-eval": "a.test/b"}, "exporter": "own.test/c"}
    operator.start(images=images)
    api.apply(evalrun("files", destinations=[{"type": "junit"}]))
    assert "writes files" in state("files", "Failed")["status"]["failure"]["message"]

    destinations = [{"type": "wandb", "credentialsRef": "secret:wandb/key"}]
    for step in 2, 1:
        api.apply(evalrun(f"step-{step}", ENDPOINT | {"series": "sft", "step": step}, destinations=destinations))
        operator.runner(f"step-{step}").finish(step / 4)
        before = state(f"step-{step}", "Pending")
    [pod] = pods_of(api, "exporter")
    assert pod["spec"]["containers"][0]["image"] == "own.test/c"
    assert env_of(pod)["EVALPLANE_DESTINATION_CREDENTIAL"] == {"secretKeyRef": {"name": "wandb", "key": "key"}}
    play(pod)
    report = play(pod)  # As after an eviction.
    operator.kill()
    report()
    operator.start(images=images)
    state("step-2", "Exported")
    assert operator.store.run(operator.key("step-2")).status.destinations[0].state == "Exported"
    with pytest.raises(Fault, match="no destination that is pending"):
        call(ExporterClient(operator.collector_url, token_of(api, pod)), ExporterClient.run)
    assert offline_wandb.curves("evalplane/gsm8k/m0") == [("sft", [(2, 0.5)])]

    [pod] = pods_of(api, "exporter")
    api.patch("job", pod["metadata"]["ownerReferences"][0]["name"], {"spec": {"backoffLimit": 0}})
    operator.end_pod(pod, 1, "Traceback: it broke")
    after = state("step-1", "Failed")["status"]
    assert "it broke" in after["destinations"][0]["message"]
    assert after | {"destinations": None} == before["status"] | {"destinations": None}
    wait_until(lambda: not api.list("jobs"), "the Jobs to go")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_checkpoint_of_a_training_job_is_scored_once_across_a_restart_of_the_operator(lab, release, tmp_path):
    cluster, usual = lab.cluster, lab.manifest("base")["spec"]
    lab.write("base", "2")
    gate = {"required": [{"maxRegression": 0.1}]}
    template = {"benchmarks": usual["benchmarks"], "pods": usual["pods"], "gate": gate}
    template["baseline"] = {"model": usual["model"]}
    shared = {"server": usual["model"]["server"], "requestTimeout": "10m", "series": "sft"}
    checkpoints = {"sources": ["pvc://models/checkpoint-*"], "model": shared, "settleTime": "2s"}

    with serving_mlflow(tmp_path, cluster.host_address) as mlflow:
        template["destinations"] = [{"type": "mlflow", "options": {"url": mlflow.url}}]
        cluster.apply(evalsuite("sft", template, checkpoints=checkpoints, historyLimit=0))
        cluster.wait("evalsuite", "sft", lambda suite: ready(suite)["reason"] == "NoCheckpoints", 300)
        lab.models["checkpoint-200"].answers_below = SUMS // 2
        lab.write("checkpoint-100", "8")
        lab.write("checkpoint-200", "10")
        lab.halfway(showing(cluster, "Scored", "Running", timeout=400)[1]["run"])

        with release.operator_down():
            lab.write("checkpoint-300", "the checkpoint is damaged")
            lab.write("checkpoint-50", "1")
            lab.release("checkpoint-200")
        found = showing(cluster, "Scored", "Scored", "Scored", "Failed", timeout=400)
        suite = cluster.wait("evalsuite", "sft", lambda suite: ready(suite)["status"] == "True")
        wait_until(lambda: len(cluster.list("evalruns")) == 1, "the exports to end, and all but the best to go", 300)
        [(series, points)] = mlflow.curves("evalplane/sums/right")

    assert {name: model.answered.total() for name, model in lab.models.items()} == dict.fromkeys(
        ("base", "checkpoint-50", "checkpoint-100", "checkpoint-200"), SUMS
    )
    runs = lab.evalplane("ls")
    assert sorted(run["spec"]["model"].get("step", 0) for run in runs) == [0, 50, 100, 200, 300]
    assert [each.get("verdict") for each in found] == ["Failed", "Passed", "Passed", None]
    assert "the checkpoint is damaged" in found[3]["message"]
    assert (suite["status"]["best"]["model"], suite["status"]["best"]["ties"]) == ("checkpoint-200", ["checkpoint-100"])
    assert (series, points) == ("sft", [(50, 0), (100, 0.875), (200, 0.9)])
    cluster.delete("evalsuite", "sft")
    wait_until(lambda: not cluster.list("jobs,pods,evalruns"), "all that the suite made to go")


@pytest.mark.slow
def test_a_lister_reads_a_bucket_with_the_namespaces_own_secret(release, cluster, tmp_path):
    with S3Server(tmp_path / "s3", cluster.host_address) as s3:
        bucket = s3.bucket()
        for file in write_checkpoint(tmp_path / "checkpoint-5", step=5).iterdir():
            bucket.store().put(f"sft/checkpoint-5/{file.name}", file.read_bytes())
        shared = {"credentialsRef": "secret:s3", "gpus": 64}
        checkpoints = {"sources": [f"{bucket.url}/sft/checkpoint-*"], "model": shared, "settleTime": "1s"}
        template = {"benchmarks": [{"name": "gsm8k"}], "pods": {"runner": SMALL}, "suspend": True}
        cluster.apply(evalsuite("sft", template, checkpoints=checkpoints))
        cluster.wait("evalsuite", "sft", lambda suite: ready(suite)["reason"] == "SecretNotFound")
        cluster.apply(secret("s3", **bucket.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}))
        cluster.wait("evalsuite", "sft", lambda suite: ready(suite)["reason"] == "Unauthorized")
        cluster.apply(secret("s3", **bucket.env))
        [found] = showing(cluster, "Running", timeout=120)
    model = cluster.get("evalrun", found["run"])["spec"]["model"]
    assert (model["source"], model["revision"]) == (f"{bucket.url}/sft/checkpoint-5", found["version"])
    assert bucket.secret_key not in json.dumps(cluster.list("evalsuites,jobs,events")) + release.logs()

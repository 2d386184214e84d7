"""EvalSuites against a real API server, as Flux, Argo CD and kubectl see them."""

import json
import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from evalplane.api.samples import Outcome
from evalplane.api.verdict import RuleResult
from tests.support.builders import a_result
from tests.support.cluster import lab as labs
from tests.support.cluster.gitops import EXAMPLE, argo, evalsuite, readings
from tests.support.cluster.operator import ENDPOINT, ready
from tests.support.cluster.waiting import wait_until

REASON = "the launch bar"
GATE = {"required": [{"threshold": 0.7, "reason": REASON}]}
TEMPLATE = {"model": ENDPOINT, "benchmarks": [{"name": "gsm8k"}], "gate": GATE, "baseline": {"lastPassed": True}}
WORKING, PASSED, FAILED = ("InProgress", "Progressing"), ("Current", "Healthy"), ("Failed", "Degraded")
COMMAND = sys.executable, "-m", "evalplane", "--cluster"


def nth_run(api, count):
    """The name of the suite's newest run, once it has made that many."""

    def made(suite):
        return suite["status"]["runCount"] == count and suite["status"]["runs"][0]["uid"]

    return api.wait("evalsuite", "release", made, timeout=60)["status"]["runs"][0]["name"]


def judge(operator, name, verdict):
    """End a run, as its runner would."""
    rule = RuleResult(rule=0, benchmark="gsm8k", verdict=verdict, message="gsm8k must reach 0.7.", reason=REASON)
    outcome = Outcome(attempt="aaaaaaaa", result=a_result("gsm8k"), rules=[rule])
    operator.runner(name).call("PUT", "/benchmarks/gsm8k/outcome", outcome.document()).raise_for_status()
    return operator.wait(name, f"Gate{verdict}")


def showing(api, reason, timeout=30):
    def shows(suite):
        return (
            ready(suite)["reason"] == reason
            and suite["status"]["observedGeneration"] == suite["metadata"]["generation"]
        )

    return api.wait("evalsuite", "release", shows, timeout)


def names(api):
    return {run["metadata"]["name"] for run in api.list("evalruns")}


def test_a_suite_makes_one_run_for_each_change_tick_or_request_and_none_for_a_restart(api, operator):
    suite = evalsuite("release", TEMPLATE, schedule="@yearly", timeZone="Asia/Tokyo", historyLimit=1)
    suite["metadata"]["labels"] = {"app.kubernetes.io/instance": "evals"}
    api.apply(suite)
    assert readings(api.get("evalsuite", "release")) == WORKING
    operator.start()
    run = api.get("evalrun", first := nth_run(api, 1))
    assert run["metadata"]["labels"] == {"evalplane.dev/suite": "release"}
    assert readings(run) == readings(api.get("evalsuite", "release")) == WORKING
    assert readings(judge(operator, first, "Passed")) == readings(passed := showing(api, "GatePassed")) == PASSED
    assert passed["status"]["nextScheduleTime"].endswith("-12-31T15:00:00Z")
    wait_until(lambda: operator.store.run(operator.key(first)).status.finished, "the ledger")

    operator.kill()
    api.apply(suite)
    operator.start(retention="1s")
    # The operator has looked at its suites by the time that it answers for a new one.
    api.apply(evalsuite("held", TEMPLATE, suspend=True))
    held = api.wait("evalsuite", "held", lambda each: ready(each)["reason"] == "Suspended")
    assert readings(held) == ("InProgress", "Suspended")
    assert api.get("evalsuite", "release") == passed and names(api) == {first}

    soon = (datetime.now(UTC) + timedelta(seconds=2)).strftime("%Y-%m-%dT%H:%M:%SZ")
    api.patch("evalsuite", "release", {"status": {"nextScheduleTime": soon}}, subresource="status")
    run = judge(operator, nth_run(api, 2), "Failed")
    assert run["spec"]["cache"] is False
    assert run["status"]["provenance"]["baseline"]["name"] == first  # so retention spared it
    assert readings(run) == readings(failed := showing(api, "GateFailed")) == FAILED
    assert REASON in argo(failed)[1]
    wait_until(lambda: REASON in api.kubectl("describe", "evalsuite/release").stdout.split("Events:")[1], "an event")

    api.run(*COMMAND, "trigger", "release")
    assert readings(api.get("evalsuite", "release")) == WORKING
    third = nth_run(api, 3)
    api.apply(labs.resource("Benchmark", "own", runner="lm-eval", suites=["gsm8k"]))
    api.patch("benchmark", "gsm8k", {"metadata": {"labels": {"evalplane.dev/built-in": None}}, "spec": {"limit": 5}})
    fourth = nth_run(api, 4)
    api.wait_gone("evalrun", third, timeout=30)
    judge(operator, fourth, "Inconclusive")
    assert readings(showing(api, "GateInconclusive")) == FAILED
    wait_until(lambda: names(api) == {first, fourth}, "the history limit to leave the baseline and the latest", 30)


@pytest.mark.slow
def test_the_rollouts_job_borrows_a_template_exits_with_the_verdict_and_stops_its_run(api, operator, tmp_path):
    operator.start()
    api.apply(evalsuite("nightly", TEMPLATE, suspend=True), EXAMPLE / "rollouts/access.yaml")
    before = api.wait("evalsuite", "nightly", lambda suite: suite["status"]["observedGeneration"] == 1)
    analysis = yaml.safe_load((EXAMPLE / "rollouts/analysis.yaml").read_text())
    job = analysis["spec"]["metrics"][0]["provider"]["job"]["spec"]
    manifest = json.dumps({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "gate"}, "spec": job})
    assert not api.kubectl("create", "--dry-run=server", "--filename=-", input=manifest).stderr
    evicted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    assert job["podFailurePolicy"]["rules"] == [evicted]
    pod = job["template"]["spec"]
    arguments = [each.replace("{{args.canary-url}}", "http://canary.test/v1") for each in pod["containers"][0]["args"]]
    env = {"KUBECONFIG": str(api.write_kubeconfig(tmp_path / "job", service_account=pod["serviceAccountName"]))}

    with api.spawn(*COMMAND, *arguments, "--name=canary", env=env) as process:
        api.wait("evalrun", "canary", timeout=60)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 130
    assert readings(operator.wait("canary", "Suspended")) == ("InProgress", "Suspended")
    with api.spawn(*COMMAND, *arguments, "--name=canary", env=env) as process:
        operator.pods("canary")
        run = judge(operator, "canary", "Failed")
        assert process.wait(30) == 1

    assert run["spec"]["model"]["endpoint"] == {"url": "http://canary.test/v1", "model": "chat"}
    assert (run["spec"]["baseline"], run["spec"]["export"]) == ({"suite": "nightly"}, False)
    assert "evalplane.dev/suite" not in run["metadata"].get("labels", {})
    assert api.get("evalsuite", "nightly") == before


@pytest.mark.slow
def test_a_run_that_a_quota_refuses_is_reported_on_the_suite(api, operator):
    hard = {"count/evalruns.evalplane.dev": "0"}
    api.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": hard}})
    api.patch("resourcequota", "none", {"status": {"hard": hard, "used": hard}}, subresource="status")
    api.apply(evalsuite("release", TEMPLATE))
    operator.start()
    refused = showing(api, "RunRefused")
    assert readings(refused) == WORKING and "exceeded quota" in ready(refused)["message"]


def test_the_example_builds_and_the_api_server_checks_suites(api, tmp_path):
    built = list(yaml.safe_load_all(api.kubectl("kustomize", EXAMPLE / "evals/production").stdout))
    for each in built:
        each["metadata"].pop("namespace", None)
    api.apply(*(each for each in built if each["kind"] == "EvalSuite"))
    model = api.get("evalsuite", "release")["spec"]["template"]["model"]
    assert model == {"name": "chat", "source": "pvc://checkpoints/chat/4000", "revision": "step-4000"}
    assert "namespace: models" in api.kubectl("kustomize", EXAMPLE / "rollouts").stdout

    (tmp_path / "health").symlink_to(EXAMPLE / "argocd/health")
    (tmp_path / "argocd.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}")
    (tmp_path / "kustomization.yaml").write_text("{resources: [argocd.yaml], components: [health]}")
    settings = yaml.safe_load(api.kubectl("kustomize", tmp_path).stdout)
    script = (EXAMPLE / "argocd/health/health.lua").read_text()
    assert settings["metadata"]["name"] == "argocd-cm"
    assert settings["data"] == {
        f"resource.customizations.health.evalplane.dev_Eval{k}": script for k in ("Run", "Suite", "SLO")
    }

    listed = [{"name": "a", **ENDPOINT}]
    for suite, problem in (
        (evalsuite("bad", TEMPLATE, models=listed), "exactly one of template.model, models"),
        (evalsuite("bad", {"benchmarks": [{"name": "a"}]}, models=listed * 2), "Duplicate value"),
        (evalsuite("bad", TEMPLATE, timeZone="UTC"), "only with schedule"),
        (evalsuite("b" * 64, TEMPLATE), "metadata.name"),
    ):
        assert problem in api.apply(suite, check=False).stderr


def test_a_worse_model_fails_the_gate_and_a_revert_passes_from_the_cache_with_no_gpu_job(lab):
    cluster = lab.cluster
    lab.write("worse", weights="2")

    def commit(checkpoint, count, reason):
        template = lab.manifest(checkpoint, model={"revision": checkpoint}, gate=GATE, baseline={"lastPassed": True})
        cluster.apply(evalsuite("release", template["spec"]))
        assert readings(cluster.get("evalsuite", "release")) == WORKING
        condition = "Ready" if reason == "GatePassed" else "Stalled"
        cluster.kubectl("wait", "evalsuite/release", f"--for=condition={condition}", "--timeout=180s")
        suite = cluster.get("evalsuite", "release")
        assert (ready(suite)["reason"], len(names(cluster))) == (reason, count)
        return suite, cluster.get("evalrun", suite["status"]["runs"][0]["name"])

    suite, good = commit("good", 1, "GatePassed")
    assert readings(suite) == readings(good) == PASSED and "gpuSeconds" in good["status"]

    suite, worse = commit("worse", 2, "GateFailed")
    assert readings(suite) == readings(worse) == FAILED
    for subject in ("evalsuite/release", f"evalrun/{worse['metadata']['name']}"):
        described = cluster.kubectl("describe", subject).stdout.partition("\nStatus:")[2]
        assert REASON in described and worse["status"]["gate"]["rules"][0]["message"] in described

    suite, reverted = commit("good", 3, "GatePassed")
    assert readings(suite) == PASSED
    assert reverted["status"]["provenance"]["baseline"]["uid"] == good["metadata"]["uid"]
    assert reverted["status"]["results"][0]["cached"] == labs.SUMS
    assert set(lab.models["good"].answered.values()) == {1}
    made = {each["involvedObject"]["name"] for each in cluster.list("events") if each["reason"] == "SuccessfulCreate"}
    with_gpus = {name.split("-server-")[0] for name in made if "-server-" in name}
    assert with_gpus == {good["metadata"]["name"], worse["metadata"]["name"]}

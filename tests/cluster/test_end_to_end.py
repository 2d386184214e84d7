"""From `helm install` and `kubectl apply` to a score in Prometheus, and what a run says when something is missing."""

import base64
import json

import pytest

from evalplane.testing import ScriptedServer
from tests.support import needs
from tests.support.cluster.lab import SMALL, ended, gpus_of, jobs, ready, resource, secret
from tests.support.cluster.release import OPERATOR
from tests.support.cluster.waiting import wait_until
from tests.support.command import adds, primary
from tests.support.prometheus import prometheus

PROBLEMS = 4
CREDENTIAL = "plain-looking-credential-4711"
DUMP_STORE = "find /var/lib/evalplane/store -type f -exec zcat --force {} +"


@pytest.mark.slow
def test_smollm2_on_a_gpu_job_answers_gsm8k_and_prometheus_scrapes_the_score(
    llama_image, smollm2_gguf, image_values, release, cluster, evalplane, tmp_path
):
    problems = [json.loads(line) for line in needs.data("gsm8k/test.jsonl").read_text().splitlines()[:PROBLEMS]]
    cluster.volume("data", needs.data())
    cluster.volume("models", smollm2_gguf.parent)
    arguments = ["-m", "$(MODEL_PATH)", "--host", "$(HOST)", "--port", "$(PORT)", "--threads", "1"]
    manifest = resource(
        "EvalRun",
        "smol",
        model={
            "name": "smollm2",
            "source": "pvc://models/model.gguf",
            "server": {"image": llama_image, "args": arguments},
        },
        benchmarks=[{"name": "gsm8k", "limit": PROBLEMS, "numFewshot": 1}],
        generation={"maxTokens": 48},
    )

    with release.configured({"runs": {"dataMirror": {"claim": "data"}}}):
        cluster.apply(manifest)
        run = cluster.get("evalrun", "smol")
        [gpu_job] = wait_until(lambda: jobs(cluster, run, gpu=True), "the GPU Job")
        run = ended(cluster, "smol", timeout=300)
        assert run["status"]["phase"] == "Succeeded", run["status"]
        wait_until(lambda: not cluster.list("jobs,pods"), "the run's Jobs and pods to go")
        query = f'evalplane_score{{namespace="{cluster.namespace}"}}'
        with prometheus(cluster, release.metrics_address, tmp_path) as scraper:
            series = wait_until(lambda: scraper.query(query), "Prometheus to scrape the score", timeout=60)
        samples = evalplane.json("samples", "smol", "--cluster")
        assert release.refusals() == []

    status = run["status"]
    assert gpus_of(gpu_job) == 1 and status["gpuSeconds"] > 0
    assert gpu_job["spec"]["template"]["spec"]["containers"][0]["image"] == llama_image
    assert image_values["images"]["lm-eval"]["digest"] in str(status["provenance"]["images"])
    for sample, problem in zip(samples, problems, strict=True):
        assert sample["prompt"].endswith(f"Question: {problem['question']}\nAnswer:")
        assert sample["completionTokens"] >= 1
    # With one example, so small a model may end an answer at once.
    assert any(sample["completionTokens"] > 4 and any(map(str.isdigit, sample["answer"])) for sample in samples)
    assert primary(run)["value"] == sum(sample["scores"]["exact_match,strict-match"] for sample in samples) / PROBLEMS

    row = cluster.kubectl("get", "evalrun", "smol", "--no-headers").stdout
    assert row.split()[:4] == ["smol", "smollm2", "Succeeded", f"{PROBLEMS}/{PROBLEMS}"]
    assert f"{primary(run)['value']:.4g} (limit {PROBLEMS})" in row
    scraped = {each["metric"]["metric"]: float(each["value"][1]) for each in series}
    assert scraped == {metric["name"]: metric["value"] for metric in status["results"][0]["metrics"]}
    assert {(each["metric"]["model"], each["metric"]["benchmark"]) for each in series} == {("smollm2", "gsm8k")}


def endpoint_run(name, server, reference, **spec):
    endpoint = {"url": server.url, "model": "m", "credentialsRef": reference}
    return resource(
        "EvalRun", name, model={"endpoint": endpoint}, benchmarks=[{"name": "sums"}], pods={"runner": SMALL}, **spec
    )


@pytest.fixture
def endpoint(cluster):
    with ScriptedServer(adds, host=cluster.host_address, api_key=CREDENTIAL) as server:
        yield server


@pytest.mark.slow
def test_what_is_missing_is_named_at_once_and_waited_for_until_the_timeout(lab, endpoint):
    cluster = lab.cluster
    absent_image = f"{lab.manifest('any')['spec']['model']['server']['image'].partition('/')[0]}/absent:1"
    cluster.apply(
        endpoint_run("late-secret", endpoint, "secret:late/key"),
        lab.manifest("late-volume", model={"source": "pvc://late/late-volume"}),
        lab.manifest("late-gpu", pods={"runner": SMALL, "server": {"nodeSelector": {cluster.namespace: "yes"}}}),
        endpoint_run("no-secret", endpoint, "secret:never/key", waitTimeout="10s"),
        lab.manifest("no-image", server={"image": absent_image}),
        lab.manifest("no-gpu", model={"gpus": 64}, waitTimeout="10s"),
    )
    late = {
        "late-secret": ("SecretNotFound", "late"),
        "late-volume": ("VolumeNotReady", "late"),
        "late-gpu": ("Unschedulable", "selector"),
    }
    never = {
        "no-secret": ("SecretNotFound", "never"),
        "no-image": ("ImageNotPulled", "absent"),
        "no-gpu": ("Unschedulable", "nvidia.com/gpu"),
    }
    for name, (reason, word) in late.items():
        run = cluster.wait("evalrun", name, lambda run, reason=reason: ready(run)["reason"] == reason, timeout=60)
        assert word in ready(run)["message"] and run["status"]["phase"] != "Failed"

    [node] = (each["metadata"]["name"] for each in cluster.list("nodes"))
    cluster.apply(secret("late", key=CREDENTIAL))
    cluster.volume("late", lab.folder)
    cluster.kubectl("label", "node", node, f"{cluster.namespace}=yes")

    for name, (reason, word) in never.items():
        failure = ended(cluster, name)["status"]["failure"]
        assert failure["reason"] == reason and word in failure["message"], failure
        lab.wait_for_no_gpu(name)
    for name in late:
        assert primary(ended(cluster, name))["value"] == 0.75


def test_a_model_that_does_not_load_and_a_wrong_key_are_explained_and_no_credential_leaks(lab, release, endpoint):
    cluster = lab.cluster
    lab.write("broken", weights="the checkpoint is damaged")
    token = {"name": "HUB_TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "hub"}}}
    cluster.apply(
        secret("keys", right=CREDENTIAL, wrong=f"{CREDENTIAL}-revoked", hub="hf_" + "x" * 34),
        lab.manifest("broken", pods={"runner": SMALL, "server": {"env": [token]}}),
        endpoint_run("right-key", endpoint, "secret:keys/right"),
        endpoint_run("wrong-key", endpoint, "secret:keys/wrong"),
    )
    runs = {name: ended(cluster, name) for name in ("broken", "right-key", "wrong-key")}

    failure = runs["broken"]["status"]["failure"]
    assert failure["reason"] == "ModelLoadFailed" and "RuntimeError: the checkpoint is damaged" in failure["message"]
    assert runs["wrong-key"]["status"]["failure"]["reason"] == "Unauthorized"
    assert primary(runs["right-key"])["value"] == 0.75
    lab.wait_for_no_gpu("broken")
    logs = lab.evalplane("logs", "broken")
    assert "the checkpoint is damaged" in logs["server-0"]

    made = [value for each in cluster.list("secrets") for value in each["data"].values()]
    store = release.cluster.kubectl("exec", OPERATOR, "--", "sh", "-c", DUMP_STORE, errors="replace").stdout
    assert runs["right-key"]["metadata"]["uid"] in store
    places = {"operator": release.logs(), "objects": json.dumps(cluster.list("evalruns,events,jobs")), "store": store}
    for value in (base64.b64decode(each).decode() for each in made):
        assert not [place for place, text in places.items() if value in text], value

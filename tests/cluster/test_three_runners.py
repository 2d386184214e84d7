"""One run whose benchmarks need three different images, and one load of the model for all of them."""

import json

import pytest

from tests.support import needs
from tests.support.cluster import images
from tests.support.cluster.lab import SMALL, ended, resource
from tests.support.cluster.waiting import wait_until
from tests.support.command import primary

PROBLEMS = 2


def server_starts(cluster):
    events = (event for event in cluster.list("events") if event["reason"] == "Started")
    return sum(e["count"] for e in events if e["involvedObject"].get("fieldPath") == "spec.containers{server}")


@pytest.fixture
def evalscope_image():
    return images.publish_project(["evalscope"])["images"]


@pytest.mark.slow
def test_lm_eval_evalscope_and_rtl_share_one_load_of_smollm2(
    evalscope_image, llama_image, smollm2_gguf, image_values, release, cluster, evalplane
):
    cluster.volume("data", needs.data())
    cluster.volume("models", smollm2_gguf.parent)
    arguments = ["-m", "$(MODEL_PATH)", "--host", "$(HOST)", "--port", "$(PORT)", "--threads", "1"]
    one_subject = ["--dataset-args", json.dumps({"ceval": {"subset_list": ["computer_network"]}})]
    benchmarks = {"gsm8k": {}, "ceval": {"extraArgs": one_subject}, "verilogeval-v2": {}}
    manifest = resource(
        "EvalRun",
        "three",
        model={"source": "pvc://models/model.gguf", "server": {"image": llama_image, "args": arguments}},
        benchmarks=[{"name": name, "limit": PROBLEMS, "numFewshot": 0, **more} for name, more in benchmarks.items()],
        generation={"maxTokens": 12},
        pods={"runner": SMALL},
    )

    with release.configured({"images": evalscope_image, "runs": {"dataMirror": {"claim": "data"}}}):
        cluster.apply(manifest)
        run = ended(cluster, "three", timeout=400)
        assert run["status"]["phase"] == "Succeeded", run["status"]
        samples = {name: evalplane.json("samples", "three", "--benchmark", name, "--cluster") for name in benchmarks}

    assert wait_until(lambda: server_starts(cluster), "the server's start to be reported") == 1
    results = run["status"]["results"]
    assert [result["harness"].split()[0] for result in results] == ["lm-eval", "evalscope", "evalkit"]
    for image in "lm-eval", "evalscope", "evalkit":
        assert (image_values["images"] | evalscope_image)[image]["digest"] in str(run["status"]["provenance"]["images"])
    for index, name in enumerate(benchmarks):
        metric = primary(run, index)
        assert (results[index]["samples"], results[index]["errors"], results[index]["cached"]) == (PROBLEMS, 0, 0)
        assert all(sample["completionTokens"] > 0 for sample in samples[name])
        assert metric["value"] == sum(sample["scores"][metric["key"]] for sample in samples[name]) / PROBLEMS
    assert "计算机网络" in samples["ceval"][0]["prompt"][0]["content"]

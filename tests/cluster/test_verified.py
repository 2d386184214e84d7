"""examples/verified/deployment.yaml on real pods, with the attestation of a run that scored the same volume."""

import json
import shutil

import pytest

from tests.support import needs
from tests.support.cluster import images
from tests.support.cluster.client import has_condition
from tests.support.cluster.lab import ended, resource
from tests.support.cluster.waiting import wait_until
from tests.support.in_process import invoke
from tests.support.keys import make_keys

pytestmark = pytest.mark.slow


def overlay(folder, image):
    """The example with the tests' image. In vLLM's place, a shell prints the weights that its first argument names."""
    shutil.copy(needs.ROOT / "examples/verified/deployment.yaml", folder)
    name, _, digest = image.partition("@")
    replaced = "registry.example.com/team/evalplane/operator", "vllm/vllm-openai"
    command = ["sh", "-c", 'echo "serving $(cat "$0/weights")"; trap exit TERM; sleep inf & wait']
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0/command", "value": command}]
    settings = {
        "resources": ["deployment.yaml"],
        "images": [{"name": each, "newName": name, "digest": digest} for each in replaced],
        "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(settings))
    return folder


def test_the_example_serves_the_weights_that_passed_and_not_a_changed_file(lab, cluster, image_values, tmp_path):
    lab.write("chat", "4")
    cluster.volume("checkpoints", lab.folder)
    cluster.apply(resource("Benchmark", "whole", runner="sums", suites=["sums"]))
    model = {"source": "pvc://checkpoints/chat", "revision": invoke("digest", lab.folder / "chat").strip()}
    spec = {"checkpoint": "chat", "benchmarks": [{"name": "whole"}], "gate": {"required": [{"threshold": 0.7}]}}
    lab.start("release", model=model, **spec)
    assert ended(cluster, "release", timeout=300)["status"].get("verdict") == "Passed"

    key, public = make_keys(tmp_path, "gate")
    attestation = tmp_path / "attestation.json"
    invoke("sign", "release", "--cluster", "-n", cluster.namespace, "--key", key, "--file", attestation)
    cluster.kubectl("create", "configmap", "chat-gate", f"--from-file={public}", f"--from-file={attestation}")
    cluster.kubectl("apply", "--kustomize", overlay(tmp_path, images.reference(image_values, "operator")))
    cluster.wait("deployment", "chat", lambda each: has_condition(each, "Available"), timeout=300)
    assert "/weights/chat passed the gate of release." in cluster.logs("deployment/chat", "--container=verify")
    wait_until(lambda: "serving 4" in cluster.logs("deployment/chat", "--container=vllm"), "the server's log")

    lab.write("chat", "2")
    lab.start("changed", model=model, cache=False, **spec)
    cluster.kubectl("delete", "pods", "--selector=app=chat")
    [name] = (pod["metadata"]["name"] for pod in wait_until(lambda: cluster.list("pods", "app=chat"), "the next pod"))
    pod = cluster.wait("pod", name, lambda pod: pod["status"]["initContainerStatuses"][0]["lastState"]["terminated"])
    refusal = pod["status"]["initContainerStatuses"][0]["lastState"]["terminated"]
    assert refusal["exitCode"] == 1
    assert "is not what release scored: a file was changed" in refusal["message"]
    assert pod["status"]["containerStatuses"][0]["state"] == {"waiting": {"reason": "PodInitializing"}}

    # Nor can the changed file earn a new pass under the old digest.
    assert ended(cluster, "changed", timeout=300)["status"]["failure"]["reason"] == "WeightsChanged"

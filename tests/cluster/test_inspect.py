"""The Inspect image, in a restricted namespace."""

import json

import pytest

from evalplane.api.packs import load_pack
from evalplane.authoring.new import new_pack
from evalplane.testing import ScriptedServer
from tests.support.cluster import images
from tests.support.cluster.lab import SMALL, ended, resource
from tests.support.judging import result, values


def multiplies(prompt, body):
    if body["messages"][-1]["role"] == "tool":
        return body["messages"][-1]["content"]
    function = {"name": "bash", "arguments": json.dumps({"command": "python3 -c 'print(1234 * 5678)'"})}
    return {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}


def asks_once(prompt, body):
    return "###STOP###" if "No signal." in str(body["messages"]) else "No signal."


@pytest.fixture
def inspect_image():
    return images.publish_project(["inspect"])


@pytest.mark.slow
def test_a_task_runs_its_commands_from_the_image_unless_code_is_forbidden(inspect_image, release, cluster, tmp_path):
    new_pack("shell", "inspect", tmp_path / "shell")
    cluster.apply(load_pack(tmp_path / "shell").as_written())
    host = cluster.host_address
    with ScriptedServer(multiplies, host=host) as server, ScriptedServer(asks_once, host=host) as user:
        usual = {"model": {"endpoint": {"url": server.url, "model": "m"}}, "pods": {"runner": SMALL}}
        with release.configured(inspect_image | {"runs": {"allowCode": False}}):
            cluster.apply(resource("EvalRun", "refused", benchmarks=[{"name": "shell"}], **usual))
            refused = ended(cluster, "refused")
        with release.configured(inspect_image):
            both = [{"name": "shell"}, {"name": "telecom", "task": "inspect:tau2_telecom", "limit": 1}]
            judge = {"endpoint": user.url, "model": "customer"}
            cluster.apply(resource("EvalRun", "allowed", benchmarks=both, judge=judge, **usual))
            run = ended(cluster, "allowed", timeout=300)

    assert refused["status"]["failure"]["reason"] == "NotAllowed"
    assert run["status"]["phase"] == "Succeeded", run["status"]
    assert (values(run), values(run, 1)) == ({"accuracy": 0.5}, {"accuracy": 0})
    assert not result(run).get("unsandboxed") and result(run, 1)["judge"]["calls"] == 2
    assert inspect_image["images"]["inspect"]["digest"] in str(run["status"]["provenance"]["images"])

"""What resources and commands say where no operator takes them up."""

import pytest

from evalplane.api.errors import InputError
from evalplane.kube.client import KubeClient
from evalplane.sdk.cluster import following, operator_check, saved_resources
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.sdk.cluster.store import RemoteStore
from tests.cluster.test_backup import serve
from tests.cluster.test_command_line import token_of
from tests.cluster.test_namespaces import eventually
from tests.support.cluster.gitops import evalsuite, readings
from tests.support.cluster.operator import evalrun, ready
from tests.support.in_process import invoke
from tests.support.slos import evalslo

pytestmark = pytest.mark.slow

RESOURCES = evalrun("run"), evalsuite("suite", evalrun()["spec"]), evalslo("slo")


def each_of(view):
    return [view.get(each["kind"].lower(), each["metadata"]["name"]) for each in RESOURCES]


def test_each_kind_says_so_until_an_operator_takes_it_up(api, operator):
    api.apply(*RESOURCES)
    assert api.kubectl("get", "evalplane").stdout.count("WaitingForOperator") == 3
    for each in each_of(api):
        assert readings(each) == ("InProgress", "Progressing") and "evalplane doctor" in ready(each)["message"]
    api.kubectl("annotate", "evalrun", "run", "edited=yes")  # This stores the default.

    operator.start()
    eventually(lambda: all(each["status"]["observedGeneration"] == 1 for each in each_of(api)))
    for each in each_of(api):
        assert ready(each)["reason"] != "WaitingForOperator"
        assert ready(each)["lastTransitionTime"] >= each["metadata"]["creationTimestamp"]

    operator.runner("run").finish(2 / 3)
    message = ready(operator.wait("run", "Succeeded"))["message"]
    eventually(lambda: any(each["message"] == message for each in api.list("events")))
    described = api.kubectl("describe", "evalrun", "run").stdout
    assert "Scores: gsm8k 0.6667." in described.partition("Events:")[2]


def test_a_suite_that_was_never_taken_up_is_restored_as_such(api):
    api.apply(RESOURCES[1])
    client = KubeClient()
    saved = saved_resources.save(client, api.namespace)
    api.delete("evalsuite", "suite")
    assert saved_resources.restore(client, RemoteStore(client), api.namespace, saved) == 1
    assert api.get("evalsuite", "suite")["status"] == saved[0]["status"]


def test_commands_name_the_cause_and_the_operator_writes_nothing_there(api, operator, evalplane, monkeypatch, caplog):
    serve(operator, evalplane)
    monkeypatch.setenv("EVALPLANE_OPERATOR", evalplane.env["EVALPLANE_OPERATOR"])
    for module in operator_check, following:
        monkeypatch.setattr(module, "OPERATOR_SECONDS", 1)
    with api.new_namespace() as other:
        other.apply(*RESOURCES)
        where = "--cluster", "-n", other.namespace
        run = "run", "gsm8k", "-m", "org/model", "--name", "demo", *where
        administrator = token_of(api, "administrator", "cluster-admin")
        other.kubectl(
            "create",
            "rolebinding",
            "all",
            "--clusterrole=cluster-admin",
            f"--serviceaccount={api.namespace}:administrator",
        )
        for token in administrator, token_of(other, "user", "cluster-admin"):
            monkeypatch.setenv("EVALPLANE_TOKEN", token)
            for command in run, ("wait", "suite", *where):
                with pytest.raises(InputError, match=f"does not handle the namespace {other.namespace}. Add it to"):
                    invoke(*command)
        assert {ready(each)["reason"] for each in each_of(other)} == {"WaitingForOperator"}

        operator.stop()
        monkeypatch.setattr(operator_check, "OPERATOR_SECONDS", 0)
        check, waiting = operator_check.OperatorCheck(KubeClient()), ClusterBackend(other.namespace).get("run")
        caplog.clear()
        check.see(waiting)
        assert "is away" in caplog.text and f"evalplane doctor -n {other.namespace}" in caplog.text

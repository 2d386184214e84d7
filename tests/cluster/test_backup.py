"""Backup, restore, a store that is full or lost, and `doctor`, with an operator process beside a real API server.

test_shared_install.py restores an install in pods, on S3.
"""

import shutil
import subprocess
from contextlib import suppress

import pytest

from evalplane.api.base import API_VERSION, BUILT_IN_LABEL
from evalplane.planning.store_api import PREFIX, TOKEN_HEADER
from tests.cluster.test_command_line import as_user, one_error, token_of
from tests.cluster.test_namespaces import eventually, finish, labelled, operator_of, reader_role, remove
from tests.cluster.test_namespaces import team as team
from tests.support import needs
from tests.support.cluster.operator import evalrun, ready
from tests.support.polling import HTTP
from tests.support.slos import ended, evalslo

SUITE = {
    "apiVersion": API_VERSION,
    "kind": "EvalSuite",
    "metadata": {"name": "nightly"},
    "spec": {"template": evalrun(baseline={"suite": "nightly"})["spec"]},
}
ANSWERS = {"answers": {"a" * 32: {"text": "18"}}}


def serve(operator, evalplane, **settings):
    operator.start_in_pod(**settings)
    eventually(lambda: operator.collector_port in operator.served_ports())
    evalplane.env["EVALPLANE_OPERATOR"] = f"{operator.home.namespace}/evalplane"


def findings(evalplane, *arguments, status=0):
    found = evalplane.json("doctor", *arguments, status=status)
    return {(each["check"], each["state"]): f"{each['message']} {each.get('fix', '')}" for each in found}


def suite_run(view, count):
    suite = view.wait("evalsuite", "nightly", lambda each: each["status"]["runCount"] == count, timeout=30)
    return view.wait("evalrun", suite["status"]["runs"][0]["name"])["metadata"]["name"]


@pytest.mark.slow
def test_a_restore_into_a_folder_can_be_repeated_and_names_what_it_lacks(api, team, tmp_path, evalplane):
    labels, values = labelled()
    view, backup = team("a", **labels), tmp_path / "backup"
    where = "--cluster", "-n", view.namespace

    def budget():
        status = view.wait("evalslo", "maths", lambda slo: slo["status"]["total"] == 3, timeout=30)["status"]
        return {field: value for field, value in status.items() if field != "conditions"}

    def history():
        runs = [run for run in evalplane.json("ls", *where) if run["metadata"]["name"] != "unfinished"]
        named = {run["metadata"]["name"]: run for run in runs}
        assert len(named) == len(runs)
        return named

    with operator_of(api, tmp_path, **values) as operator:
        serve(operator, evalplane)
        view.apply(evalslo(), SUITE)
        operator.seeing(view).runner(nightly := suite_run(view, 1)).finish(0.9)
        view.wait("evalsuite", "nightly", lambda suite: ready(suite)["status"] == "True")
        first, _ = finish(operator, view, "first", 0.9), finish(operator, view, "deleted", 0.5)
        view.delete("evalrun", "deleted")
        view.apply(evalrun("unfinished"))
        operator.seeing(view).runner("unfinished")
        unlabelled = {"metadata": {"labels": {BUILT_IN_LABEL: None}}}
        api.patch("benchmark", "math", unlabelled | {"spec": {"limit": 7}})
        before = history(), budget(), sorted(operator.samples("evalplane_score"), key=str)
        assert evalplane.json("backup", backup)["resources"] == 6
        assert "is not empty" in one_error(evalplane("backup", backup, status=2))

        operator.stop()
        remove(view)
        api.delete("secret", "evalplane-key"), api.delete("benchmark", "math")
        shutil.rmtree(operator.store.location)
        serve(operator, evalplane)
        assert "is not restored" in evalplane("restore", backup, status=2).stderr
        assert "no such namespace" in findings(evalplane, "-n", view.namespace, status=3)["namespace", "failed"]
        view = team("a")
        fix = f"kubectl label namespace {view.namespace} evals={labels['evals']}"
        assert fix in findings(evalplane, "-n", view.namespace, status=3)["namespace", "failed"]
        api.kubectl(*fix.split()[1:])
        assert "namespaces adopt" in findings(evalplane, "-n", view.namespace)["history", "warning"]
        assert evalplane.json("restore", backup)["resources"] == 5
        assert api.get("benchmark", "math")["spec"]["limit"] == 7
        assert evalplane.json("restore", backup, "--no-store")["resources"] == 0
        assert "has runs that the backup lacks" in one_error(evalplane("restore", backup, status=2))
        view.apply(evalrun("first"), SUITE)  # as a GitOps tool would
        assert budget() == before[1]

        operator.kill()
        serve(operator, evalplane)
        operator.seeing(view).runner("unfinished")
        eventually(lambda: len(operator.samples("evalplane_score")) == len(before[2]))
        assert (history(), budget(), sorted(operator.samples("evalplane_score"), key=str)) == before
        assert [job["metadata"]["labels"]["evalplane.dev/run"] for job in view.list("jobs")] == ["unfinished"]
        assert {run["metadata"]["name"] for run in view.list("evalruns")} == {"first", nightly, "unfinished"}
        assert ready(suite := view.get("evalsuite", "nightly"))["status"] == "True"
        assert view.get("evalrun", nightly)["metadata"]["ownerReferences"][0]["uid"] == suite["metadata"]["uid"]
        assert view.get("evalrun", "first")["metadata"]["uid"] != first.uid
        assert evalplane.json("get", "first", *where) == before[0]["first"]

        view.apply(evalrun("later", baseline={"run": "first"}))
        view.patch("evalsuite", "nightly", {"metadata": {"annotations": {"evalplane.dev/run-now": "again"}}})
        for name, baseline in ("later", "first"), (suite_run(view, 2), nightly):
            found = operator.seeing(view).wait(name, "Starting")["status"]["provenance"]["baseline"]
            assert found == {"name": baseline, "uid": before[0][baseline]["metadata"]["uid"]}

        token = {TOKEN_HEADER: token_of(view, "member", reader_role(view))}
        for route in "objects", "report":
            url = f"http://127.0.0.1:{operator.reading_port}{PREFIX}/{view.namespace}/{route}"
            assert HTTP.get(url, headers=token).status_code == 403


@pytest.mark.slow
def test_a_store_that_lacks_a_run_says_so_and_one_under_way_asks_again(api, operator, evalplane):
    serve(operator, evalplane)
    finish(operator, api, "old")
    api.apply(evalrun())
    runner, [job] = operator.runner(), eventually(operator.jobs)
    runner.report("Asking")
    operator.stop()
    shutil.rmtree(operator.store.location)
    serve(operator, evalplane)

    eventually(lambda: [each for each in operator.jobs() if each["metadata"]["uid"] != job["metadata"]["uid"]])
    operator.runner().finish()
    operator.wait("run", "Succeeded")
    for verb in "samples", "logs":
        assert "The store lacks the run old" in one_error(evalplane(verb, "old", "--cluster", status=2))
    api.apply(evalrun("compared", baseline={"run": "old"}), evalrun("again", model={"run": "old"}))
    for name in "compared", "again":
        assert "The store lacks the run old" in ready(operator.wait(name, "RunNotFound"))["message"]
    assert "lacks 1 of the EvalRuns" in findings(evalplane)["history", "warning"]


@pytest.fixture
def small_store(tmp_path):
    (folder := tmp_path / "store").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], check=False).returncode:
        needs.missing("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
def test_a_full_store_shows_at_once_and_can_be_pruned(api, small_store, operator, evalplane):
    for _ in range(10):
        operator.store.record(old := ended(ago=3600, namespace=api.namespace))
        operator.store.objects.put(f"runs/{api.namespace}/{old.metadata.uid}/logs/runner.log", bytes(50_000))
    serve(operator, evalplane)
    api.apply(evalrun())
    (runner := operator.runner()).report("Asking")
    operator.wait("run", "Asking")
    assert "takes writes" in findings(evalplane)["store", "ok"]
    with suppress(OSError), (small_store / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))

    assert runner.send("POST", "/answers", ANSWERS).status_code == 503
    runner.call("POST", "/answers/lookup", {"keys": []}).raise_for_status()
    assert "No space left" in ready(operator.wait("run", "StoreFailed"))["message"]
    assert "evalplane prune" in findings(evalplane, status=3)["store", "failed"]
    gauges = "writable", "free_bytes", "capacity_bytes"
    assert [operator.samples(f"evalplane_store_{name}")[0][1] for name in gauges] == [0, 0, 2 * 2**20]
    errors = {labels["operation"]: count for labels, count in operator.samples("evalplane_store_errors_total")}
    assert errors["write"] >= 2 and errors["read"] == 0

    assert len(evalplane.json("prune", "--cluster", "--older-than", "30m")) == 10
    runner.call("POST", "/answers", ANSWERS).raise_for_status()
    runner.report("Asking")
    operator.wait("run", "Asking")
    runner.finish()
    operator.wait("run", "Succeeded")


@pytest.mark.slow
def test_doctor_says_what_to_fix(api, operator, evalplane):
    assert "EVALPLANE_OPERATOR" in findings(evalplane, status=3)["operator", "failed"]
    evalplane.env["EVALPLANE_OPERATOR"] = f"{api.namespace}/evalplane"
    assert "Install the chart" in one_error(evalplane("namespaces", "ls", status=2))
    serve(operator, evalplane, dataMirror={"claim": "data"})
    found = findings(evalplane, status=3)
    assert [check for check, state in found if state == "failed"] == ["prerequisites"]
    assert "lacks the PersistentVolumeClaim data" in found["prerequisites", "failed"]
    assert "runs.gpuResource" in found["gpus", "warning"] and "store.retention" in found["store", "warning"]
    spec = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}}
    api.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
    assert f"The operator handles {api.namespace}" in evalplane("doctor").stdout
    assert "watchNamespaces" in findings(evalplane, "-n", "default", status=3)["namespace", "failed"]

    operator.stop()
    waiting = {"reason": "ImagePullBackOff", "message": "no such image"}
    container = {"name": "operator", "image": "none", "imageID": "", "ready": False, "restartCount": 0}
    status = {"conditions": [{"type": "Ready", "status": "False"}]}
    status["containerStatuses"] = [container | {"state": {"waiting": waiting}}]
    api.patch("pod", "operator", {"status": status}, subresource="status")
    found = findings(evalplane, status=3)
    assert "ImagePullBackOff: no such image" in found["pods", "failed"] and "is away" in found["operator", "failed"]

    as_user(api, evalplane, {"token": token_of(api, "nobody")})
    found = findings(evalplane)
    assert ("store", "skipped") in found and "may not start runs" in found["rights", "warning"]

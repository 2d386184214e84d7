"""`evalplane --cluster`. Tests with `api` have no operator, so their runs stay as they were made."""

import json
import signal
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from evalplane import Client
from evalplane import run as evaluate
from tests.support import needs
from tests.support.cluster import images
from tests.support.cluster.lab import HALF, SMALL, SUMS, resource, secret
from tests.support.cluster.release import NAME
from tests.support.cluster.waiting import wait_until
from tests.support.command import primary
from tests.support.in_process import invoke
from tests.support.python_example import GATE, check_example
from tests.support.slos import evalslo

RUN = ("run", "--cluster", "-m", "org/model", "--name", "demo")
IN_A_POD = """
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  serviceAccountName: viewer
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: reader
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
"""


def as_user(cluster, evalplane, user, server=None):
    """Have the command use a kubeconfig with other credentials."""
    config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    config["users"][0]["user"] = user
    config["clusters"][0]["cluster"] |= {"server": server} if server else {}
    (path := evalplane.folder / "kubeconfig").write_text(json.dumps(config))
    evalplane.env["KUBECONFIG"] = str(path)


def token_of(cluster, account, role=None):
    cluster.kubectl("create", "serviceaccount", account)
    if role:
        subject = f"--serviceaccount={cluster.namespace}:{account}"
        cluster.kubectl("create", "rolebinding", account, f"--clusterrole={role}", subject)
    return cluster.kubectl("create", "token", account).stdout.strip()


def certificate(cluster, folder, subject):
    if not hasattr(cluster, "folder"):
        pytest.skip("only the tests' own cluster has a certificate authority at hand")
    authority = ("-CA", cluster.folder / "tls.crt", "-CAkey", cluster.folder / "tls.key")
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "user.key", "-out", "user.crt"]
    cluster.run(needs.tool("openssl"), *request, "-subj", subject, *authority, cwd=folder)
    return {"client-certificate": "user.crt", "client-key": "user.key"}


def plugin(code):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", code]}}


def one_error(done):
    [line] = done.stderr.strip().splitlines()
    assert line.startswith("error: ")
    return line


@pytest.mark.slow
def test_a_pack_is_named_after_the_clusters_user_unless_it_is_there_under_the_login(api, evalplane, monkeypatch):
    def publish(*flags):
        return invoke("bench", "publish", pack, "--cluster", "-n", api.namespace, *flags).strip()

    def titles():
        return {each["metadata"]["name"]: each["spec"]["title"] for each in api.list("benchmarks")}

    pack = evalplane.pack(runner="external", title="First")
    api.kubectl("create", "role", "packs", "--verb=*", "--resource=benchmarks.evalplane.dev")
    api.kubectl("create", "rolebinding", "packs", "--role=packs", "--user=oidc:Ada@example.test")
    as_user(api, evalplane, certificate(api, evalplane.folder, "/CN=oidc:Ada@example.test"))
    monkeypatch.setenv("KUBECONFIG", evalplane.env["KUBECONFIG"])
    monkeypatch.setenv("LOGNAME", "root")
    assert publish() == "ada.sums"
    assert publish("--manifest", evalplane.folder / "for-git.yaml") == "root.sums"
    assert publish("--owner", "root") == "root.sums"  # As 0.2.0 named it.

    (file := pack / "benchmark.yaml").write_text(file.read_text().replace("First", "Second"))
    assert publish() == "root.sums"
    assert titles() == {"ada.sums": "First", "root.sums": "Second"}


def test_a_context_that_cannot_be_used_gives_one_clear_error(api, evalplane):
    for user, server, status, words in [
        ({}, "https://127.0.0.1:1", 3, "Cannot reach the cluster at https://127.0.0.1:1"),
        ({"token": "expired-token"}, None, 2, "does not accept your credentials"),
        ({"token": token_of(api, "nobody")}, None, 2, 'cannot list resource "evalruns"'),
        (plugin("raise SystemExit('please log in')"), None, 2, "please log in"),
    ]:
        as_user(api, evalplane, user, server)
        assert words in one_error(evalplane("ls", "--cluster", status=status))
    Path(evalplane.env["KUBECONFIG"]).write_text("users: [{token: a-credential")
    assert one_error(evalplane("ls", "--cluster", status=2)).endswith("Check it with `kubectl config view`.")
    Path(evalplane.env["KUBECONFIG"]).unlink()
    assert "there is no kubeconfig" in one_error(evalplane("ls", "--cluster", status=2))


def test_a_credential_plugin_is_run_again_once_its_token_is_refused(api, evalplane):
    api.apply(resource("EvalRun", "demo", model={"source": "hf://org/model"}, benchmarks=[{"name": "gsm8k"}]))
    token = yaml.safe_load(Path(api.kubeconfig).read_text())["users"][0]["user"]["token"]
    code = f"""
import json, pathlib
mark = pathlib.Path("ran")
status = {{"token": {token!r} if mark.exists() else "expired-token"}}
mark.touch()
print(json.dumps({{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}}))
"""
    as_user(api, evalplane, plugin(code))
    assert evalplane.json("get", "demo", "--cluster")["metadata"]["namespace"] == api.namespace


@pytest.mark.slow
def test_bad_input_and_a_dry_run_leave_nothing_on_the_cluster(api, evalplane):
    api.apply(resource("Benchmark", "support-tickets", runner="lm-eval", suites=["tickets"]))
    (large := evalplane.folder / "large.jsonl").write_bytes(b"\n" * (2**20 + 1))
    (keys := evalplane.folder / "keys.json").write_text(json.dumps(secret("keys", key="value")))

    assert "Did you mean 'support-tickets'?" in one_error(evalplane(*RUN, "suport-tickets", status=2))
    assert "up to 1 MiB" in one_error(evalplane(*RUN, "gsm8k", "--recorded", large, status=2))
    assert 'namespaces "absent" not found' in one_error(evalplane(*RUN, "gsm8k", "-n", "absent", status=2))
    bad_label = ("--set", "metadata.labels.team=not a label")
    assert "metadata.labels: Invalid value" in one_error(evalplane(*RUN, "gsm8k", *bad_label, "--dry-run", status=2))
    shown = evalplane(*RUN, "gsm8k", evalplane.pack(), "-f", keys, "--dry-run").stdout

    assert "demo would evaluate org/model" in shown and "sums" in shown
    assert [each["metadata"]["name"] for each in api.list("evalruns,benchmarks,secrets")] == ["support-tickets"]


def test_a_run_that_something_else_made_is_neither_changed_nor_replaced(api, evalplane):
    api.apply(resource("EvalRun", "demo", model={"source": "hf://org/model"}, benchmarks=[{"name": "gsm8k"}]))
    assert "differs from this one in spec.benchmarks" in one_error(evalplane(*RUN, "mmlu", status=2))
    api.patch("evalrun", "demo", {"status": {"phase": "Succeeded"}}, "status")
    assert "this command did not make it" in one_error(evalplane(*RUN, "gsm8k", status=2))


def test_following_outlasts_the_api_server_and_ends_when_the_run_is_deleted(api, evalplane):
    with evalplane.start(*RUN, "gsm8k") as command:
        try:
            api.wait("evalrun", "demo")
            api.restart_api_server()
            api.delete("evalrun", "demo")
            _, said = command.communicate(timeout=60)
        finally:
            command.kill()
    assert command.returncode == 3 and "demo was deleted before it finished" in said


@pytest.mark.slow
def test_a_signal_suspends_a_run_and_the_same_command_resumes_it(lab, evalplane):
    (file := evalplane.folder / "run.json").write_text(json.dumps(lab.manifest("demo")))
    lab.models["demo"].answers_below = HALF
    with evalplane.start("run", "--cluster", "-f", file) as command:
        try:
            first = lab.halfway("demo")
            assert "The checkpoint is loaded." in evalplane.json("logs", "demo", "--cluster")["server-0"]
            command.send_signal(signal.SIGTERM)
            _, said = command.communicate(timeout=60)
        finally:
            command.kill()
    assert command.returncode == 130 and f"{HALF}/{SUMS}" in said and "--name demo" in said
    assert lab.cluster.get("evalrun", "demo")["spec"]["suspend"]
    lab.wait_for_no_gpu("demo")

    lab.release("demo")
    run = evalplane.json("run", "--cluster", "-f", file)
    assert run["metadata"]["uid"] == first["metadata"]["uid"]
    assert (primary(run)["value"], run["status"]["results"][0]["cached"]) == (0.75, HALF)
    lab.cluster.delete("evalrun", "demo")
    wait_until(lambda: not lab.cluster.list("pods"), "the run's pods to go")
    assert "The checkpoint is loaded." in evalplane.json("logs", "demo", "--cluster")["server-0"]


def run_recorded(evalplane, answers):
    rows = (json.dumps({"id": f"sums/{n}", "answer": answer}) for n, answer in enumerate(answers))
    (file := evalplane.folder / "my answers.jsonl").write_text("\n".join(rows))
    small = f"pods.runner={json.dumps(SMALL)}"
    pack = evalplane.pack(limit=len(answers))
    return evalplane.json("run", "--cluster", pack, "--recorded", file, "--name", "demo", "--set", small)


def test_a_pack_and_a_file_from_this_machine_are_run_and_their_history_stays_until_pruned(release, cluster, evalplane):
    key = ("--set", "model.credentialsRef=env:HF_TOKEN")
    assert "env: is for a laptop" in evalplane(*RUN, "gsm8k", *key, "--dry-run", status=2).stderr
    first = run_recorded(evalplane, ["0", "wrong\u2028twice"])
    second = run_recorded(evalplane, ["0", "2", "4", "7"])
    assert [(primary(run)["value"], run["status"]["model"]) for run in (first, second)] == [
        (0.5, "my answers"),
        (0.75, "my answers"),
    ]
    cluster.delete("evalrun", "demo")
    wait_until(lambda: len(cluster.list("configmaps")) == 1, "only kube-root-ca.crt to be left")

    assert [run["status"]["results"] for run in evalplane.json("ls", "--cluster")] == [
        run["status"]["results"] for run in (first, second)
    ]
    [missed] = evalplane.json("samples", first["metadata"]["uid"], "--cluster", "--failed")
    assert missed["answer"] == "wrong\u2028twice"
    assert "Did you mean 'demo'?" in one_error(evalplane("get", "demi", "--cluster", status=2))
    (slo := evalplane.folder / "slo.yaml").write_text(
        json.dumps(evalslo(selector={"benchmark": "sums"}, events="samples"))
    )
    status = evalplane.json("slo", "--cluster", "-f", slo)["status"]
    assert (status["good"], status["total"]) == (4, 6)
    assert len(evalplane.json("prune", "--cluster", "--older-than", "1s")) == 2
    assert evalplane.json("ls", "--cluster") == []


def test_the_python_example_runs_on_a_cluster(release, cluster, evalplane):
    pack, gate = evalplane.pack(limit=4), evalplane.folder / "gate.yaml"
    gate.write_text(GATE)
    good, bad = evalplane.folder / "good.jsonl", evalplane.folder / "bad.jsonl"
    for file, answers in ((good, ["0", "2", "4", "6"]), (bad, ["1"] * 4)):
        file.write_text("\n".join(json.dumps({"id": f"sums/{n}", "answer": each}) for n, each in enumerate(answers)))
    where = {"cluster": True, "namespace": cluster.namespace}
    spec = {"model": {"recorded": {"path": str(good)}}, "benchmarks": [{"name": "sums"}], "pods": {"runner": SMALL}}

    client = Client(**where)
    assert client.submit([resource("EvalRun", "old", **spec), pack]).wait(300).exit_status == 0
    result = evaluate([pack], recorded=bad, name="new", baseline="old", gate=gate, set={"pods.runner": SMALL}, **where)
    check_example(result, client, 4)


def test_only_those_who_may_get_a_namespaces_runs_read_its_samples(release, image_values, cluster, evalplane):
    uid = run_recorded(evalplane, ["0", "2"])["metadata"]["uid"]
    viewer = token_of(cluster, "viewer", "view")
    command = ["evalplane", "samples", "demo", "--cluster", "-o", "json"]
    pod = yaml.safe_load(IN_A_POD)
    pod["spec"]["containers"][0] |= {"image": images.reference(image_values, "operator"), "command": command}
    cluster.apply(pod)

    as_user(cluster, evalplane, {"token": viewer})
    assert len(evalplane.json("samples", "demo", "--cluster")) == 2
    assert "permission to delete evalruns" in one_error(evalplane("prune", "--cluster", "--older-than=1s", status=2))
    as_user(cluster, evalplane, certificate(cluster, evalplane.folder, "/O=system:masters/CN=admin"))
    assert len(evalplane.json("samples", "demo", "--cluster")) == 2
    cluster.wait("pod", "reader", lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"))
    assert len(json.loads(cluster.logs("reader"))) == 2

    store = f"http://{release.cluster.get('service', NAME)['spec']['clusterIP']}:8081/v1/namespaces"
    route = f"{store}/{cluster.namespace}/runs/{uid}/benchmarks/sums/samples"
    with cluster.new_namespace() as other:
        tokens = {200: viewer, 401: "no-such-token", 403: token_of(other, "neighbour", "admin")}
        for status, token in tokens.items():
            assert httpx.get(route, headers={"X-Evalplane-Token": token}, trust_env=False).status_code == status
    assert httpx.get(route, trust_env=False).status_code == 401

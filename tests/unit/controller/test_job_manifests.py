"""The objects that the operator makes, and the plans that it refuses to make them for."""

import json
import re

import pytest

from evalplane.api.errors import InputError
from evalplane.api.status import ModelIdentity
from evalplane.controller.names import Role
from evalplane.controller.runs.checks import check
from evalplane.controller.runs.job_builder import JobBuilder, JobRequest
from evalplane.serving import launch
from tests.support.builders import a_plan, a_run
from tests.support.decisions import settings

TOKEN, SERVER_KEY = "the-run-token", "the-server-key"
APPARMOR = "container.apparmor.security.beta.kubernetes.io/server"
HUB = {"source": "hf://org/model", "credentialsRef": "secret:hub/token"}


def manifests(run=None, benchmark=None, ca_bundle=None, **fields):
    return JobBuilder(a_plan(run, **benchmark or {}), settings(**fields), TOKEN, SERVER_KEY, ca_bundle)


def jobs(made, replicas=("0",), serial=0):
    identity = ModelIdentity(scope="s", weights="commit")
    orders = JobRequest(Role.RUNNER, (made.plan.benchmarks[0].name,), serial), JobRequest(Role.SERVER, replicas, serial)
    return [made.job(order, identity) for order in orders]


def pods(made):
    return [job["spec"]["template"]["spec"] for job in jobs(made)]


def containers(made):
    runner, server = pods(made)
    return [*runner["containers"], *server["initContainers"], *server["containers"]]


def env(container):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in container["env"]}


def mounted(pod, path):
    mount = next(each for each in pod["containers"][0]["volumeMounts"] if each["mountPath"] == path)
    return mount, next(volume for volume in pod["volumes"] if volume["name"] == mount["name"])


def test_names_are_dns_labels_that_follow_the_uid_and_the_serial():
    def names(uid="u1", serial=0):
        run = a_run("a." * 100 + "z", uid, benchmarks=["b-" * 100 + "z"])
        return [job["metadata"]["name"] for job in jobs(manifests(run), serial=serial)]

    assert names() == names()
    assert len({*names(), *names("u2"), *names(serial=1)}) == 6
    assert all(re.fullmatch("[a-z0-9][-a-z0-9]{0,62}", f"{name}-255") for name in names())


def test_only_the_gpu_job_has_gpus_the_queue_and_a_backstop():
    run = a_run(model=HUB | {"gpus": 2}, queue="mine", deadline="2h")
    runner, server = jobs(manifests(run, default_queue="shared", gpu_resource="amd.com/gpu"), ("0", "1", "2"))
    assert "amd.com/gpu" not in json.dumps(runner) and "kueue" not in json.dumps(runner)
    assert server["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "mine"
    wanted = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "activeDeadlineSeconds": 7200}
    assert wanted.items() <= server["spec"].items() and "suspend" not in server["spec"]
    pod = server["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"] == {"requests": {"amd.com/gpu": 2}, "limits": {"amd.com/gpu": 2}}
    assert mounted(pod, "/dev/shm")[1]["emptyDir"] == {"medium": "Memory", "sizeLimit": "4Gi"}


def test_credentials_reach_only_the_containers_that_need_them_and_only_by_reference():
    made = manifests(a_run(model=HUB))
    assert not re.search(f"{TOKEN}|{SERVER_KEY}", json.dumps(jobs(made)))
    assert made.secret()["stringData"] == {"token": TOKEN, "server-key": SERVER_KEY}
    keys = [{v["secretKeyRef"]["key"] for v in env(c).values() if "secretKeyRef" in v} for c in containers(made)]
    assert keys[0] == {"token", "server-key"} and keys[1] == {"token"}
    server = env(containers(made)[2])
    assert "EVALPLANE_RUN_TOKEN" not in server and server["HF_TOKEN"] == {
        "secretKeyRef": {"name": "hub", "key": "token"}
    }
    assert [pod["automountServiceAccountToken"] for pod in pods(made)] == [False, False]


def test_a_whole_secret_for_s3_goes_to_the_server_and_not_to_the_harness():
    made = manifests(a_run(model={"source": "s3://bucket/model", "credentialsRef": "secret:aws"}))
    assert [c.get("envFrom") for c in containers(made)] == [None, *[[{"secretRef": {"name": "aws"}}]] * 2]


def test_what_only_the_server_reads_is_waited_for_without_a_gpu():
    flags = {"configMapKeyRef": {"name": "tuning", "key": "path"}}
    own = {"server": {"env": [{"name": "PATH", "valueFrom": flags}, {"name": "PLAIN", "value": "1"}]}}
    run = a_run(model={"source": "s3://bucket/model", "credentialsRef": "secret:aws"}, pods=own)
    [gate] = pods(manifests(run))[0]["initContainers"]
    assert (env(gate), gate["envFrom"]) == ({"NEEDED_0": flags}, [{"secretRef": {"name": "aws"}, "prefix": "NEEDED_"}])
    assert (gate["name"], gate["image"], gate["volumeMounts"]) == ("prepare", "operator", [])
    assert "initContainers" not in pods(manifests(a_run(model=HUB)))[0]


def test_everything_belongs_to_the_run():
    made = manifests()
    for body in (*jobs(made), made.secret(), made.network_policy()):
        assert [(owner["kind"], owner["uid"]) for owner in body["metadata"]["ownerReferences"]] == [("EvalRun", "u1")]


def test_the_network_policy_lets_only_the_runs_runners_reach_its_servers():
    made = manifests()
    policy, other = made.network_policy()["spec"], jobs(manifests(a_run(uid="u2")))
    labels = [job["spec"]["template"]["metadata"]["labels"] for job in (*jobs(made), *other)]

    def selected(selector):
        return [selector["podSelector"]["matchLabels"].items() <= each.items() for each in labels]

    assert selected(policy) == [False, True, False, False]
    assert selected(policy["ingress"][0]["from"][0]) == [True, False, False, False]


def test_the_proxy_and_the_ca_bundle_reach_every_container():
    made = manifests(ca_bundle="PEM", env={"HTTPS_PROXY": "http://proxy"})
    for container in containers(made):
        assert env(container)["HTTPS_PROXY"] == "http://proxy"
        assert env(container)["SSL_CERT_FILE"] == "/etc/evalplane/ca.crt"
        assert "/etc/evalplane" in [mount["mountPath"] for mount in container["volumeMounts"]]
    secret = mounted(pods(made)[1], "/etc/evalplane")[1]["secret"]
    assert secret == {"secretName": made.secret()["metadata"]["name"], "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    assert secret["secretName"] != manifests(ca_bundle="another").secret()["metadata"]["name"]


def test_a_runs_pod_settings_are_applied_over_the_defaults():
    placed = {"nodeSelector": {"pool": "a"}, "priorityClassName": "low", "runtimeClassName": "gvisor"}
    placed |= {"tolerations": [{"key": "spot", "operator": "Exists"}], "serviceAccountName": "reader"}
    own = {"resources": {"limits": {"memory": "256Mi"}}, "imagePullSecrets": [{"name": "mine"}]}
    own["env"] = [{"name": "HTTPS_PROXY", "value": ""}]
    runner, server = pods(manifests(a_run(pods={"runner": placed | own}), env={"HTTPS_PROXY": "http://proxy"}))
    assert placed.items() <= runner.items() and "nodeSelector" not in server
    assert runner["imagePullSecrets"] == [{"name": "registry"}, {"name": "mine"}]
    assert runner["containers"][0]["resources"] == {"requests": {"cpu": "250m"}, "limits": {"memory": "256Mi"}}
    assert env(runner["containers"][0])["HTTPS_PROXY"] == ""


def test_labels_annotations_and_affinity_reach_the_pod_and_its_job_over_the_administrators():
    near, far = {"podAffinity": {}}, {"podAntiAffinity": {}}
    usual = {"labels": {"team": "all", "site": "a", "evalplane.dev/run-uid": "x"}, "affinity": far}
    own = {"labels": {"team": "mine"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}, "affinity": near}
    run = a_run(pods={"server": own, "runner": {"labels": {"sidecar.istio.io/inject": "true"}}})
    runner, server = jobs(manifests(run, pods={"server": usual, "runner": usual | {"priorityClassName": "low"}}))
    wanted = {"team": "mine", "site": "a", "evalplane.dev/run-uid": "u1", "sidecar.istio.io/inject": "false"}
    for metadata in server["metadata"], server["spec"]["template"]["metadata"]:
        assert wanted.items() <= metadata["labels"].items()
        assert own["annotations"].items() <= metadata["annotations"].items()
    assert server["spec"]["template"]["spec"]["affinity"] == near
    template = runner["spec"]["template"]
    assert (template["spec"]["affinity"], template["spec"]["priorityClassName"]) == (far, "low")
    assert template["metadata"]["labels"]["sidecar.istio.io/inject"] == "true"


@pytest.mark.parametrize(
    ("given", "requests"),
    [({}, {"cpu": "100m", "memory": "512Mi"}), ({"limits": {"memory": "64Gi"}}, {"cpu": "100m"})],
    ids=["nothing", "a limit, which Kubernetes takes as the request too"],
)
def test_both_containers_of_a_server_request_what_nobody_has_named(given, requests):
    for made in manifests(resources={"server": given}), manifests(a_run(pods={"server": {"resources": given}})):
        for container in containers(made)[1:]:
            assert {k: v for k, v in container["resources"]["requests"].items() if "gpu" not in k} == requests


@pytest.mark.parametrize("address", ["10.0.0.7", "fd00::7"])
@pytest.mark.parametrize("server", [{}, {"image": "other", "args": ["--host", "$(HOST)"]}], ids=["vLLM", "another"])
def test_a_server_listens_on_its_pods_address(address, server):
    container, variables = containers(manifests(a_run(model=HUB | {"server": server})))[2], {}
    for name, value in env(container).items():  # In order, as the kubelet does.
        is_address = value == {"fieldRef": {"fieldPath": "status.podIP"}}
        variables[name] = address if is_address else launch.expand(str(value), variables)
    assert launch.expand(container["args"][container["args"].index("--host") + 1], variables) == address


def test_data_appears_read_only_where_the_runner_looks():
    run = a_run(model={"recorded": {"configMap": {"name": "answers", "key": "a.jsonl"}}})
    made = manifests(run, {"data": {"pvc": {"name": "data", "path": "x"}}}, data_mirror={"claim": "data"})
    pod = made.job(JobRequest(Role.RUNNER, ("a",), 0), None)["spec"]["template"]["spec"]
    variables = env(pod["containers"][0])
    assert mounted(pod, variables["EVALPLANE_INPUTS"] + "/configmap/answers")[1]["configMap"] == {"name": "answers"}
    own, mirror = mounted(pod, "/inputs/pvc/data"), mounted(pod, variables["EVALPLANE_DATA_DIR"])
    assert own[0]["readOnly"] and own[0]["name"] == mirror[0]["name"]


def test_runners_and_servers_that_share_a_cache_own_it_through_one_group():
    run = a_run(model=HUB, pods={role: {"modelCache": "hub"} for role in ("runner", "server")})
    assert [pod["securityContext"]["fsGroup"] for pod in pods(manifests(run))] == [2000, 2000]


def test_a_runner_keeps_both_the_hubs_downloads_and_its_own_in_the_cache():
    pod = pods(manifests(a_run(model=HUB, pods={"runner": {"modelCache": "hub"}})))[0]
    variables = env(pod["containers"][0])
    for name in ("HF_HOME", "XDG_CACHE_HOME"):
        assert mounted(pod, variables[name])[1]["persistentVolumeClaim"]["claimName"] == "hub"


def test_a_run_of_stored_answers_names_no_secret_of_the_models():
    made = manifests(a_run(model=HUB))
    assert '"name": "hub"' in json.dumps(jobs(made)[0])
    made.plan.spec = made.plan.spec.model_copy(update={"stored_only": True})
    assert '"name": "hub"' not in json.dumps(jobs(made)[0])


def test_a_claim_with_both_the_weights_and_the_cache_is_one_volume():
    run = a_run(model={"source": "pvc://models/a"}, pods={"server": {"modelCache": "models"}})
    pod = pods(manifests(run))[1]
    (weights, volume), (cache, same) = mounted(pod, "/mnt/pvc/models"), mounted(pod, "/cache")
    assert volume is same and (weights["readOnly"], cache["readOnly"]) == (True, False)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"model": HUB | {"adapter": "/lora"}}, "spec.model.adapter: a pod cannot see"),
        ({"model": {"recorded": {"path": "a.jsonl"}}}, "configMap, pvc or url"),
        ({"model": HUB | {"credentialsRef": "secret:hub"}}, "secret:hub/key"),
        ({"model": HUB | {"server": {"image": "other.test/a"}}}, "allows mine.test/"),
        ({"model": HUB | {"server": {"args": ["--port=1"]}}}, "--port cannot be set"),
        ({"model": {"endpoint": {"url": "http://169.254.1.1/v1", "model": "m"}}}, "link-local"),
        ({"pods": {"server": {"serviceAccountName": "admin"}}}, "allows reader"),
        ({"pods": {"runner": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}}, "spec.model.gpus"),
        ({"pods": {"runner": {"labels": {"evalplane.dev/run-uid": "u2"}}}}, "runner.labels: .* evalplane sets it"),
        ({"pods": {"server": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}}, "use spec.queue"),
        ({"pods": {"server": {"annotations": {APPARMOR: "unconfined"}}}}, "restricted level"),
        ({"pods": {"server": {"annotations": {"other.test/a": "b"}}}}, "allowedPodKeys.* allows mine.test/"),
    ],
)
def test_what_cannot_or_may_not_run_is_refused_with_the_fix(spec, words):
    allowing = settings(
        allowed_server_images=["mine.test/*"], allowed_service_accounts=["reader"], allowed_pod_keys=["mine.test/*"]
    )
    own = {"serviceAccountName": "reader", "labels": {"mine.test/team": "a"}}
    allowed = a_run(model=HUB | {"server": {"image": "mine.test/a"}}, pods={"server": own})
    check(a_plan(allowed), allowing)
    with pytest.raises(InputError, match=words):
        check(a_plan(a_run(**spec)), allowing)


def test_a_benchmarks_own_image_runs_only_if_the_administrator_allows_it():
    benchmark = {"image": "registry.test/eda/sim:1"}
    for allowed in ([], ["registry.test/other/*"]):
        with pytest.raises(InputError, match="allowedRunnerImages"):
            check(a_plan(**benchmark), settings(allowed_runner_images=allowed))

    check(a_plan(**benchmark), settings(allowed_runner_images=["registry.test/eda/*"]))
    assert containers(manifests(benchmark=benchmark))[0]["image"] == benchmark["image"]

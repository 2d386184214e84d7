"""Runs under real ResourceQuotas and LimitRanges, and under Kueue's rule. There is no node, and no Kueue."""

import pytest

from evalplane.controller import names
from tests.support.cluster.operator import WEIGHTS, evalrun, ready
from tests.support.cluster.waiting import wait_until

SMALL = {"resources": {"requests": {"cpu": "200m"}}}
POLICIES = "count/networkpolicies.networking.k8s.io"


def eventually(check, what="the operator to act"):
    return wait_until(check, what, timeout=60)


def quota(api, hard):
    api.kubectl("create", "quota", "q", f"--hard={hard}")
    api.wait("quota", "q", lambda found: found["status"]["used"])


def start(operator, name, benchmarks=("gsm8k",)):
    """Have a run's runners run. Returns them."""
    for pod in operator.pods(name, count=len(benchmarks)):
        operator.run_pod(pod)
    return [operator.runner(name, each) for each in benchmarks]


def lack_secret(view, pod):
    """As a kubelet reports it."""
    waiting = {"reason": "CreateContainerConfigError", "message": 'secret "absent" not found'}
    container = {
        "name": pod["spec"]["containers"][0]["name"],
        "image": "any",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
    }
    status = {"containerStatuses": [container | {"state": {"waiting": waiting}}]}
    view.patch("pod", pod["metadata"]["name"], {"status": status}, subresource="status")


def finish(operator, name, runner):
    runner.finish()
    operator.end_pod(operator.pods(name)[0], 0)


def test_a_run_whose_runners_hold_the_quota_that_its_server_needs_finishes(api, operator):
    quota(api, "requests.cpu=500m")
    operator.start()
    api.apply(evalrun(model=WEIGHTS, benchmarks=["gsm8k", "math"], pods={"runner": SMALL, "server": SMALL}))
    first, second = start(operator, "run", ["gsm8k", "math"])
    first.report("Asking"), second.report("Asking")
    (server,) = operator.pods(role="server")
    operator.run_pod(server)
    eventually(lambda: first.report("Asking"))
    operator.wait("run", "Asking")
    (kept,) = operator.pods()
    assert kept["metadata"]["labels"][names.BENCHMARK] == "gsm8k"

    finish(operator, "run", first)
    assert operator.pods()[0]["metadata"]["labels"][names.BENCHMARK] == "math"
    second.finish()
    operator.wait("run", "Succeeded")


def test_two_runs_that_fill_a_quota_with_their_runners_finish_in_turn(api, operator):
    quota(api, "pods=2")
    operator.start()
    api.apply(evalrun("a", WEIGHTS, waitTimeout="20s"), evalrun("b", WEIGHTS, waitTimeout="20s"))
    runners = {name: start(operator, name)[0] for name in "ab"}
    runners["b"].report("Asking"), runners["a"].report("Asking")
    operator.pods("a", "server")
    operator.wait("b", "Queued", phase="Queued")
    finish(operator, "a", runners["a"])
    operator.wait("a", "Succeeded")

    start(operator, "b")
    runners["b"].report("Asking")
    operator.pods("b", "server")
    finish(operator, "b", runners["b"])
    operator.wait("b", "Succeeded")


@pytest.mark.slow
def test_a_run_queues_for_a_quota_of_jobs_though_it_has_taken_the_last_secret(api, operator):
    operator.start()
    quota(api, f"count/jobs.batch=1,secrets={len(api.list('secrets')) + 2}")
    api.apply(evalrun("a"))
    (runner,) = start(operator, "a")
    api.apply(evalrun("b", waitTimeout="1s"))
    assert "count/jobs.batch" in ready(operator.wait("b", "Queued", phase="Queued"))["message"]
    finish(operator, "a", runner)
    eventually(lambda: operator.jobs("b"))


@pytest.mark.slow
def test_a_runs_own_ended_jobs_make_room_under_a_quota_of_jobs_and_its_crashes_still_count(api, operator):
    quota(api, "count/jobs.batch=1")
    operator.start()
    api.apply(evalrun(benchmarks=["gsm8k", "math"]))
    (runner,) = start(operator, "run")
    finish(operator, "run", runner)
    for _ in range(4):
        (pod,) = operator.pods()
        assert pod["metadata"]["labels"][names.BENCHMARK] == "math"
        operator.end_pod(pod, 1)
    operator.wait("run", "RunnerCrashed", phase="Failed")


@pytest.mark.slow
def test_runs_whose_runners_hold_the_jobs_and_secrets_that_a_quota_allows_finish_in_turn(api, operator):
    operator.start()
    quota(api, f"count/jobs.batch=3,secrets={len(api.list('secrets')) + 2}")
    api.apply(evalrun("a", WEIGHTS, ["gsm8k", "math"], waitTimeout="20s"), evalrun("b", WEIGHTS, waitTimeout="20s"))
    first, second, other = *start(operator, "a", ["gsm8k", "math"]), *start(operator, "b")
    for runner in first, second, other:
        runner.report("Asking")
    operator.wait("b", "Queued", phase="Queued")
    operator.pods("a", "server")
    first.finish(), second.finish()
    operator.wait("a", "Succeeded")

    start(operator, "b")
    other.report("Asking")
    operator.pods("b", "server")

    api.apply(evalrun("c", waitTimeout="1s"))
    assert "secrets in the ResourceQuota q" in ready(operator.wait("c", "Queued", phase="Queued"))["message"]
    api.delete("evalrun", "a")
    eventually(lambda: operator.jobs("c"))


@pytest.mark.slow
def test_runs_take_turns_with_the_one_network_policy_that_a_quota_allows(api, operator):
    quota(api, f"{POLICIES}=1")
    operator.start()
    api.apply(evalrun("a", WEIGHTS, waitTimeout="20s"), evalrun("b", WEIGHTS, waitTimeout="20s"))
    runners = {name: start(operator, name)[0] for name in "ab"}
    runners["a"].report("Asking")
    for holder, waiter in "ab", "ba":
        operator.run_pod(operator.pods(holder, "server")[0])
        (policy,) = api.list("networkpolicies")
        assert policy["metadata"]["labels"][names.RUN_UID] == operator.key(holder).uid
        runners[waiter].report("Asking")
        assert POLICIES in ready(operator.wait(waiter, "Queued", phase="Queued"))["message"]
        assert not operator.jobs(waiter, "server")
        runners[holder].report("Scoring")
    operator.pods("a", "server")


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["nothing", "a restart"])
def test_a_network_policy_stays_until_the_servers_pod_has_gone(api, operator, meanwhile):
    operator.start()
    api.apply(evalrun(model=WEIGHTS))
    (runner,) = start(operator, "run")
    runner.report("Asking")
    name = operator.pods(role="server")[0]["metadata"]["name"]
    api.patch("pod", name, {"metadata": {"finalizers": ["test.evalplane.dev/stopping"]}})
    runner.report("Scoring")
    api.wait("pod", name, lambda pod: "deletionTimestamp" in pod["metadata"])
    if meanwhile == "a restart":
        operator.kill()
        operator.start()
    runner.report("Preparing")
    operator.wait("run", "Preparing")
    assert len(api.list("networkpolicies")) == 1
    api.patch("pod", name, {"metadata": {"finalizers": None}})
    eventually(lambda: not api.list("networkpolicies"))


@pytest.mark.slow
def test_a_server_that_waits_for_a_quota_of_jobs_keeps_its_network_policy(api, operator):
    quota(api, "count/jobs.batch=2")
    operator.start()
    api.apply(evalrun("other"), evalrun(model=WEIGHTS))
    (other,), (runner,) = start(operator, "other"), start(operator, "run")
    runner.report("Asking")
    operator.wait("run", "Queued", phase="Queued")
    (policy,) = api.list("networkpolicies")
    finish(operator, "other", other)
    operator.pods(role="server")
    assert [each["metadata"]["uid"] for each in api.list("networkpolicies")] == [policy["metadata"]["uid"]]


@pytest.mark.slow
@pytest.mark.parametrize("resource", ["pods", "count/jobs.batch"])
def test_a_run_that_waits_for_a_network_policy_gives_its_quota_to_the_one_that_has_it(api, operator, resource):
    quota(api, f"{POLICIES}=1,{resource}=2")
    operator.start()
    api.apply(evalrun("a", WEIGHTS), evalrun("b", WEIGHTS))
    runners = {name: start(operator, name)[0] for name in "ab"}
    runners["b"].report("Asking")
    operator.wait("b", "Queued", phase="Queued")
    runners["a"].report("Asking")
    for name in "ba":
        operator.run_pod(operator.pods(name)[0])
        runners[name].report("Asking")
        operator.pods(name, "server")
        finish(operator, name, runners[name])
        operator.wait(name, "Succeeded")


def warm_run(name):
    return evalrun(name, WEIGHTS | {"adapter": f"pvc://adapters/{name}", "pool": {}, "replicas": 2})


def of_servers(api, kind):
    return [each for each in api.list(kind, f"{names.COMPONENT}=server") if "deletionTimestamp" not in each["metadata"]]


@pytest.mark.slow
def test_a_warm_server_has_only_the_replicas_whose_network_policies_fit_a_quota_also_after_a_restart(api, operator):
    def whole_replica():
        owned = [each["metadata"].get("ownerReferences", []) for each in api.list("secrets,networkpolicies")]
        owners = [owner["uid"] for its in owned for owner in its if owner["kind"] == "Job"]
        jobs = [job["metadata"]["uid"] for job in of_servers(api, "jobs")]
        return len(jobs) == 1 and owners == jobs * 2 and jobs[0]

    quota(api, f"{POLICIES}=1")
    operator.start()
    api.apply(evalrun("other", WEIGHTS), warm_run("a"), warm_run("b"))
    other, *sharers = (start(operator, name)[0] for name in ("other", "a", "b"))
    other.report("Asking")
    operator.pods("other", "server")
    for name, runner in zip("ab", sharers, strict=True):
        runner.report("Asking")
        assert POLICIES in ready(operator.wait(name, "Queued", phase="Queued"))["message"]
    assert len(of_servers(api, "jobs")) == 1

    other.report("Scoring")
    first = eventually(whole_replica, "a replica with its Secret and its policy")

    operator.kill()
    operator.start()
    for runner in sharers:
        runner.report("Asking", done=1)
    api.wait("evalrun", "a", lambda run: run["status"]["progress"]["done"] == 1)
    assert whole_replica() == first

    # As if the operator had died between making the two.
    api.kubectl("delete", "secrets", f"--selector={names.RUN_UID}={api.get('evalrun', 'a')['status']['pool']}")
    lack_secret(api, *of_servers(api, "pods"))
    assert eventually(whole_replica, "the replica to be made anew") != first


@pytest.mark.slow
def test_runs_whose_secrets_leave_no_room_for_a_warm_servers_get_servers_of_their_own(api, operator):
    operator.start()
    quota(api, f"secrets={len(api.list('secrets')) + 1}")
    api.apply(warm_run("run"))
    (runner,) = start(operator, "run")
    runner.report("Asking")
    operator.pods(role="server", count=2)
    assert len(of_servers(api, "jobs")) == 2
    runner.finish()
    assert "no room for a warm server's Secret" in str(operator.wait("run", "Succeeded")["status"]["warnings"])


def limit_range(**limits):
    spec = {"limits": [{"type": "Container", **limits}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "range"}, "spec": spec}


def test_a_refusal_that_cannot_clear_fails_the_run_at_once_and_names_the_field(api, operator):
    def fails(name, words):
        api.apply(evalrun(name))
        message = ready(operator.wait(name, "PodRefused", phase="Failed"))["message"]
        assert words in message and "spec.pods.runner.resources or the chart's runs.resources.runner" in message

    quota(api, "limits.memory=8Gi")
    operator.start()
    fails("no-limit", "must specify limits.memory")
    api.delete("quota", "q")
    api.apply(limit_range(default={"memory": "128Mi"}))
    fails("low-default", "less than or equal to memory limit")
    api.apply(limit_range(min={"memory": "1Gi"}, default={"memory": "2Gi"}))
    fails("high-floor", "minimum memory usage")


def test_the_default_pods_pass_a_quota_on_requests_and_keep_their_affinity_unless_it_is_misspelt(api, operator):
    quota(api, "requests.cpu=1,requests.memory=2Gi")
    operator.start()
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    api.apply(evalrun(model=WEIGHTS, pods={"server": {"affinity": affinity, "labels": {"team": "a"}}}))
    api.apply(evalrun("typo", pods={"runner": {"affinity": {"nodeAffinity": {"required": terms}}}}))
    operator.runner().report("Asking")
    (pod,) = operator.pods(role="server")
    assert pod["status"]["qosClass"] == "Burstable"
    assert (pod["spec"]["affinity"], pod["metadata"]["labels"]["team"]) == (affinity, "a")
    assert "nodeAffinity.required" in ready(operator.wait("typo", "InvalidSpec", phase="Failed"))["message"]


def passes_wait_for_pods_ready(job):
    """Kueue 0.19 evicts a Job that has fewer ready and succeeded pods than its parallelism."""
    return job["status"].get("ready", 0) + job["status"].get("succeeded", 0) >= job["spec"]["parallelism"]


def test_a_lost_replica_leaves_no_job_that_kueue_would_evict_and_its_eviction_is_an_event(api, operator):
    operator.start(defaultQueue="gpus")
    api.apply(evalrun(model=WEIGHTS | {"replicas": 2}))
    operator.runner().report("Asking")
    kept, lost = operator.pods(role="server", count=2)
    operator.run_pod(kept), operator.run_pod(lost, "10.0.0.2")
    api.evict(lost["metadata"]["name"])
    operator.run_pod(next(p for p in operator.pods(role="server", count=2) if p["status"]["phase"] == "Pending"))

    def live():
        return [job for job in operator.jobs(role="server") if job["status"].get("active")]

    eventually(lambda: [passes_wait_for_pods_ready(job) for job in live()] == [True, True])
    (event,) = (each for each in api.list("events") if each["reason"] == "PodEvicted")
    assert lost["metadata"]["name"] in event["message"] and event["involvedObject"]["kind"] == "EvalRun"


@pytest.mark.slow
def test_a_shared_job_of_the_last_release_is_adopted_and_gpu_seconds_outlast_a_deletion_in_an_outage(api, operator):
    operator.start()
    api.apply(evalrun(model=WEIGHTS | {"replicas": 2}))
    key, runner = operator.key(), operator.runner()
    start(operator, "run")
    runner.report("Asking")
    operator.pods(role="server", count=2)
    operator.kill()

    made, _ = operator.jobs(role="server")
    api.kubectl("delete", "jobs", f"--selector={names.COMPONENT}=server", "--cascade=foreground")
    labels = {name: value for name, value in made["metadata"]["labels"].items() if "batch" not in name}
    metadata = {"name": names.child_name("run", key.uid, "server", "server", 0), "labels": labels}
    metadata |= {"annotations": {names.SLOTS: "0,1", names.SERIAL: "0"}}
    template = made["spec"]["template"]
    template["metadata"]["labels"] = labels
    spec = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "backoffLimitPerIndex": 0}
    api.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | {"template": template}})
    for number, pod in enumerate(operator.pods(role="server", count=2), 1):
        operator.run_pod(pod, f"10.0.0.{number}")

    operator.start()
    eventually(lambda: len(runner.report("Asking")) == 2)
    assert [job["metadata"]["name"] for job in operator.jobs(role="server")] == [metadata["name"]]

    held = eventually(lambda: operator.store.run(key).status.gpu_seconds, "the ledger to have GPU seconds")
    operator.kill()
    api.delete("evalrun", "run")
    operator.start()
    ended = eventually(lambda: (status := operator.store.run(key).status).finished and status)
    assert ended.gpu_seconds >= held >= 2 * 60

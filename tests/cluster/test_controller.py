"""The operator against a real API server and Job controller. There is no node: the tests report for the pods."""

import json
import subprocess
import sys

import pytest

from evalplane.api.packs import built_in_packs
from tests.support.cluster.client import has_condition
from tests.support.cluster.operator import WEIGHTS, OperatorProcess, evalrun, ready
from tests.support.cluster.waiting import wait_until


@pytest.fixture
def operator(operator):
    """Here it must also stop cleanly."""
    yield operator
    operator.stop()
    assert operator.process.returncode == 0


def benchmark(name, **spec):
    spec = {"runner": "lm-eval", "suites": ["gsm8k"], **spec}
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": "Benchmark", "metadata": {"name": name}, "spec": spec}


def eventually(check, what="the operator to act"):
    return wait_until(check, what, timeout=30)


def recorded(operator, key, phase):
    return eventually(lambda: (run := operator.store.run(key)) and run.status.phase == phase and run)


def versions(api):
    kinds = "evalruns,benchmarks,secrets,events"
    return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in api.list(kinds)}


def test_a_run_gets_a_job_then_scores_events_a_ledger_entry_and_metrics_that_outlast_a_restart(api, operator):
    operator.start()
    api.apply(evalrun(), evalrun("private", export=False))
    (pod,) = operator.pods()  # so it passed the restricted level
    operator.run_pod(pod)
    runner = operator.runner()
    runner.report("Asking", done=4)
    assert operator.wait("run", "Asking")["status"]["progress"]["summary"] == "4/10"
    operator.end_pod(operator.pods("private")[0], 1)
    runner.finish(0.5)
    operator.end_pod(pod, 0)
    operator.runner("private").finish(0.25)

    run = operator.wait("run", "Succeeded")
    assert has_condition(run, "Ready") and run["status"]["score"] == "0.5"
    assert run["status"]["provenance"]["images"] == {"operator.test/lm-eval:1": "id-of-runner"}
    assert "finalizers" not in run["metadata"]
    assert list(run["metadata"]["annotations"]) == ["kubectl.kubernetes.io/last-applied-configuration"]
    assert runner.call("GET", "/plan").status_code == 410
    for name in ("run", "private"):
        recorded(operator, operator.key(name), "Succeeded")
    eventually(lambda: not api.list("jobs"))
    reasons = {e["reason"] for e in api.list("events") if e["involvedObject"]["uid"] == run["metadata"]["uid"]}
    assert {"Starting", "Asking", "Succeeded"} <= reasons
    assert ({"namespace": api.namespace, "phase": "Succeeded"}, 2) in operator.samples("evalplane_runs_finished_total")

    labels = {"namespace": api.namespace, "suite": "", "model": "chat", "benchmark": "gsm8k", "metric": "m0"}
    labels |= {"version": "v", "limit": ""}
    operator.kill()
    operator.start()
    for name, value in {"evalplane_score": 0.5, "evalplane_score_low": 0.25, "evalplane_score_high": 0.75}.items():
        assert operator.samples(name) == [(labels, value)]
    operator.kill()
    api.delete("evalrun", "run")
    operator.start(retention="1s")
    assert eventually(lambda: operator.samples("evalplane_score")) == [(labels, 0.5)]
    eventually(lambda: not operator.store.ledger(), "retention to empty the ledger")


def test_gpus_are_held_only_while_runners_ask_and_a_replica_that_exits_0_is_replaced_alone(api, operator):
    operator.start(defaultQueue="gpus")
    api.apply(evalrun(model=WEIGHTS | {"replicas": 2, "gpus": 2, "server": {"maxRestarts": 1}}))
    runner = operator.runner()
    runner.report("Preparing")
    operator.wait("run", "Preparing")
    assert not operator.jobs(role="server")

    runner.report("Asking")
    first, second = operator.pods(role="server", count=2)
    queues = [job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] for job in operator.jobs(role="server")]
    assert queues == ["gpus", "gpus"]
    assert len(api.list("networkpolicies")) == 1
    operator.run_pod(first, "10.0.0.1")
    eventually(lambda: runner.report("Asking") == ["http://10.0.0.1:8000/v1"])
    operator.run_pod(second, "10.0.0.2")
    operator.end_pod(first, 0)
    eventually(lambda: runner.report("Asking") == ["http://10.0.0.2:8000/v1"])
    assert second["metadata"]["uid"] in {pod["metadata"]["uid"] for pod in operator.pods(role="server", count=2)}

    runner.report("Scoring")
    eventually(lambda: not operator.jobs(role="server"))
    runner.finish()
    # Two GPUs for the 40 seconds that the first pod reported, and two for the second's minute.
    assert operator.wait("run", "Succeeded")["status"]["gpuSeconds"] >= 2 * 40 + 2 * 60 - 4
    eventually(lambda: not api.list("networkpolicies,jobs"))


def test_a_deleted_pod_or_job_costs_no_retry_and_a_failed_run_leaves_no_gpu_job(api, operator):
    operator.start()
    api.apply(evalrun(model=WEIGHTS | {"server": {"maxRestarts": 0}}))
    runner = operator.runner()
    runner.report("Asking")
    (pod,) = operator.pods(role="server")
    api.delete("pod", pod["metadata"]["name"])
    (pod,) = operator.pods(role="server")
    api.delete("job", pod["metadata"]["ownerReferences"][0]["name"], "--cascade=foreground")
    (pod,) = operator.pods(role="server")

    # Kueue's part: it suspends the Job, and later lets it go on.
    job = pod["metadata"]["ownerReferences"][0]["name"]
    api.patch("job", job, {"spec": {"suspend": True}})
    operator.wait("run", "Queued", phase="Queued")
    api.wait_gone("pod", pod["metadata"]["name"])
    api.patch("job", job, {"spec": {"suspend": False}})
    (pod,) = operator.pods(role="server")
    assert pod["metadata"]["ownerReferences"][0]["name"] == job

    operator.end_pod(pod, 1, "RuntimeError: the engine died")
    assert "the engine died" in ready(operator.wait("run", "ModelCrashed", phase="Failed"))["message"]
    eventually(lambda: not api.list("jobs"))


def test_bad_runs_fail_each_with_its_reason_and_what_may_arrive_is_waited_for(api, operator):
    operator.start()
    unreadable = benchmark("unreadable", metrics=[{"key": "a b"}, {"key": "a-b"}])
    api.apply(benchmark("exotic", runner="lm-evil"), unreadable)
    stray = {"app.kubernetes.io/managed-by": "evalplane", "evalplane.dev/run-uid": "nobody"}
    api.kubectl("create", "job", "stray", "--image=none")
    api.kubectl("label", "job", "stray", *(f"{name}={value}" for name, value in stray.items()))
    endpoint = {"url": "http://llm.test/v1", "model": "chat", "credentialsRef": "env:KEY"}
    too_much = {"runner": {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}}
    cases = {
        "InvalidSpec": [
            (evalrun("folder", {"source": "./weights"}), "pvc://claim/path"),
            (evalrun("env", {"endpoint": endpoint}), "secret:name/key"),
            (evalrun("definition", benchmarks=["unreadable"]), "a name of its own"),
            (evalrun("resources", pods=too_much), "less than or equal to cpu limit"),
            (evalrun("itself", {"run": "itself"}), "cannot name itself"),
        ],
        "RunnerUnavailable": [(evalrun("runner", benchmarks=["exotic"]), "Did you mean 'lm-eval'")],
        "NotAllowed": [(evalrun("account", pods={"runner": {"serviceAccountName": "admin"}}), "allows none")],
        "BenchmarkNotFound": [(evalrun("typo", benchmarks=["gsm8"], waitTimeout="1s"), "Did you mean 'gsm8k'")],
        "DeadlineExceeded": [(evalrun("slow", deadline="1s"), "spec.deadline")],
    }
    api.apply(*(run for group in cases.values() for run, _ in group), evalrun("early", benchmarks=["late"]))
    for reason, group in cases.items():
        for run, words in group:
            failed = operator.wait(run["metadata"]["name"], reason, phase="Failed")
            assert words in ready(failed)["message"] and has_condition(failed, "Stalled")

    operator.wait("early", "BenchmarkNotFound", phase="Pending")
    api.apply(benchmark("late", numFewshot=1), evalrun("follower", {"run": "early"}))
    runner = operator.runner("early", "late")
    operator.wait("follower", "RunNotFound", phase="Pending")
    api.apply(benchmark("late", numFewshot=2))
    runner.report("Asking")
    assert operator.runner("follower").call("GET", "/identity").json() == {"scope": "weights"}
    operator.kill()
    operator.start()
    assert runner.call("GET", "/plan").json()["benchmarks"][0]["spec"]["numFewshot"] == 1


def test_a_pod_that_a_quota_refuses_is_shown_with_the_reason(api, operator):
    operator.start()
    api.kubectl("create", "quota", "none", "--hard=pods=0")
    api.wait("quota", "none", lambda quota: quota["status"]["hard"])
    api.apply(evalrun())
    assert "exceeded quota" in ready(operator.wait("run", "PodRefused", phase="Pending"))["message"]
    api.delete("quota", "none")
    operator.wait("run", "Starting")


def test_the_cap_lets_the_oldest_go_first_and_a_suspended_run_gives_up_its_jobs_and_its_place(api, operator):
    operator.start(maxConcurrentRuns=1)
    api.apply(evalrun("a"), evalrun("b"), evalrun("c"))
    runner = operator.runner("a")
    for name in "bc":
        operator.wait(name, "TooManyRuns", phase="Queued")
    api.patch("evalrun", "a", {"spec": {"suspend": True}})
    assert operator.wait("a", "Suspended")["status"]["observedGeneration"] == 2
    operator.pods("b")
    eventually(lambda: not operator.jobs("a") and runner.call("GET", "/plan").status_code == 410)

    api.patch("evalrun", "a", {"spec": {"suspend": False}})
    operator.wait("a", "TooManyRuns")
    operator.runner("b").finish()
    eventually(lambda: operator.jobs("a"))
    assert not operator.jobs("c")
    runner.finish()
    operator.pods("c")


def test_a_restart_writes_nothing_and_deleted_runs_are_recorded_as_terminated(api, operator):
    operator.start()
    names = ["run", "deleted-up", "deleted-down"]
    api.apply(*map(evalrun, names), evalrun("paused", suspend=True), evalrun("waiting", benchmarks=["absent"]))
    keys = {name: operator.key(name) for name in names}
    operator.run_pod(operator.pods()[0])
    runner = operator.runner()
    runner.report("Asking", done=3)
    operator.wait("run", "Asking")
    recorded(operator, keys["deleted-down"], "Pending")
    api.delete("evalrun", "deleted-up")
    assert recorded(operator, keys["deleted-up"], "Failed").status.failure.reason == "Terminated"
    eventually(lambda: not operator.jobs("deleted-up"))

    operator.kill()
    api.delete("evalrun", "deleted-down")
    before, jobs = versions(api), [job["metadata"]["uid"] for job in operator.jobs()]
    operator.start()
    assert recorded(operator, keys["deleted-down"], "Failed").status.failure.reason == "Terminated"
    runner.report("Asking", done=3)
    assert versions(api) == before
    assert [job["metadata"]["uid"] for job in operator.jobs()] == jobs

    api.apply(evalrun("deleted-up"))
    assert operator.wait("deleted-up", "Starting")["status"]["results"] == []


def test_an_unusable_store_is_shown_at_once_and_then_fails_the_run(api, operator, tmp_path):
    (tmp_path / "file").touch()
    operator.start(store=str(tmp_path / "file/store"), storePatience="2s")
    api.apply(evalrun())
    assert "Not a directory" in ready(operator.wait("run", "StoreFailed", phase="Failed"))["message"]
    eventually(lambda: {e["type"] for e in api.list("events") if e["reason"] == "StoreFailed"} == {"Warning"})
    assert not api.list("jobs")


def test_built_ins_are_kept_current_in_the_operators_own_namespace_and_a_teams_benchmark_comes_first(api, tmp_path):
    with api.new_namespace() as home:
        retired = benchmark("retired")
        retired["metadata"]["labels"] = {"evalplane.dev/built-in": "true"}
        home.apply(retired, benchmark("mmlu", title="The administrator's"))
        operator = OperatorProcess(api, tmp_path, home)
        try:
            operator.start()
            assert {each["metadata"]["name"] for each in home.list("benchmarks")} == set(built_in_packs())
            assert home.get("benchmark", "mmlu")["spec"]["title"] == "The administrator's"
            home.patch("benchmark", "gsm8k", {"spec": {"numFewshot": 0}})
            home.wait("benchmark", "gsm8k", lambda found: found["spec"]["numFewshot"] == 5)

            api.apply(benchmark("mmlu"))
            api.apply(evalrun(benchmarks=["gsm8k", "mmlu"]))
            planned = operator.wait("run", "Starting")["status"]["provenance"]["benchmarks"]
            assert [each["origin"] for each in planned] == ["built-in", f"{api.namespace}/mmlu"]
        finally:
            operator.stop()


@pytest.mark.slow
def test_it_outlives_the_api_server_fails_liveness_while_a_watch_is_forbidden_and_sees_missed_deletions(api, operator):
    operator.start()
    api.apply(evalrun(), evalrun("gone"))
    gone, runner = operator.key("gone"), operator.runner()
    recorded(operator, gone, "Pending")
    api.kubectl("delete", "rolebindings", "--all")
    with api.api_server_down():
        runner.finish()
        assert operator.get("/healthz").is_success
    assert "403" in eventually(lambda: not (reply := operator.get("/healthz")).is_success and reply).text

    api.delete("evalrun", "gone")
    api.restart_api_server()  # which forgets the events that the watches missed
    operator.grant()
    eventually(lambda: operator.get("/healthz").is_success)
    operator.wait("run", "Succeeded")
    recorded(operator, gone, "Failed")


def test_bad_settings_give_one_message(tmp_path):
    (path := tmp_path / "settings.yaml").write_text("namespce: x")
    done = subprocess.run([sys.executable, "-m", "evalplane.controller", path], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Did you mean 'namespace'" in json.loads(done.stderr)["message"]

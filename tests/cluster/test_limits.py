"""Teams under one operator, beside a real API server. The test plays the kubelet and the runners."""

import time

import pytest

from tests.cluster.test_command_line import one_error, token_of
from tests.cluster.test_namespaces import eventually, finish, operator_of, read, reader_role, team  # noqa: F401
from tests.cluster.test_quotas_and_queues import lack_secret, quota, start
from tests.cluster.test_races import showing, take_round
from tests.support.cluster.gitops import evalsuite
from tests.support.cluster.operator import ENDPOINT, WEIGHTS, evalrun, ready

WITH_A_KEY = {"endpoint": ENDPOINT["endpoint"] | {"credentialsRef": "secret:absent/key"}}


def start_with_one_gpu(operator, by):
    if by == "quota":
        quota(operator.api, "requests.nvidia.com/gpu=1")
    operator.start(limits={"default": {"gpus": 1} if by == "limit" else {}})


def test_one_teams_missing_secrets_or_full_quota_delay_no_other_teams_run(api, team, tmp_path):  # noqa: F811
    a, b, c = map(team, "abc")
    quota(c, "pods=1")
    with operator_of(api, tmp_path, watchNamespaces=[each.namespace for each in (a, b, c)]) as operator:
        operator.start(maxConcurrentRuns=2)
        of_b, of_c = operator.seeing(b), operator.seeing(c)
        b.apply(evalrun("x", WITH_A_KEY), evalrun("y", WITH_A_KEY))
        for name in "xy":
            lack_secret(b, of_b.pods(name)[0])
            of_b.wait(name, "SecretNotFound")
        c.apply(evalrun("first"))
        of_c.run_pod(of_c.pods("first")[0])
        c.apply(evalrun("second"))
        of_c.wait("second", "Queued", phase="Queued")
        finish(operator, a)

        # The Secret arrives when no place is free, so the run waits for one.
        a.apply(evalrun("long"))
        runner = operator.seeing(a).runner("long")
        of_b.run_pod(of_b.pods("x")[0])
        of_b.wait("x", "TooManyRuns", phase="Queued")
        eventually(lambda: not of_b.jobs("x"))
        runner.finish()
        eventually(lambda: of_b.jobs("x"))


def test_runs_queue_for_their_namespaces_gpus_and_runs_and_one_that_cannot_fit_is_refused(api, operator):
    limits = {"default": {"runs": 2, "gpus": 8}, "namespaces": {api.namespace: {"gpus": 2}}}
    operator.start(limits=limits)
    api.apply(evalrun("huge", WEIGHTS | {"gpus": 2, "replicas": 2}))
    message = ready(operator.wait("huge", "NotAllowed", phase="Failed"))["message"]
    assert "asks for 4 in all" in message and "may hold 2" in message and "spec.model.replicas" in message

    api.apply(evalrun("a", WEIGHTS | {"gpus": 2}), evalrun("b", WEIGHTS), evalrun("c"))
    first, second = operator.runner("a"), operator.runner("b")
    first.report("Asking")
    operator.pods("a", "server")
    second.report("Asking")
    assert "may hold 2" in ready(operator.wait("b", "Queued", phase="Queued"))["message"]
    assert "namespace's cap on concurrent runs, 2," in ready(operator.wait("c", "TooManyRuns"))["message"]
    assert not operator.jobs("b", "server") and not operator.jobs("c")

    first.report("Scoring")  # It needs its GPUs no longer, and keeps its place.
    operator.pods("b", "server")
    assert not operator.jobs("c")
    first.finish()
    operator.pods("c")


@pytest.mark.slow
@pytest.mark.parametrize("by", ["limit", "quota"])
def test_runs_share_a_warm_servers_gpus_and_it_makes_room_once_it_is_idle(api, operator, by):
    start_with_one_gpu(operator, by)
    for name in "ab":
        model = WEIGHTS | {"adapter": f"pvc://adapters/{name}", "pool": {}, "server": {"idleTimeout": "1h"}}
        api.apply(evalrun(name, model))
    sharers = [operator.runner(name) for name in "ab"]
    for runner in sharers:
        runner.report("Asking")
    (pod,) = eventually(lambda: api.list("pods", "app.kubernetes.io/component=server"))
    operator.run_pod(pod)
    for name in "ab":
        assert api.wait("evalrun", name, lambda run: run["status"].get("pool"))["status"]["phase"] != "Queued"
    for name, runner in zip("ab", sharers, strict=True):
        runner.finish()
        operator.wait(name, "Succeeded")
    assert api.list("jobs", "app.kubernetes.io/component=server")

    time.sleep(1)
    api.apply(evalrun("other", WEIGHTS))
    operator.runner("other").report("Asking")
    operator.pods("other", "server")
    assert api.get("pod", pod["metadata"]["name"]) is None
    eventually(lambda: operator.store.monthly_usage(api.namespace)[-1].idle_gpu_seconds, "the idle time to be stored")


@pytest.mark.slow
def test_a_race_ends_in_a_namespace_with_one_run_and_one_gpu(api, operator):
    template, sources = {"benchmarks": [{"name": "gsm8k"}]}, ["hf://team/step-1", "hf://team/step-2"]
    api.apply(evalsuite("sft", template, checkpoints={"sources": sources}, race={"within": "1%"}))
    operator.start(limits={"default": {"runs": 1, "gpus": 1}})
    poor, good = showing(api, "Racing", "Racing")
    for name, score in (poor, 0.25), (good, 0.75):
        assert take_round(operator, name, score) == 400
    showing(api, "Dropped", "Finishing")
    assert take_round(operator, good, 0.75, 400) is None
    operator.wait(good, "Succeeded")


@pytest.mark.slow
def test_a_race_of_short_rounds_goes_on_under_a_quota_that_holds_one_of_its_runners(api, operator):
    def next_runner():
        pods = [pod for pod in api.list("pods") if "deletionTimestamp" not in pod["metadata"]]
        return next((name for pod in pods if (name := pod["metadata"]["labels"]["evalplane.dev/run"]) in left), None)

    quota(api, "pods=1")
    checkpoints = {"sources": ["step-1", "step-2"], "model": {"endpoint": {"url": "http://llm.test/v1"}}}
    api.apply(evalsuite("sft", {"benchmarks": [{"name": "gsm8k"}]}, checkpoints=checkpoints, race={}))
    operator.start()
    left = set(showing(api, "Racing", "Racing"))
    while left:
        left.remove(name := eventually(next_runner, "a runner's turn"))
        assert take_round(operator, name, 0.5, served=False) < 400


@pytest.mark.slow
def test_a_run_that_waits_for_gpus_gives_its_quota_to_the_one_that_has_them(api, operator):
    quota(api, "pods=2")
    start_with_one_gpu(operator, "limit")
    api.apply(evalrun("a", WEIGHTS), evalrun("b", WEIGHTS))
    runners = {name: start(operator, name)[0] for name in "ab"}
    runners["b"].report("Asking")
    eventually(lambda: operator.jobs("b", "server"))
    runners["a"].report("Asking")
    for name in "ba":
        operator.run_pod(operator.pods(name)[0])
        runners[name].report("Asking")
        operator.pods(name, "server")
        runners[name].finish()
        operator.end_pod(operator.pods(name)[0], 0)
        operator.wait(name, "Succeeded")


@pytest.mark.slow
def test_usage_shows_a_user_only_the_namespaces_that_they_may_read(api, team, tmp_path, evalplane):  # noqa: F811
    a, b = map(team, "ab")
    with operator_of(api, tmp_path, watchNamespaces=[a.namespace, b.namespace]) as operator:
        operator.start_in_pod()
        finish(operator, a), finish(operator, b)
        eventually(operator.served_ports)
        token = token_of(a, "viewer", reader_role(a))
        evalplane.env |= {"EVALPLANE_OPERATOR": f"{api.namespace}/evalplane", "EVALPLANE_TOKEN": token}
        (own,) = evalplane.json("usage", "--cluster", "-A")
        assert (own["namespace"], own["runs"]) == (a.namespace, 1)
        assert "needs permission" in one_error(evalplane("usage", "--cluster", "-n", b.namespace, status=2))
        assert read(operator, a, "", "all/usage").status_code == 401

        evalplane("prune", "--cluster", "-n", a.namespace, "--older-than", "0s")
        assert not operator.store.recorded(a.namespace)
        assert evalplane.json("usage", "--cluster", "-n", a.namespace) == [own]

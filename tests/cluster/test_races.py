"""Suites whose checkpoints race."""

import pytest

from evalplane.api.samples import Outcome
from evalplane.planning.protocol import RaceStanding
from tests.support.builders import a_result
from tests.support.cluster.gitops import evalsuite, readings
from tests.support.cluster.operator import ready
from tests.support.cluster.waiting import wait_until

TOTAL = 2000
GPU_PODS = "app.kubernetes.io/component=server"


def showing(cluster, *states, timeout=60):
    """The runs of the suite's checkpoints, once these stand so in the race."""

    def shows(suite):
        status = suite["status"]
        entries = tuple(each["state"] for each in status["race"]["entries"])
        return entries == states and all("run" in each for each in status["checkpoints"])

    return [each["run"] for each in cluster.wait("evalsuite", "sft", shows, timeout)["status"]["checkpoints"]]


def take_round(operator, run, score, done=0, served=True):
    """Do as the run's runner would. Returns the end of the round, or None if the run was let finish."""
    operator.pods(run)
    runner = operator.runner(run)
    up_to = runner.call("GET", f"/race/rounds/{done}").json().get("upTo")
    runner.call("POST", "/identity", {"scope": "weights", "weights": "hf://team/step@" + "a" * 40})
    runner.report("Asking")
    if served:
        operator.pods(run, "server")
    partial = Outcome(attempt="aaaaaaaa", result=a_result("gsm8k", score).model_copy(update={"partial": True}))
    facts = {"benchmark": "gsm8k", "metric": "m0", "lower": False, "order": "one", "total": TOTAL}
    standing = RaceStanding(**facts, scores=[score] * (up_to or TOTAL), outcome=partial)
    runner.call("PUT", "/race/standing", standing.document()).raise_for_status()
    if up_to is None:
        runner.finish(score)
    return up_to


def test_whole_weights_take_turns_at_the_gpu_across_a_kill_and_a_dropped_one_returns_if_needed(api, operator):
    def holders():
        return {job["metadata"]["labels"]["evalplane.dev/run"] for job in api.list("jobs")}

    template, sources = {"benchmarks": [{"name": "gsm8k"}]}, ["hf://team/step-1", "hf://team/step-2"]
    api.apply(evalsuite("sft", template, checkpoints={"sources": sources}, race={"within": "1%"}, historyLimit=0))
    operator.start(maxConcurrentRuns=1)
    poor, good = showing(api, "Racing", "Racing")
    assert take_round(operator, poor, 0.25) == 400
    operator.wait(poor, "Racing")
    wait_until(lambda: holders() == {good}, "only the second run to have Jobs")

    operator.kill()
    operator.start(maxConcurrentRuns=1)
    assert take_round(operator, good, 0.75) == 400
    showing(api, "Dropped", "Finishing")
    assert take_round(operator, good, 0.75, 400) is None
    suite = api.wait("evalsuite", "sft", lambda suite: ready(suite)["status"] == "True", 30)
    status = suite["status"]
    assert (status["best"]["run"], status["race"]["winner"]) == (good, "team/step-2")
    assert (status["race"]["entries"][0]["droppedAfter"], status["checkpoints"][0]["state"]) == (400, "Dropped")
    assert readings(suite) == ("Current", "Healthy")
    assert operator.store.latest(api.namespace, poor).status.results[0].partial

    api.wait_gone("evalrun", poor, 30)
    api.patch("evalsuite", "sft", {"spec": {"checkpoints": {"sources": [sources[0], "hf://team/step-3"]}}})
    _, equal = showing(api, "Racing", "Racing")
    assert take_round(operator, equal, 0.25) == 400
    api.wait("evalsuite", "sft", lambda suite: suite["status"]["checkpoints"][0].get("run") not in (poor, None), 30)
    again, _ = showing(api, "Racing", "Racing")
    assert take_round(operator, again, 0.25) == 400


@pytest.mark.slow
def test_the_command_follows_a_race_to_its_pick(api, operator, evalplane):
    operator.start()
    models = ("-m", "team/step-1", "-m", "team/step-2")
    with evalplane.start("sweep", "gsm8k", *models, "--race", "--cluster", "--name", "sft") as process:
        wait_until(lambda: api.list("evalsuites"), "the suite to be submitted", 60)
        poor, good = showing(api, "Racing", "Racing")
        assert take_round(operator, poor, 0.25) == take_round(operator, good, 0.75) == 400
        showing(api, "Dropped", "Finishing")
        assert take_round(operator, good, 0.75, 400) is None
        shown, notices = process.communicate(timeout=60)
    assert process.returncode == 0, notices
    assert "dropped at 400" in shown and "2,400 of 4,000 answers" in shown and "The best is team/step-2" in shown


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_race_of_real_pods_asks_nothing_twice_across_a_restart_of_the_operator(lab, release):
    cluster, usual, total = lab.cluster, lab.manifest("base")["spec"], 1000
    for name, wrong_every in {"checkpoint-1": "2", "checkpoint-2": "100", "checkpoint-3": "3"}.items():
        lab.write(name, wrong_every)
        lab.models[name].answers_below = total
    lab.models["checkpoint-3"].answers_below = 0
    template = {"benchmarks": [{"name": "sums", "limit": total}], "pods": usual["pods"]}
    shared = {"server": usual["model"]["server"], "requestTimeout": "10m"}
    checkpoints = {"sources": ["pvc://models/checkpoint-*"], "model": shared, "watch": False, "settleTime": "1s"}
    cluster.apply(evalsuite("sft", template, checkpoints=checkpoints, race={}))
    wait_until(lambda: lab.models["checkpoint-3"].waiting.total(), "the third checkpoint's round", 240)
    wait_until(lambda: len(cluster.list("pods", GPU_PODS)) == 1, "the two that wait to hold no GPU", 60)

    with release.operator_down():
        lab.models["checkpoint-3"].answers_below = total
    status = cluster.wait("evalsuite", "sft", lambda suite: ready(suite)["status"] == "True", 240)["status"]
    assert (status["best"]["model"], status["best"]["value"]) == ("checkpoint-2", 0.99)
    assert [each.get("droppedAfter") for each in status["race"]["entries"]] == [400, None, 400]
    assert [lab.models[f"checkpoint-{step}"].answered.total() for step in (1, 2, 3)] == [400, total, 400]
    cluster.delete("evalsuite", "sft")
    wait_until(lambda: not cluster.list("jobs,pods,evalruns"), "all that the suite made to go")

"""`evalplane sweep --cluster`, with the operator as a process and the test as its runners."""

import json
import signal

import pytest

from evalplane import InputError, sweep
from evalplane.sdk.backend import open_backend
from tests.support.browser import page_data
from tests.support.cluster.gitops import evalsuite

SERVED = ("-m", "step-1", "-m", "step-2", "--endpoint", "http://llm.test/v1")


@pytest.mark.slow
def test_the_command_submits_the_suite_suspends_it_and_goes_on_to_the_pick(api, operator, evalplane):
    operator.start()
    command = ("sweep", "gsm8k", *SERVED, "--cluster", "--name", "sft", "-o", "json")

    def all_have_runs(suite):
        return [each["run"] for each in suite["status"]["checkpoints"]]

    with evalplane.start(*command) as process:
        first, second = all_have_runs(api.wait("evalsuite", "sft", all_have_runs, 60))
        operator.runner(first).finish(0.5)
        for line in process.stderr:
            if line.startswith("step-1: gsm8k"):
                process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert api.get("evalsuite", "sft")["spec"]["suspend"] is True

    with evalplane.start(*command) as process:
        api.wait("evalsuite", "sft", lambda suite: not suite["spec"]["suspend"], 60)
        operator.runner(second).finish(0.4)
        shown, notices = process.communicate(timeout=60)
    assert process.returncode == 0, notices
    best = json.loads(shown)["status"]["best"]
    assert (best["model"], best["run"], best["ties"]) == ("step-1", first, ["step-2"])
    assert len(api.list("evalruns")) == 2
    backend = open_backend(None, True, api.namespace)
    listing = page_data(backend, "runs")
    assert [(each["kind"], each["best"], each["scored"]) for each in listing["groups"]] == [("sweep", "step-1", 2)]
    assert listing["unread"] == []
    on_page = page_data(backend, f"groups/sweep/{api.namespace}/sft")["sweep"]
    assert [each["role"] for each in on_page["checkpoints"]] == ["best", "tie"]
    assert page_data(backend, f"runs/{on_page['checkpoints'][0]['uid']}")["group"]["name"] == "sft"


def test_a_folder_and_a_suite_that_something_else_made_are_refused(api):
    with pytest.raises(InputError, match="a cluster cannot see this folder"):
        sweep("gsm8k", model="out/checkpoint-*", cluster=True)
    theirs = evalsuite("sft", {"benchmarks": [{"name": "gsm8k"}]}, checkpoints={"sources": ["pvc://theirs/*"]})
    api.apply(theirs)
    with pytest.raises(InputError, match="that this command did not make"):
        sweep("gsm8k", model="pvc://mine/checkpoint-*", cluster=True, name="sft")
    assert sweep("gsm8k", model="pvc://mine/checkpoint-*", cluster=True, dry_run=True).plans
    assert [each["spec"] for each in api.list("evalsuites")] == [theirs["spec"]]

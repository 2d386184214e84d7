"""EvalSLOs against a real API server."""

import json
import sys
import time

import httpx
import pytest

from evalplane.api.samples import Outcome
from evalplane.planning.store_api import PREFIX, TOKEN_HEADER
from tests.support.builders import a_result
from tests.support.cluster.gitops import readings
from tests.support.cluster.operator import evalrun, ready
from tests.support.cluster.waiting import wait_until
from tests.support.slos import BAD, GOOD, ended, evalslo

DAY = 86400
COMMAND = sys.executable, "-m", "evalplane", "--cluster"


def finish(operator, name, score, **spec):
    """Make a run, and end it as its runner would."""
    operator.api.apply(evalrun(name, **spec))
    outcome = Outcome(attempt="aaaaaaaa", result=a_result("gsm8k", score))
    operator.runner(name).call("PUT", "/benchmarks/gsm8k/outcome", outcome.document()).raise_for_status()
    return operator.api.wait("evalrun", name, lambda run: "finishedAt" in run["status"], timeout=30)


def counted(api, total, name="maths"):
    def holds(slo):
        return (
            slo["status"].get("total") == total and slo["status"]["observedGeneration"] == slo["metadata"]["generation"]
        )

    return api.wait("evalslo", name, holds, timeout=30)


def figures(slo):
    return slo["status"]["good"], slo["status"]["budgetRemaining"], slo["status"]["state"]


def series(operator, name):
    return {labels["slo"]: value for labels, value in operator.samples(f"evalplane_slo_{name}")}


@pytest.mark.slow
def test_budgets_of_100_runs_are_the_same_after_deleting_the_runs_and_restarting(api, operator):
    # Of 100 runs, 5 are below 0.6, 6 are below 0.7 and 9 are below 0.8. The last three are real EvalRuns.
    for index, score in enumerate([0.5] * 4 + [0.75] * 2 + [GOOD] * 91):
        operator.store.record(ended(score, 4 * DAY + index, namespace=api.namespace))
    api.apply(*(evalslo(name, threshold=bar) for name, bar in {"five": 0.6, "six": 0.7, "nine": "80%"}.items()))
    operator.start()
    finish(operator, "unexported", 0, export=False)
    for index, score in enumerate((0.5, 0.65, 0.75)):
        finish(operator, f"run-{index}", score)
    expected = {"five": (95, 0.5, "Healthy"), "six": (94, 0.4, "Burning"), "nine": (91, 0.1, "Exhausted")}
    before = {name: counted(api, 100, name) for name in expected}
    assert {name: figures(slo) for name, slo in before.items()} == expected
    assert [readings(slo) for slo in before.values()] == [("Current", "Healthy")] * 2 + [("Failed", "Degraded")]
    row = api.kubectl("get", "evalslo", "six", "--no-headers").stdout.split()
    assert row[:6] == ["six", "Burning", "40%", "94", "100", "0.9"]

    api.delete("evalruns", "--all")
    operator.kill()
    api.patch("evalslo", "nine", {"status": {"good": 100, "state": "Healthy"}}, subresource="status")
    operator.start()
    assert series(operator, "error_budget_remaining_ratio") == {"five": 0.5, "six": 0.4, "nine": 0.1}
    api.wait("evalslo", "nine", lambda slo: figures(slo) == expected["nine"], timeout=30)
    for name in "five", "six":  # Nothing changed, so nothing was written.
        assert api.get("evalslo", name) == before[name]

    shown = json.loads(api.run(*COMMAND, "slo", "-o", "json").stdout)
    assert {slo["metadata"]["name"]: figures(slo) for slo in shown} == expected
    api.delete("evalslo", "six")
    wait_until(lambda: set(series(operator, "state")) == {"five", "nine"}, "the series to go", 30)


def test_a_gate_follows_the_budget_as_the_window_slides_and_retention_leaves_the_window_whole(api, operator):
    def record(score, ago, **fields):
        operator.store.record(ended(score, ago, namespace=api.namespace, **fields))

    def gated(name, slo="maths", **rule):
        run = finish(operator, name, GOOD, gate={"slos": [{"name": slo, **rule}]}, export=False)
        return run["status"]["verdict"], ready(run)["message"]

    for score in BAD, GOOD, GOOD:
        record(score, 2 * DAY)
    record(GOOD, 2 * DAY, model="other")
    record(BAD, 40 * DAY)
    api.apply(evalslo(objective=0.5), evalslo("typo", selector={"model": "chta"}), evalslo("broken", threshold=True))
    operator.start(retention="1d")
    wait_until(lambda: len(operator.store.ledger()) == 3, "retention", 30)
    assert figures(counted(api, 3))[2] == "Burning"
    typo = counted(api, 0, "typo")
    assert readings(typo) == ("InProgress", "Progressing") and "Did you mean 'chat'?" in ready(typo)["message"]
    broken = counted(api, 0, "broken")
    assert readings(broken) == ("Failed", "Degraded") and "threshold" in ready(broken)["message"]

    assert gated("no-data", "typo")[0] == gated("missing", "absent")[0] == gated("unapproved")[0] == "Inconclusive"
    approval = {"by": "search-team", "reason": "It carries the fix.", "until": "2999-01-01"}
    assert gated("approved", approval=approval)[0] == "Passed"

    api.apply(evalslo(objective=0.6))
    verdict, message = gated("frozen", approval=approval)
    assert verdict == "Failed" and "Releases are frozen" in message

    headers = {TOKEN_HEADER: api.kubectl("create", "token", "evalplane").stdout.strip()}

    def ask(route, body):
        url = f"http://127.0.0.1:{operator.reading_port}{PREFIX}/{api.namespace}/{route}"
        *records, end = httpx.post(url, json=body, headers=headers, trust_env=False).text.splitlines()
        assert end == "end"
        return list(map(json.loads, records))

    ask("prune", {"before": "2999-01-01T00:00:00Z", "dryRun": False})
    (draft,) = ask("budget", evalslo("draft", threshold=0.1, window="60d"))
    assert figures(draft) == (3, 1, "Healthy") and "were pruned" in draft["status"]["warnings"][0]

    age = time.time() - operator.store.ledger()[0].status.finished_at.timestamp()
    api.apply(evalslo(objective=0.6, window=f"{int(age) + 3}s"))
    assert "before the window" in ready(counted(api, 0))["message"]  # Only the clock has woken the operator.

    def announced():
        return {event["reason"] for event in api.list("events") if event["involvedObject"]["name"] == "maths"}

    wait_until(lambda: announced() == {"Burning", "Exhausted", "NoData"}, "an event for each state", 30)

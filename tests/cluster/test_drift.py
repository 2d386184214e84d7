"""`drift` and `feedback` under the operator. There is no node, so the test starts each pod's runner as a process."""

import base64
import json
import os
import subprocess
import sys

import pytest

from evalplane.planning import environment
from evalplane.results.production import drift_report, feedback_report
from evalplane.results.reader import ResultsReader
from evalplane.testing import ScriptedServer
from tests.cluster.test_planning import backend_of
from tests.support import dashboards
from tests.support.cluster.lab import resource
from tests.support.cluster.operator import evalrun
from tests.support.cluster.waiting import wait_until
from tests.support.production import conversations
from tests.support.prometheus import check_exposition, prometheus


def benchmark(name, rows):
    """For a model that always says yes."""
    lines = (row | {"reference": row.pop("answer")} for row in rows)
    files = {"rows.jsonl": "".join(json.dumps(line) + "\n" for line in lines)}
    fields = {"suites": [name], "data": {"path": "rows.jsonl"}, "files": files, "metrics": [{"key": "exact_match"}]}
    return resource("Benchmark", name, runner="judge", **fields)


def score(api, operator, name):
    selector = f"evalplane.dev/run-uid={operator.key(name).uid}"
    (secret,) = wait_until(lambda: api.list("secrets", selector), f"the Secret of {name}", 30)
    token = base64.b64decode(secret["data"]["token"]).decode()
    env = os.environ | {environment.COLLECTOR_URL: operator.collector_url, environment.RUN_TOKEN: token}
    subprocess.run([sys.executable, "-m", "evalplane.runners", name], env=env, check=True, timeout=120)
    return operator.wait(name, "Succeeded")


@pytest.mark.slow
def test_a_run_waits_for_its_evaluation_set_and_its_findings_reach_status_and_prometheus(api, operator, monkeypatch):
    operator.start(images={"operator": "operator.test/operator:1", "runners": {"judge": "operator.test/judge:1"}})
    api.apply(
        benchmark("tests", conversations(0, orders=60, account=60)),
        benchmark("live", conversations(1, orders=60, account=60, refunds=40)),
    )
    with ScriptedServer(lambda *_: "yes") as server:
        model = {"endpoint": {"url": server.url, "model": "bot"}}
        api.apply(evalrun("live", model, ["live"], drift={"run": "tests"}, feedback={"column": "thumbs"}))
        operator.wait("live", "RunNotFound")
        api.apply(evalrun("tests", model, ["tests"]))
        score(api, operator, "tests")
        [result] = score(api, operator, "live")["status"]["results"]

    assert result["drift"]["verdict"] == "Drifted"
    assert [gap["production"] for gap in result["drift"]["gaps"] if gap["aspect"] == "topics"] == [0.25]
    detected = wait_until(lambda: operator.samples("evalplane_drift_detected"), "the series", 30)
    assert {labels["aspect"]: value for labels, value in detected} == {"lengths": 1, "topics": 1, "scores": 1}
    hard_cases = {labels["cause"]: value for labels, value in operator.samples("evalplane_hard_cases")}
    assert hard_cases == result["hardCases"] == {"failed": 32, "disliked": 0, "both": 32}
    assert [value for _, value in operator.samples("evalplane_feedback_agreement")] == [1]
    check_exposition(operator.get("/metrics").text)

    with prometheus(api, operator.get("/metrics").url.netloc.decode(), operator.folder) as monitor:
        assert [where for where in dashboards.unanswered(monitor, api.namespace) if "Production" in where] == []

    reader = ResultsReader(backend_of(operator, monkeypatch))
    assert [check.document() for check in drift_report(reader, "tests", "live").benchmarks[0].checks] == (
        result["drift"]["checks"]
    )
    assert feedback_report(reader, "live").benchmarks[0].disliked == 32

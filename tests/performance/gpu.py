"""How long the GPU Job outlives the last answer, and whether a repeated run has one."""

import time
from datetime import datetime

from tests.performance.bench import LATER
from tests.performance.figures import Figure, at_most, under
from tests.support.cluster.lab import SMALL, SUMS, Lab, ended, resource
from tests.support.cluster.waiting import wait_until

SCORING_SECONDS = 60
# The kubelet attends to a pod once a second. One that has only just started waits behind its own start to be stopped.
ASKING_SECONDS = {"brief": 0, "slow": 5}


def measure(bench):
    with bench.operator("gpu", runs_pods=True) as operator, Lab(operator.api, bench.images) as lab:
        cluster = operator.api
        cluster.apply(resource("Benchmark", "slow", runner="sums", suites=["slow"], limit=SUMS))
        times = {name: _outlive(lab, name, asking) for name, asking in ASKING_SECONDS.items()}
        yield from _repeat(lab)
        yield LATER
        statuses = {name: _succeeded(cluster, name) for name in times}
    for name, (answered, lived) in times.items():
        scoring = datetime.fromisoformat(statuses[name]["finishedAt"]).timestamp() - answered
        assert scoring > SCORING_SECONDS - 1, f"scoring took only {scoring:.0f} s"
        when = f"after {asking} s of asking" if (asking := ASKING_SECONDS[name]) else "just after they start"
        measure = f"Life of the GPU Job's pods past a last answer that comes {when}, against the scoring time"
        yield Figure(measure, lived / SCORING_SECONDS, under(1 / 20), f"{lived:.1f} s against {SCORING_SECONDS} s")


def _outlive(lab, name, asking):
    """When a run's last answer came, and how long its GPU pods lived on."""
    runner = SMALL | {"env": [{"name": "SUMS_SCORING_SECONDS", "value": str(SCORING_SECONDS)}]}
    lab.start(name, hold=bool(asking), benchmarks=[{"name": "slow"}], pods={"runner": runner})
    answers = lab.models[name].answered
    if asking:
        wait_until(answers.total, "the first answer")
        time.sleep(asking)
        lab.release(name)
    wait_until(lambda: answers.total() >= SUMS, "the last answer", interval=0.002)
    answered = time.time()
    servers = "pods", "app.kubernetes.io/component=server"
    wait_until(lambda: not lab.cluster.list(*servers), "the GPU Job's pods to go", interval=0.05)
    return answered, time.time() - answered


def _repeat(lab):
    costs = []
    for name in "first", "again":
        calls = lab.models["known"].answered.total()
        lab.start(name, checkpoint="known", model={"revision": "r1"})
        _succeeded(lab.cluster, name)
        made = [write for write in lab.cluster.writes() if write.verb == "create"]
        jobs = sum(write.resource == "jobs" and write.name.startswith(f"{name}-server-") for write in made)
        costs.append((lab.models["known"].answered.total() - calls, jobs))
    assert costs[0] == (SUMS, 1), f"the first run's model calls and GPU Jobs were {costs[0]}"
    detail = f"the first run made {SUMS} calls and 1 Job"
    yield Figure("Model calls and GPU Jobs of a repeated run", sum(costs[1]), at_most(0), detail, "")


def _succeeded(cluster, name):
    status = ended(cluster, name)["status"]
    assert status["phase"] == "Succeeded", status
    return status

"""Many runs at once, all unfinished, with every write of the operator's taken from the API server's audit log."""

import asyncio
import json
import time

from tests.performance.bare import RUNS, Bare
from tests.performance.figures import Figure, at_most, under
from tests.performance.processes import peak_mib
from tests.support.cluster.operator import evalrun, ready
from tests.support.cluster.waiting import wait_until

RUN_COUNT, BURST = 2000, 200
IDLE_SECONDS, RESTART_SECONDS = 15, 25


def measure(bench):
    with bench.operator("fleet", runs_pods=False) as operator:
        cluster = operator.api
        seconds = _fill(cluster)
        time.sleep(1)  # for the event that follows the last status
        idle = time.time()
        time.sleep(IDLE_SECONDS)
        mib, restarted = peak_mib(operator.process.pid), time.time()
        operator.kill()
        operator.start()
        time.sleep(RESTART_SECONDS)
        writes, mib_after = cluster.writes(), peak_mib(operator.process.pid)
        cluster.apply(evalrun("last"))
        wait_until(lambda: operator.jobs("last"), "the restarted operator to show that it is at work", timeout=10)
    runs = f"{RUN_COUNT:,} runs"
    jobs = _jobs(writes)
    detail = f"{len(jobs):,} create calls; all had a Job after {seconds:.0f} s"
    yield Figure(f"Jobs made twice, of {runs}", len(jobs) - RUN_COUNT, at_most(0), detail, "")
    detail = f"{mib:.0f} MiB, and {mib_after:.0f} MiB after a restart"
    yield Figure(f"Operator's peak memory with {runs}", max(mib, mib_after), under(250), detail, " MiB")
    for name, start, end in ("while idle", idle, restarted), ("on restart", restarted, time.time()):
        late = [write for write in writes if start <= write.time < end and write.resource != "leases"]
        detail = f"in {IDLE_SECONDS if start == idle else RESTART_SECONDS} s" + (f", such as {late[0]}" if late else "")
        detail += "; the Lease's renewals are not counted" if start == idle else ""
        yield Figure(f"Writes {name}, with {runs}", len(late), at_most(0), detail, "")


def _fill(cluster):
    """Apply the runs in bursts, and wait until each says that it cannot be scheduled."""
    started = time.monotonic()
    for first in range(0, RUN_COUNT, BURST):
        asyncio.run(_apply(cluster, range(first, first + BURST)))
        wait_until(lambda n=first + BURST: len(_jobs(cluster.writes())) >= n, "a burst's Jobs", interval=1)
    seconds = time.monotonic() - started
    wait_until(lambda: all(map(_is_unschedulable, _runs(cluster))), "every run's status", interval=2)
    return seconds


async def _apply(cluster, numbers):
    async with Bare(cluster) as client:
        await asyncio.gather(*(client.create(RUNS, evalrun(f"run-{number}")) for number in numbers))


def _runs(cluster):
    """Raw, since kubectl takes seconds to print so many."""
    return json.loads(cluster.kubectl("get", f"--raw={RUNS.format(cluster.namespace)}").stdout)["items"]


def _jobs(writes):
    return [write for write in writes if (write.verb, write.resource) == ("create", "jobs")]


def _is_unschedulable(run):
    return "status" in run and ready(run).get("reason") == "Unschedulable"

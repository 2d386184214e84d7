"""What a scrape costs as runs pile up, in the store and as EvalRuns that nobody has deleted."""

import asyncio
import time
from contextlib import ExitStack
from statistics import median

import httpx

from tests.performance.bare import RUNS, Bare
from tests.performance.figures import Figure, at_most
from tests.performance.processes import PATIENCE_SECONDS, peak_mib
from tests.support.cluster.operator import OperatorProcess, evalrun
from tests.support.cluster.own import OwnCluster
from tests.support.cluster.waiting import wait_until
from tests.support.ended import full_outcome, store_run

SMALL, LARGE, MODELS = 200, 2000, 100
SCRAPES, WRITERS = 50, 16
LAST_TO_COME = "latency_seconds_count", "last_run_timestamp_seconds"


def measure(bench):
    with OwnCluster.start(node=False) as cluster, cluster.network():
        cluster.install_crds()
        sizes = f"with {LARGE:,} runs stored against {SMALL}"
        yield _compare(bench, cluster, f"A scrape {sizes}", at_most(2), lambda _: MODELS)
        yield _compare(bench, cluster, f"A scrape {sizes}, each of another model", None, lambda runs: runs)


def _compare(bench, cluster, name, target, models_of):
    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS))
        operators = [_start(stack, bench, cluster, runs, models_of(runs)) for runs in (SMALL, LARGE)]
        urls = [operator.get("/healthz").url.join("/metrics") for operator in operators]
        for url, runs in zip(urls, (SMALL, LARGE), strict=True):
            _wait_for_series(client, url, models_of(runs))
        # In turn, so that other work on the machine slows both alike.
        rounds = [[_milliseconds(client, url) for url in urls] for _ in range(SCRAPES)]
        small, large = map(median, zip(*rounds, strict=True))
        few, many = (sum(line[0] != "#" for line in client.get(url).text.splitlines()) for url in urls)
        mib = peak_mib(operators[1].process.pid)
    detail = f"{large:.1f} ms against {small:.1f} ms, for {many:,} and {few:,} series; peak memory {mib:.0f} MiB"
    return Figure(name, large / small, target, detail)


def _start(stack, bench, cluster, runs, models):
    operator = OperatorProcess(cluster.ensure_namespace(f"scrape-{runs}-{models}"), bench.folder())
    asyncio.run(_fill(operator, runs, models))
    stack.callback(operator.stop)
    return operator.start(maxSeries=10**6)  # The default cap would cut the largest page short.


def _wait_for_series(client, url, models):
    def has_all():
        page = client.get(url).text  # The first needs each run's outcome read, and the second the whole ledger.
        return all(page.count(f"evalplane_{name}{{") == models for name in LAST_TO_COME)

    wait_until(has_all, "every model's series", PATIENCE_SECONDS, interval=2)


async def _fill(operator, runs, models):
    outcome, indexes = full_outcome(), iter(range(runs))

    async def add(client):
        for index in indexes:
            name = f"run-{index}"
            uid = (await client.create(RUNS, evalrun(name)))["metadata"]["uid"]
            about = {"name": name, "uid": uid, "namespace": client.namespace, "model": f"model-{index % models}"}
            run = await asyncio.to_thread(store_run, operator.store, outcome, minute=index, **about)
            await client.set_status(RUNS, name, run.status.document())

    async with Bare(operator.api) as client:
        await asyncio.gather(*(add(client) for _ in range(WRITERS)))


def _milliseconds(client, url):
    started = time.perf_counter()
    client.get(url).raise_for_status()
    return 1000 * (time.perf_counter() - started)

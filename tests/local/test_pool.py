"""Runs that share a laptop's servers. The scripted server's log-probabilities follow an adapter's files."""

import asyncio
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx
import psutil
import pytest

from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import Fault, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.local import servers
from evalplane.local.pool import open_pool
from evalplane.planning import restarts
from evalplane.sdk.laptop import LocalBackend
from evalplane.testing import scripted_server
from tests.support.adapters import write_adapter
from tests.support.model_plans import write_files
from tests.support.pooled import PooledRun

VLLM = {
    "engine": "vllm",
    "command": ["/bin/sh", "-c", 'echo "$@"; exec "$@"', "sh", sys.executable, scripted_server.__file__],
}


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(restarts, "FIRST_PAUSE_SECONDS", 0.01)
    return str(write_files(tmp_path / "base", {"model.bin": "base"}))


@pytest.fixture
def pool():
    before = set(psutil.Process().children(recursive=True))
    with open_pool() as pool:
        yield pool
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture
def run(pool, base, tmp_path):
    def run(version=None, *, lora=None, server=None, **model):
        if version is not None:
            model["adapter"] = str(write_adapter(tmp_path / f"checkpoint-{version}", version, **lora or {}))
        return PooledRun(pool, tmp_path, **{"source": base, "server": VLLM | (server or {})} | model)

    return run


def listening(url):
    """The server's process, if it is there."""
    port = str(httpx.URL(url).port)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if port in child.cmdline():
                return child
    return None


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_adapters_share_a_server_at_once_and_later_and_keep_their_own_weights(pool, run, tmp_path):
    async with run(1) as first, run(2) as second:
        answers = [await first.logprobs(), await second.logprobs()]
        assert first.urls == second.urls and answers[0] != answers[1]
        write_adapter(tmp_path / "checkpoint-1", 2)
        shutil.rmtree(tmp_path / "checkpoint-2")
        assert [await first.logprobs(), await second.logprobs()] == answers
    async with run(adapter=str(tmp_path / "checkpoint-1")) as overwritten:
        assert await overwritten.logprobs() == answers[1]
        assert (await first.complete(overwritten.urls[0], prompt="Hello")).status_code == 404
        assert "--enable-lora" in (overwritten.logs / "0").read_text()
    assert pool.starts == 1


async def test_a_replaced_replica_is_announced_only_with_the_adapter(pool, run):
    async with run(1, replicas=2) as lease:
        lost, kept = await lease.ready(2)
        answer = await lease.logprobs(kept)
        listening(lost).kill()
        assert [await lease.logprobs(url) for url in await lease.ready(2, other_than=lost)] == [answer, answer]
    assert pool.starts == 1


async def test_an_adapter_that_is_refused_fails_only_its_own_run(pool, run):
    async with run(1) as good, run(2, lora={"use_dora": True}) as bad:
        with pytest.raises(Fault, match="DoRA"):
            await bad.ready()
        assert await good.logprobs()
    assert pool.starts == 1


async def test_a_server_grows_for_a_higher_rank_or_more_layers_and_stays_that_large(pool, run):
    async with run(1) as small:
        await small.ready()
    async with run(2, lora={"rank": 12, "layers": ["mlp.up_proj"]}) as large:
        await large.ready()
        assert "--max-lora-rank 16 --lora-target-modules q_proj up_proj" in (large.logs / "0").read_text()
    async with run(3) as small:
        await small.ready()
    assert pool.starts == 2


@pytest.mark.parametrize("other", ["base", "another base", "head"])
async def test_a_run_that_needs_another_server_waits_until_this_one_is_free_and_gone(pool, run, tmp_path, other):
    make = {
        "base": run,
        "another base": partial(run, 2, source=str(write_files(tmp_path / "other", {"model.bin": "other"}))),
        "head": partial(run, 2, lora={"layers": ["self_attn.q_proj", "lm_head"]}),
    }[other]
    async with run(1) as first:
        (url,) = await first.ready()
        async with make() as second:
            await until(lambda: pool._waiting)
            assert await first.logprobs() and pool.starts == 1
            await first.pause()
            assert await second.logprobs() and pool.starts == 2
            assert not listening(url)


async def test_a_paused_run_finds_its_server_warm_and_a_server_of_one_model_goes_with_its_run(pool, run):
    async with run() as lease:
        (url,) = await lease.ready()
        await lease.pause()
        assert lease.urls == []
        lease.resume()
        assert await lease.ready() == [url]
    await until(lambda: not listening(url))


async def test_gpu_seconds_are_shared_out_and_an_idle_server_goes(pool, run, monkeypatch):
    monkeypatch.setattr(servers, "gpus_for", lambda _: ["0", "1"])
    started, gpus = time.monotonic(), {"gpus": 2, "server": {"idleTimeout": "1s"}}
    async with run(1, **gpus) as first:
        (url,) = await first.ready()
        async with run(2, **gpus) as second:
            await second.ready()
            together = time.monotonic()
            await asyncio.sleep(0.2)
            together = time.monotonic() - together
    await until(lambda: not listening(url))
    await pool.call(pool.close())
    shares = [first.lease.gpu_seconds, second.lease.gpu_seconds, pool.idle_gpu_seconds]
    assert together < shares[1] < shares[0] and shares[2] > 2
    assert sum(shares) < 2 * (time.monotonic() - started)


async def test_runs_on_a_server_that_keeps_crashing_are_each_tried_alone(pool, run):
    async with run(1, server={"maxRestarts": 0}) as first, run(2, server={"maxRestarts": 0}) as second:
        (url,), _ = await first.ready(), await second.ready()
        listening(url).kill()
        await until(lambda: any(each.urls not in ([], [url]) for each in (first, second)))
        lucky, waiting = (first, second) if first.urls else (second, first)
        listening(lucky.urls[0]).kill()
        with pytest.raises(Fault) as caught:
            await lucky.ready(other_than=lucky.urls[0])
        assert caught.value.reason == Reason.MODEL_CRASHED
        assert await waiting.logprobs()


def test_whole_runs_share_a_server_and_a_run_by_itself_then_finds_their_answers(base, tmp_path, as_the_command):
    backend = LocalBackend(str(tmp_path / "store"))
    backend.publish(Benchmark(metadata={"name": "sums"}, spec={"runner": "sums", "suites": ["sums"], "limit": 4}))
    adapters = [str(write_adapter(tmp_path / f"checkpoint-{step}", step)) for step in range(2)]

    def evaluate(name, adapter):
        spec = {"model": {"source": base, "adapter": adapter, "server": VLLM}, "benchmarks": [{"name": "sums"}]}
        run = EvalRun.model_validate({"metadata": {"name": name}, "spec": spec})
        return backend.run(run, ManifestSet(), lambda _: None)

    with backend.sharing_servers() as pool, ThreadPoolExecutor() as threads:
        pooled = list(threads.map(evaluate, ["first", "second"], adapters))
    alone = evaluate("alone", adapters[1])

    assert pool.starts == 1
    assert [(run.status.phase, run.status.results[0].cached) for run in (*pooled, alone)] == [
        ("Succeeded", 0),
        ("Succeeded", 0),
        ("Succeeded", 4),
    ]
    assert "--enable-lora" in backend.logs(pooled[1])["server-0"]

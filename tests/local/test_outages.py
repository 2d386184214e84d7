"""A user hears that a server is down, and that it is back."""

import asyncio
import io
import itertools
import logging
import time

import pytest
from aiohttp import web
from rich.console import Console

from evalplane.api.base import now
from evalplane.api.run import EvalRun
from evalplane.api.status import Condition, Phase
from evalplane.models.client import ModelClient
from evalplane.models.client.outage import OutageReporter, current_outage
from evalplane.testing import ScriptedServer
from evalplane.views import runs
from tests.support.asking import ask, ask_with, prompts, target
from tests.support.cluster.waiting import wait_until
from tests.support.command import adds

pytestmark = pytest.mark.timeout(120)


@pytest.fixture
def lines(caplog, monkeypatch):
    logger = logging.getLogger("evalplane.models.client.outage")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    return lambda: caplog.messages


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ({"fail_share": 1, "fail_status": 502}, "is not answering: HTTP 502"),
        ({"cut_share": 1}, "is not answering: the connection broke"),
        ({"throttle_share": 1, "retry_after": ""}, "asks for fewer requests: HTTP 429"),
    ],
)
async def test_an_outage_is_told_once_and_so_is_its_end(lines, fault, says):
    with ScriptedServer(**fault) as server:
        asking = asyncio.create_task(ask(f"{server.url}?key=secret", prompts(20), retries={"grace": 0.05}))
        await until(current_outage)
        told = current_outage()
        server.set(fail_share=0, cut_share=0, throttle_share=0)
        await asking
    assert told.startswith(f"{server.url} {says}")
    assert lines() == [told, f"{server.url} is answering again."] and current_outage() is None


async def test_a_server_that_says_nothing_is_told_of_before_its_requests_time_out(lines):
    async def answer(*_):
        await until(current_outage)
        return "ok"

    with ScriptedServer(answer) as server:
        await ask(server.url, prompts(2), retries={"silence": 0.05})
    assert "has sent no answer for" in lines()[0] and len(server.log) == 2


async def test_a_long_pause_is_told_when_it_begins():
    with ScriptedServer(throttle_share=1, retry_after="600") as server:
        asking = asyncio.create_task(ask(server.url, prompts(1)))
        await until(current_outage)
        asking.cancel()
        await asyncio.wait([asking])
    assert len(server.log) == 1 and current_outage() is None


async def test_the_loss_of_the_last_replica_is_told(lines):
    async with ModelClient(target(managed=True)) as client:
        with ScriptedServer(hang_share=1) as lost, ScriptedServer() as new:
            asking = asyncio.create_task(ask_with(client, prompts(3)))
            client.set_servers([lost.url])
            await until(lambda: lost.inside)
            assert lines() == []
            client.set_servers([])
            client.set_servers([new.url])
            await asking
    assert "lost its last replica" in lines()[0] and lines()[1:] == [f"{new.url} is answering again."]


async def test_failures_among_answers_are_no_outage(lines):
    calls = itertools.count()
    with ScriptedServer(lambda *_: "ok" if next(calls) % 3 else web.Response(status=500)) as server:
        await ask(server.url, prompts(60))
    assert lines() == []


def test_pauses_that_keep_coming_are_told_less_and_less(lines):
    outage = OutageReporter(grace=3)
    for pause in (10, 10, 10, 10, 30):
        outage.failed(f"a pause of {pause} s", time.monotonic(), pause)
        outage.answered("It", time.monotonic())
    assert lines()[::2] == ["a pause of 10 s", "a pause of 10 s", "a pause of 30 s"]


def test_a_terminal_gets_a_line_for_an_outage_and_for_its_end(monkeypatch):
    monkeypatch.setattr(runs, "err", Console(file=(screen := io.StringIO()), force_terminal=True))
    run = EvalRun.model_validate(
        {"metadata": {"name": "n"}, "spec": {"model": {"source": "hf://a/b"}, "benchmarks": [{"name": "gsm8k"}]}}
    )
    run.status.phase = Phase.RUNNING
    with runs.progress_bar() as update:
        for reason, message in ("Asking", "before"), *[("NotAnswering", "down")] * 2, *[("Asking", "back")] * 2:
            ready = Condition(
                type="Ready", status="Unknown", reason=reason, message=message, last_transition_time=now()
            )
            run.status.conditions = [ready]
            update(run)
    assert [screen.getvalue().count(f"n: {message}") for message in ("before", "down", "back")] == [0, 1, 1]


@pytest.mark.slow
def test_redirected_output_and_the_logs_tell_of_a_dead_endpoint(evalplane):
    with (
        ScriptedServer(adds, slots=2, latency=0.05) as server,
        evalplane.start("run", evalplane.pack(limit=60), "-m", "m", "--endpoint", server.url, "--name", "n") as run,
    ):
        try:
            wait_until(lambda: server.answered > 2, "the first answers")
            server.set(cut_share=1, latency=0)
            assert any(f"{server.url} is not answering" in line for line in run.stderr)
            server.set(cut_share=0, latency=0.1)
            assert "The model is answering." in run.stderr.read() and run.wait() == 0
        finally:
            run.kill()
    logs = evalplane("logs", "n").stdout
    assert f"{server.url} is not answering" in logs and f"{server.url} is answering again." in logs

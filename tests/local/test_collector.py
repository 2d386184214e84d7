import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp.test_utils import TestServer as Server

from evalplane.api.answers import Answer
from evalplane.api.errors import Fault, Reason
from evalplane.api.generation import Generation
from evalplane.api.status import ModelIdentity
from evalplane.collector.client import CollectorClient
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.planning import plan as plans
from evalplane.planning.protocol import HeartbeatRequest, Stage
from evalplane.store.runs import Store
from tests.support.builders import a_plan, a_run, scored

KEY = "0" * 32
SHARED = ModelIdentity(scope="shared")


@pytest.fixture
async def collector(tmp_path):
    collector = Collector(Store(str(tmp_path / "store")), b"secret", wake=lambda *_: None, store_patience=0)
    async with Server(make_app(collector)) as server:
        collector.url = str(server.make_url(""))
        yield collector


@asynccontextmanager
async def runner(collector, patience=30, **run):
    live = await collector.open(a_plan(a_run(**run)))
    async with CollectorClient(collector.url, collector.token(live.plan.key), patience) as link:
        yield link, live


async def test_a_token_reads_no_other_namespace(collector):
    async with runner(collector) as (ours, _), runner(collector, namespace="other", uid="u2") as (theirs, _):
        for link in (ours, theirs):
            await link.settle(SHARED)
        await ours.store({KEY: Answer(text="private")})
        assert await theirs.look_up([KEY]) == {}
        assert (await ours.look_up([KEY]))[KEY].text == "private"


async def test_a_token_cannot_be_turned_on_another_run(collector):
    async with runner(collector) as (ours, live), runner(collector, uid="u2") as (_, other):
        async with CollectorClient(collector.url, collector.token(live.plan.key).replace("u1", "u2")) as altered:
            with pytest.raises(Fault, match="does not know this token"):
                await altered.finish("a", scored())
        with pytest.raises(Fault, match="belong to another run"):
            await ours.settle(ModelIdentity(scope="run-u2"))
        with pytest.raises(Fault, match="no such benchmark"):
            await ours.finish("..%2F..%2Fu2", scored())
        assert other.outcomes == {}


async def test_a_token_is_refused_once_its_run_ends(collector):
    async with runner(collector) as (link, live):
        collector.close(live.plan.key)
        with pytest.raises(Fault) as caught:
            await link.plan()
    assert caught.value.reason == Reason.TERMINATED


async def test_a_runner_waits_for_a_restarted_collector_which_recalls_the_run(collector):
    async with runner(collector) as (link, live):
        await link.settle(SHARED)
        await link.finish("a", scored())
        collector.has_ended = lambda _: False
        collector.close(live.plan.key)
        waiting = asyncio.create_task(link.settle(ModelIdentity(scope="late")))
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        assert (await collector.open(live.plan)).outcomes == {"a": scored()}
        assert await waiting == SHARED


async def test_nothing_is_acknowledged_that_the_store_refused(collector, tmp_path):
    async with runner(collector, patience=0) as (link, live):
        await link.settle(SHARED)
        assert await link.look_up([KEY]) == {}
        (tmp_path / "store/answers").write_text("in the way")
        with pytest.raises(Fault, match="Cannot write to the store"):
            await link.store({KEY: Answer(text="x")})
        (tmp_path / "store/answers").unlink()
        assert await link.look_up([KEY]) == {}
        assert live.state.failure.reason == Reason.STORE_FAILED


async def test_a_late_report_does_not_undo_a_newer_one(collector):
    async with runner(collector) as (link, live):
        live.set_servers(["http://replica/v1"])
        await link.report("a", HeartbeatRequest(attempt="x", sequence=2, stage=Stage.SCORING))
        directions = await link.report("a", HeartbeatRequest(attempt="x", sequence=1, stage=Stage.ASKING))
        assert (live.state.reports["a"].stage, directions.servers) == (Stage.SCORING, ["http://replica/v1"])


async def test_a_killed_runners_last_report_holds_neither_a_share_nor_the_servers(collector):
    async with runner(collector) as (link, live):
        live.set_servers(["http://replica/v1"])
        await link.report("a", HeartbeatRequest(attempt="killed", stage=Stage.ASKING))
        assert (await link.report("a", HeartbeatRequest(attempt="next", stage=Stage.ASKING))).sharers == 1
        await link.report("a", HeartbeatRequest(attempt="next", sequence=1, stage=Stage.SCORING))
        assert live.state.reports["a"].stage == Stage.SCORING


async def plan_as_sent(collector, live):
    """To a runner of 0.2.0, which names no features."""
    headers = {"Authorization": f"Bearer {collector.token(live.plan.key)}"}
    async with aiohttp.request("GET", f"{collector.url}/v1/plan", headers=headers) as response:
        return response.status, await response.text()


async def test_a_runner_that_lacks_a_feature_fails_only_the_runs_that_use_it(collector, monkeypatch):
    monkeypatch.setitem(plans.RUNNER_FIELDS, (Generation, "top_p"), "nucleus")
    async with runner(collector) as (_, plain), runner(collector, uid="u2", generation={"topP": 0.5}) as (link, live):
        assert (await link.plan()).requires == ["nucleus"]
        assert (await plan_as_sent(collector, plain))[0] == 200
        assert (plain.state.failure, live.state.failure) == (None, None)
        status, text = await plan_as_sent(collector, live)
    assert (status, live.state.failure.reason, live.state.failure.message) == (410, Reason.RUNNER_UNAVAILABLE, text)
    assert "needs nucleus" in text
    assert "Rebuild the runner's image" in text


async def test_an_old_runner_is_refused_the_plan_of_an_adapter_on_a_warm_server(collector):
    model = {"source": "hf://org/model", "adapter": "hf://org/lora", "pool": {}}
    status, text = await plan_as_sent(collector, await collector.open(a_plan(a_run(model=model))))
    assert (status, "needs pool" in text) == (410, True)


async def test_a_collector_serves_no_plan_that_it_cannot_read_whole(collector):
    live = await collector.open(a_plan(a_run()).model_copy(update={"requires": ["later"], "evalplane": "9.0.0"}))
    assert (await plan_as_sent(collector, live))[0] == 410
    assert "Upgrade it to 9.0.0" in live.state.failure.message


async def test_only_an_old_runner_is_spared_what_an_executor_reads(collector, monkeypatch):
    monkeypatch.setattr(plans, "EXECUTOR_FIELDS", {(Generation, "top_p")})
    async with runner(collector, generation={"topP": 0.5, "maxTokens": 7}) as (link, live):
        sent = (await plan_as_sent(collector, live))[1]
        assert ("topP" in sent, "maxTokens" in sent) == (False, True)
        assert (await link.plan()).spec.generation.top_p == 0.5  # A server pod's first step reads the plan too.


async def test_a_refusal_keeps_its_reason(collector, monkeypatch):
    def refuse(*_):
        raise Fault(Reason.INVALID_DATA, "No.")

    monkeypatch.setattr(collector.store, "finish", refuse)
    async with runner(collector) as (link, _):
        with pytest.raises(Fault) as named:
            await link.finish("a", scored())
        with pytest.raises(Fault) as forbidden:
            await link.settle(ModelIdentity(scope="run-u2"))
    assert (named.value.reason, forbidden.value.reason) == (Reason.INVALID_DATA, Reason.NOT_ALLOWED)

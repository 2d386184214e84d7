"""A run that goes on after a break, on an endpoint that may have been redeployed meanwhile."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from evalplane.api.answers import Answer
from evalplane.api.errors import Fault, Reason
from evalplane.api.status import Failure
from evalplane.collector.client import CollectorClient
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.planning.protocol import HeartbeatRequest, Stage
from evalplane.planning.trust import ON_TRUST, why_start_afresh
from evalplane.serving.identity import identify
from evalplane.store.runs import Store
from evalplane.testing import ScriptedServer
from tests.support.builders import a_plan, a_run, scored
from tests.support.command import adds, primary

ENDPOINT = {"endpoint": {"url": "http://llm.test/v1", "model": "m"}}
SERVICE = {"service": {"url": "http://rag.test/ask", "request": {"q": "{{prompt}}"}, "answerPath": "a"}}
FIRST, SECOND = "0" * 32, "1" * 32


class Deployment:
    """Behind one URL. At first it is right three times in four, and refuses one question."""

    def __init__(self):
        self.name, self.answer, self.refuses = "first", adds, True

    def __call__(self, prompt, _body):
        if self.refuses and " 7 + 7" in prompt:
            return web.json_response({"error": {"message": "Refused."}}, status=400)
        return web.json_response({"model": self.name, "choices": [{"text": self.answer(prompt)}]})

    def replace(self, name, answer):
        self.name, self.answer, self.refuses = name, answer, False


def always_wrong(_prompt):
    return "-1"


@pytest.fixture
def deployment():
    deployment = Deployment()
    with ScriptedServer(deployment) as deployment.server:
        yield deployment


@pytest.fixture
def run(evalplane, deployment, tmp_path):
    (gate := tmp_path / "gate.yaml").write_text("required: [{benchmark: sums, threshold: 0.7}]")

    def run(*extra, status, model=("-m", "m", "--endpoint", deployment.server.url, "--name", "candidate")):
        deployment.server.reset()
        return evalplane.json("run", evalplane.pack(), *model, "--gate", gate, *extra, status=status)

    return run


def test_a_failed_run_resumes_and_says_that_it_takes_the_model_on_trust(run, deployment):
    failed = run(status=3)
    deployment.replace("first", adds)
    resumed = run(status=0)

    assert "warnings" not in failed["status"]
    assert resumed["metadata"]["uid"] == failed["metadata"]["uid"]
    assert len(deployment.server.log) == 20 - resumed["status"]["results"][0]["cached"] < 20
    assert (primary(resumed)["value"], resumed["status"]["warnings"]) == (0.75, [ON_TRUST])


@pytest.mark.parametrize(
    ("name", "flags"), [("second", ()), ("first", ("--set", "cache=false"))], ids=["another name", "no cache"]
)
@pytest.mark.slow
def test_a_failed_run_repeated_after_a_redeploy_scores_the_new_model(run, deployment, name, flags):
    failed = run(*flags, status=3)
    deployment.replace(name, always_wrong)
    repeated = run(*flags, status=1)

    assert repeated["metadata"]["uid"] != failed["metadata"]["uid"]
    assert (primary(repeated)["value"], repeated["status"]["results"][0]["cached"]) == (0, 0)
    assert "warnings" not in repeated["status"]


def test_another_model_adds_nothing_to_the_answers_of_an_earlier_run(run, deployment):
    run(status=3)
    deployment.replace("second", always_wrong)
    failure = run(model=("-m", "run:candidate"), status=3)["status"]["failure"]

    assert failure["reason"] == "WeightsChanged"
    assert "from 'first', and the replies now name 'second'" in failure["message"]


@pytest.mark.parametrize(
    ("model", "cache", "reason", "afresh"),
    [
        (ENDPOINT, False, Reason.REQUEST_FAILED, True),
        (SERVICE, False, Reason.REQUEST_FAILED, True),
        (ENDPOINT, True, Reason.WEIGHTS_CHANGED, True),
        (ENDPOINT, True, Reason.REQUEST_FAILED, False),
        (ENDPOINT, False, None, False),
        (ENDPOINT | {"revision": "1"}, False, Reason.REQUEST_FAILED, False),
        ({"source": "hf://org/model"}, False, Reason.REQUEST_FAILED, False),
    ],
)
def test_which_runs_start_afresh(model, cache, reason, afresh):
    failure = reason and Failure.of(Fault(reason, "It broke."))

    assert bool(why_start_afresh(a_plan(a_run(model=model, cache=cache)), failure)) == afresh


@pytest.fixture
async def opened(tmp_path):
    """Opens one run each time, as the operator does after a suspension."""
    collector = Collector(Store(str(tmp_path / "store")), b"secret", wake=lambda *_: None)

    @asynccontextmanager
    async def opened(model=ENDPOINT):
        live = await collector.open(plan := a_plan(a_run(model=model, benchmarks=["a", "b"])))
        async with CollectorClient(str(server.make_url("")), collector.token(plan.key), patience=0) as link:
            await link.settle(identify(plan))
            yield link, live
        collector.close(plan.key)
        await collector.drain()

    async with Server(make_app(collector)) as server:
        yield opened


async def test_after_a_suspension_another_models_answer_fails_the_run_and_is_not_stored(opened):
    async with opened() as (link, _):
        await link.store({FIRST: Answer(text="a", model="first")})
    async with opened() as (link, live):
        with pytest.raises(Fault, match="now name 'second'"):
            await link.store({SECOND: Answer(text="b", model="second")})

        assert live.state.failure.reason == Reason.WEIGHTS_CHANGED
        assert list(await link.look_up([FIRST, SECOND])) == [FIRST]


async def test_a_runners_death_is_a_break_too(opened):
    async with opened() as (link, live):
        await link.store({FIRST: Answer(text="a", model="first")})
        for attempt in ("aaaaaaaa", "bbbbbbbb"):
            assert live.state.warnings == ()
            await link.report("a", HeartbeatRequest(attempt=attempt, sequence=1, stage=Stage.ASKING, servers=["old"]))

        assert live.state.warnings == (ON_TRUST,)
        with pytest.raises(Fault, match="now name 'second'"):
            await link.store({SECOND: Answer(text="b", model="second")})


@pytest.mark.parametrize(
    ("model", "before", "after", "warnings"),
    [
        (ENDPOINT, ["first", "second"], "second", (ON_TRUST,)),
        (ENDPOINT, [None], "second", (ON_TRUST,)),
        (SERVICE, [None], None, (ON_TRUST,)),
        (ENDPOINT, [], "second", ()),
        (ENDPOINT | {"revision": "1"}, ["first"], "second", ()),
    ],
    ids=["a router", "stored by 0.2.0", "a service", "nothing stored", "a revision"],
)
async def test_a_run_goes_on_where_no_reply_shows_a_redeploy(opened, model, before, after, warnings):
    async with opened(model) as (link, live):
        for index, name in enumerate(before):
            await link.store({f"{index:032}": Answer(text="a", model=name)})
        assert live.state.warnings == ()
    async with opened(model) as (link, live):
        await link.store({SECOND: Answer(text="b", model=after)})

        assert (live.state.failure, live.state.warnings) == (None, warnings)


async def test_a_score_from_before_the_break_is_taken_on_trust_too(opened):
    async with opened() as (link, _):
        await link.finish("a", scored())
    async with opened() as (_, live):
        assert live.state.warnings == (ON_TRUST,)

"""A real runner's cache against a collector whose store takes no writes."""

import asyncio
from types import SimpleNamespace

from aiohttp.test_utils import TestServer as Server

from evalplane.api.answers import Answer, Generate, Question
from evalplane.api.errors import Fault, Reason
from evalplane.api.status import ModelIdentity
from evalplane.collector.client import CollectorClient
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.store.runs import Store
from evalplane.worker.cached_model import CachedModel
from tests.support.builders import a_plan, a_run


async def test_no_answer_is_paid_for_while_the_store_refuses_and_reads_do_not_hide_it(tmp_path, monkeypatch):
    collector = Collector(store := Store(str(tmp_path)), b"secret", wake=lambda *_: None)
    live, asked, emitted = await collector.open(a_plan(a_run())), [], []

    def refuse(*_):
        raise Fault(Reason.STORE_FAILED, "No space left on device.")

    async def answer(questions, deliver):
        async for question in questions:
            asked.append(question)
            deliver(question, Answer(text="18"))
            while len(asked) == 1 and not live.store_trouble:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.1 if len(asked) == 1 else 0)

    questions = [Question(Generate(str(number), 8), f"{number:032x}") for number in range(60)]
    async with (
        Server(make_app(collector)) as server,
        CollectorClient(str(server.make_url("")), collector.token(live.plan.key)) as link,
        asyncio.timeout(30),
    ):
        await link.settle(ModelIdentity(scope="shared"))
        monkeypatch.setattr(store.objects, "put", refuse)
        model = CachedModel(questions, link, SimpleNamespace(answer=answer), emit=emitted.extend, on_miss=lambda: None)
        running = asyncio.create_task(model.run())
        await asyncio.sleep(1)
        await link.look_up([])
        assert (len(asked), live.store_trouble) == (1, "No space left on device.")
        monkeypatch.undo()
        await running
    assert (len(asked), len(emitted), live.store_trouble) == (60, 60, None)

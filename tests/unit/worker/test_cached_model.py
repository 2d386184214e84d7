"""Answers on their way to the store."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from evalplane.api.answers import Answer, Generate, Question
from evalplane.worker import cached_model


async def test_answers_that_arrive_during_a_write_wait_for_the_next_flush(monkeypatch):
    monkeypatch.setattr(cached_model, "FLUSH_SECONDS", 0.01)
    stored, emitted, writing, written = [], [], asyncio.Event(), asyncio.Event()

    async def look_up(_):
        return {}

    async def store(answers):
        stored.append(len(answers))
        writing.set()
        await written.wait()
        return {}

    async def answer(questions, deliver):
        first, second, *rest = [question async for question in questions]
        deliver(first, Answer())
        await writing.wait()
        deliver(second, Answer())
        assert emitted == []
        monkeypatch.setattr(cached_model, "FLUSH_SECONDS", 60)
        written.set()
        while not emitted:
            await asyncio.sleep(0)
        for question in rest:
            deliver(question, Answer())

    questions = [Question(Generate(str(number), 8), str(number)) for number in range(5)]
    link = SimpleNamespace(look_up=look_up, store=store, wait_for_store=AsyncMock())
    client = SimpleNamespace(answer=answer)
    await cached_model.CachedModel(questions, link, client, emit=emitted.extend, on_miss=lambda: None).run()
    assert stored == [1, 4]
    assert [position for position, _ in emitted] == list(range(5))


@pytest.mark.parametrize(
    ("blanks", "trust_blanks", "asked_again"),
    [
        (range(40), False, 40),
        ([place for place in range(40) if place % 4], False, 30),
        (range(5, 17), False, 12),
        (range(0, 40, 3), False, 0),
        (range(40), True, 0),
    ],
)
async def test_stored_blank_answers_are_asked_again_where_they_look_like_an_outage(blanks, trust_blanks, asked_again):
    questions = [Question(Generate(str(number), 8), str(number)) for number in range(40)]
    emitted = []

    async def look_up(keys):
        return {key: Answer(text="" if place in blanks else "old") for place, key in enumerate(keys)}

    async def store(_):
        return {}

    async def answer(questions, deliver):
        async for question in questions:
            deliver(question, Answer(text="new"))

    link = SimpleNamespace(look_up=look_up, store=store, wait_for_store=AsyncMock())
    client = SimpleNamespace(answer=answer)
    await cached_model.CachedModel(
        questions, link, client, emit=emitted.extend, on_miss=lambda: None, trust_blanks=trust_blanks
    ).run()
    assert len(emitted) == 40
    assert sum(reply.text == "new" for _, reply in emitted) == asked_again

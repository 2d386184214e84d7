"""Questions that a runner asks one at a time, and the stage that it reports meanwhile."""

import asyncio
import signal
import threading
from types import SimpleNamespace

import pytest

from evalplane.api.answers import Answer, Generate, Question, Unanswered
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.generation import ReasoningMarkers
from evalplane.models.cache import BATCH_BYTES
from evalplane.planning.protocol import Stage
from evalplane.runners.async_samples import samples_of
from evalplane.runners.served_log import ServedLog
from evalplane.worker import main
from evalplane.worker.cached_model import CachedModel
from evalplane.worker.early_stopping import ShuffledEvaluation
from evalplane.worker.first_answers import FirstAnswers
from evalplane.worker.replies import HarnessModel
from evalplane.worker.session import WorkerSession


def question(number=0):
    return Question(Generate(str(number), 8), str(number))


class Backend:
    """Stands for both the collector and the model's client."""

    def __init__(self, reply=None):
        self.reply, self.stored, self.writes, self.asked = reply or Answer(text="new"), {}, [], 0

    async def look_up(self, keys):
        return {key: self.stored[key] for key in keys if key in self.stored}

    async def store(self, answers):
        await asyncio.sleep(0.001)
        self.stored |= answers
        self.writes.append(len(answers))
        return {}

    async def generate(self, _request, on_turn):
        if on_turn:
            on_turn()
        self.asked += 1
        return self.reply

    def singles(self, **settings):
        return CachedModel([], self, self, emit=None, on_miss=lambda: None, **settings)


async def test_an_answer_is_durable_before_it_is_returned_and_is_paid_for_once():
    backend = Backend()
    singles = backend.singles()
    await asyncio.gather(singles.generate(question()), singles.generate(question()))
    assert list(backend.stored) == [question().key]
    assert (await singles.generate(question())).cached and backend.asked == 1


async def test_a_failure_is_not_stored():
    backend = Backend(Unanswered(Reason.REQUEST_FAILED, "No."))
    assert await backend.singles().generate(question()) == backend.reply and not backend.stored


async def test_large_tool_calls_are_stored_a_few_at_a_time():
    backend = Backend(Answer(tool_calls=[{"function": {"arguments": "x" * (BATCH_BYTES // 2)}}]))
    await asyncio.gather(*map(backend.singles().generate, map(question, range(6))))
    assert backend.writes == [2, 2, 2]


@pytest.mark.parametrize(("blanks", "asked_again"), [(range(12), 12), (range(3), 3), ((4, 9), 0)])
async def test_stored_blanks_are_asked_again_only_where_they_look_like_an_outage(blanks, asked_again):
    backend = Backend()
    backend.stored = {question(n).key: Answer(text="" if n in blanks else "old") for n in range(12)}
    singles = backend.singles(trust_blanks=False)
    for number in range(12):
        await singles.generate(question(number))
    assert backend.asked == asked_again


async def test_no_question_is_paid_for_until_the_check_has_passed():
    async def check():
        await asyncio.sleep(0.001)
        raise Fault(Reason.JUDGE_FAILED, "The judge is away.")

    backend = Backend()
    asking = map(backend.singles(before_paying=check).generate, map(question, range(3)))
    assert {each.reason for each in await asyncio.gather(*asking, return_exceptions=True)} == {Reason.JUDGE_FAILED}
    assert backend.asked == 0


async def test_a_model_that_only_reasons_is_stopped():
    backend = Backend(Answer(reasoning="Hm", finish_reason="length"))
    singles = backend.singles(first_answers=FirstAnswers())
    with pytest.raises(Fault, match="reached the limit"):
        for number in range(30):
            await singles.generate(question(number))
    assert backend.asked == 20


@pytest.mark.parametrize(
    ("held", "cached", "stages"),
    [
        (True, False, [Stage.ASKING, Stage.ASKING]),
        (False, False, [Stage.PREPARING, Stage.PREPARING]),
        (True, True, [Stage.PREPARING, Stage.PREPARING]),
    ],
)
def test_a_hold_keeps_the_model_between_turns_and_starts_none(held, cached, stages):
    backend = Backend(Answer(text="Hm. DONE 4"))
    backend.stored = {question(number).key: backend.reply for number in range(2 * cached)}
    session = WorkerSession(backend, "sums", lambda: None)
    session._client = backend

    async def turns(model):
        for number in range(2):
            assert (await model.generate(question(number))).text == "4"
            yield session._heartbeat._stage

    async def held_turns(model):
        async with model.hold():
            async for stage in turns(model):
                yield stage

    model = HarnessModel(session, ServedLog(None), ReasoningMarkers(end="DONE"))
    assert list(samples_of(SimpleNamespace(samples=held_turns if held else turns), model)) == stages
    assert session._heartbeat._stage == Stage.SCORING
    session._loop.call_soon_threadsafe(session._loop.stop)


@pytest.mark.parametrize(("may_stop_early", "pauses"), [(False, 3), (True, 0)])
def test_scoring_gives_way_to_the_network_unless_a_gate_waits_for_it(may_stop_early, pauses):
    session, questions, paused = WorkerSession(Backend(), "sums", lambda: None), list(map(question, range(3))), []

    async def answer_all(_questions, emit, _last):
        emit([(index, Answer(text="new")) for index in range(3)])

    session._ask, session._headroom.give_way, session.may_stop_early = answer_all, paused.append, may_stop_early
    assert (len(list(session.ask(questions))), len(paused)) == (3, pauses)
    session._loop.call_soon_threadsafe(session._loop.stop)


def test_a_question_that_is_asked_again_after_a_timeout_still_wants_the_model():
    backend = Backend()
    session = WorkerSession(backend, "sums", lambda: None)
    sent, loaded = threading.Event(), asyncio.Event()

    async def generate(*_):
        sent.set()
        await loaded.wait()
        return backend.reply

    async def samples(model):
        first = asyncio.create_task(model.generate(question()))
        await asyncio.to_thread(sent.wait)
        first.cancel()
        await asyncio.sleep(0.02)
        again = asyncio.create_task(model.generate(question()))
        await asyncio.sleep(0.02)
        stage = session._heartbeat._stage
        session._loop.call_soon_threadsafe(loaded.set)
        yield stage, (await again).text

    session._client = SimpleNamespace(generate=generate)
    assert list(samples_of(SimpleNamespace(samples=samples), session)) == [(Stage.ASKING, "new")]
    session._loop.call_soon_threadsafe(session._loop.stop)


def test_a_signal_to_stop_is_not_lost_in_the_runners_loop():
    async def samples(_model):
        asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGTERM)
        await asyncio.sleep(0.01)
        yield "too late"

    before = signal.signal(signal.SIGTERM, main._stop)
    try:
        with pytest.raises(main._Stop):
            next(samples_of(SimpleNamespace(samples=samples), None))
    finally:
        signal.signal(signal.SIGTERM, before)


async def test_early_stopping_refuses_samples_that_it_could_not_shuffle():
    with pytest.raises(InputError, match="Remove earlyStop"):
        await ShuffledEvaluation(None, 0, reorder_questions=True).generate(question())

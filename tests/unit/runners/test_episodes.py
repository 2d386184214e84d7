"""The steps of a conversation, and how its sample and images are stored."""

import asyncio
import hashlib
from functools import partial

import pytest

from evalplane.api.answers import Answer, Unanswered
from evalplane.api.errors import InputError, Reason
from evalplane.api.generation import Generation
from evalplane.api.images import MAX_IMAGE_BYTES, Image, image_urls
from evalplane.api.messages import image_part
from evalplane.api.samples import Sample
from evalplane.planning.plan import RunKey
from evalplane.runners.episodes import Episode, chat_question, side_by_side
from evalplane.store.runs import Store

CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
ASKED = [{"role": "user", "content": "Where is it?"}]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


class Replies:
    def __init__(self, *replies):
        self.replies, self.requests = iter(replies), []

    async def generate(self, question):
        self.requests.append(question.request)
        return next(self.replies)


def showing(content):
    return [{"role": "user", "content": [{"type": "text", "text": "This?"}, image_part(content, "image/png")]}]


async def test_reasoning_is_kept_in_the_trace_and_not_sent_back():
    model = Replies(Answer(tool_calls=[CALL], reasoning="Look."), Answer(text="<think>So.</think>Here."))
    episode = Episode(model, Generation(), "s/1", 0, ASKED, [{"type": "function", "function": {"name": "look"}}])
    episode.add_result((await episode.step("required")).tool_calls[0], "here")
    await episode.step()

    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "1", "content": "here"}
    assert [each.prompt for each in model.requests] == [ASKED, [*ASKED, called, result]]
    assert [each.tool_choice for each in model.requests] == ["required", None]
    sample = episode.sample()
    last = {"role": "assistant", "content": "Here.", "reasoning": "<think>So.</think>"}
    assert (sample.prompt, sample.trace) == (ASKED, [called | {"reasoning": "Look."}, result, last])
    assert (sample.final_text, sample.tools[0]["name"]) == ("Here.", "look")


async def test_a_failed_step_leaves_the_transcript_and_no_score():
    episode = Episode(
        Replies(Answer(text="Hm."), Unanswered(Reason.REQUEST_FAILED, "Down.")), Generation(), "s", 0, ASKED
    )
    await episode.step()
    await episode.step()
    sample = episode.sample(scores={"right": 1})
    assert (sample.error.message, sample.scores, len(sample.trace)) == ("Down.", {}, 1)


def test_each_repeat_is_another_answer():
    first, second = (chat_question(Generation(seed=7), ASKED, "s/1", repeat) for repeat in range(2))
    assert first.key != second.key and (first.request.seed, second.request.seed) == (7, 8)


async def test_a_slow_episode_holds_up_no_other():
    last = asyncio.Event()

    async def episode(number):
        if number == 0:
            await last.wait()
        if number == 4:
            last.set()
        return number

    assert [each async for each in side_by_side((partial(episode, n) for n in range(5)), 2)] == [1, 2, 3, 4, 0]


def test_an_image_may_reach_the_limit_and_not_pass_it():
    chat_question(Generation(), showing(PNG.ljust(MAX_IMAGE_BYTES)), "s/1")
    with pytest.raises(InputError, match=r"s/1 .* 10 MiB"):
        chat_question(Generation(), showing(PNG.ljust(MAX_IMAGE_BYTES + 1)), "s/1")


def test_an_image_is_stored_once_and_stays_while_a_run_shows_it(tmp_path):
    images, name = Store(str(tmp_path)).images, f"{hashlib.sha256(PNG).hexdigest()}.png"
    first, second = RunKey("team", "a"), RunKey("team", "b")
    for key in (first, second):
        stored = images.take_from(key, Sample(id="s/1", prompt=showing(PNG), trace=showing(PNG)))
        assert [*image_urls(stored.prompt), *image_urls(stored.trace)] == [f"sha256:{name}"] * 2
    assert [path.read_bytes() for path in tmp_path.rglob("*.png") if path.stat().st_size] == [PNG]
    assert images.get(RunKey("other", "c"), name) is None

    images.prune("team", {"a"})
    assert images.get(second, name) == Image.of(PNG)
    images.prune("team", {"b"})
    assert not list(tmp_path.rglob("*.png"))

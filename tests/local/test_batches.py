"""Batches, against servers that hold them to the makers' SDKs. No hosted service is called."""

import asyncio
import json
import re
import signal
from contextlib import suppress

import pytest

from evalplane.api.answers import Generate
from evalplane.api.errors import Fault, Reason
from evalplane.models.batch import client as batch_client
from evalplane.planning.protocol import SubmittedBatch
from evalplane.testing.scripted_server import error
from tests.support import hosted
from tests.support.asking import ask_with, target
from tests.support.cluster.waiting import wait_until
from tests.support.command import primary

pytestmark = pytest.mark.timeout(120)
each_server = pytest.mark.parametrize(
    "kind", [hosted.OpenAIServer, hosted.ResponsesServer, hosted.AnthropicServer], ids=lambda kind: kind.provider
)
SUMS = [Generate(f"{n} + {n} =", 100) for n in range(6)]
RIGHT = [str(2 * n) for n in range(6)]


def adds(body):
    return str(2 * int(re.search(r"(\d+) =", json.dumps(body))[1]))


class Records:
    """The collector's part. With `dies_after`, the process ends at that many writes."""

    def __init__(self, dies_after=None):
        self.stored, self.writes, self.dies_after = {}, 0, dies_after

    async def batches(self):
        return list(map(SubmittedBatch.decode, self.stored.values()))

    async def put_batch(self, batch):
        self.writes += 1
        if self.writes - 1 == self.dies_after:
            raise SystemError("killed")
        self.stored[batch.name] = batch.encode()


async def texts(server, records=None, requests=SUMS, on_wait=lambda _: None, **settings):
    config = target(provider=server.provider, **{"key": hosted.KEY} | settings)
    async with batch_client.BatchClient(config, records or Records(), on_wait) as client:
        client.set_servers([server.root])
        return [getattr(reply, "text", reply) for reply in await ask_with(client, requests)]


async def stopped_while_waiting(server, records):
    server.holding = True
    asking = asyncio.create_task(texts(server, records, on_wait=lambda _: asking.cancel()))
    with suppress(asyncio.CancelledError):
        await asking
    server.holding = False


@each_server
async def test_one_question_is_asked_directly_and_the_rest_in_batches(kind, monkeypatch):
    monkeypatch.setattr(batch_client, "MOST_REQUESTS", 3)
    with kind(adds) as server:
        assert await texts(server) == RIGHT
    assert sorted(server.sizes) == [2, 3]
    assert len(server.log) == (2 if kind is hosted.AnthropicServer else 1)  # The first learns of the temperature.


@each_server
@pytest.mark.parametrize("moment", ["while it waits", "before the id is stored", "before the submission"])
async def test_a_restart_submits_nothing_twice(kind, moment, monkeypatch):
    records = Records(dies_after=1 if moment == "before the id is stored" else None)
    with kind(adds) as server:
        if moment == "while it waits":
            await stopped_while_waiting(server, records)
        else:
            with monkeypatch.context() as patch, pytest.raises((SystemError, AttributeError)):
                if moment == "before the submission":
                    patch.delattr(batch_client.BatchApi, "_send")
                await texts(server, records)
        assert server.sizes == ([] if moment == "before the submission" else [5])
        assert await texts(server, records, SUMS[1:]) == RIGHT[1:]
    assert server.sizes == ([4] if moment == "before the submission" else [5])


@each_server
async def test_a_submission_whose_reply_is_lost_is_found_and_not_sent_again(kind):
    with kind(adds) as server:
        server.replies_to_lose = 1
        assert (await texts(server), server.sizes) == (RIGHT, [5])


@each_server
async def test_another_runs_batch_of_the_same_questions_is_not_taken_for_its_own(kind):
    records = Records(dies_after=1)
    with kind(adds) as server:
        with pytest.raises(SystemError):
            await texts(server, records)
        server.answer = lambda _: "another model's"
        await texts(server)
        server.answer = adds
        assert (await texts(server, records, SUMS[1:]), server.sizes) == (RIGHT[1:], [5, 5])


@each_server
async def test_a_request_that_fails_goes_in_another_batch_and_one_that_is_refused_does_not(kind):
    once = [error(500, "Try again.")]

    def answer(body):
        failures = {"2": error(400, "The prompt is too long."), "4": error(500, "Out of order.")}
        failures["6"] = hosted.Said("6", end="filtered")
        return once.pop() if adds(body) == "8" and once else failures.get(adds(body), adds(body))

    with kind(answer) as server:
        _, too_long, failed, filtered, retried, _ = await texts(server)
    assert (too_long.reason, retried, server.sizes) == (Reason.CONTEXT_TOO_SMALL, "8", [5, 2, 1])
    assert "failed in 3 batches" in failed.message and "content filter" in filtered.message


@each_server
async def test_a_cancelled_batch_ends_the_run_and_the_next_submits_only_the_rest(kind):
    records = Records()
    with kind(adds) as server:
        server.cancelling = True
        with pytest.raises(Fault, match=r"batch_0 was cancelled\. Run again to submit its 4 open"):
            await texts(server, records)
        server.cancelling = False
        assert (await texts(server, records, SUMS[1:]), server.sizes) == (RIGHT[1:], [5, 3])


def test_a_model_that_only_reasons_is_stopped_before_any_batch(evalplane):
    evalplane.env["KEY"] = hosted.KEY
    with hosted.OpenAIServer(lambda _: hosted.Said(end="cut")) as server:
        flags = ["--provider", "openai", "--endpoint", server.root, "--credentials", "env:KEY", "--batch"]
        failed = evalplane.json("run", evalplane.pack(limit=50), "-m", "m", *flags, status=3)
    assert (failed["status"]["failure"]["reason"], len(server.log), server.sizes) == ("NoAnswers", 20, [])


async def test_a_batch_that_the_service_has_forgotten_is_submitted_anew():
    with hosted.OpenAIServer(adds) as server:
        await stopped_while_waiting(server, records := Records())
        server.batches.clear()
        assert (await texts(server, records, SUMS[1:]), server.sizes) == (RIGHT[1:], [4])


async def test_a_wrong_key_or_a_service_without_batches_is_found_at_once():
    with hosted.OpenAIServer(adds) as server:
        with pytest.raises(Fault, match="refused the API key"):
            await texts(server, key="another-key")
        server.route = lambda request: hosted.HostedServer.route(server, request)
        with pytest.raises(Fault, match=r"leave out endpoint\.batch"):
            await texts(server)


@pytest.mark.slow
def test_a_run_that_is_stopped_goes_on_with_its_batch(evalplane):
    evalplane.env["KEY"] = hosted.KEY
    with hosted.AnthropicServer(adds) as server:
        server.holding = True
        run = ["run", evalplane.pack(), "-m", "m", "--provider", "anthropic", "--endpoint", server.root, "--batch"]
        run += ["--credentials", "env:KEY", "--name", "slow"]
        with evalplane.start(*run) as process:
            try:
                assert any("19 requests are waiting in the service's batches" in line for line in process.stderr)
                wait_until(lambda: server.polls, "the batch to be polled")
            finally:
                process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        server.holding = False
        ended = evalplane.json(*run)
    assert (primary(ended)["value"], server.sizes, len(server.log)) == (1, [19], 2)
    assert ended["status"]["provenance"]["served"]["omittedFields"] == ["temperature"]

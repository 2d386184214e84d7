"""Questions in, answers out, by way of batches that outlive the process.

A batch is recorded in the store before it is submitted, and again with the id that it got. Whoever next lacks one of
its answers waits for that batch, and submits only what it did not answer.
"""

import asyncio
import json
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

from evalplane.api.answers import Answer, Generate, Question, Reply, Unanswered
from evalplane.api.base import now
from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.collector.client import CollectorClient
from evalplane.models.batch.anthropic import AnthropicBatches
from evalplane.models.batch.api import BatchLine, EndedBatch
from evalplane.models.batch.openai import OpenAIBatches
from evalplane.models.client import failures
from evalplane.models.client.client import Deliver, ModelClient
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.error_classifier import check_quota
from evalplane.models.client.failures import RejectedError, RejectionCause, RequestFailedError, RetryableError
from evalplane.models.client.provider import read_answer
from evalplane.models.client.sender import encode_body
from evalplane.models.client.tasks import together
from evalplane.models.providers.anthropic import AnthropicProvider
from evalplane.models.providers.translating import TranslatingProvider
from evalplane.net.guard import guarded_session
from evalplane.net.transport import HttpResponse
from evalplane.planning.protocol import SubmittedBatch

log = logging.getLogger(__name__)

T = TypeVar("T")
Questions = dict[str, Question]
"""By their keys."""

# Well within what both services take, since a batch's results are read into memory.
MOST_REQUESTS = 10_000
MOST_BYTES = 100 * 2**20
SUBMISSIONS = 3
"""How many batches a request may fail or expire in."""
MOST_TRIALS = 24
"""More than it takes to stop a run whose model spends every token on reasoning."""
LONGEST_POLL_SECONDS = 30


class BatchClient(ModelClient):
    """Lists of questions go in batches. One that is asked alone, as a conversation's turn is, goes directly."""

    provider: TranslatingProvider

    def __init__(self, target: ClientConfig, link: CollectorClient, on_wait: Callable[[int], None]) -> None:
        """`on_wait` is told how many requests are waiting in batches."""
        super().__init__(target)
        self._retries = target.retries
        self._link = link
        self._on_wait = on_wait
        self._waiting = 0
        self._trial = asyncio.Lock()
        self._trials_left = MOST_TRIALS

    async def answer(self, questions: AsyncIterable[Question], deliver: Deliver) -> None:
        self._deliver = deliver
        batches = {batch.name: batch for batch in await self._link.batches()}
        newest = {key: name for name in sorted(batches) for key in batches[name].keys}
        shares: defaultdict[str, Questions] = defaultdict(dict)
        unasked: Questions = {}
        async for question in questions:
            if name := newest.get(key := question.key):
                shares[name][key] = question
            elif not await self._ask_as_trial(question):
                unasked[key] = question
        self._server = self._pool.servers[0]
        kind = AnthropicBatches if isinstance(self.provider, AnthropicProvider) else OpenAIBatches
        async with guarded_session(headers=self.headers) as session:
            self._api = kind(session, self._server)
            await together(self._ask(unasked), *(self._resume(batches[name], each) for name, each in shares.items()))

    async def _ask_as_trial(self, question: Question) -> bool:
        """Whether it was asked directly, as questions are until one gets an answer with text.

        That shows a wrong key, the fields that the model refuses and too low a token limit now, and not in a day.
        """
        async with self._trial:
            if not self._trials_left and isinstance(question.request, Generate):
                return False
            self._deliver(question, reply := await self.generate(question.request))
            is_proven = isinstance(reply, Answer) and (reply.final_text.strip() or not reply.truncated)
            self._trials_left = 0 if is_proven else self._trials_left - 1
            return True

    async def _resume(self, batch: SubmittedBatch, questions: Questions) -> None:
        """Only its answers count. What failed then is asked again, as in any run that resumes."""
        ids = batch.ids or await self._patiently(partial(self._api.find, batch))
        lines = (await self._wait(ids, len(questions))).lines
        for key in list(questions):
            if (line := lines.get(batch.request_id(key))) and line.status == 200:
                reply = await self._read(questions[key], line, batch)
                if isinstance(reply, Answer):
                    self._deliver(questions.pop(key), reply)
        await self._ask({key: each for key, each in questions.items() if not await self._ask_as_trial(each)})

    async def _ask(self, questions: Questions, submissions: int = SUBMISSIONS) -> None:
        await together(*(self._run(*packed, questions, submissions) for packed in self._pack(questions)))

    def _pack(self, questions: Questions) -> Iterator[tuple[SubmittedBatch, str, list[bytes]]]:
        batch, route, size = _new_batch(), "", 0
        lines: list[bytes] = []
        for key, question in questions.items():
            if len(lines) == MOST_REQUESTS or size > MOST_BYTES:
                yield batch, route, lines
                batch, lines, size = _new_batch(), [], 0
            assert isinstance(question.request, Generate)
            try:
                route, body, omitted = self.provider.translate(question.request)
                lines.append(encode_body(self._api.line(batch.request_id(key), route, body)))
            except RequestFailedError as failure:
                self._deliver(question, Unanswered(failure.reason, str(failure)))
                continue
            size += len(lines[-1])
            batch.keys.append(key)
            batch.omitted_fields = sorted({*batch.omitted_fields, *omitted})
        if lines:
            yield batch, route, lines

    async def _run(
        self, batch: SubmittedBatch, route: str, lines: list[bytes], questions: Questions, submissions: int
    ) -> None:
        await self._submit(batch, route, lines)
        ended = await self._wait(batch.ids, len(batch.keys))
        rest: Questions = {}
        for key in batch.keys:
            line = ended.lines.get(batch.request_id(key))
            reply = await self._read(questions[key], line, batch) if line else "it expired before its turn"
            if not isinstance(reply, str):
                self._deliver(questions[key], reply)
            elif submissions > 1 or ended.problem:
                rest[key] = questions[key]
            else:
                message = f"A request failed in {SUBMISSIONS} batches. The last time: {reply}"
                self._deliver(questions[key], Unanswered(Reason.REQUEST_FAILED, message))
        if rest and ended.problem:
            message = f"The batch {batch.ids[0]} {redact(ended.problem)[:400].rstrip('.')}."
            raise Fault(Reason.REQUEST_FAILED, f"{message} Run again to submit its {len(rest):,} open requests.")
        await self._ask(rest, submissions - 1)

    async def _submit(self, batch: SubmittedBatch, route: str, lines: list[bytes]) -> None:
        tried = False

        async def find_or_submit() -> list[str]:
            nonlocal tried
            found = await self._api.find(batch) if tried else []  # A submission may have arrived without its reply.
            tried = True
            return found or [await self._api.submit(batch, route, lines)]

        await self._link.put_batch(batch)
        batch.ids = await self._patiently(find_or_submit)
        await self._link.put_batch(batch)
        log.info("Submitted %d requests as the batch %s.", len(lines), " or ".join(batch.ids))

    async def _wait(self, ids: list[str], size: int) -> EndedBatch:
        self._count_waiting(+size)
        try:
            ended = [await self._patiently(partial(self._results, batch_id)) for batch_id in ids]
        finally:
            self._count_waiting(-size)
        lines = {name: line for each in ended for name, line in each.lines.items()}
        return EndedBatch(lines, ended[0].problem if len(ended) == 1 else None)

    async def _results(self, batch_id: str) -> EndedBatch | None:
        try:
            return await self._api.results(batch_id)
        except RejectedError as refusal:
            if refusal.status != 404:
                raise
            return EndedBatch({}, "is no longer known to the service")

    def _count_waiting(self, change: int) -> None:
        self._waiting += change
        self._on_wait(self._waiting)

    async def _read(self, question: Question, line: BatchLine, batch: SubmittedBatch) -> Reply | str:
        """The reply, or else why the request is worth another try."""

        async def generate(_: Generate) -> Answer:
            if line.status != 200:
                raw = json.dumps(line.body).encode()
                raise failures.from_status(HttpResponse(self._server.base, line.status, {}, raw), raw)
            answer = read_answer(self.provider.read, line.body)
            answer.omitted_fields = batch.omitted_fields or None
            return answer

        try:
            return await self.provider.reply(question.request, generate)
        except RetryableError as failure:
            return str(failure)

    async def _patiently(self, attempt: Callable[[], Awaitable[T | None]]) -> T:
        """Try until there is a result, ever less often."""
        pause, last_reply = self._retries.probe_interval, time.monotonic()
        while True:
            asked = 0.0
            try:
                if (result := await attempt()) is not None:
                    return result
                last_reply = time.monotonic()
            except RejectedError as refusal:
                raise _refused(refusal) from None
            except (RetryableError, LookupError, TypeError, ValueError) as error:
                problem = redact(f"the reply cannot be read ({error!r:.200})")
                if isinstance(error, RetryableError):
                    problem, asked = str(error), error.retry_after or 0
                if time.monotonic() + asked - last_reply > self._retries.throttled:
                    message = f"The batch routes of {self._server} keep failing: {problem}."
                    raise Fault(Reason.REQUEST_FAILED, f"{message} Run again to go on with the same batches.") from None
                log.warning("The batch routes of %s are tried again: %s", self._server, problem)
            await asyncio.sleep(max(pause, asked))
            pause = min(1.5 * pause, LONGEST_POLL_SECONDS)


def _new_batch() -> SubmittedBatch:
    """Names sort by time."""
    return SubmittedBatch(name=f"{time.time_ns():016x}{secrets.token_hex(4)}", created_at=now())


def _refused(refusal: RejectedError) -> Fault:
    check_quota(refusal)
    if refusal.cause is RejectionCause.BAD_KEY or refusal.status == 403:  # The reply may quote the key.
        message = f"{refusal.url} refused the API key (HTTP {refusal.status}). Check that it may use batches."
        return Fault(Reason.UNAUTHORIZED, message)
    fix = "If the service has no batch routes, leave out endpoint.batch (--batch)."
    return Fault(Reason.REQUEST_FAILED, f"{str(refusal).rstrip('.')}. {fix}")

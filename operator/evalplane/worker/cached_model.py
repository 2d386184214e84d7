"""Getting answers: from the cache, else from the model. None is handed on before it is durable."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from evalplane.api.answers import Answer, Question, Reply
from evalplane.collector.client import CollectorClient
from evalplane.models.cache import BATCH, BATCH_BYTES, ReplyCache
from evalplane.models.client import ModelClient
from evalplane.worker.first_answers import FirstAnswers
from evalplane.worker.function_client import FunctionClient
from evalplane.worker.no_client import NoClient

FLUSH_SECONDS = 0.25
BUFFER_BYTES = 64 * 2**20
BLANKS_OF_AN_OUTAGE = 10

Replies = list[tuple[int, Reply]]


class CachedModel:
    """`run` answers `questions`, and `emit` gets their positions and replies. `generate` answers one more at a time.

    `on_miss` says that the model is needed.
    `trust_blanks` is false for a server that the run does not control, which may have been out of order.
    `before_paying` and `first_answers` may raise a Fault before a question that has no stored answer.
    """

    def __init__(
        self,
        questions: Sequence[Question],
        link: CollectorClient,
        client: ModelClient | FunctionClient | NoClient,
        *,
        emit: Callable[[Replies], None],
        on_miss: Callable[[], None],
        trust_blanks: bool = True,
        first_answers: FirstAnswers | None = None,
        before_paying: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._first_answers = first_answers
        self._before_paying = before_paying
        self._trust_blanks = trust_blanks
        self._questions = questions
        self._link = link
        self._client = client
        self._emit = emit
        self._on_miss = on_miss
        self._waiting: dict[str, list[int]] = {}  # Questions with one key are asked once.
        self._misses: asyncio.Queue[str | None] = asyncio.Queue()
        self._in_flight: dict[int, str] = {}
        self._unstored: deque[tuple[str, Answer]] = deque()
        self._unstored_bytes = 0
        self._room = asyncio.Event()
        self._answered = asyncio.Event()
        self._checked: asyncio.Future[None] | None = None
        self._blanks: deque[bool] = deque(maxlen=BATCH)  # of the stored answers that were found last
        self._singles = ReplyCache(self._look_up, link.store)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._check_cache())
            group.create_task(self._keep_storing())
            await self._client.answer(self._unanswered(), self._deliver)
            self._answered.set()

    async def generate(self, question: Question) -> Reply:
        """It costs a task, which `run` saves, and is stored at once, since the next question may wait for it."""
        reply = await self._singles.recall(question.key, partial(self._ask_one, question))
        if self._first_answers and isinstance(reply, Answer):
            self._first_answers.add(question, reply)
        return reply

    async def close(self) -> None:
        """Drop the requests that `generate` has in flight, and store the answers that have arrived."""
        await self._singles.close()

    async def flush(self) -> None:
        """Store what has arrived. It stays in the buffer until it is acknowledged, so this may be cancelled."""
        # What arrives meanwhile waits for the next call, or a quick model would have a few answers synced at a time.
        due = len(self._unstored)
        while due > 0:
            batch, size = {}, 0
            for key, answer in self._unstored:
                batch[key] = answer
                if (size := size + answer.size) > BATCH_BYTES:
                    break
            earlier = await self._link.store(batch)
            for _ in batch:
                self._unstored.popleft()
            due -= len(batch)
            self._unstored_bytes -= size
            self._room.set()
            self._resolve(batch | _as_cached(earlier))

    async def _check_cache(self) -> None:
        for start in range(0, len(self._questions), BATCH):
            new = []
            for position in range(start, min(start + BATCH, len(self._questions))):
                key = self._questions[position].key
                if key not in self._waiting:
                    new.append(key)
                self._waiting.setdefault(key, []).append(position)
            found = await self._look_up(new)
            for key, answer in found.items():
                self._follow(key, answer)
            self._resolve(_as_cached(found))
            for key in new:
                if key not in found:
                    await self._note_miss()
                    self._misses.put_nowait(key)
        self._misses.put_nowait(None)

    async def _look_up(self, keys: list[str]) -> dict[str, Answer]:
        """Where most answers are blank, or many in a row, the server was at fault, and those are asked again.

        A few are the model's own. Asking for them until they are not blank would raise the score with each run.
        """
        found = await self._link.look_up(keys)
        if self._trust_blanks:
            return found
        self._blanks.extend(found[key].blank for key in keys if key in found)
        in_a_row = max((len(list(stretch)) for blank, stretch in groupby(self._blanks) if blank), default=0)
        if 2 * sum(self._blanks) > len(self._blanks) or in_a_row >= BLANKS_OF_AN_OUTAGE:
            return {key: answer for key, answer in found.items() if not answer.blank}
        return found

    async def _note_miss(self) -> None:
        if self._before_paying:
            self._checked = self._checked or asyncio.ensure_future(self._before_paying())
            await asyncio.shield(self._checked)
        self._on_miss()

    async def _ask_one(self, question: Question) -> Reply:
        await self._note_miss()
        return await self._client.generate(question.request, self._first_answers.check if self._first_answers else None)

    async def _unanswered(self) -> AsyncIterator[Question]:
        while key := await self._misses.get():
            if self._first_answers:
                self._first_answers.check()
            while self._unstored_bytes > BUFFER_BYTES:
                self._room.clear()
                await self._room.wait()
            await self._link.wait_for_store()
            question = self._questions[self._waiting[key][0]]
            self._in_flight[id(question)] = key
            yield question

    def _deliver(self, question: Question, reply: Reply) -> None:
        key = self._in_flight.pop(id(question))
        if isinstance(reply, Answer):
            self._follow(key, reply)
            self._unstored.append((key, reply))
            self._unstored_bytes += reply.size
        else:
            self._emit([(position, reply) for position in self._waiting.pop(key)])

    def _follow(self, key: str, answer: Answer) -> None:
        if self._first_answers:
            self._first_answers.add(self._questions[self._waiting[key][0]], answer)

    async def _keep_storing(self) -> None:
        while not self._answered.is_set() or self._unstored:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), FLUSH_SECONDS)
            await self.flush()

    def _resolve(self, answers: dict[str, Answer]) -> None:
        self._emit([(position, answer) for key, answer in answers.items() for position in self._waiting.pop(key)])


def _as_cached(answers: dict[str, Answer]) -> dict[str, Answer]:
    for answer in answers.values():
        answer.cached = True
    return answers

"""A runner's network side. It has a thread of its own, so that a busy harness never leaves the model idle."""

import asyncio
import logging
import queue
import threading
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from evalplane.api.answers import Answer, Question, Reply, Unanswered
from evalplane.api.errors import Fault, Reason
from evalplane.api.images import Image
from evalplane.api.samples import Outcome, Sample
from evalplane.collector.client import CollectorClient
from evalplane.models.batch.client import BatchClient
from evalplane.models.cache import ReplyCache
from evalplane.models.client import ClientConfig, ModelClient
from evalplane.models.judge.context import JudgeContext
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import HeartbeatResponse, RaceStanding, Stage
from evalplane.planning.trust import borrows_answers
from evalplane.scoring.score_table import ScoredResult, ScoreTable
from evalplane.serving.identity import identify
from evalplane.worker.cached_model import CachedModel, Replies
from evalplane.worker.first_answers import FirstAnswers
from evalplane.worker.function_client import FunctionClient
from evalplane.worker.heartbeat import Heartbeat
from evalplane.worker.loop_load import LoopLoadMonitor
from evalplane.worker.no_client import NoClient

log = logging.getLogger(__name__)

CHUNK_BYTES = 2 * 2**20
LAST_FLUSH_SECONDS = 5

T = TypeVar("T")


class WorkerSession:
    """The runner contract's Model, and the way to the collector. Call it from the harness's thread."""

    def __init__(self, link: CollectorClient, benchmark: str, on_ended: Callable[[], None]) -> None:
        """`on_ended` is called, from the other thread, when the collector says that the run is over."""
        self.attempt = uuid.uuid4().hex[:16]
        self.before_paying: Callable[[], Awaitable[None]] | None = None
        """A check to pass before the model is asked. A run whose answers are all stored does without it."""
        self.answered: set[tuple[str, int]] = set()
        """The samples, with their repeats, that have had a reply. Replies run ahead of scoring."""
        self.may_stop_early = False
        """Scoring then never gives way to the network, since each answer that it lags by may be one too many."""
        self._first_answers: FirstAnswers | None = None
        self._link = link
        self._benchmark = benchmark
        self._on_ended = on_ended
        self._heartbeat = Heartbeat(link, benchmark, self.attempt)
        self._client: ModelClient | FunctionClient | NoClient | None = None
        self._trust_blanks = True
        self._identified: Future[None] | None = None
        self._asking: asyncio.Task[Any] | None = None
        self._singles: CachedModel | None = None
        self._other_steps = ReplyCache(link.look_up, link.store)
        self._holds = 0
        self._idle_stage = Stage.PREPARING
        self._rows: list[bytes] = []
        self._images: list[Image] = []
        self._image_names: set[str] = set()
        self._row_bytes = 0
        self._chunks = 0
        self._upload: Future[None] | None = None
        self._headroom = LoopLoadMonitor()
        self._loop = asyncio.SelectorEventLoop(self._headroom)
        threading.Thread(target=self._loop.run_forever, name="network", daemon=True).start()

    def begin(self) -> Plan:
        self._start(self._link.__aenter__()).result()
        plan = self._start(self._link.plan()).result()
        self._beating = self._start(self._beat())
        return plan

    def connect(self, plan: Plan, target: ClientConfig | None, hub_token: str | None) -> None:
        """Settle the model's identity and make its client, while the harness loads."""
        generation = plan.benchmark(self._benchmark).spec.generation
        markers = generation.reasoning_markers if generation else None
        self._first_answers = None if plan.spec.allow_unanswered else FirstAnswers(markers)
        if plan.spec.stored_only:
            self._client, target = NoClient(), None
        self._identified = self._start(self._connect(plan, target, hub_token))

    def use_function(self, client: FunctionClient) -> None:
        """For a model that is a function, and so has no target to connect to."""
        self._client = client

    def expect(self, total: int) -> None:
        self._heartbeat.total = total
        if self._identified:
            self._identified.result()

    def warn(self, warnings: list[str]) -> None:
        """Return once the warnings are on their way to the user."""
        for warning in warnings:
            log.warning("%s", warning)
        if warnings:
            self._heartbeat.warnings = warnings
            self._start(self._heartbeat.heard.wait()).result()

    def baseline(self) -> ScoredResult | None:
        outcome = self._start(self._link.baseline(self._benchmark)).result()
        return ScoredResult(outcome.result, ScoreTable(self.baseline_samples())) if outcome and outcome.result else None

    def baseline_samples(self) -> Iterator[Sample]:
        outcome = self._start(self._link.baseline(self._benchmark)).result()
        yield from self._samples(outcome, partial(self._link.baseline_samples, self._benchmark))

    def evaluation_set(self, benchmark: str) -> Iterator[Sample]:
        """The samples of one benchmark of the run that `spec.drift` names."""
        outcome = self._start(self._link.evaluation_outcome(benchmark)).result()
        yield from self._samples(outcome, partial(self._link.evaluation_samples, benchmark))

    def _samples(
        self, outcome: Outcome | None, chunk: Callable[[str, int], Coroutine[Any, Any, list[bytes]]]
    ) -> Iterator[Sample]:
        if outcome is None or outcome.result is None:
            return
        for index in count():
            if not (rows := self._start(chunk(outcome.attempt, index)).result()):
                return
            yield from map(Sample.decode, rows)

    @property
    def line(self) -> JudgeContext:
        return JudgeContext(self._link, self._benchmark, self.attempt, self._start)

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        arrivals: queue.SimpleQueue[Replies | None] = queue.SimpleQueue()
        hurry = threading.Event()

        def emit(replies: Replies) -> None:
            self.answered.update((questions[index].sample, questions[index].repeat) for index, _ in replies)
            arrivals.put(replies)
            if any(isinstance(reply, Unanswered) for _, reply in replies):
                hurry.set()  # An error may end the run, so it must be reached soon.

        asking = self._start(self._ask(questions, emit, last))
        asking.add_done_callback(lambda _: hurry.set())
        asking.add_done_callback(lambda _: arrivals.put(None))
        while (replies := arrivals.get()) is not None:
            for reply in replies:
                if not self.may_stop_early:
                    self._headroom.give_way(hurry)
                yield reply
        asking.result()

    async def generate(self, question: Question) -> Reply:
        return await asyncio.wrap_future(self._start(self._generate(question)))

    async def recall(self, key: str, obtain: Callable[[], Awaitable[Answer]]) -> Answer:
        """For a step that is not the model's, such as a tool's result. `obtain` runs on the network's loop."""
        return await asyncio.wrap_future(self._start(self._other_steps.recall(key, obtain)))

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        self._loop.call_soon_threadsafe(self._count_holds, +1)
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._count_holds, -1)

    def record(self, sample: Sample) -> None:
        sample, images = sample.without_images()
        self._rows.append(row := sample.encode())
        self._row_bytes += len(row)
        for image in images:
            if image.name not in self._image_names:
                self._image_names.add(image.name)
                self._images.append(image)
                self._row_bytes += len(image.data)
        self._heartbeat.done += 1
        if self._row_bytes > CHUNK_BYTES:
            self._send_rows()

    def finish(self, outcome: Outcome) -> None:
        """Return once every answer, every sample and the outcome are durable."""
        self.stop_asking()
        self._flush_rows()
        self._start(self._link.finish(self._benchmark, outcome)).result()

    def next_round(self, done: int) -> int | None:
        return self._start(self._link.next_round(done)).result()

    def end_round(self, standing: RaceStanding) -> None:
        """The samples go first, since the run may be dropped with them at any time from now on."""
        self._flush_rows()
        self._start(self._link.stand(standing)).result()

    def stop_asking(self) -> None:
        """Drop the requests in flight, and try to store the answers that have arrived."""
        self._start(self._stop_asking()).result()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _send_rows(self) -> None:
        if self._rows:
            if self._upload:
                self._upload.result()  # One chunk at a time bounds memory while the collector is away.
            self._upload = self._start(self._put_chunk(self._chunks, self._rows, self._images))
            self._rows, self._images, self._row_bytes, self._chunks = [], [], 0, self._chunks + 1

    async def _put_chunk(self, index: int, rows: list[bytes], images: list[Image]) -> None:
        """The images go first, so that a stored sample never names one that the store lacks."""
        for image in images:
            await self._link.put_image(image)
        await self._link.put_samples(self._benchmark, self.attempt, index, rows)

    def _flush_rows(self) -> None:
        self._send_rows()
        if self._upload:
            self._upload.result()

    async def _beat(self) -> None:
        try:
            await self._heartbeat.run()
        except Fault as fault:
            log.warning("%s", fault.message)
            self._on_ended()

    async def _connect(self, plan: Plan, target: ClientConfig | None, hub_token: str | None) -> None:
        if await self._link.identity() is None:
            await self._link.settle(await asyncio.to_thread(identify, plan, hub_token))
        if target is None:
            return
        if plan.model.endpoint and plan.model.endpoint.batch:
            client: ModelClient = BatchClient(target, self._link, partial(setattr, self._heartbeat, "batched"))
        else:
            client = ModelClient(target, self._headroom.seconds_at_work)
        self._client = client.open()
        endpoint = plan.model.live
        self._trust_blanks = endpoint is None or borrows_answers(plan)

        def follow(directions: HeartbeatResponse) -> None:
            client.set_servers([endpoint.url] if endpoint else directions.servers)
            client.set_sharers(directions.sharers)
            self._heartbeat.ceiling = client.agree_on_ceiling(directions.ceiling)

        follow(self._heartbeat.directions)
        self._heartbeat.on_directions = follow

    def _count_holds(self, change: int) -> None:
        """A question under way is a hold too. Only a miss in the cache enters Asking, and the last hold leaves it."""
        self._holds += change
        if not self._holds:
            self._heartbeat.enter(self._idle_stage)

    def _cached_model(self, questions: Sequence[Question], emit: Callable[[Replies], None]) -> CachedModel:
        if self._client is None:
            raise Fault(Reason.HARNESS_FAILED, "The runner asked for answers while it was loading.")
        if isinstance(self._client, NoClient):  # A miss must not enter Asking, which would start the servers.
            return CachedModel(questions, self._link, self._client, emit=emit, on_miss=lambda: None)
        return CachedModel(
            questions,
            self._link,
            self._client,
            emit=emit,
            on_miss=lambda: self._heartbeat.enter(Stage.ASKING),
            trust_blanks=self._trust_blanks,
            first_answers=self._first_answers,
            before_paying=self.before_paying,
        )

    async def _generate(self, question: Question) -> Reply:
        self._singles = self._singles or self._cached_model([], lambda _: None)
        self._idle_stage = Stage.PREPARING
        self._count_holds(+1)
        # The request outlives a caller that gives up, and the next to ask waits for it. So its hold must last too.
        asking = asyncio.create_task(self._singles.generate(question))
        asking.add_done_callback(lambda _: self._count_holds(-1))
        reply = await asyncio.shield(asking)
        self.answered.add((question.sample, question.repeat))
        return reply

    async def _ask(self, questions: Sequence[Question], emit: Callable[[Replies], None], last: bool) -> None:
        self._holds += 1
        try:
            if questions:
                await self._ask_all(self._cached_model(questions, emit))
        finally:
            self._holds -= 1
        self._idle_stage = Stage.SCORING if last else Stage.PREPARING
        self._count_holds(0)

    async def _ask_all(self, asking: CachedModel) -> None:
        self._asking = asyncio.current_task()
        try:
            await asking.run()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            with suppress(TimeoutError, Fault):
                await asyncio.wait_for(asking.flush(), LAST_FLUSH_SECONDS)

    async def _stop_asking(self) -> None:
        if self._asking and not self._asking.done():
            self._asking.cancel()
            await asyncio.wait([self._asking])
        if self._singles:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    asyncio.gather(self._singles.close(), self._other_steps.close()), LAST_FLUSH_SECONDS
                )

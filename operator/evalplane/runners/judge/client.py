"""One benchmark's judge: readable replies, each paid for once."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

from evalplane.api.answers import Answer, Generate, Question, Reply, Unanswered
from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.judge import Budget, JudgeSpec, JudgeUsage
from evalplane.api.reasoning import without_reasoning
from evalplane.models.judge.budget import BudgetLimiter
from evalplane.models.judge.calls import ProviderCaller
from evalplane.models.judge.context import JudgeContext, VerdictCache
from evalplane.models.judge.embeddings import Embedder
from evalplane.models.judge.provider import JudgeError, JudgePrompt, load_provider
from evalplane.planning import environment
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.runners.judge.prompts import JudgeTask, choice
from evalplane.runners.judge.verdict_parser import VerdictParseError, read_reply
from evalplane.runners.served_log import ServedLog

T = TypeVar("T")

READINGS = 3
"""How often the judge is asked for a reply that can be read."""
SAMPLES_AT_ONCE = 1024
"""Enough to fill a large service. With no limit, no sample of several steps would finish before the end."""
SAMPLING_TEMPERATURE = 0.7
CLOSING_SECONDS = 5
_AGAIN = "Your last reply could not be used: {problem}. Reply again, with the JSON object alone."


@dataclass(frozen=True)
class JudgeReply(Generic[T]):
    value: T
    prompt_hash: str
    cached: bool


class JudgeClient:
    """Until it is connected it only describes itself. Its coroutines run on the line's loop."""

    def __init__(self, spec: JudgeSpec, draws: int = 1) -> None:
        self.spec = spec
        self.draws = draws
        self.usage = JudgeUsage(identity=spec.identity, model=spec.model, cost=0 if spec.prices else None)
        self.served = ServedLog(spec.model, judge=True)
        self._temperature = (SAMPLING_TEMPERATURE if draws > 1 else 0) if spec.temperature is None else spec.temperature
        self._settings = [spec.identity, float(self._temperature), spec.json_schema, spec.options]
        self._grading: set[asyncio.Task[Any]] = set()
        self._embedder: Embedder | None = None
        self._checked = False

    @classmethod
    def of(cls, plan: Plan, benchmark: PlannedBenchmark) -> Self | None:
        spec = plan.spec.judge if benchmark.name in plan.verdict_scopes else None
        return cls(spec, benchmark.spec.judge_samples or 1) if spec else None

    @property
    def definition(self) -> list[object]:
        """All about the judge that can change a verdict."""
        return [*self._settings, self.draws, *(["no images"] if self.spec.images is False else [])]

    def connect(self, line: JudgeContext, keys: Mapping[str, str | None], budget: Budget | None, sharers: int) -> None:
        """`keys` are by the variable that carried them. `sharers` is how many benchmarks use this judge."""

        async def connect() -> None:
            spec, rate = self.spec, self.spec.requests_per_minute
            spec = spec.model_copy(update={"requests_per_minute": rate and max(1, rate // sharers)})
            own, of_embeddings = (
                {name: keys[each.variable] for name, each in headers.items()}
                for headers in environment.judge_header_credentials(spec)
            )
            provider = self._provider = load_provider(spec.with_credentials(own), keys[environment.JUDGE_CREDENTIAL])
            self._allowance = BudgetLimiter(budget, partial(line.link.claim, line.attempt), alone=sharers == 1)
            self._caller = ProviderCaller(spec, provider, self._allowance, self.usage)
            self._memory = VerdictCache(line.link, line.benchmark)
            self._room = asyncio.Semaphore(SAMPLES_AT_ONCE)
            if spec.embeddings:
                embeddings = spec.embeddings.with_credentials(of_embeddings)
                self._embedder = Embedder(embeddings, keys[environment.EMBEDDINGS_CREDENTIAL])

        self._line = line
        line.start(connect()).result()

    async def check(self) -> None:
        """Raise the Fault that every call would end in. A judge that looks fine gets no call, so none is paid for."""
        looks_unusable = None if self._checked else getattr(self._provider, "looks_unusable", None)
        self._checked = True
        if looks_unusable and await looks_unusable():
            task = choice("Say whether `text` is a greeting.", {"text": "Hello."}, ["yes", "no"])
            prompt = JudgePrompt(task.messages, self.spec.max_tokens, self._temperature, 0)
            with suppress(JudgeError):
                await self._caller.call(prompt, task.schema)

    def submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Grade one sample in the background."""

        async def in_turn() -> T:
            task = asyncio.current_task()
            assert task is not None
            self._grading.add(task)
            task.add_done_callback(self._grading.discard)
            async with self._room:
                return await work()

        return self._line.start(in_turn())

    def close(self) -> None:
        self._line.start(self._close()).result()

    async def ask(self, task: JudgeTask[T], repeat: int = 0, draw: int = 0) -> JudgeReply[T]:
        """Another repeat or draw is another call, with another seed."""
        task = replace(task, shows_images=self.spec.images is not False)
        prompt_hash = digest(task.messages)
        key = digest([self._settings, prompt_hash, repeat, draw])
        reply = await self._memory.recall(key, partial(self._obtain, task, seed=(repeat * 100 + draw) * READINGS))
        self.usage.cached += bool(reply.cached)
        self.served.note(reply)
        return JudgeReply(read_reply(reply.text, task.read, task.data), prompt_hash[:16], bool(reply.cached))

    async def converse(self, question: Question) -> Reply:
        """A turn in a part that the judge plays, such as the user's. It may be awaited on any loop.

        Of the request, the messages, tools, schema, token limit and seed count, and the temperature unless the
        judge has its own.
        """
        request = question.request
        assert isinstance(request, Generate) and not isinstance(request.prompt, str)
        if request.tools and not self._provider.capabilities.tools:
            raise InputError(f"judge.provider: {self.spec.provider} cannot call tools, as this benchmark needs.")
        key = digest([self._settings, question.key])
        try:
            reply = await asyncio.wrap_future(
                self.submit(partial(self._memory.recall, key, partial(self._turn, request)))
            )
        except JudgeError as error:
            return Unanswered(error.reason, str(error))
        self.usage.cached += bool(reply.cached)
        self.served.note(reply)
        return reply

    async def cosines(self, text: str, others: Sequence[str]) -> list[float]:
        embedder, spec = self._embedder, self.spec.embeddings
        assert embedder is not None and spec is not None

        async def obtain() -> Answer:
            return Answer(text=json.dumps(await embedder.cosines(text, others)))

        stored = await self._memory.recall(digest([*spec.identity, text, others]), obtain)
        return [float(value) for value in json.loads(stored.text)]

    async def _obtain(self, task: JudgeTask[Any], seed: int) -> Answer:
        system, data = task.messages
        for reading in range(READINGS):
            prompt = JudgePrompt([system, data], self.spec.max_tokens, self._temperature, seed + reading)
            reply = await self._caller.call(prompt, task.schema)
            try:
                read_reply(reply.text, task.read, task.data)
            except VerdictParseError as error:
                problem = "it was cut off at the token limit (judge.maxTokens)" if reply.truncated else str(error)
                # At temperature 0, the same messages would get the same reply.
                system = {"role": "system", "content": f"{system['content']}\n\n{_AGAIN.format(problem=problem)}"}
            else:
                return Answer(
                    text=reply.text,
                    model=reply.model,
                    system_fingerprint=reply.system_fingerprint,
                    omitted_fields=reply.omitted_fields,
                )
        said = " ".join(reply.text.split())[:200]
        message = f"The judge's reply could not be read, {READINGS} times: {problem}. The last was {said!r}"
        raise JudgeError(message, Reason.VERDICT_UNREADABLE)

    async def _turn(self, request: Generate) -> Answer:
        assert not isinstance(request.prompt, str)
        temperature = request.temperature if self.spec.temperature is None else self.spec.temperature
        prompt = JudgePrompt(
            request.prompt, request.max_tokens, temperature, request.seed or 0, request.tools, request.tool_choice
        )
        reply = await self._caller.call(prompt, request.response_schema)
        if reply.truncated:
            raise JudgeError("The judge's reply was cut off at the token limit (judge.maxTokens).")
        if not (without_reasoning(reply.text).strip() or reply.tool_calls):
            raise JudgeError("The judge's reply was empty.")
        return Answer(
            text=reply.text,
            tool_calls=reply.tool_calls,
            model=reply.model,
            system_fingerprint=reply.system_fingerprint,
            omitted_fields=reply.omitted_fields,
        )

    async def _close(self) -> None:
        for task in self._grading:
            task.cancel()
        with suppress(TimeoutError, Fault):
            async with asyncio.timeout(CLOSING_SECONDS):
                await self._memory.close()
                await self._allowance.give_back()
        await self._caller.close()
        if self._embedder:
            await self._embedder.close()

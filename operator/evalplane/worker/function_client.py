"""Asks a Python function where a ModelClient would ask a server."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor

from evalplane.api.answers import Answer, Generate, Question, Reply, Request, Unanswered
from evalplane.api.base import seconds
from evalplane.api.errors import InputError, Reason
from evalplane.api.model import ModelSpec
from evalplane.api.scorers import IN_MEMORY
from evalplane.data.download import DataFolders
from evalplane.data.sources import locate
from evalplane.models.client.error_classifier import no_logprobs
from evalplane.models.client.provider import up_to_stop
from evalplane.runners.functions import FunctionError, RemoteFunction, UserFunction, load_function

ASYNC_AT_ONCE = 16
"""A plain function gets one call at a time, since it may not be safe for threads."""


class FunctionClient:
    """The function is loaded at the first question, so a run whose answers are all stored does without it."""

    def __init__(self, model: ModelSpec, folders: DataFolders) -> None:
        self._model = model
        self._folders = folders
        self._function: UserFunction | None = None
        self._loading = asyncio.Lock()
        # With one call at a time, the thread that loads the function is also the one that calls it.
        self._threads = ThreadPoolExecutor(1, "function")
        self._room = asyncio.Semaphore(1)

    async def generate(self, request: Request, on_turn: Callable[[], None] | None = None) -> Reply:
        function = await self._loaded()
        async with self._room:
            if on_turn:
                on_turn()
            return await self._reply(function, request)

    async def answer(self, questions: AsyncIterable[Question], deliver: Callable[[Question, Reply], None]) -> None:
        async def settle(function: UserFunction, question: Question) -> None:
            try:
                deliver(question, await self._reply(function, question.request))
            finally:
                self._room.release()

        try:
            async with asyncio.TaskGroup() as group:
                async for question in questions:
                    function = await self._loaded()
                    await self._room.acquire()
                    group.create_task(settle(function, question))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _loaded(self) -> UserFunction:
        async with self._loading:
            if self._function is None:
                function, at_once = await asyncio.wrap_future(self._threads.submit(self._load))
                if at_once > 1:
                    self._threads, self._room = ThreadPoolExecutor(at_once, "function"), asyncio.Semaphore(at_once)
                self._function = function
        return self._function

    def _load(self) -> tuple[UserFunction, int]:
        spec = self._model.python
        assert spec is not None
        function: UserFunction
        if (spec.path or "").startswith(IN_MEMORY):
            function = RemoteFunction(spec.function)
        else:
            function = load_function(locate(spec, self._folders), spec.function)
        return function, self._model.max_concurrency or (ASYNC_AT_ONCE if function.is_async() else 1)

    async def _reply(self, function: UserFunction, request: Request) -> Reply:
        if not isinstance(request, Generate):
            raise no_logprobs("a function gives only text")
        if lacking := request.features - {"images"}:
            raise InputError(f"The benchmark's requests need {' and '.join(sorted(lacking))}, which a function lacks.")
        messages = [{"role": "user", "content": request.prompt}] if isinstance(request.prompt, str) else request.prompt
        patience, started = self._model.request_timeout, time.monotonic()
        try:
            async with asyncio.timeout(seconds(patience) if patience else None):
                answer = Answer(text=await asyncio.wrap_future(self._threads.submit(function.answer, messages)))
        except FunctionError as error:
            return Unanswered(Reason.REQUEST_FAILED, f"The function {error}")
        except TimeoutError:
            return Unanswered(Reason.REQUEST_FAILED, f"The function did not return in {patience} (requestTimeout).")
        answer.text, answer.latency_ms = up_to_stop(answer, request), (time.monotonic() - started) * 1000
        return answer

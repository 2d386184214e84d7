"""Questions in, answers out."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable, Sequence
from dataclasses import replace
from typing import Self

from multidict import CIMultiDict

from evalplane.api.answers import Question, Reply, Request
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import register_secret
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.load_balancer import LoadBalancer
from evalplane.models.client.sender import RetryingSender
from evalplane.models.client.service import HttpService, header_values
from evalplane.models.providers.registry import find_provider
from evalplane.net.guard import check_url
from evalplane.net.transport import HttpTransport

Deliver = Callable[[Question, Reply], None]


class ModelClient:
    """An async context manager. Call all of its methods from one event loop."""

    def __init__(self, target: ClientConfig, work_clock: Callable[[], float] = time.thread_time) -> None:
        """`work_clock` counts the seconds in which the event loop is not waiting for the network."""
        self._pool = LoadBalancer(target, work_clock)
        if key := (target.key or "").strip():  # a Secret made from a file often ends in a newline
            register_secret(key)
            if not (key.isascii() and key.isprintable()):
                message = "The API key holds a line break or a character outside ASCII. Check endpoint.credentialsRef."
                raise InputError(message, Reason.UNAUTHORIZED)
        self._target = replace(target, key=key or None)
        self._provider_type = HttpService if target.service else find_provider(target.provider)
        if target.reasoning_effort and "reasoning_effort" not in self._provider_type.features:
            raise InputError(f"endpoint.reasoningEffort: the provider {target.provider} cannot send it. Leave it out.")
        added = header_values(target.options.headers or (), target.header_credentials, "endpoint.headers")
        self.headers = CIMultiDict(self._provider_type.headers(self._target))
        self.headers.update(added)
        self._turn = asyncio.Lock()
        self._fault: Fault | None = None

    async def __aenter__(self) -> Self:
        return self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def open(self) -> Self:
        self._wire = HttpTransport(self.headers, use_proxy=not self._target.managed)
        self.sender = RetryingSender(self._target, self._pool, self._wire)
        self.provider = self._provider_type(self.sender)
        self._watcher = asyncio.create_task(self._pool.watch())
        return self

    async def close(self) -> None:
        self._watcher.cancel()
        self._pool.outage.end()
        await self._wire.close()

    def set_servers(self, urls: Sequence[str]) -> None:
        """Base URLs. Requests to a server that is left out go to the others, or wait until there is one."""
        bases = (self._provider_type.base_url(self._target, check_url(url)) for url in urls)
        self._pool.set_servers([str(base.extend_query(self._target.options.query or {})) for base in bases])

    def set_sharers(self, sharers: int) -> None:
        """How many runners, this one included, are asking the same servers now."""
        self._pool.set_sharers(sharers)

    def agree_on_ceiling(self, followed: int | None) -> int | None:
        """Follow the ceiling that another runner has measured for the endpoint. With None, give this one's, if any."""
        return self._pool.agree_on_ceiling(followed)

    async def looks_unusable(self) -> bool:
        """Whether the address, the key or the model's name seems wrong. No question is asked."""
        return await self.provider.looks_unusable()

    async def generate(self, request: Request, on_turn: Callable[[], None] | None = None) -> Reply:
        """The reply to one request. Any number may wait here: they are sent in order, when there is room.

        Raises Fault for what would fail every request, and sends none after that. `on_turn` may raise one too.
        """
        async with self._turn:
            await self._pool.room()
        if self._fault:
            raise self._fault.with_traceback(None)
        if on_turn:
            on_turn()
        self._pool.count_questions(+1)
        try:
            return await self.provider.reply(request)
        except Fault as fault:
            self._fault = self._fault or fault
            raise
        finally:
            self._pool.count_questions(-1)

    async def answer(self, questions: AsyncIterable[Question], deliver: Deliver) -> None:
        """Deliver one reply for each question, as it arrives. Questions are pulled in order, when there is room.

        Raises Fault for what would fail every question, and passes on whatever `questions` or `deliver` raise.
        """
        try:
            async with asyncio.TaskGroup() as group:
                async for question in questions:
                    self._pool.count_questions(+1)
                    task = group.create_task(self._settle(question, deliver))
                    task.add_done_callback(lambda _: self._pool.count_questions(-1))
                    await self._pool.room()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def _settle(self, question: Question, deliver: Deliver) -> None:
        deliver(question, await self.provider.reply(question.request))

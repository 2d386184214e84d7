"""A queue of keys to look at: each waits in it once, is handled by one worker at a time, and is retried."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import prometheus_client

from evalplane.api.errors import Fault
from evalplane.controller.kube_client import ApiError

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 10

ERRORS = prometheus_client.Counter(
    "evalplane_reconcile_errors", "Looks at an object that ended in an error.", ["controller"], registry=None
)
FAILING = prometheus_client.Gauge(
    "evalplane_reconcile_failing", "Objects whose last look ended in an error.", ["controller"], registry=None
)
DEPTH = prometheus_client.Gauge(
    "evalplane_reconcile_queue_depth", "Objects that are due a look.", ["controller"], registry=None
)

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(self, controller: str = "other") -> None:
        """`controller` is its label in the series."""
        self._due: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._busy: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: Counter[K] = Counter()
        self._errors = ERRORS.labels(controller)
        FAILING.labels(controller).set_function(lambda: len(self._failures))
        DEPTH.labels(controller).set_function(lambda: len(self._wanted))

    def add(self, key: K, delay: float = 0) -> None:
        """Have a key handled, no later than after `delay` seconds."""
        if key in self._wanted:
            return
        loop, timer = asyncio.get_running_loop(), self._timers.get(key)
        if timer and delay > 0 and timer.when() <= loop.time() + delay:
            return
        if timer:
            self._timers.pop(key).cancel()
        if delay > 0:
            self._timers[key] = loop.call_later(delay, self.add, key)
        else:
            self._wanted.add(key)
            if key not in self._busy:
                self._due.put_nowait(key)

    def pending(self) -> set[K]:
        """The keys that are due, being handled, or to be tried again after a failure."""
        return {*self._wanted, *self._busy, *self._failures}

    async def work(self, handle: Callable[[K], Awaitable[float | None]], workers: int) -> None:
        """Handle keys until cancelled. `handle` returns the seconds after which to look again, if at all."""
        await asyncio.gather(*(self._work(handle) for _ in range(workers)))

    async def _work(self, handle: Callable[[K], Awaitable[float | None]]) -> None:
        while True:
            key = await self._due.get()
            self._wanted.remove(key)
            self._busy.add(key)
            again = await self._try(handle, key)
            self._busy.remove(key)
            if key in self._wanted:
                self._due.put_nowait(key)
            elif again is not None:
                self.add(key, again)

    async def _try(self, handle: Callable[[K], Awaitable[float | None]], key: K) -> float | None:
        try:
            again = await handle(key)
        except Exception as error:
            expected = isinstance(error, ApiError | Fault)
            log.warning("Will try again: %s", error, extra={"key": key}, exc_info=not expected)
            self._errors.inc()
            self._failures[key] = min(self._failures[key] + 1, 16)
            return float(min(FIRST_RETRY_SECONDS * 2 ** (self._failures[key] - 1), LAST_RETRY_SECONDS))
        del self._failures[key]
        return again

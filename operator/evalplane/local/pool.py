"""The servers of several runs on this machine: one at a time, since they would take the same GPUs, and kept warm."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from evalplane.api.base import seconds
from evalplane.api.scratch import temporary_folder
from evalplane.local.children import cancel
from evalplane.local.server_needs import ServerNeed
from evalplane.local.shared_server import NewServerNeededError, SharedServer, SwapTrial
from evalplane.serving.adapters import LoraAdapter

T = TypeVar("T")


class ServerPool:
    """It has an event loop of its own, so that its runs may be on any thread, or follow each other."""

    def __init__(self, loop: asyncio.AbstractEventLoop, logs: Path) -> None:
        self.key = secrets.token_hex()
        """The API key of its servers."""
        self._loop = loop
        self._logs = logs
        self._servers: dict[SharedServer, asyncio.Task[None]] = {}
        """All that it has started. Only the last can be open."""
        self._waiting: list[ServerNeed] = []
        self._freed = asyncio.Event()
        self._machine = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None
        self._rooms: dict[tuple[str, bool], LoraAdapter] = {}
        self._trials: dict[str, SwapTrial] = {}

    @property
    def starts(self) -> int:
        """How many servers it has started, without replaced replicas."""
        return len(self._servers)

    @property
    def idle_gpu_seconds(self) -> float:
        """GPUs times the seconds that it held them for no run. The rest is in the runs' own."""
        return sum(server.idle_gpu_seconds for server in list(self._servers))

    def log(self, index: int) -> Path:
        return self._logs / f"server-{index}"

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run one of the coroutines below from another loop."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def hold(self, need: ServerNeed, announce: Callable[[list[str]], object]) -> None:
        """Wait for a server and have it serve the run, until this is cancelled. Then call `release`."""
        while True:
            server = await self._join(need)
            try:
                await server.serve(need, announce)
            except NewServerNeededError:
                announce([])
                await self.release(need)

    async def release(self, need: ServerNeed, *, reusable: bool = True) -> None:
        if (server := self._server) is None or need not in server.needs:
            return
        server.share_out()
        server.needs.remove(need)
        server.is_open &= reusable
        if not server.needs:
            wait = seconds(need.own.plan.model.serving.idle_timeout) if server.is_open else 0
            self._idle_timer = self._loop.call_later(wait, self._stop, server)
        self._wake()

    async def forget(self, need: ServerNeed) -> None:
        """For a run that will ask no more. A server that could serve no other model does not wait for one."""
        await self.release(need, reusable=not need.swaps)
        if server := self._server:
            if server.is_only_for(need) and not server.needs and not any(map(server.takes, self._waiting)):
                self._stop(server)
            await server.unload(need)

    async def close(self) -> None:
        if self._server:
            self._stop(self._server)
        await asyncio.gather(*self._servers.values(), return_exceptions=True)
        await cancel(*asyncio.all_tasks() - {asyncio.current_task()})

    @property
    def _server(self) -> SharedServer | None:
        return next(reversed(self._servers), None)

    async def _join(self, need: ServerNeed) -> SharedServer:
        self._waiting.append(need)
        try:
            # A server gives way only when no run uses it, and none that waits could.
            while (server := self._server) and not server.takes(need):
                if not server.needs and not any(map(server.takes, self._waiting)):
                    self._stop(server)
                    break
                await self._freed.wait()
            if not (server and server.takes(need)):
                server = self._start(need)
        finally:
            self._waiting.remove(need)
            self._wake()
        if self._idle_timer:
            self._idle_timer.cancel()
        server.share_out()
        server.needs.append(need)
        return server

    def _start(self, need: ServerNeed) -> SharedServer:
        trial = self._trials.setdefault(need.key, SwapTrial())
        server = SharedServer(need, self._room_for(need), trial, self.log)
        self._servers[server] = asyncio.create_task(server.run(self._machine))
        return server

    def _room_for(self, need: ServerNeed) -> LoraAdapter | None:
        """For all adapters of its kind that wait or have been served, so that two ranks do not take turns."""
        if need.adapter is None:
            return None
        kind, pool = (need.key, need.adapter.is_plain), need.own.plan.model.pool
        adapters = [
            each.adapter for each in self._waiting if each.adapter and (each.key, each.adapter.is_plain) == kind
        ]
        adapters.append(self._rooms.get(kind, need.adapter))
        rank = max((pool and pool.max_lora_rank) or 1, *(each.rank for each in adapters))
        self._rooms[kind] = LoraAdapter(rank, {layer for each in adapters for layer in each.layers})
        return self._rooms[kind]

    def _stop(self, server: SharedServer) -> None:
        server.is_open = False
        if not self._servers[server].cancelling():
            self._servers[server].cancel()

    def _wake(self) -> None:
        self._freed.set()
        self._freed = asyncio.Event()


@contextmanager
def open_pool() -> Iterator[ServerPool]:
    """Leaving it stops the server."""
    with temporary_folder() as logs, closing(asyncio.new_event_loop()) as loop:
        (thread := threading.Thread(target=loop.run_forever, name="server pool", daemon=True)).start()
        pool = ServerPool(loop, Path(logs))
        try:
            yield pool
        finally:
            asyncio.run_coroutine_threadsafe(pool.close(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()

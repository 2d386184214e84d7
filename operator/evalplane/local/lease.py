"""A run's use of a pool, in the place of servers of its own."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from evalplane.api.scratch import temporary_folder
from evalplane.api.user_folders import cache_folder
from evalplane.local.pool import ServerPool
from evalplane.local.server_needs import ServerNeed, find_need
from evalplane.local.servers import LocalServers
from evalplane.serving.launch import ServerPaths

_LET_GO_SECONDS = 2


class ServerLease:
    """It lives on the run's event loop."""

    def __init__(
        self, pool: ServerPool, own: LocalServers, *, is_in_use: Callable[[], bool], is_done: Callable[[], bool]
    ) -> None:
        """`is_in_use` says whether a runner has a replica's address, and `is_done` that the run will ask no more."""
        self._is_done = is_done
        self._pool = pool
        self._own = own
        self._is_in_use = is_in_use
        self._need: ServerNeed | None = None
        self._files = ExitStack()

    @property
    def gpu_seconds(self) -> float:
        return self._need.gpu_seconds if self._need else 0

    async def serve(self) -> None:
        """As `LocalServers.serve`. Between two calls the run holds no server, but its adapter stays loaded."""
        need = self._need = self._need or await self._find_need()
        changes: asyncio.Queue[list[str]] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        holding = self._pool.hold(need, lambda urls: loop.call_soon_threadsafe(changes.put_nowait, urls))
        passing_on = asyncio.create_task(self._pass_on(changes))
        try:
            await self._pool.call(holding)
        finally:
            passing_on.cancel()
            self._own.on_change([])
            reusable = not need.swaps or await self._is_let_go()
            await self._pool.call(self._pool.release(need, reusable=reusable))
            if self._is_done():
                await self._pool.call(self._pool.forget(need))

    async def close(self) -> None:
        """Call it once the runners have ended."""
        with self._files:
            if self._need:
                await self._pool.call(self._pool.forget(self._need))

    async def _find_need(self) -> ServerNeed:
        scratch = Path(self._files.enter_context(temporary_folder()))
        need = await find_need(self._own, ServerPaths(scratch, cache_folder()))
        for index in range(self._own.plan.model.replicas):
            self._pool.log(index).touch()
            self._own.log(index).parent.mkdir(parents=True, exist_ok=True)
            self._own.log(index).symlink_to(self._pool.log(index))
        return need

    async def _pass_on(self, changes: asyncio.Queue[list[str]]) -> None:
        while True:
            self._own.on_change(await changes.get())

    async def _is_let_go(self) -> bool:
        """Swapped weights answer to the same name at the same address, so a late request would get the next model."""
        deadline = time.monotonic() + _LET_GO_SECONDS
        while self._is_in_use() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return not self._is_in_use()

"""The collector's routes for the Jobs that list checkpoints and export results.

Each has a token that is good for its own routes alone, and only while there is work for it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import web
from pydantic import ValidationError

from evalplane.api.base import Record
from evalplane.api.checkpoints import CheckpointsSpec
from evalplane.api.errors import Fault
from evalplane.api.run import EvalRun
from evalplane.api.samples import ATTEMPT_PATTERN
from evalplane.collector.service import Collector
from evalplane.collector.task_client import CheckpointListing
from evalplane.planning.plan import RunKey
from evalplane.planning.protocol import PREFIX

LISTER, EXPORTER = "lister", "exporter"

_Handler = Callable[[RunKey, web.Request], Awaitable[Record | bytes | None]]


class ListingReceiver(Protocol):
    def wanted(self, suite: RunKey, search: str) -> CheckpointsSpec | None: ...

    def receive(self, suite: RunKey, search: str, listing: CheckpointListing) -> None: ...


def task_token(collector: Collector, role: str, owner: RunKey) -> str:
    """No run has such a UID, so the runners' routes refuse it."""
    return collector.token(owner._replace(uid=f"{owner.uid}.{role}"))


class TaskRoutes:
    def __init__(
        self, collector: Collector, listings: ListingReceiver, exporting: Callable[[RunKey], EvalRun | None]
    ) -> None:
        """`exporting` gives a finished run for as long as one of its destinations is pending."""
        self._collector = collector
        self._listings = listings
        self._exporting = exporting

    def add_to(self, app: web.Application) -> None:
        benchmark = "/export/benchmarks/{benchmark:[a-z0-9][-a-z0-9.]*}"
        routes: list[tuple[str, str, str, _Handler]] = [
            (LISTER, "GET", "/checkpoints/{search}", self._wanted),
            (LISTER, "PUT", "/checkpoints/{search}", self._receive),
            (EXPORTER, "GET", "/export/run", self._run),
            (EXPORTER, "GET", "/export/plan", self._plan),
            (EXPORTER, "GET", benchmark, self._outcome),
            (EXPORTER, "GET", f"{benchmark}/{{attempt:{ATTEMPT_PATTERN}}}/{{index:[0-9]{{1,8}}}}", self._chunk),
        ]
        for role, method, path, handler in routes:
            app.router.add_route(method, PREFIX + path, self._guarded(role, handler))

    def _guarded(self, role: str, handler: _Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            holder = self._collector.owner_of(request.headers.get("Authorization", "").removeprefix("Bearer "))
            if holder is None or not holder.uid.endswith(f".{role}"):
                raise web.HTTPUnauthorized(text="The collector does not know this token.")
            owner = holder._replace(uid=holder.uid.removesuffix(f".{role}"))
            if role == EXPORTER and not self._exporting(owner):
                raise web.HTTPGone(text="The run has no destination that is pending.")
            try:
                reply = await handler(owner, request)
            except ValidationError as error:
                raise web.HTTPBadRequest(text=f"The collector cannot read this {error.title}.") from None
            except Fault as fault:
                raise web.HTTPServiceUnavailable(text=fault.message) from None
            return web.Response(body=reply.encode() if isinstance(reply, Record) else reply)

        return handle

    async def _wanted(self, suite: RunKey, request: web.Request) -> Record:
        if spec := self._listings.wanted(suite, request.match_info["search"]):
            return spec
        raise web.HTTPGone(text="The suite has changed, or is deleted.")

    async def _receive(self, suite: RunKey, request: web.Request) -> None:
        listing = CheckpointListing.decode(await request.read())
        await self._wanted(suite, request)
        self._listings.receive(suite, request.match_info["search"], listing)

    async def _run(self, key: RunKey, _: web.Request) -> Record | None:
        return self._exporting(key)

    async def _plan(self, key: RunKey, _: web.Request) -> Record | None:
        return await asyncio.to_thread(self._collector.store.plan, key)

    async def _outcome(self, key: RunKey, request: web.Request) -> Record | None:
        return await asyncio.to_thread(self._collector.store.outcome, key, request.match_info["benchmark"])

    async def _chunk(self, key: RunKey, request: web.Request) -> bytes | None:
        benchmark, attempt, index = (request.match_info[name] for name in ("benchmark", "attempt", "index"))
        return await asyncio.to_thread(self._collector.store.chunk, key, benchmark, attempt, int(index))

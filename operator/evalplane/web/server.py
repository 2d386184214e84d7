"""The page and its data, on loopback."""

import asyncio
import getpass
import os
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.results.index import ResultsIndex
from evalplane.results.reader import ResultsSource
from evalplane.web import routes
from evalplane.web.page import render
from evalplane.web.route import Route, Visit

ADDRESS = "127.0.0.1"
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

T = TypeVar("T")


@web.middleware
async def _loopback_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A site that points its own name at loopback could otherwise read the samples. A tunnel may change the port."""
    if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text=f"Open this page as localhost or {ADDRESS}.")
    # A browser names the site that sends a POST. A program names none, and could as well write to the store.
    own = f"http://{request.headers['Host']}"
    if request.method == "POST" and request.headers.get("Origin", own) != own:
        raise web.HTTPForbidden(text="Only this page may send that.")
    return await handler(request)


def status_of(fault: Fault) -> int:
    return 404 if fault.reason == Reason.RUN_NOT_FOUND else 400 if isinstance(fault, InputError) else 503


@web.middleware
async def _reply(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        reply = await handler(request)
    except Fault as fault:
        reply = web.Response(status=status_of(fault), text=redact(fault.message))
    reply.headers.update(_HEADERS)
    return reply


class LiveResults:
    """An index of one source. It is made anew for a live route, and for a run that it lacks."""

    def __init__(self, index: ResultsIndex) -> None:
        self._index = index
        # One thread, so that the page's requests for one cell read its samples once.
        self._reader = ThreadPoolExecutor(1)

    async def read(self, read: Callable[[ResultsIndex], T], *, live: bool) -> T:
        return await asyncio.wrap_future(self._reader.submit(self._read, read, live))

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def _read(self, read: Callable[[ResultsIndex], T], live: bool) -> T:
        if not live:
            try:
                return read(self._index)
            except InputError as error:
                if error.reason != Reason.RUN_NOT_FOUND:
                    raise
        self._index = self._index.refreshed()
        return read(self._index)


class Access(NamedTuple):
    """What a request may read, and the name of who made it."""

    results: LiveResults
    viewer: str


def make_app(source: ResultsSource, library: ResultsIndex, settings: dict[str, object]) -> web.Application:
    """The page for whoever is at this machine. `library` is an index of `source`."""
    own = Access(LiveResults(library), getpass.getuser())

    async def access_of(_: web.Request) -> Access:
        return own

    async def close(_: web.Application) -> None:
        own.results.close()

    app = page_app(access_of, settings)
    app.middlewares.append(_loopback_only)
    app.on_cleanup.append(close)
    return app


def page_app(
    access_of: Callable[[web.Request], Awaitable[Access]], settings: dict[str, object], prefix: str = ""
) -> web.Application:
    """`access_of` alone decides what a request reads, and in whose name. Every address starts with `prefix`."""

    async def answer(route: Route, request: web.Request) -> web.Response:
        # No form has this type, and a script of another site would need a permission that is never given.
        if route.writes and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        results, viewer = await access_of(request)
        body = await request.read()

        def read(index: ResultsIndex) -> bytes:
            return route.read(Visit(index, viewer, request.query, body), **request.match_info).encode()

        return web.Response(body=await results.read(read, live=route.live), content_type="application/json")

    async def page(request: web.Request) -> web.Response:
        viewer = (await access_of(request)).viewer
        return web.Response(text=render(settings | {"viewer": viewer}), content_type="text/html")

    app = web.Application(middlewares=[_reply])
    app.router.add_get(f"{prefix}/", page)
    for route in (route for module in routes.modules() for route in module.ROUTES):
        add = app.router.add_post if route.writes else app.router.add_get
        add(f"{prefix}/api/{route.path}", partial(answer, route))
    return app


@asynccontextmanager
async def serving(app: web.Application, port: int) -> AsyncIterator[str]:
    """Gives the page's address."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, ADDRESS, port).start()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise InputError(f"--port: cannot listen on {port}: {why}. Choose another, or 0 for any.") from None
        yield f"http://{ADDRESS}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


async def serve_until_stopped(app: web.Application, port: int, on_ready: Callable[[str], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(app, port) as url:
        on_ready(url)
        await stop.wait()

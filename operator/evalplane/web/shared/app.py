"""Each namespace's page below /namespaces/NAME/, for those who may read its EvalRuns, and the list of them at /."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from evalplane.api.errors import Fault
from evalplane.collector import audit
from evalplane.results.index import ResultsIndex
from evalplane.results.reader import ResultsSource
from evalplane.web.server import Access, LiveResults, page_app, status_of
from evalplane.web.shared import front_pages
from evalplane.web.shared.permissions import Permissions
from evalplane.web.shared.settings import PageSettings
from evalplane.web.shared.sign_in import SignIn, Viewer

_NAMESPACE = "/namespaces/{shown_namespace:[a-z0-9][-a-z0-9]{0,62}}"
_NO_SAMPLES = ("{shown_namespace}", "/", "/api/matrix", "/api/runs", "/api/runs/{uid}", "/{namespace}/{name}")
"""The ends of the routes that are not recorded, most of which an open page polls. A new one is, until it is listed."""
_MOST_KEPT, _KEPT_SECONDS = 8, 300
"""Of namespaces whose results stay in memory. Samples that were pruned meanwhile go with them."""
_TO_READ, _TO_LABEL = "get", "create"
_VISITOR = web.RequestKey("visitor", tuple[str, str])


class _Kept(NamedTuple):
    results: LiveResults
    until: float
    namespace_uid: str | None
    """The name may go to another team, which must get nothing that was read for the earlier one."""


class SharedPage:
    def __init__(
        self, settings: PageSettings, permissions: Permissions, source_of: Callable[[str], ResultsSource]
    ) -> None:
        """`source_of` reads a namespace with the page's own account, so each request is checked here first."""
        self._origin = URL(settings.url).origin()
        self._sign_in = SignIn(settings)
        self._permissions = permissions
        self._source_of = source_of
        self._kept: dict[str, _Kept] = {}

    def app(self) -> web.Application:
        app = page_app(self._access_of, {"shared": True}, _NAMESPACE)
        app.middlewares.append(self._guard)
        app.router.add_get("/", self._front)
        app.router.add_get(_NAMESPACE, self._with_slash)
        app.router.add_get("/healthz", self._health)
        self._sign_in.add_to(app)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        reads = request.method in ("GET", "HEAD")
        if not reads and request.headers.get("Origin") != str(self._origin):
            raise web.HTTPForbidden(text=f"Only the page at {self._origin} may send this.")
        if (namespace := request.match_info.pop("shown_namespace", None)) is None:
            return await handler(request)
        if (viewer := self._sign_in.viewer(request)) is None:
            if "/api/" in request.path:
                raise web.HTTPUnauthorized(text="You are not signed in any more. Reload the page.")
            return front_pages.signing_in()
        status = web.HTTPInternalServerError.status_code
        try:
            for verb in (_TO_READ,) if reads else (_TO_READ, _TO_LABEL):
                await self._require(viewer, verb, namespace)
            request[_VISITOR] = viewer.name, namespace
            status = (reply := await handler(request)).status
            return reply
        except web.HTTPException as refusal:
            status = refusal.status
            raise
        except Fault as fault:
            status = status_of(fault)
            raise
        finally:
            if not (reads and (route := request.match_info.route.resource) and route.canonical.endswith(_NO_SAMPLES)):
                audit.record(viewer.name, request, status, {**request.match_info, "namespace": namespace})

    async def _require(self, viewer: Viewer, verb: str, namespace: str) -> None:
        if not await asyncio.to_thread(self._permissions.allows, viewer, verb, namespace):
            raise web.HTTPForbidden(text=f"{viewer.name} may not {verb} evalruns in the namespace {namespace}.")

    async def _access_of(self, request: web.Request) -> Access:
        name, namespace = request[_VISITOR]
        uid = await asyncio.to_thread(self._permissions.uid_of, namespace)
        kept = self._kept.get(namespace)
        if kept is None or kept.namespace_uid != uid or kept.until < time.monotonic():
            index = await asyncio.to_thread(lambda: ResultsIndex(self._source_of(namespace)))
            kept = _Kept(LiveResults(index), time.monotonic() + _KEPT_SECONDS, uid)
        others = [(other, each) for other, each in self._kept.items() if other != namespace]
        self._kept = dict([*others, (namespace, kept)][-_MOST_KEPT:])
        return Access(kept.results, name)

    async def _front(self, request: web.Request) -> web.Response:
        if (viewer := self._sign_in.viewer(request)) is None:
            return front_pages.signing_in()
        return front_pages.namespaces(viewer.name, await asyncio.to_thread(self._permissions.readable, viewer))

    async def _with_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(request.path + "/")

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok")

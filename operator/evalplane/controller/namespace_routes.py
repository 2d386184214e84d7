"""Who may see a namespace's part of the store, and the routes by which an administrator hands it on or removes it."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from pydantic import ValidationError

from evalplane.api.base import Record
from evalplane.api.errors import Fault, InputError
from evalplane.api.redaction import redact
from evalplane.collector.access import AccessChecker
from evalplane.controller.cache import ClusterCache
from evalplane.controller.namespaces import WatchedNamespaces
from evalplane.planning import store_api
from evalplane.planning.store_api import FolderRequest, StoredNamespace
from evalplane.store.owners import Owners

log = logging.getLogger(__name__)

_Handler = Callable[[web.Request], Awaitable[Sequence[Record]]]


class NamespaceAccess(AccessChecker):
    """A right in a namespace counts only if the operator handles it. Else the data may be an earlier namespace's."""

    def __init__(self, api_server: str, tls: ssl.SSLContext, namespaces: WatchedNamespaces, home: str) -> None:
        super().__init__(api_server, tls)
        self._namespaces = namespaces
        self._home = home

    async def require(self, token: str, verb: str, namespace: str) -> None:
        await super().require(token, verb, namespace)
        try:
            if namespace and not await self._namespaces.confirm(namespace):
                await self.require_administrator(token)
        except Fault as fault:
            raise web.HTTPServiceUnavailable(text=fault.message) from None
        except web.HTTPForbidden:
            raise web.HTTPForbidden(text=f"The operator does not handle the namespace {namespace}.") from None

    async def require_administrator(self, token: str) -> None:
        """Whoever can start a run in the operator's own namespace can use the store's volume or key already."""
        for verb in ("create", "delete"):
            await super().require(token, verb, self._home)


def for_administrators(access: NamespaceAccess, handler: _Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        await access.require_administrator(request.headers.get(store_api.TOKEN_HEADER, ""))
        try:
            lines = [each.encode() for each in await handler(request)]
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"The operator cannot read this {error.title}.") from None
        except Fault as fault:
            refusal = web.HTTPConflict if isinstance(fault, InputError) else web.HTTPServiceUnavailable
            raise refusal(text=redact(fault.message)) from None
        return web.Response(body=b"\n".join([*lines, store_api.END, b""]), content_type="application/jsonl")

    return handle


class NamespaceRoutes:
    def __init__(
        self, access: NamespaceAccess, namespaces: WatchedNamespaces, cache: ClusterCache, owners: Owners
    ) -> None:
        self._access = access
        self._namespaces = namespaces
        self._cache = cache
        self._owners = owners
        self._one_at_a_time = asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        """The namespace in the path is the operator's own."""
        folders = store_api.PREFIX + "/{namespace}/folders"
        app.router.add_get(folders, self._guarded(self._list))
        app.router.add_post(f"{folders}/adopt", self._guarded(self._adopt))
        app.router.add_post(f"{folders}/remove", self._guarded(self._remove))

    def _guarded(self, handler: _Handler) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def alone(request: web.Request) -> Sequence[Record]:
            async with self._one_at_a_time:
                return await handler(request)

        return for_administrators(self._access, alone)

    async def _list(self, _: web.Request | None = None) -> list[StoredNamespace]:
        handled = self._namespaces.handled
        return [
            each.model_copy(update={"in_use": each.in_use and each.namespace in handled})
            for each in await asyncio.to_thread(self._owners.folders)
        ]

    async def _adopt(self, request: web.Request) -> list[StoredNamespace]:
        """The reply is the folder that the namespace has gained, if any."""
        asked = FolderRequest.model_validate_json(await request.read())
        name = asked.namespace
        if not await self._namespaces.confirm(name):
            raise InputError(f"The operator handles no namespace {name}. Create it first, and have it watched.")
        if (folder := await asyncio.to_thread(self._owners.adoptable, name, asked.folder)) is None:
            return []
        self._refuse_if_working(name)
        async with self._namespaces.set_aside(name):
            await asyncio.to_thread(self._owners.adopt, name, folder)
        await self._namespaces.confirm(name)
        log.info("The namespace %s has adopted the folder %s.", name, folder)
        return [each for each in await self._list() if each.folder == folder]

    async def _remove(self, request: web.Request) -> list[StoredNamespace]:
        """The reply is the folders that have gone."""
        asked = FolderRequest.model_validate_json(await request.read())
        name = asked.namespace
        await self._namespaces.confirm(name)
        folders = [
            each for each in await self._list() if each.namespace == name and asked.folder in (None, each.folder)
        ]
        if asked.dry_run:
            return folders
        if asked.folder is None or any(each.in_use for each in folders):
            self._refuse_if_working(name)
            async with self._namespaces.set_aside(name):
                await asyncio.to_thread(self._owners.remove, name, asked.folder)
        else:
            await asyncio.to_thread(self._owners.remove, name, asked.folder)
        log.info("Removed what the store had of the namespace %s, in %d folders.", name, len(folders))
        return folders

    def _refuse_if_working(self, namespace: str) -> None:
        own = (run for run in self._cache.runs if run.key.namespace == namespace and run.whole)
        if working := sorted(run.name for run in own if self._cache.jobs_of(run.key)):
            raise InputError(
                f"{namespace} has runs under way, such as {working[0]}, which would lose their answers. "
                "Let them finish or delete them, and try again."
            )

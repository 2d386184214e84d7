"""An administrator's routes on the store as a whole: copying it out and in, and the report for `evalplane doctor`."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence

from aiohttp import web

from evalplane import __version__
from evalplane.api.base import Record
from evalplane.api.errors import Fault
from evalplane.api.status import Phase
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics.store import StoreSeries
from evalplane.controller.namespace_routes import NamespaceAccess, for_administrators
from evalplane.controller.namespaces import WatchedNamespaces
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.watches import Watches
from evalplane.planning import store_api
from evalplane.planning.store_api import FolderRequest, ObjectBatch, ObjectKeys, OperatorReport, StoredObject
from evalplane.store.copying import copyable
from evalplane.store.objects import ObjectStore
from evalplane.store.owners import Owners
from evalplane.store.runs import Store

log = logging.getLogger(__name__)


class AdminRoutes:
    def __init__(
        self,
        settings: OperatorSettings,
        cache: ClusterCache,
        watches: Watches,
        objects: ObjectStore,
        owners: Owners,
        series: StoreSeries,
    ) -> None:
        """`objects` are all of the store's, in the folders that they really have."""
        self._settings = settings
        self._cache = cache
        self._watches = watches
        self._namespaces: WatchedNamespaces = watches.namespaces
        self._objects = objects
        self._owners = owners
        self._series = series

    def add_to(self, app: web.Application, access: NamespaceAccess) -> None:
        """The namespace in the path is the operator's own."""
        routes: list[tuple[str, str, Callable[[web.Request], Awaitable[Sequence[Record]]]]] = [
            ("GET", "report", self._report),
            ("GET", "objects", self._list),
            ("POST", "objects/read", self._read),
            ("POST", "objects/write", self._write),
            ("POST", "objects/reload", self._reload),
        ]
        for method, path, handler in routes:
            guarded = for_administrators(access, handler)
            app.router.add_route(method, f"{store_api.PREFIX}/{{namespace}}/{path}", guarded)

    async def _report(self, _: web.Request) -> list[OperatorReport]:
        settings, health = self._settings, await self._series.check()
        namespaces = await self._namespaces.current()
        succeeded = {run.key for run in self._cache.runs if run.phase == Phase.SUCCEEDED}
        store = Store(settings.store, check=False, objects=self._owners.objects)

        def lacking() -> Counter[str]:
            return Counter(key.namespace for key in succeeded - store.recorded() if store.plan(key) is None)

        try:
            lacked = await asyncio.to_thread(lacking)
        except Fault as fault:
            lacked, health = Counter(), health.model_copy(update={"problem": health.problem or fault.message})
        selector = settings.watch_namespace_selector
        report = OperatorReport(
            version=__version__,
            store=health,
            retention=settings.limits_of("").retention,
            namespaces=namespaces,
            namespace_labels=selector.match_labels if selector and not selector.match_expressions else {},
            refused=sorted(name for name, is_refused in self._watches.refusals().items() if is_refused),
            lacked_runs=lacked,
            gpu_resource=settings.gpu_resource,
            data_claim=settings.data_mirror.claim if settings.data_mirror else None,
            pull_secrets=settings.images.pull_secrets,
        )
        return [report]

    async def _list(self, _: web.Request) -> list[StoredObject]:
        sizes = await asyncio.to_thread(copyable, self._objects)
        return [StoredObject(key=key, size=size) for key, size in sizes.items()]

    async def _read(self, request: web.Request) -> list[StoredObject]:
        """One that has gone since it was listed is left out."""
        keys = ObjectKeys.model_validate_json(await request.read()).keys
        contents = await asyncio.to_thread(lambda: [self._objects.get(key) for key in keys])
        log.info("An administrator has copied %d objects out of the store.", len(keys))
        found = zip(keys, contents, strict=True)
        return [StoredObject.of(key, content) for key, content in found if content is not None]

    async def _write(self, request: web.Request) -> list[Record]:
        def write(objects: Iterable[StoredObject]) -> None:
            for each in objects:
                self._objects.put(each.key, each.content or b"")
            self._owners.forget()

        body = await request.clone(client_max_size=store_api.MAX_OBJECTS_BYTES).read()
        objects = ObjectBatch.model_validate_json(body).objects
        await asyncio.to_thread(write, objects)
        log.info("An administrator has copied %d objects into the store.", len(objects))
        return []

    async def _reload(self, request: web.Request) -> list[Record]:
        """Have a namespace's budgets and series read from the store anew."""
        name = FolderRequest.model_validate_json(await request.read()).namespace
        async with self._namespaces.set_aside(name):
            pass
        await self._namespaces.confirm(name)
        return []

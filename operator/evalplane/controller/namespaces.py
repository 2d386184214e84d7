"""The namespaces that the operator handles, as they come and go. The cache has all of a namespace, or none of it."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from evalplane.api.errors import Fault, Reason
from evalplane.controller import names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import (
    EVENTS,
    JOBS,
    PODS,
    RUNS,
    SLOS,
    SUITES,
    ApiError,
    AsyncKubeClient,
    Body,
    ResourceKind,
)
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.work_queue import WorkQueue
from evalplane.store.owners import NamespaceIdentity

log = logging.getLogger(__name__)

NAMESPACES = ResourceKind("", "v1", "namespaces")
POLL_SECONDS = 5
"""They are polled, since a Role can allow reading its own namespace, and not watching it."""
PATIENCE_SECONDS = 120
"""How long the runs of a namespace that refuses the operator keep their places."""
JOIN_SECONDS = 10
WORKERS = 4

_OWN = f"{names.MANAGED_BY}={names.MANAGER},{names.RUN_UID}"
SELECTORS = {
    JOBS: {"labelSelector": _OWN},
    PODS: {"labelSelector": _OWN},
    EVENTS: {"fieldSelector": "type=Warning,reason!=FailedScheduling,reason!=BackOff,reason!=Unhealthy"},
}
"""Which objects of a kind the cache holds, if not all."""
_READ_THE_STORE = (RUNS, SUITES, SLOS)
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class WatchedNamespaces:
    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, settings: OperatorSettings) -> None:
        self.handled: dict[str, NamespaceIdentity] = {}
        self.refused: dict[str, float] = {}
        """Since when the operator may not read a namespace. The name is empty for the list of them all."""
        self.on_join: list[Callable[[str, NamespaceIdentity], object]] = []
        """Told before a namespace's objects are in the cache."""
        self.on_leave: list[Callable[[str], Awaitable[object]]] = []
        """Awaited in turn once its objects have left the cache, and before any namespace of that name joins."""
        self._cluster = cluster
        self._cache = cache
        self._listed = settings.watch_namespaces
        self._selector = settings.watch_namespace_selector.query if settings.watch_namespace_selector else ""
        self._queue: WorkQueue[str] = WorkQueue("namespaces")
        self._following = False
        self._held: dict[str, dict[str, tuple[ResourceKind, Body]]] = {}
        self._leaving: dict[str, asyncio.Task[None]] = {}
        self._set_aside: set[str] = set()
        cache.limit_to(self.handled, settings.namespace)

    async def start(self) -> None:
        """Take the namespaces that there are now. The watches' first lists will bring their objects."""
        while (found := await self._survey()) is None:
            await asyncio.sleep(1)
        for name, identity in found.items():
            self._admit(name, identity)

    async def follow(self) -> None:
        """Until cancelled."""
        self._following = True
        await asyncio.gather(self._queue.work(self._reconcile, WORKERS), self._poll())

    def put(self, resource: ResourceKind, body: Body) -> None:
        """Pass an object to the cache.

        A new run, suite or EvalSLO is held until its namespace has been read again. That may be a new one of an old
        name, which must not be shown the old one's data, or one that was labelled a moment ago.
        """
        table, name, uid = self._cache.tables[resource], body["metadata"]["namespace"], body["metadata"]["uid"]
        if self._following and table.get(uid) is None and (name in self._held or resource in _READ_THE_STORE):
            self._held.setdefault(name, {})[uid] = resource, body
            self._queue.add(name)
        else:
            table.put(body)

    def delete(self, resource: ResourceKind, body: Body) -> None:
        self._held.get(body["metadata"]["namespace"], {}).pop(body["metadata"]["uid"], None)
        self._cache.tables[resource].delete(body["metadata"]["uid"])

    def leave(self, name: str) -> None:
        """Stop handling a namespace. To the reconcilers, its runs are deleted."""
        if self.handled.pop(name, None) is None:
            return
        log.info("The namespace %s is no longer handled.", name)
        for resource, table in self._cache.tables.items():
            # A namespace that has lost its label may still have Jobs, which are deleted since their runs have left.
            if self._listed or resource not in (JOBS, PODS):
                table.drop(name)
        self._leaving[name] = asyncio.create_task(self._finish_leaving(name))

    async def confirm(self, name: str) -> bool:
        """Say whether the namespace that has this name now is handled. One that is about to be is waited for."""
        try:
            async with asyncio.timeout(JOIN_SECONDS):
                found = await self._find(name)
                while found and self.handled.get(name) != found:
                    self._queue.add(name)
                    await asyncio.sleep(0.1)
        except (ApiError, TimeoutError) as error:
            if isinstance(error, ApiError) and error.status == 403:
                return False
            problem = f"The operator cannot read the namespace {name} just now. Try again."
            raise Fault(Reason.CLUSTER_UNAVAILABLE, problem) from None
        return found is not None

    async def current(self) -> list[str]:
        """The names of those that are handled, with any that was made or labelled since the last poll."""
        found = await self._survey() or {}
        with suppress(Fault):  # One that cannot be read is left out.
            await asyncio.gather(*(self.confirm(name) for name in found if found[name] != self.handled.get(name)))
        return sorted(self.handled)

    async def exists(self, name: str) -> bool:
        """Whatever its labels."""
        return bool(await self._read(name, selector=""))

    @asynccontextmanager
    async def set_aside(self, name: str) -> AsyncIterator[None]:
        """Do nothing for a namespace meanwhile, and afterwards start afresh from what the store has of it."""
        self._set_aside.add(name)
        try:
            self.leave(name)
            if leaving := self._leaving.get(name):
                await asyncio.shield(leaving)
            yield
        finally:
            self._set_aside.discard(name)
            self._queue.add(name)

    async def _poll(self) -> None:
        """What it finds may be out of date by the time it is handled, so it only says where to look."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (found := await self._survey()) is not None:
                for name in found.keys() | self.handled.keys():
                    if found.get(name) != self.handled.get(name):
                        self._queue.add(name)

    async def _reconcile(self, name: str) -> None:
        held = list(self._held.get(name, ()))
        try:
            found = await self._find(name)
            if found != self.handled.get(name):
                self.leave(name)
                if found and name not in self._leaving:
                    await self._join(name, found)
        except ApiError as error:
            if error.status != 403:
                raise
            if self._note_refusal(name, error) > PATIENCE_SECONDS:
                self.leave(name)
            if name in self.handled:
                self._queue.add(name, POLL_SECONDS)
                return
        else:
            self.refused.pop(name, None)
        for uid in held:
            if each := self._held[name].pop(uid, None):
                self._cache.tables[each[0]].put(each[1])
        if not self._held.get(name):
            self._held.pop(name, None)

    async def _join(self, name: str, identity: NamespaceIdentity) -> None:
        """Its objects enter the cache together, since a Job that came before its run would be deleted."""
        self._held.setdefault(name, {})
        tables = self._cache.tables
        calls = (self._cluster.call("GET", kind.path(name), params=SELECTORS.get(kind)) for kind in tables)
        lists = await asyncio.gather(*calls)
        if name not in self._set_aside:
            self._admit(name, identity)
            log.info("The namespace %s is handled.", name)
            for table, page in zip(tables.values(), lists, strict=True):
                for body in json.loads(page)["items"]:
                    table.put(body)

    def _admit(self, name: str, identity: NamespaceIdentity) -> None:
        self.handled[name] = identity
        for listener in self.on_join:
            listener(name, identity)

    async def _finish_leaving(self, name: str) -> None:
        for listener in self.on_leave:
            await listener(name)
        del self._leaving[name]
        self._queue.add(name)

    async def _survey(self) -> dict[str, NamespaceIdentity] | None:
        """The namespaces that should be handled and can be read, or None if the API server does not say."""
        found: dict[str, NamespaceIdentity] = {}
        for name in self._listed or [""]:
            try:
                found |= await self._read(name, self._selector)
            except ApiError as error:
                if error.status == 403:
                    self._note_refusal(name, error)
                if error.status != 403 or not name:
                    return None
            else:
                if not name or name in self.handled:
                    self.refused.pop(name, None)
        return found

    async def _find(self, name: str) -> NamespaceIdentity | None:
        is_wanted = not self._listed or name in self._listed
        return (await self._read(name, self._selector)).get(name) if is_wanted else None

    async def _read(self, name: str, selector: str) -> dict[str, NamespaceIdentity]:
        """The namespace of a name if the selector matches it, or with no name all that it matches."""
        if self._listed:
            bodies = list(filter(None, [await self._cluster.get(NAMESPACES, None, name)]))
        else:
            query = {"labelSelector": selector, "fieldSelector": f"metadata.name={name}" if name else ""}
            page = await self._cluster.call("GET", NAMESPACES.path(None), params=query, headers=_ONLY_METADATA)
            bodies = json.loads(page)["items"] or []
        return {
            each["name"]: NamespaceIdentity(each["uid"], datetime.fromisoformat(each["creationTimestamp"]))
            for each in (body["metadata"] for body in bodies)
        }

    def _note_refusal(self, name: str, error: ApiError) -> float:
        """Returns how long it has lasted."""
        if name not in self.refused:
            subject = f"the namespace {name}, which is deleted or lacks its Role" if name else "the namespaces"
            log.warning("The operator may not read %s: %s", subject, error)
        return time.monotonic() - self.refused.setdefault(name, time.monotonic())

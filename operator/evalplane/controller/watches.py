"""Watching with kopf, which only feeds the cache and so writes nothing to users' objects."""

import asyncio
import itertools
import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import kopf
from yarl import URL

from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import BENCHMARKS, RUBRICS, RUNS, ApiError, AsyncKubeClient, ResourceKind
from evalplane.controller.namespaces import SELECTORS, WatchedNamespaces
from evalplane.controller.settings import OperatorSettings

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 45
"""Access is checked only when a watch opens, so this is how soon its loss is noticed."""
SILENCE_SECONDS = 4 * RENEWAL_SECONDS
RETRY_SECONDS = 2


@dataclass
class _Watch:
    resource: ResourceKind
    namespace: str | None
    tried: float | None = None
    refusal: str | None = None
    listing: set[str] = field(default_factory=set)
    listed: bool = False


class Watches:
    """kopf does not tell when a list is complete, what it lacked, or that a watch is refused. Its requests do."""

    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, settings: OperatorSettings) -> None:
        self._cluster = cluster
        self._cache = cache
        self._shared = (None, settings.namespace)
        """The watches of these namespaces serve every team. Trouble with any other concerns that namespace alone."""
        self.namespaces = WatchedNamespaces(cluster, cache, settings)
        self._scopes: list[tuple[Sequence[ResourceKind], list[str]]] = [(list(cache.tables), settings.watch_namespaces)]
        if not settings.watches(settings.namespace):
            self._scopes.append(([BENCHMARKS, RUBRICS], [settings.namespace]))
        self._watches = {
            URL(cluster.server + resource.path(namespace)).path: _Watch(resource, namespace)
            for resources, namespaces in self._scopes
            for resource in resources
            for namespace in [*namespaces] or (None,)
        }
        self.listed = asyncio.Event()
        """Set once the cache holds all that there was at the start, in the namespaces that do not refuse it."""

    def dead(self) -> list[str]:
        """What is wrong with each watch that is dead.

        One that keeps calling an absent API server is alive, and so is one that a team's namespace refuses.
        """
        now = time.monotonic()
        return [
            f"{path}: {watch.refusal or 'it has stopped'}"
            for path, watch in self._watches.items()
            if (watch.refusal and watch.namespace in self._shared)
            or (watch.tried is not None and now - watch.tried > SILENCE_SECONDS)
        ]

    def refusals(self) -> dict[str, bool]:
        """Whether each watched namespace refuses the operator. The name is empty for the whole cluster."""
        watches = self._watches.values()
        refused = {*self.namespaces.refused, *(watch.namespace or "" for watch in watches if watch.refusal)}
        return {name: name in refused for name in sorted({watch.namespace or "" for watch in watches})}

    async def run(self, after_start: Callable[[], None]) -> None:
        """Watch until cancelled. kopf takes the signals each time it starts; `after_start` can take them back."""
        await self.namespaces.start()
        await asyncio.gather(self._follow(), *(self._keep_watching(*scope, after_start) for scope in self._scopes))

    async def _follow(self) -> None:
        await self.listed.wait()
        await self.namespaces.follow()

    async def _keep_watching(
        self, resources: Sequence[ResourceKind], namespaces: list[str], after_start: Callable[[], None]
    ) -> None:
        while True:
            await self._wait_for_definitions()
            for watch in self._watches.values():
                watch.tried = watch.tried or time.monotonic()
            tasks = await kopf.spawn_tasks(
                registry=self._registry(resources),
                settings=_kopf_settings(),
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
            )
            after_start()
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            log.warning("Watching has stopped, and starts again.")
            await asyncio.sleep(RETRY_SECONDS)

    async def _wait_for_definitions(self) -> None:
        """kopf looks for resources only once, and a chart installs them at the same moment as the operator."""
        while True:
            try:
                served = json.loads(await self._cluster.call("GET", RUNS.root))["resources"]
                wanted = {resource.plural for resource in self._cache.tables if resource.group == RUNS.group}
                if wanted <= {resource["name"] for resource in served}:
                    return
                log.warning("Waiting for the CustomResourceDefinitions.")
            except ApiError as error:
                log.warning("Waiting for the CustomResourceDefinitions: %s", error)
            await asyncio.sleep(RETRY_SECONDS)

    def _registry(self, resources: Sequence[ResourceKind]) -> kopf.OperatorRegistry:
        registry, logins = kopf.OperatorRegistry(), itertools.count()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            await asyncio.sleep(RETRY_SECONDS if next(logins) else 0)
            return kopf.AiohttpSession(
                server=self._cluster.server, aiohttp_session=self._cluster.new_session(self._tap)
            )

        async def take(event: kopf.RawEvent, param: ResourceKind, **_: Any) -> None:
            if event["type"] == "DELETED":
                self.namespaces.delete(param, dict(event["object"]))
            elif event["type"] is not None:  # What is listed is already there.
                self.namespaces.put(param, dict(event["object"]))

        for resource in resources:
            kopf.on.event(*resource, id=resource.plural, param=resource, registry=registry)(take)  # type: ignore[arg-type]
        return registry

    async def _tap(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        watch = self._watches.get(request.url.path)
        if watch is None:
            return await send(request)
        watch.tried = time.monotonic()
        while not self._is_wanted(watch):  # kopf would ask, and log the refusal, every few seconds for ever.
            await asyncio.sleep(0.2)
            watch.tried = time.monotonic()
        response = await send(request)
        if response.status in (401, 403, 404, 410):
            watch.refusal = f"{response.status} {response.reason}"
        elif response.ok and "watch" in request.url.query:
            watch.refusal = None
        elif response.ok:
            self._take_page(watch, json.loads(await response.read()), first="continue" not in request.url.query)
        if not self.listed.is_set():
            self._check_listed()
        return response

    def _is_wanted(self, watch: _Watch) -> bool:
        return watch.namespace in self._shared or watch.namespace in self.namespaces.handled

    def _check_listed(self) -> None:
        """A team's namespace that refuses a list is left out, and joins when it can."""
        for watch in self._watches.values():
            if watch.namespace and watch.namespace not in self._shared and watch.refusal and not watch.listed:
                self.namespaces.leave(watch.namespace)
        if all(watch.listed for watch in self._watches.values() if self._is_wanted(watch)):
            self.listed.set()

    def _take_page(self, watch: _Watch, page: dict[str, Any], *, first: bool) -> None:
        table = self._cache.tables[watch.resource]
        if first:
            watch.listing = set()
        for body in page["items"]:
            watch.listing.add(body["metadata"]["uid"])
            self.namespaces.put(watch.resource, body)
        if not page["metadata"].get("continue"):
            table.keep_only(watch.listing, watch.namespace, int(page["metadata"]["resourceVersion"]))
            watch.listing, watch.listed = set(), True


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.networking.connect_timeout = 5
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)
    # An idle worker holds on to its object's whole body.
    settings.queueing.idle_timeout = 0.1
    settings.watching.chunk_size = 200
    settings.watching.server_timeout = RENEWAL_SECONDS
    selectors = {"labelSelector": settings.watching.label_selectors, "fieldSelector": settings.watching.field_selectors}
    for resource, query in SELECTORS.items():
        for kind, text in query.items():
            selectors[kind][tuple(resource)] = text  # type: ignore[index]
    return settings

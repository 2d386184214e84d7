"""The ledger's upkeep: catching up with what happened while the operator was down, and retention."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from evalplane.api.base import now
from evalplane.api.errors import Fault
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import ApiError
from evalplane.controller.metrics import MetricsExporter
from evalplane.controller.runs.status_writer import StatusWriter
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.plan import RunKey
from evalplane.planning.retention import cutoff
from evalplane.planning.status import terminated
from evalplane.store.owners import Owners
from evalplane.store.runs import Store

log = logging.getLogger(__name__)

RETRY_SECONDS = 10
PRUNE_SECONDS = 3600


class LedgerUpkeep:
    def __init__(
        self,
        store: Store,
        cache: ClusterCache,
        reporter: StatusWriter,
        exporter: MetricsExporter,
        settings: OperatorSettings,
        namespace_exists: Callable[[str], Awaitable[bool]] | None = None,
    ) -> None:
        self._store = store
        self._cache = cache
        self._reporter = reporter
        self._exporter = exporter
        self._settings = settings
        self._exists = namespace_exists
        self._unwritten = WorkQueue[tuple[RunKey, str]]("endings")
        """Runs whose ends the store has refused. If it is full, only the pruning that follows makes room for them."""
        exporter.await_ledger(None)

    @property
    def _namespaces(self) -> Sequence[str | None]:
        """Of a listed namespace that refuses the operator, it is not known which runs are under way."""
        listed = self._settings.watch_namespaces
        return [each for each in listed if self._cache.handles(each)] if listed else (None,)

    async def run(self) -> None:
        """Until cancelled."""
        await asyncio.gather(self._keep_up(), self._unwritten.work(lambda run: self._settle(*run), 1))

    async def _keep_up(self) -> None:
        caught_up = False
        while True:
            try:
                for namespace in () if caught_up else self._namespaces:
                    await self.catch_up(namespace)
                caught_up = True
                self._exporter.ledger_is_read(None)
                if self._settings.has_retention:
                    await self._prune()
                await asyncio.sleep(PRUNE_SECONDS)
                await self._forget_pruned()
            except (Fault, ApiError) as error:
                log.warning("The ledger must wait: %s", error)
                await asyncio.sleep(RETRY_SECONDS)

    async def catch_up(self, namespace: str | None) -> None:
        entries = self._store.entries(namespace)
        while run := await asyncio.to_thread(next, entries, None):
            key = RunKey.of(run)
            if not run.status.finished:
                try:
                    await self._settle(key, run.metadata.name)
                except Fault:
                    self._unwritten.add((key, run.metadata.name))
            elif self._cache.handles(key.namespace) and not self._cache.run(key):  # The watch has shown the others.
                self._exporter.show(run)
        latest = self._exporter.latest
        for each in {success.origin.key.namespace for success in latest.successes.values()}:
            if namespace in (None, each):
                latest.withdraw_replaced(each, await asyncio.to_thread(self._store.pruned, each))
        self._exporter.ledger_is_read(namespace)

    async def _forget_pruned(self) -> None:
        """`evalplane prune` takes runs away too, so the store is asked."""
        stored: set[RunKey] = set()
        self._exporter.tidy()
        for namespace in self._namespaces:
            stored |= await asyncio.to_thread(self._store.recorded, namespace)
        self._exporter.latest.keep_stored(stored)

    async def _settle(self, key: RunKey, name: str) -> None:
        entry = self._cache.run(key)
        if entry and entry.whole:
            return
        ended = await self._reporter.read(key, name) if entry else None
        recorded = await asyncio.to_thread(self._store.run, key)
        if recorded and not recorded.status.finished:
            await asyncio.to_thread(self._store.record, ended or terminated(recorded))

    async def _prune(self) -> None:
        """Each namespace by its own retention. Trouble in one holds up no other."""
        stored = [key for each in self._namespaces for key in await asyncio.to_thread(self._store.recorded, each)]
        for namespace in sorted({key.namespace for key in stored}):
            if (retention := self._settings.limits_of(namespace).retention) is None:
                continue
            if not self._cache.handles(namespace) and self._exists and await self._exists(namespace):
                continue  # It has lost its label, so the EvalSLOs and sweeps that need its runs are not known.
            before, keep, slos = cutoff(retention, now()), self._cache.in_use(), self._cache.valid_slos()
            try:
                pruned = await asyncio.to_thread(self._store.prune, before, namespace=namespace, keep=keep, slos=slos)
            except Fault as fault:
                log.warning("The runs of %s are not pruned: %s", namespace, fault.message)
            else:
                if pruned:
                    log.info("Pruned %d runs of %s that ended before %s.", len(pruned), namespace, before.isoformat())


async def prune_former_namespaces(owners: Owners, settings: OperatorSettings) -> None:
    """Retention also covers what no namespace can see any more. Until cancelled, if there is any retention."""
    while settings.has_retention:
        await asyncio.sleep(PRUNE_SECONDS)  # This also leaves time to adopt a store that was just restored.
        try:
            for namespace, objects in await asyncio.to_thread(owners.former):
                if retention := settings.limits_of(namespace).retention:
                    former = Store(settings.store, check=False, objects=objects)
                    await asyncio.to_thread(former.prune, cutoff(retention, now()), namespace=namespace)
        except Fault as fault:
            log.warning("The runs of former namespaces are not pruned: %s", fault.message)

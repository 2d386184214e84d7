"""The series of the store: whether it takes writes, its room, and its failures."""

import asyncio
import logging
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evalplane.planning.store_api import StoreHealth
from evalplane.store.health import MonitoredObjects

log = logging.getLogger(__name__)

CHECK_SECONDS = 30
TIMEOUT_SECONDS = 60


class StoreSeries(Collector):
    def __init__(self, objects: MonitoredObjects) -> None:
        self._objects = objects
        self._health: StoreHealth | None = None
        self._checking: asyncio.Task[StoreHealth] | None = None

    async def follow(self) -> None:
        """Until cancelled."""
        while True:
            await self.check()
            await asyncio.sleep(CHECK_SECONDS)

    async def check(self) -> StoreHealth:
        """One check at a time, so that a volume that hangs holds only one thread."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(asyncio.to_thread(self._objects.check))
        try:
            health = await asyncio.wait_for(asyncio.shield(self._checking), TIMEOUT_SECONDS)
        except TimeoutError:
            health = StoreHealth(problem=f"The store has not finished a write in {TIMEOUT_SECONDS} s.")
        if health.problem and not (self._health and self._health.problem):
            log.warning("%s", health.problem)
        self._health = health
        return health

    def collect(self) -> Iterator[Metric]:
        errors = CounterMetricFamily("evalplane_store_errors", "Calls to the store that failed.", labels=["operation"])
        for operation, count in self._objects.errors.items():
            errors.add_metric([operation], count)
        yield errors
        if health := self._health:
            text = "1 if the store took the last trial write, else 0."
            yield GaugeMetricFamily("evalplane_store_writable", text, health.problem is None)
            if health.capacity:
                yield GaugeMetricFamily("evalplane_store_capacity_bytes", "The volume's size.", health.capacity)
                yield GaugeMetricFamily("evalplane_store_free_bytes", "What is free of the volume.", health.free)

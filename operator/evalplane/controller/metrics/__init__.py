"""The operator's Prometheus metrics. A scrape reads memory alone."""

import asyncio
import logging
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from evalplane import __version__
from evalplane.api.errors import Fault
from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Failure, Phase
from evalplane.controller import work_queue
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics import live, series
from evalplane.controller.metrics.ended import RenderedSeries, warn_of_cap
from evalplane.controller.metrics.latest import CurrentSpecs, EndedResult, LatestResults, newest_by_key
from evalplane.controller.metrics.series import SCORE_LABELS
from evalplane.controller.observed import CachedRun
from evalplane.controller.settings import MAX_SERIES
from evalplane.planning.plan import RunKey
from evalplane.store.runs import Store

__all__ = ["SCORE_LABELS", "MetricsExporter", "Scrape"]

log = logging.getLogger(__name__)

READERS = 4
PAUSE_SECONDS = 0.5
"""While the ledger is read, a result is often replaced a moment after it came."""
RETRY_SECONDS = 30
_DURATIONS = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 43200, 86400)
_UNTIDY_RECORDS = 1000


class MetricsExporter:
    def __init__(self, cap: int, max_series: int = MAX_SERIES, namespace: str = "") -> None:
        self._cap, self._max_series = cap, max_series
        self.latest = LatestResults()
        self.news = asyncio.Event()
        """Set when there may be results to complete from the store."""
        self._cache: ClusterCache | None = None
        self._catalogue = CurrentSpecs({}, {}, namespace)
        self._page = RenderedSeries(self.latest, self._catalogue, max_series)
        self._tidy_at = _UNTIDY_RECORDS
        self._registry = registry = CollectorRegistry()
        self._unsettled: set[str | None] = set()
        ProcessCollector(registry=registry)
        for family in (work_queue.ERRORS, work_queue.FAILING, work_queue.DEPTH):
            registry.register(family)
        self._finished = Counter(
            "evalplane_runs_finished", "Runs that have ended.", ["namespace", "phase"], registry=registry
        )
        self._gpu = Counter(
            "evalplane_gpu_seconds", "GPUs times the seconds that runs held them.", ["namespace"], registry=registry
        )
        self._idle_gpu = Counter(
            "evalplane_idle_gpu_seconds",
            "GPUs times the seconds that warm servers held them with no run.",
            ["namespace"],
            registry=registry,
        )
        self._durations = Histogram(
            "evalplane_run_duration_seconds",
            "From a run's start to its end.",
            ["phase"],
            buckets=_DURATIONS,
            registry=registry,
        )
        self._dropped = Counter(
            "evalplane_score_series_dropped", "Scores that gave way to the cap on series.", registry=registry
        )

    def register(self, collector: Collector) -> None:
        """Add series. They are collected on the event loop, so the collector must not block."""
        self._registry.register(collector)

    def follow(self, cache: ClusterCache) -> None:
        """From now on, take what the cache lacks to be deleted."""
        self._cache = cache
        for table in (cache.benchmarks, cache.slos):
            table.listeners.append(lambda _: self._read_catalogue(cache))
        self._read_catalogue(cache)

    def await_ledger(self, namespace: str | None) -> None:
        """Leave out what can raise an alert, of one namespace or of all: a deleted run may have replaced it."""
        self._unsettled.add(namespace)
        self.latest.changes += 1

    def ledger_is_read(self, namespace: str | None) -> None:
        self._unsettled.discard(namespace)
        self.latest.changes += 1

    def _is_settled(self, namespace: str) -> bool:
        return self._unsettled.isdisjoint((None, namespace))

    def show(self, run: EvalRun) -> None:
        """Export what a run found, unless a later run's findings stand. Safe to repeat, in any order."""
        namespace, changes = RunKey.of(run).namespace, self.latest.changes
        # increase() misses the first step of a counter that is born above zero.
        self._gpu.labels(namespace)
        self._idle_gpu.labels(namespace)
        for phase in (Phase.SUCCEEDED, Phase.FAILED):
            self._finished.labels(namespace, phase.value)
            self._durations.labels(phase.value)
        if run.status.finished and run.status.finished_at:
            # Before the run is added, since the cache may not hold it yet.
            if len(self.latest) > self._tidy_at:
                self.tidy()
            self.latest.add(run)
        if self.latest.changes != changes:
            self.news.set()

    def count(self, run: EvalRun, status: EvalRunStatus) -> None:
        """Count the step from a run's status to its next one."""
        namespace = RunKey.of(run).namespace
        self._gpu.labels(namespace).inc(max(0, (status.gpu_seconds or 0) - (run.status.gpu_seconds or 0)))
        if status.phase and status.finished_at:
            self._finished.labels(namespace, status.phase.value).inc()
            if status.started_at:
                self._durations.labels(status.phase.value).observe(
                    (status.finished_at - status.started_at).total_seconds()
                )

    def count_idle(self, namespace: str, gpu_seconds: float) -> None:
        self._idle_gpu.labels(namespace).inc(max(0, gpu_seconds))

    def forget(self, namespace: str) -> None:
        """Drop the series of a namespace that is no longer handled, since its name may go to another team."""
        self.latest.forget(namespace)
        with suppress(KeyError):
            self._gpu.remove(namespace)
            self._idle_gpu.remove(namespace)
            for phase in (Phase.SUCCEEDED, Phase.FAILED):
                self._finished.remove(namespace, phase.value)

    def tidy(self) -> None:
        """Let go of what is deleted, replaced or beyond the cap."""
        if self._cache:
            self.latest.follow(self._cache)
        if dropped := self.latest.trim(self._cap):
            self._dropped.inc(dropped)
            warn_of_cap("maxScoreSeries", self._cap)
        self._tidy_at = 2 * len(self.latest) + _UNTIDY_RECORDS

    def snapshot(self, runs: Iterable[CachedRun]) -> "Scrape":
        """What a scrape needs, taken at one moment, so that another thread can render it."""
        self.tidy()
        if self._page.changes != self.latest.changes or self._page.catalogue != self._catalogue:
            self._page = RenderedSeries(self.latest, self._catalogue, self._max_series, self._page, self._is_settled)
        now = [*series.BUILD_INFO.of(1, self._catalogue.home, __version__), *live.of_runs(runs)]
        successes = newest_by_key(self.latest.successes.values())
        for suite in self._cache.suites if self._cache else ():
            now += live.of_suite(suite, successes if self._is_settled(suite.namespace) else None, self._catalogue)
        return Scrape(list(self._registry.collect()), now, self._page)

    def _read_catalogue(self, cache: ClusterCache) -> None:
        specs = {(b.namespace, b.name): b.spec for b in cache.benchmarks if not isinstance(b.spec, Failure)}
        slos = {(slo.namespace, slo.name): (slo.status.owner or "", slo.status.severity or "") for slo in cache.slos}
        self._catalogue = self._catalogue._replace(specs=specs, slos=slos)


class Scrape(NamedTuple):
    counters: list[Metric]
    now: list[series.Series]
    page: RenderedSeries

    def collect(self) -> Iterator[Metric]:
        yield from self.counters

    def render(self) -> bytes:
        return generate_latest(self) + series.join([series.write(self.now)]) + self.page.body


async def keep_reading(exporter: MetricsExporter, store: Store) -> None:
    """Until cancelled, read for the latest results what status has no room for: every metric, and the census."""
    while True:
        exporter.news.clear()
        faults = await read_outcomes(exporter, store)
        if faults:
            log.warning("/metrics lacks the details of %d results for now: %s", len(faults), faults[0].message)
        with suppress(TimeoutError):
            await asyncio.wait_for(exporter.news.wait(), RETRY_SECONDS if faults else None)
        await asyncio.sleep(PAUSE_SECONDS)


async def read_outcomes(exporter: MetricsExporter, store: Store) -> list[Fault]:
    """One that cannot be read stays unread, and holds up no other."""
    faults = []

    async def read(unread: Iterator[tuple[Hashable, EndedResult]]) -> None:
        for key, result in unread:
            try:
                outcome = await asyncio.to_thread(store.outcome, result.origin.key, result.benchmark)
            except Fault as fault:
                faults.append(fault)
            else:
                exporter.latest.complete(key, result.origin, outcome)

    exporter.tidy()
    unread = iter(exporter.latest.unread().items())
    await asyncio.gather(*(read(unread) for _ in range(READERS)))
    return faults

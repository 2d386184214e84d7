"""The part of a scrape that changes only when a run ends, so that it is written once and not for each scrape."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import TypeVar

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from evalplane.controller.exporter import ended, series
from evalplane.controller.exporter.latest import Latest
from evalplane.controller.exporter.records import Catalogue, Result, Streak, Success
from evalplane.controller.exporter.series import Series

log = logging.getLogger(__name__)

R = TypeVar("R", Result, Success, Streak)


class Page:
    """It holds copies, so that another thread can write it."""

    def __init__(self, latest: Latest, catalogue: Catalogue, cap: int) -> None:
        self.changes, self.catalogue, self._cap = latest.changes, catalogue, cap
        self._results = list(latest.results.values())
        self._successes = list(latest.successes.values())
        self._streaks = list(latest.streaks.values())

    @cached_property
    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        shown: list[Series] = []
        omitted = 0
        for group in self._groups():
            if omitted or len(shown) + len(group) > self._cap:
                omitted += len(group)
            else:
                shown += group
        if omitted:
            warn_of_cap("maxSeries", self._cap)
        totals = series.SHOWN.of(len(shown)) + series.LIMIT.of(self._cap) + series.OMITTED.of(omitted)
        return series.metrics(totals + shown)

    def _groups(self) -> Iterator[list[Series]]:
        """Series that are shown together or not at all, with those that matter most first."""
        yield from (list(ended.of_success(each, self.catalogue)) for each in _newest_first(self._successes))
        yield from (list(ended.of_streak(each)) for each in _newest_first(self._streaks))
        results = [ended.of_result(each, self.catalogue) for each in _newest_first(self._results)]
        for tier in zip(*results, strict=True):
            yield from tier


@cache  # Once is enough: the series say how it goes on.
def warn_of_cap(setting: str, cap: int) -> None:
    log.warning("/metrics has reached metrics.%s (%d), and the oldest results give way. Raise it.", setting, cap)


def _newest_first(records: Iterable[R]) -> list[R]:
    return sorted(records, key=lambda record: record.origin, reverse=True)

"""A warm server on a cluster, as the collector follows it: the runs that use it, and what each replica has loaded."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from evalplane.collector.live import HEARTBEAT_SECONDS
from evalplane.planning.protocol import ReplicaDirections, ReplicaReport


class LivePool:
    """Use it only from the collector's event loop. Replicas repeat their reports, so these are not stored."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.replicas: dict[str, ReplicaReport] = {}
        """The last report of each, by its pod's UID."""
        self._wake = wake
        self._runs: Mapping[str, str] = {}
        self._runs_changed = asyncio.Event()

    def set_runs(self, tokens: Mapping[str, str]) -> None:
        """Tell the replicas whose adapters to load: each run's token, by its UID."""
        self._runs = tokens
        self._runs_changed.set()
        self._runs_changed = asyncio.Event()

    async def hear(self, replica: str, report: ReplicaReport) -> ReplicaDirections:
        """A replica that has every run's adapter gets its reply when the runs change, or the next report is due."""
        if self.replicas.get(replica) != report:
            self.replicas[replica] = report
            self._wake()
        if set(report.loaded) == self._runs.keys():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._runs_changed.wait(), HEARTBEAT_SECONDS)
        return ReplicaDirections(runs=dict(self._runs))

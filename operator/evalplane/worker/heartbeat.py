"""A runner's reports to the collector, and the directions that come back."""

import asyncio
from collections.abc import Callable

from evalplane.collector.client import CollectorClient
from evalplane.models.client.outage import current_outage
from evalplane.planning.protocol import HeartbeatRequest, HeartbeatResponse, Stage


class Heartbeat:
    def __init__(self, link: CollectorClient, benchmark: str, attempt: str) -> None:
        self.done = 0
        self.total = 0
        self.ceiling: int | None = None
        self.batched: int | None = None
        self.warnings: list[str] = []
        self.heard = asyncio.Event()
        """Set once the collector has the warnings."""
        self.directions = HeartbeatResponse()
        self.on_directions: Callable[[HeartbeatResponse], None] = lambda _: None
        self._link = link
        self._benchmark = benchmark
        self._attempt = attempt
        self._stage = Stage.PREPARING
        self._sequence = 0
        self._call: asyncio.Task[HeartbeatResponse] | None = None

    def enter(self, stage: Stage) -> None:
        """A new stage is reported at once, since a GPU may be waiting on it."""
        if stage != self._stage:
            self._stage = stage
            if self._call:
                self._call.cancel()

    async def run(self) -> None:
        """The collector paces this loop by holding each reply back."""
        while True:
            self._sequence += 1
            report = HeartbeatRequest(
                attempt=self._attempt,
                sequence=self._sequence,
                stage=self._stage,
                done=self.done,
                total=self.total,
                warnings=list(self.warnings),
                servers=self.directions.servers,
                outage=current_outage(),
                ceiling=self.ceiling,
                batched=self.batched,
            )
            self._call = asyncio.create_task(self._link.report(self._benchmark, report))
            try:
                await asyncio.wait([self._call])
            finally:
                self._call.cancel()
            if not self._call.cancelled():
                self.directions = self._call.result()
                self.on_directions(self.directions)
                if report.warnings:
                    self.heard.set()

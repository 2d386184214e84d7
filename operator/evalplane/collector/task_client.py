"""How two kinds of Job reach the collector: one lists a suite's checkpoints, and one exports a finished run."""

import gzip

from evalplane.api.base import Record
from evalplane.api.checkpoints import Checkpoint, CheckpointsSpec
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.status import Failure
from evalplane.collector.client import CollectorClient
from evalplane.planning.plan import Plan


class CheckpointListing(Record):
    """All that was found at one moment, or why nothing could be."""

    checkpoints: list[Checkpoint] = []
    failure: Failure | None = None


class ListerClient(CollectorClient):
    """A `search` is a hash of the suite's settings. Once they have changed, it is refused as Terminated."""

    async def wanted(self, search: str) -> CheckpointsSpec:
        return CheckpointsSpec.decode(await self._call("GET", f"/checkpoints/{search}"))

    async def put_listing(self, search: str, listing: CheckpointListing) -> None:
        await self._call("PUT", f"/checkpoints/{search}", listing.encode())


class ExporterClient(CollectorClient):
    async def run(self) -> EvalRun:
        return EvalRun.decode(await self._call("GET", "/export/run"))

    async def frozen_plan(self) -> Plan | None:
        body = await self._call("GET", "/export/plan")
        return Plan.decode(body) if body else None

    async def outcome(self, benchmark: str) -> Outcome | None:
        body = await self._call("GET", f"/export/benchmarks/{benchmark}")
        return Outcome.decode(body) if body else None

    async def samples(self, benchmark: str, attempt: str, index: int) -> list[Sample]:
        """One chunk. There are none past the last."""
        chunk = await self._call("GET", f"/export/benchmarks/{benchmark}/{attempt}/{index}")
        return list(map(Sample.decode, gzip.decompress(chunk).splitlines()))

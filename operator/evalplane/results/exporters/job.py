"""The program of the pod that sends a finished run to one destination: `python -m ...exporters.job DESTINATION`."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import TypeVar

from evalplane.api.destination import DestinationStatus
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.status import Failure
from evalplane.collector.task_client import ExporterClient
from evalplane.planning import environment
from evalplane.planning.plan import CatalogEntry, Plan
from evalplane.results.exporters.destinations import export_to
from evalplane.results.reader import ResultsReader

T = TypeVar("T")


def _ask(question: Callable[[ExporterClient], Awaitable[T]]) -> T:
    async def ask() -> T:
        async with ExporterClient.from_environment() as client:
            return await question(client)

    return asyncio.run(ask())


class OneRunSource:
    """A ResultsSource with the one run that the pod's token can read."""

    def __init__(self) -> None:
        self.run = _ask(ExporterClient.run)

    def runs(self) -> list[EvalRun]:
        return [self.run]

    def get(self, name: str) -> EvalRun:
        if name not in (self.run.metadata.name, self.run.metadata.uid):
            raise InputError(
                f"On a cluster an exporter reads only its own run, and not {name!r}.", Reason.RUN_NOT_FOUND
            )
        return self.run

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]:
        if outcome := self.outcome(run, benchmark):
            for index in count():
                if not (chunk := _ask(methodcaller("samples", benchmark, outcome.attempt, index))):
                    return
                yield from chunk

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None:
        self.get(run.metadata.uid or "")
        return _ask(lambda client: client.outcome(benchmark))

    def catalogue(self) -> dict[str, CatalogEntry]:
        return {}

    def frozen_plan(self, run: EvalRun) -> Plan | None:
        self.get(run.metadata.uid or "")
        return _ask(ExporterClient.frozen_plan)


def export(name: str) -> DestinationStatus:
    try:
        source = OneRunSource()
        run = ResultsReader(source).restore(source.run)
    except Fault as fault:
        return DestinationStatus(name=name, state="Failed", message=Failure.of(fault).message[:500])
    [destination] = (each for each in run.spec.destinations or () if each.label == name)
    credential = os.environ.get(environment.DESTINATION_CREDENTIAL, "").strip()
    return export_to(destination, [run], lambda _: credential, source, on_cluster=True)[0]


def main(name: str) -> int:
    status = export(name)
    print(status.encode().decode())
    Path(os.environ[environment.TERMINATION_LOG]).write_bytes(status.encode())
    return int(status.state == "Failed")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

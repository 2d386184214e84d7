"""The series of what is under way: runs that have yet to end, and suites that are due a result."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from evalplane.api.base import SUITE_LABEL
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure, Phase
from evalplane.api.suite import EvalSuiteSpec
from evalplane.controller.exporter import series
from evalplane.controller.exporter.latest import seats_of
from evalplane.controller.exporter.records import Catalogue, Origin, Seat
from evalplane.controller.exporter.series import Series
from evalplane.controller.observed import Run
from evalplane.controller.suites.observed import Suite
from evalplane.controller.suites.schedule import next_tick
from evalplane.planning.plan import RunKey
from evalplane.planning.status import awaits_scores


class _Step(NamedTuple):
    labels: tuple[str, str, str]
    reason: str
    done: int


class Movements:
    """When each run that should be getting on last did."""

    def __init__(self) -> None:
        self._last: dict[RunKey, tuple[_Step, float]] = {}

    def see(self, run: EvalRun) -> None:
        key, status, ready = RunKey.of(run), run.status, run.status.ready
        if status.finished or run.spec.suspend or status.phase == Phase.SUSPENDED or awaits_scores(run):
            self._last.pop(key, None)
            return
        labels = key.namespace, (run.metadata.labels or {}).get(SUITE_LABEL, ""), (status.phase or Phase.PENDING).value
        step = _Step(labels, ready.reason if ready else "", status.progress.done if status.progress else 0)
        if key in self._last:
            if self._last[key][0] != step:
                self._last[key] = step, time.time()
        else:
            # After a restart, status dates only a wait that the run has been in from the start.
            self._last[key] = (
                step,
                ready.last_transition_time.timestamp() if ready and not status.started_at else time.time(),
            )

    def keep(self, exists: Callable[[RunKey], bool]) -> None:
        self._last = {key: last for key, last in self._last.items() if exists(key)}

    def __iter__(self) -> Iterator[Series]:
        oldest: dict[tuple[str, ...], float] = {}
        for step, moved in self._last.values():
            oldest[step.labels] = min(moved, oldest.get(step.labels, moved))
        for labels, moved in oldest.items():
            yield from series.PROGRESS_TIME.of(moved, *labels)


def of_runs(runs: Iterable[Run]) -> Iterator[Series]:
    phases = Counter((run.key.namespace, run.phase) for run in runs)
    for namespace in sorted({namespace for namespace, _ in phases}):
        for phase in Phase:
            yield from series.RUNS.of(phases[namespace, phase], namespace, phase.value)


def of_suite(suite: Suite, successes: Mapping[Seat, Origin], catalogue: Catalogue) -> Iterator[Series]:
    labels, spec = (suite.namespace, suite.name), suite.spec
    yield from series.SUITE_INFO.of(1, *labels, "" if isinstance(spec, Failure) else _owner(suite, spec, catalogue))
    times = [successes[seat].finished if seat in successes else None for seat in seats_of(suite)]
    if times and None not in times:
        yield from series.LAST_RESULT_TIME.of(min(filter(None, times)), *labels)
    if times and not isinstance(spec, Failure) and spec.schedule and not spec.suspend and suite.status.revised_at:
        since = min(each or suite.status.revised_at.timestamp() for each in times)
        with suppress(InputError):  # The suite's status says what is wrong with its schedule.
            due, after = _two_ticks(spec.schedule, spec.time_zone or "UTC", since)
            yield from series.DUE_TIME.of(due, *labels)
            yield from series.INTERVAL.of(after - due, *labels)


def _owner(suite: Suite, spec: EvalSuiteSpec, catalogue: Catalogue) -> str:
    benchmarks = filter(None, (catalogue.find(suite.namespace, ref.name) for ref in spec.template.benchmarks))
    return next((metric.owner for each in benchmarks for metric in each.metrics if metric.owner), "")


@lru_cache(maxsize=4096)
def _two_ticks(schedule: str, zone: str, after: float) -> tuple[float, float]:
    first = next_tick(schedule, zone, datetime.fromtimestamp(after, UTC))
    return first.timestamp(), next_tick(schedule, zone, first).timestamp()

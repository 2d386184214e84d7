"""The series of what is under way: runs that have yet to end, and suites that are due a result."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from evalplane.api.base import SUITE_LABEL
from evalplane.api.errors import InputError
from evalplane.api.status import Failure, Phase
from evalplane.api.suite import EvalSuiteSpec
from evalplane.controller.metrics import series
from evalplane.controller.metrics.latest import CurrentSpecs, RunOrder, SuiteModelKey, suite_model_keys
from evalplane.controller.metrics.series import Series
from evalplane.controller.observed import CachedRun
from evalplane.controller.suites.observed import CachedSuite
from evalplane.controller.suites.schedule import next_tick
from evalplane.planning.status import awaits_scores


def of_runs(runs: Iterable[CachedRun]) -> Iterator[Series]:
    phases: Counter[tuple[str, str]] = Counter()
    idlest: dict[tuple[str, ...], float] = {}
    for run in runs:
        phases[run.key.namespace, run.phase] += 1
        if (whole := run.whole) and not (whole.spec.suspend or run.phase == Phase.SUSPENDED or awaits_scores(whole)):
            labels = run.key.namespace, (whole.metadata.labels or {}).get(SUITE_LABEL, ""), str(run.phase)
            moved = whole.status.progressed_at.timestamp() if whole.status.progressed_at else run.created
            idlest[labels] = min(moved, idlest.get(labels, moved))
    for namespace in sorted({namespace for namespace, _ in phases}):
        for phase in Phase:
            yield from series.RUNS.of(phases[namespace, phase], namespace, phase.value)
    for subject, moved in idlest.items():
        yield from series.PROGRESS_TIME.of(moved, *subject)


def of_suite(
    suite: CachedSuite, successes: Mapping[SuiteModelKey, RunOrder] | None, catalogue: CurrentSpecs
) -> Iterator[Series]:
    """`successes` are None while they are not all known."""
    labels, spec = (suite.namespace, suite.name), suite.spec
    yield from series.SUITE_INFO.of(1, *labels, "" if isinstance(spec, Failure) else _owner(suite, spec, catalogue))
    if successes is None:
        return
    times = [successes[key].finished if key in successes else None for key in suite_model_keys(suite)]
    if times and None not in times:
        yield from series.LAST_RESULT_TIME.of(min(filter(None, times)), *labels)
    if times and not isinstance(spec, Failure) and spec.schedule and not spec.suspend and suite.status.revised_at:
        since = min(each or suite.status.revised_at.timestamp() for each in times)
        if scheduled := suite.status.scheduled_since:  # No tick before that asked for a run.
            since = max(since, scheduled.timestamp())
        with suppress(InputError):  # The suite's status says what is wrong with its schedule.
            due, after = _two_ticks(spec.schedule, spec.time_zone or "UTC", since)
            yield from series.DUE_TIME.of(due, *labels)
            yield from series.INTERVAL.of(after - due, *labels)


def _owner(suite: CachedSuite, spec: EvalSuiteSpec, catalogue: CurrentSpecs) -> str:
    benchmarks = filter(None, (catalogue.find(suite.namespace, ref.name) for ref in spec.template.benchmarks))
    return next((metric.owner for each in benchmarks for metric in each.metrics if metric.owner), "")


@lru_cache(maxsize=4096)
def _two_ticks(schedule: str, zone: str, after: float) -> tuple[float, float]:
    first = next_tick(schedule, zone, datetime.fromtimestamp(after, UTC))
    return first.timestamp(), next_tick(schedule, zone, first).timestamp()

"""Which runs an EvalSLO counts, and what each adds to its budget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, Self

from evalplane.api.base import SUITE_LABEL, Record, seconds
from evalplane.api.cards import MetricCard
from evalplane.api.errors import Reason, suggest
from evalplane.api.gate import Amount, GateRule
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.slo import EvalSLO, EvalSLOSpec, Selector
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.scoring import usage
from evalplane.scoring.rules import known_ratio, reaches, unit_problem

_MOST_PRUNED_ORIGINS = 1000
_OF_THE_PLATFORM = {
    *(Reason.QUEUED, Reason.STARTING, Reason.STORE_FAILED, Reason.CLUSTER_UNAVAILABLE, Reason.RUNNER_CRASHED),
    *(Reason.POD_REFUSED, Reason.UNSCHEDULABLE, Reason.IMAGE_NOT_PULLED, Reason.VOLUME_NOT_READY),
    *(Reason.DATA_UNAVAILABLE, Reason.SANDBOX_UNAVAILABLE, Reason.SIMULATOR_UNAVAILABLE),
}


class RunLabels(NamedTuple):
    """All that a selector sees of a run."""

    suite: str | None
    model: str
    benchmarks: tuple[str, ...]

    @classmethod
    def of(cls, run: EvalRun) -> Self:
        suite, model = (run.metadata.labels or {}).get(SUITE_LABEL), run.status.model or run.spec.model.display_name
        return cls(suite, model, tuple(ref.name for ref in run.spec.benchmarks))

    def matches(self, selector: Selector) -> bool:
        return (
            selector.suite in (None, self.suite)
            and selector.model in (None, self.model)
            and selector.benchmark in (None, *self.benchmarks)
        )


class PruningRecord(Record):
    """When the newest pruned run of each origin ended, so that a window that lost runs can say so."""

    ends: list[tuple[RunLabels, float]] = []

    def including(self, runs: Iterable[EvalRun]) -> "PruningRecord":
        ends = [*self.ends, *((RunLabels.of(run), at) for run in runs if (at := ended_at(run)))]
        newest = dict(sorted(ends, key=itemgetter(1)))
        return PruningRecord(ends=sorted(newest.items(), key=itemgetter(1))[-_MOST_PRUNED_ORIGINS:])


class EventCount(Record):
    good: int = 0
    total: int = 0


class UncountableError(Exception):
    """Why a result says nothing about an objective."""


class UnrelatedError(UncountableError):
    """The cause lies in the benchmark, so that no other run of it would count either."""


@dataclass(frozen=True, slots=True)
class SloEvent:
    at: float
    created: float
    """Orders the runs that ended in the same second."""
    good: int = 0
    total: int = 0
    """For a run that failed, 0 if it never learnt how many samples it had."""
    failed: bool = False
    benchmarks: tuple[str, ...] = ()
    """Those that were counted or, in a run that failed, would have been."""
    unrelated: tuple[str, ...] = ()
    """Those that were scored, and that the objective is not about."""
    why: str = ""
    """Set if the run is left out, in whole or in part."""
    card: MetricCard | None = None
    platform_failure: str | None = None
    """The reason, if the run failed for one that says nothing of its model."""


CountSamples = Callable[[str, MetricResult], EventCount]


def ended_at(run: EvalRun) -> float | None:
    """None unless the run can count at all. Deleting a run, as a suite does when it changes, is no outage."""
    status = run.status
    deleted = status.failure and status.failure.reason == Reason.TERMINATED
    counts = status.finished and run.spec.export and not deleted
    return status.finished_at.timestamp() if counts and status.finished_at else None


def in_window(slo: EvalSLO, run: EvalRun, now: float) -> bool:
    at, spec = ended_at(run), slo.spec
    near = slo.metadata.namespace == run.metadata.namespace
    return near and at is not None and at > now - seconds(spec.window) and RunLabels.of(run).matches(spec.selector)


def platform_failure(run: EvalRun) -> str | None:
    failure = run.status.failure
    if failure is None or (failure.waiting_for or failure.reason) not in _OF_THE_PLATFORM:
        return None
    # A Python function is the model, and runs inside the runner.
    return None if failure.reason == Reason.RUNNER_CRASHED and run.spec.model.python else failure.reason


def read(spec: EvalSLOSpec, run: EvalRun, at: float, count_samples: CountSamples) -> SloEvent:
    """The verdict plays no part, or a run that an exhausted budget blocks would keep it exhausted."""
    created = run.metadata.creation_timestamp
    reading = SloEvent(at, created.timestamp() if created else at)
    if reason := platform_failure(run):
        return replace(reading, platform_failure=reason)
    names = tuple(ref.name for ref in run.spec.benchmarks if spec.selector.benchmark in (None, ref.name))
    if run.status.failure or any(result.partial for result in run.status.results):
        whole = run.status.progress if len(names) == len(run.spec.benchmarks) else None
        total = 1 if spec.events == "runs" else whole.total if whole else 0
        return replace(reading, failed=True, total=total, benchmarks=names)
    counts, unrelated, problems, cards = {}, {}, [], []
    for result in (result for result in run.status.results if result.benchmark in names):
        try:
            metric = _metric(spec, result)
            cards.append(metric.card)
            counts[result.benchmark] = _count(spec, result, metric, count_samples)
        except UnrelatedError as problem:
            unrelated[result.benchmark] = f"{result.benchmark}: {problem}"
        except UncountableError as problem:
            problems.append(f"{result.benchmark}: {problem}")
    good, total = sum(count.good for count in counts.values()), sum(count.total for count in counts.values())
    if spec.events == "runs" and total:
        good, total = int(good == total), 1
    if not total:
        problems += [*unrelated.values(), "it has no result."]
    return replace(
        reading,
        good=good,
        total=total,
        benchmarks=tuple(counts),
        unrelated=tuple(unrelated),
        why=next(iter(problems), ""),
        card=next(filter(None, cards), None),
    )


def count(samples: Iterable[Sample], metric: MetricResult, threshold: float | str) -> EventCount:
    """A sample that ended in an error is bad. One with no value, such as a cached answer's latency, is no event."""
    bar, good, errors, valued = Amount.parse(threshold).value, 0, 0, 0
    for sample in samples:
        if sample.error:
            errors += 1
        elif (value := _value(sample, metric)) is not None:
            good, valued = good + reaches(value, bar, metric.direction), valued + 1
    return EventCount(good=good, total=valued and valued + errors)


def _metric(spec: EvalSLOSpec, result: BenchmarkResult) -> MetricResult:
    name = spec.selector.metric
    if result.calibration and not (name or spec.selector.benchmark):
        raise UnrelatedError("it measures a judge, so the selector must name it or its metric.")
    if (metric := result.metric(name)) is None:
        if skipped := next((each for each in result.skipped or () if name in (None, each.name, each.key)), None):
            raise UncountableError(f"{skipped.name} was skipped. {skipped.reason}")
        known = (each.name for each in (*result.metrics, *(result.usage or ())))
        # Any benchmark has a latency, though not in a run whose answers were all cached.
        error = UncountableError if name in usage.NAMES else UnrelatedError
        raise error(f"there is no metric {name!r}.{suggest(name or '', known, 16)}")
    if metric.direction == "neutral":
        raise UnrelatedError(f"{metric.name} is neutral, so no score is worse than another.")
    if problem := unit_problem(GateRule(threshold=spec.threshold), metric.name, known_ratio(metric)):
        raise UnrelatedError(problem)
    return metric


def _count(spec: EvalSLOSpec, result: BenchmarkResult, metric: MetricResult, count_samples: CountSamples) -> EventCount:
    if spec.events == "samples":
        if not (found := count_samples(result.benchmark, metric)).total:
            raise UnrelatedError(f"no sample has a value of its own for {metric.name}.")
        return found
    value = metric.value
    # As in a gate, each error is taken at its worst.
    if metric.ratio and result.errors and metric != result.rate("error_rate"):
        worst = result.errors if metric.direction == "lower" else 0
        value = (value * result.samples + worst) / (result.samples + result.errors)
    return EventCount(good=int(reaches(value, Amount.parse(spec.threshold).value, metric.direction)), total=1)


def _value(sample: Sample, metric: MetricResult) -> float | None:
    if metric.key in sample.scores:
        return sample.scores[metric.key]
    tokens = {"prompt_tokens_mean": sample.prompt_tokens, "completion_tokens_mean": sample.completion_tokens}
    return sample.latency_ms if usage.is_latency(metric.name) else tokens.get(metric.name)

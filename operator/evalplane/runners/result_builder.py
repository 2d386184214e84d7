"""From a benchmark's samples to its result."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from itertools import product

from evalplane.api.base import digest
from evalplane.api.benchmark import BenchmarkSpec, Metric, metric_name
from evalplane.api.directions import direction_of, direction_warnings
from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.judge import SkippedMetric
from evalplane.api.model import ModelSpec, Prices
from evalplane.api.samples import Sample, SampleError, Slice
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.data.table import bad_data
from evalplane.runners.contract import Description, Score
from evalplane.scoring import usage
from evalplane.scoring.intervals import FEWEST_TO_BOOTSTRAP, interval_of, is_binary, wilson
from evalplane.scoring.low_scores import LowScores
from evalplane.scoring.score_table import ROUNDING, ScoreTable, mean

MAX_WARNINGS = 4
MANY_COPIES = 0.1
"""Published benchmarks repeat a few of their questions, which needs no warning."""
_LIMITS = {
    "steps": "the limit of steps (--max-steps)",
    "turns": "the limit of turns (agent.maxTurns)",
    "tool_results": "the first call of a tool, since the row has no tool_results and there are no --tools",
}


def too_many_errors(origin: str, errors: int, total: int) -> InputError:
    """For another tool's report."""
    problem = f"{errors} samples ended in an error, more than maxErrorRate allows."
    return bad_data(origin, problem + _advice(errors, total))


def _advice(errors: int, total: int) -> str:
    """The advice after too many. There is none where nothing would be left to score."""
    percent = -(-100 * errors // total)
    return f" To score the others, allow more, as with --set maxErrorRate={percent / 100:g}." if percent < 100 else ""


class ResultBuilder:
    """Keeps only the numbers, and fails as soon as a result can no longer be trusted."""

    def __init__(
        self,
        name: str,
        spec: BenchmarkSpec,
        description: Description,
        max_error_rate: float,
        model: ModelSpec | None = None,
    ) -> None:
        self._name = name
        self._spec = spec
        self._description = description
        self._max_error_rate = max_error_rate
        self.version = digest([spec.runner, description.harness, description.definition], 8)
        self._allowed_errors = int(Fraction(str(max_error_rate)) * description.total)
        self._seen: set[tuple[str, int]] = set()
        self._counts: Counter[str] = Counter()
        self._limits: Counter[str] = Counter()
        self._by_category: dict[str, Mapping[str, float]] = {}
        self._low_scores = LowScores(model, quotes=not spec.is_confidential)
        self.sheet = ScoreTable()
        if description.total == 0 and not description.skipped:
            raise InputError("The benchmark has no problems. Check its data.", Reason.INVALID_DATA)
        if description.metric_keys is not None:
            self._check_keys(description.metric_keys)

    def add(self, sample: Sample) -> None:
        if (sample.id, sample.repeat) in self._seen:
            raise Fault(Reason.HARNESS_FAILED, f"The runner gave the sample {sample.id} twice.")
        self._seen.add((sample.id, sample.repeat))
        self.sheet.add(sample)
        if sample.error:
            self._add_error(sample.id, sample.error)
            return
        self._counts["cached"] += sample.cached
        self._low_scores.add(sample)
        if sample.limit_reached:
            self._limits[sample.limit_reached] += 1

    def result(self, scores: Mapping[str, Score], prices: Prices | None = None) -> BenchmarkResult:
        if len(self._seen) != self._description.total:
            raise Fault(
                Reason.HARNESS_FAILED, f"The runner gave {len(self._seen)} of {self._description.total} samples."
            )
        if not (scores or self._description.skipped):
            raise Fault(Reason.HARNESS_FAILED, "The runner gave no scores.")
        self._check_keys({*scores, *self._description.skipped})
        self._by_category = {key: score.by_category for key, score in scores.items() if score.by_category}
        return self._result(scores, prices)

    def partial_result(self, prices: Prices | None) -> BenchmarkResult:
        """The means of the samples so far."""
        lower = self._description.lower_keys
        scores = {
            key: Score(mean(self.sheet.column(key).values), higher_is_better=key not in lower)
            for key in self.sheet.scores
        }
        return self._result(scores, prices).model_copy(update={"partial": True})

    def _result(self, scores: Mapping[str, Score], prices: Prices | None) -> BenchmarkResult:
        about = self._description
        declared = [m for m in self._spec.metrics if m.key in scores] or [Metric(key=key) for key in scores]
        primary = next((metric for metric in declared if metric.primary), next(iter(declared), None))
        # A gate that names no metric must not find another in the place of one that was skipped.
        if (self._spec.primary.key if self._spec.metrics else next(iter(about.metric_keys or ()), "")) in about.skipped:
            primary = None
        names = {metric.key: metric.public_name for metric in self._spec.metrics}
        skipped = [SkippedMetric(key=k, name=names.get(k, metric_name(k)), reason=r) for k, r in about.skipped.items()]
        metrics = [each for m in declared for each in self._metrics(m, scores[m.key], primary=m is primary)]
        sample = about.sample if about.sample != about.available else None
        doubts = self._doubts(metrics)
        directions = direction_warnings(declared, {key: score.better for key, score in scores.items()})
        return BenchmarkResult(
            benchmark=self._name,
            version=self.version,
            method_version=None
            if about.method is None
            else digest([self._spec.runner, about.harness, about.method], 8),
            **self.sheet.counts(primary.key if primary else None)._asdict(),
            cached=self._counts["cached"],
            limit=about.limit,
            sample=sample,
            available=about.available if about.limit or sample else None,
            repeats=about.repeats if about.repeats > 1 else None,
            reproducibility_class=None if about.judge_calls is None else "judge-based",
            calibration=about.calibration or None,
            skipped=skipped or None,
            harness=about.harness,
            seeds=dict(about.seeds),
            unscorable=list(about.unscorable) or None,
            metrics=metrics,
            usage=usage.usage_metrics(self.sheet, prices) or None,
            warnings=[*doubts, *directions, *filter(None, self._warnings(metrics))][:MAX_WARNINGS] or None,
            doubtful=bool(doubts) or None,
        )

    def slices(self) -> list[Slice]:
        sizes = Counter(self.sheet.categories[each.id] for each in self.sheet.usage)
        values: dict[str | None, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for key, problems in self.sheet.scores.items():
            for problem, scores in problems.items():
                values[self.sheet.categories[problem]][key] += scores
        for key, by_category in self._by_category.items():
            for category, value in by_category.items():
                values[category][key] = [value]
        return [
            Slice(category=category, samples=sizes[category], scores={k: mean(v) for k, v in values[category].items()})
            for category in sorted(category for category in sizes if category is not None)
        ]

    def _doubts(self, metrics: list[MetricResult]) -> list[str]:
        """A calibration's answers are its data, and not a model's."""
        primary = next((metric for metric in metrics if metric.primary), None)
        if primary is None or self._description.calibration:
            return []
        return self._low_scores.warnings(primary, self.sheet.column(primary.key).values, metrics)

    def _warnings(self, metrics: list[MetricResult]) -> Iterator[str | None]:
        problems, distinct = len(self.sheet.categories), self.sheet.distinct
        if distinct < (1 - MANY_COPIES) * problems and not self._description.calibration:
            yield (
                f"Only {distinct:,} of the {problems:,} problems are distinct. The score counts every copy, and its "
                "interval and the gate count each question once. Remove the copies from the data."
            )
        for limit, count in sorted(self._limits.items()):
            where = _LIMITS.get(limit, f"the limit of {limit}")
            yield f"{count:,} of {len(self.sheet.usage):,} samples were scored as they stood at {where}."
        if (most := max(self._spec.pass_at or [0])) > (repeats := self._description.repeats):
            yield f"pass@{most} needs {most} answers for each problem, and there are {repeats}. Add --repeats {most}."
        elif most and not any((metric.aggregate or "").startswith("pass") for metric in metrics):
            yield "There is no pass@k, since no metric is the mean of scores that are all 0 or 1."
        for metric in (metric for metric in metrics if metric.distribution):
            column = self.sheet.column(metric.key)
            if len(column.scores) < FEWEST_TO_BOOTSTRAP:
                yield f"{metric.name} has {len(column.scores)} problems, too few to trust its interval."
            yield usage.long_tail(metric.name, column.values, metric.direction)
        yield usage.long_tail("Latency in milliseconds", usage.latencies(self.sheet), "lower")

    def _add_error(self, sample: str, error: SampleError) -> None:
        self._counts["errors"] += 1
        if self._counts["errors"] > self._allowed_errors:
            raise Fault(
                Reason(error.reason),
                f"The sample {sample} ended in an error: {error.message.rstrip('.')}. "
                f"maxErrorRate {self._max_error_rate:g} allows {self._allowed_errors} errors "
                f"in {self._description.total} samples.{_advice(self._counts['errors'], self._description.total)}",
            )

    def _check_keys(self, known: Collection[str]) -> None:
        for index, metric in enumerate(self._spec.metrics):
            if metric.key not in known:
                raise InputError(
                    f"metrics[{index}].key: the runner has no metric {metric.key!r}.{suggest(metric.key, known, 32)}",
                    Reason.UNKNOWN_METRIC,
                )

    def _metrics(self, metric: Metric, score: Score, *, primary: bool) -> Iterator[MetricResult]:
        if not all(map(math.isfinite, (score.value, *(score.interval or ())))):
            raise Fault(Reason.HARNESS_FAILED, f"The harness gave {score.value} for {metric.key}, which is no score.")
        clusters = self.sheet.clusters(self.sheet.column(metric.key))
        values = [value for cluster in clusters for value in cluster]
        is_mean = bool(values) and math.isclose(mean(values), score.value, abs_tol=1e-9)
        repeats, ratio = self._description.repeats, score.ratio if metric.ratio is None else metric.ratio
        result = MetricResult(
            key=metric.key,
            name=metric.public_name,
            label=metric.label,
            primary=primary,
            direction=direction_of(metric, score.better) or "higher",
            ratio=bool(values) and all(0 <= v <= 1 for v in values) if ratio is None else ratio,
            aggregate=f"avg@{repeats}" if repeats > 1 else None,
            value=score.value,
            card=metric.card,
            distribution=None if is_binary(clusters) else usage.distribution(values),
        )
        is_rounded_mean = bool(values) and math.isclose(mean(values), score.value, abs_tol=ROUNDING)
        interval = interval_of(result, clusters if is_rounded_mean else [], score.interval, self.sheet.distinct)
        result.low, result.high = interval or (None, None)
        yield result
        if not (is_mean and is_binary(clusters) and result.direction == "higher"):
            return
        wanted = {k for k in (*self._description.pass_at, repeats) if k > 1}.union(self._spec.pass_at or ())
        kinds = ("@", "at", self.sheet.pass_at), ("^", "hat", self.sheet.pass_hat)
        for (sign, word, estimate), k in product(kinds, sorted(k for k in wanted if k <= repeats)):
            if not (passes := (column := estimate(metric.key, k)).values):
                continue
            low, high = wilson(mean(passes), len(self.sheet.clusters(column)))
            yield result.model_copy(
                update={
                    "key": f"{metric.key},pass{sign}{k}",
                    "name": f"{result.name}_pass_{word}_{k}",
                    "aggregate": f"pass{sign}{k}",
                    "primary": False,
                    "card": result.card and result.card.without_goals(),
                    "value": mean(passes),
                    "low": low,
                    "high": high,
                }
            )

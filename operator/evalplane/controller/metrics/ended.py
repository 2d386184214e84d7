"""The series of runs that have ended. Each result is written once, and not for each scrape."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple, get_args

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.cards import MetricCard, Severity
from evalplane.api.samples import Latency, SampleStats
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.verdict import Verdict
from evalplane.controller.metrics import series
from evalplane.controller.metrics.latest import (
    CurrentSpecs,
    EndedResult,
    FailureStreak,
    LatestResults,
    RunOrder,
    SucceededRun,
    in_turn,
    limit_label,
)
from evalplane.controller.metrics.series import Series
from evalplane.scoring.lifecycle import current_card, is_retired
from evalplane.scoring.usage import PERCENTILES

log = logging.getLogger(__name__)

Kept = EndedResult | SucceededRun | FailureStreak
Describe = Callable[[Any, CurrentSpecs], Iterable[Series]]

_NO_CARD = MetricCard()


def last_runs(streak: FailureStreak, _: CurrentSpecs) -> Iterator[Series]:
    labels = streak.origin.labels
    yield from series.FAILED_IN_A_ROW.of(len(streak.failures), *labels)
    yield from series.LAST_RUN_TIME.of(streak.origin.finished, *labels)
    yield from series.LAST_RUN_GPU.of(streak.gpu_seconds, *labels)
    if streak.reason:
        yield from series.FAILURE_INFO.of(1, *labels, streak.reason)


def gate(success: SucceededRun, catalogue: CurrentSpecs) -> Iterator[Series]:
    labels, namespace = (*success.origin.labels, success.limit), success.origin.key.namespace
    if success.verdict:
        cards = (current_card(metric, catalogue.find(namespace, name)) for name, metric in success.deciding)
        slos = filter(None, (catalogue.slos.get((namespace, name)) for name in success.slos))
        routing = min([*map(_routing, cards), *slos], key=_urgency, default=_routing(None))
        yield from series.BLOCKED.of(success.blocked, *labels, *routing)
        for verdict in Verdict:
            yield from series.VERDICT.of(verdict == success.verdict, *labels, *routing, verdict.value)
        if success.inconclusive:
            yield from series.INCONCLUSIVE_TIME.of(success.inconclusive[0].finished, *labels, *routing)
    if health := success.health:
        yield from series.HEALTH.of(health.score, *labels)
        yield from series.HEALTH_INFO.of(1, *labels, health.grade, health.weakest)


def scores(kept: EndedResult, catalogue: CurrentSpecs) -> Iterator[Series]:
    result, _, metrics = _open(kept, catalogue)
    for metric in metrics:
        labels = _score_labels(kept.origin, result, metric)
        yield from series.SCORE.of(metric.value, *labels)
        yield from series.SCORE_LOW.of(metric.low, *labels)
        yield from series.SCORE_HIGH.of(metric.high, *labels)
        yield from series.SCORE_TIME.of(kept.origin.finished, *labels)


def context(kept: EndedResult, catalogue: CurrentSpecs) -> Iterator[Series]:
    """What cards and the baseline say of the scores."""
    if not kept.deleted:
        result, spec, metrics = _open(kept, catalogue)
        for metric in metrics:
            yield from _context(kept.origin, result, metric, spec)


def production(kept: EndedResult, catalogue: CurrentSpecs) -> Iterator[Series]:
    """Drift, feedback and hard cases. No label holds what a user wrote."""
    if kept.deleted:
        return
    result, spec, metrics = _open(kept, catalogue)
    labels = (*kept.origin.labels, result.benchmark, result.version, limit_label(result))
    if result.drift and result.drift.verdict != "TooFewSamples":
        routing = _routing(current_card(result.headline, spec) if result.headline else None)
        for check in result.drift.checks:
            yield from series.DRIFT.of(check.drifted, *labels, *routing, check.aspect)
            yield from series.DRIFT_SIZE.of(check.size, *labels, check.aspect)
    for cause, count in result.hard_cases or ():
        yield from series.HARD_CASES.of(count, *labels, cause)
    if feedback := result.feedback:
        yield from series.CONVERSATIONS.of(feedback.conversations, *labels)
        yield from series.RATED.of(feedback.rated, *labels)
        yield from series.DISLIKED.of(feedback.disliked, *labels)
        agreements = {each.metric: each for each in feedback.metrics}
        for metric in metrics:
            if agreement := agreements.get(metric.name):
                routing = _routing(current_card(metric, spec))
                its = (*_score_labels(kept.origin, result, metric), *routing, _flag(metric.primary))
                yield from series.AGREEMENT.of(agreement.value, *its)
                yield from series.AGREEMENT_LOW.of(agreement.low, *its)
                yield from series.AGREEMENT_HIGH.of(agreement.high, *its)


def details(kept: EndedResult, catalogue: CurrentSpecs) -> Iterator[Series]:
    if kept.deleted:
        return
    result, _, metrics = _open(kept, catalogue)
    labels = (*kept.origin.labels, result.benchmark, result.version, limit_label(result))
    yield from _usage(result, labels)
    census = SampleStats.model_validate_json(kept.census) if kept.census else SampleStats()
    if census.latency:
        yield from _histogram(census.latency, labels)
    for each in census.categories if any(metric.primary for metric in metrics) else ():
        yield from series.CATEGORY.of(each.passed, *labels, each.category, "pass")
        yield from series.CATEGORY.of(each.failed, *labels, each.category, "fail")


def _open(
    kept: EndedResult, catalogue: CurrentSpecs
) -> tuple[BenchmarkResult, BenchmarkSpec | None, list[MetricResult]]:
    """A result, its Benchmark as that is now, and the metrics to show."""
    result = BenchmarkResult.model_validate_json(kept.encoded)
    spec = catalogue.find(kept.origin.key.namespace, result.benchmark)
    # Two of a harness's keys can give one name, and Prometheus refuses a series that comes twice.
    return result, spec, list({m.name: m for m in result.metrics if not is_retired(m, spec)}.values())


def _score_labels(origin: RunOrder, result: BenchmarkResult, metric: MetricResult) -> tuple[str, ...]:
    return *origin.labels, result.benchmark, metric.name, result.version, limit_label(result)


def _context(
    origin: RunOrder, result: BenchmarkResult, metric: MetricResult, spec: BenchmarkSpec | None
) -> Iterator[Series]:
    labels, card = _score_labels(origin, result, metric), current_card(metric, spec) or _NO_CARD
    routed, calibration = (*labels, *_routing(card)), _flag(result.calibration)
    judge = result.judge.model if result.judge else ""
    yield from series.SCORE_INFO.of(1, *routed, calibration, metric.direction, _flag(metric.primary), judge)
    yield from series.TARGET.of(card.target, *labels)
    if card.minimum is not None and metric.direction != "neutral":
        # Rounded, so that a mean that is the minimum but for its last bit raises no alert.
        margin = round(card.minimum - metric.value if metric.direction == "lower" else metric.value - card.minimum, 12)
        yield from series.MINIMUM.of(card.minimum, *labels)
        yield from series.MARGIN.of(margin, *routed, calibration)
    if result.calibration:
        yield from series.CALIBRATION.of(metric.value, *routed, metric.direction, judge)
    if delta := metric.delta:
        yield from series.DELTA.of(delta.value, *labels)
        yield from series.DELTA_LOW.of(delta.low, *labels)
        yield from series.DELTA_HIGH.of(delta.high, *labels)


def _usage(result: BenchmarkResult, labels: tuple[str, ...]) -> Iterator[Series]:
    yield from series.SAMPLES.of(result.samples, *labels)
    yield from series.ERRORS.of(result.errors, *labels)
    yield from series.TRUNCATED.of(result.truncated, *labels)
    yield from series.CACHED.of(result.cached, *labels)
    usage = {metric.name: metric.value for metric in result.usage or ()}
    for name in (name for name in PERCENTILES if name in usage):
        yield from series.PERCENTILE.of(usage[name] / 1000, *labels, name.removeprefix("latency_p"))
    for kind in ("prompt", "completion"):
        yield from series.MODEL_TOKENS.of(usage.get(f"{kind}_tokens_mean"), *labels, kind)
    yield from series.MODEL_COST.of(usage.get("cost_per_1k"), *labels)
    if judge := result.judge:
        yield from series.JUDGE_CALLS.of(judge.calls, *labels, judge.model)
        yield from series.JUDGE_CACHED.of(judge.cached, *labels, judge.model)
        yield from series.JUDGE_TOKENS.of(judge.prompt_tokens, *labels, judge.model, "prompt")
        yield from series.JUDGE_TOKENS.of(judge.completion_tokens, *labels, judge.model, "completion")
        yield from series.JUDGE_COST.of(judge.cost, *labels, judge.model)


def _histogram(latency: Latency, labels: tuple[str, ...]) -> Iterator[Series]:
    for bound, count in latency.within_ms.items():
        yield from series.LATENCY.of(count, *labels, str(bound / 1000), suffix="_bucket")
    yield from series.LATENCY.of(latency.count, *labels, "+Inf", suffix="_bucket")
    yield from series.LATENCY.of(latency.count, *labels, suffix="_count")
    yield from series.LATENCY.of(latency.sum_ms / 1000, *labels, suffix="_sum")


def _routing(card: MetricCard | None) -> tuple[str, str]:
    """Empty where the card is silent, so that the alert rules' own defaults apply."""
    card = card or _NO_CARD
    return card.owner or "", card.severity or ""


def _urgency(routing: tuple[str, str]) -> tuple[int, bool]:
    owner, severity = routing
    return get_args(Severity).index(severity or "warning"), not owner


def _flag(value: bool | None) -> str:
    return "true" if value else "false"


class _Block(NamedTuple):
    """Series that are shown together or not at all."""

    source: Kept
    """Held, so that nothing else takes its id."""
    size: int
    lines: series.Lines | None
    """None while the cap leaves it out."""


class RenderedSeries:
    """It holds copies, so that another thread can write it."""

    def __init__(
        self,
        latest: LatestResults,
        catalogue: CurrentSpecs,
        cap: int,
        last: "RenderedSeries | None" = None,
        is_settled: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """What can raise an alert is shown only for the namespaces that `is_settled` accepts."""
        self.changes, self.catalogue, self._cap = latest.changes, catalogue, cap
        self._blocks: dict[tuple[Describe, int], _Block] = last._blocks if last and last.catalogue == catalogue else {}
        results = dict(latest.results)

        def settled(records: Mapping[Hashable, Kept]) -> dict[Hashable, Kept]:
            return {key: each for key, each in records.items() if is_settled(each.origin.key.namespace)}

        # Those that matter most are the last to give way to the cap.
        self._tiers: list[tuple[Describe, Mapping[Hashable, Any]]] = [
            (gate, settled(latest.successes)),
            (last_runs, settled(latest.streaks)),
            (scores, results),
            (context, settled(results)),
            (production, settled(results)),
            (details, results),
        ]

    @cached_property
    def body(self) -> bytes:
        blocks, shown, omitted = {}, 0, 0
        for describe, source in self._in_order():
            block = self._blocks.get((describe, id(source))) or self._write(describe, source)
            if omitted or shown + block.size > self._cap:
                omitted += block.size
                block = block._replace(lines=None)
            else:
                shown += block.size
                block = self._write(describe, source) if block.lines is None else block
            blocks[describe, id(source)] = block
        self._blocks = blocks
        if omitted:
            warn_of_cap("maxSeries", self._cap)
        totals = series.write(series.SHOWN.of(shown) + series.LIMIT.of(self._cap) + series.OMITTED.of(omitted))
        return series.join([totals, *(block.lines for block in blocks.values() if block.lines)])

    def _in_order(self) -> Iterator[tuple[Describe, Kept]]:
        for describe, sources in self._tiers:
            yield from ((describe, sources[key]) for key in in_turn(sources))

    def _write(self, describe: Describe, source: Kept) -> _Block:
        found = list(describe(source, self.catalogue))
        return _Block(source, len(found), series.write(found))


@cache  # Once is enough: the series say how it goes on.
def warn_of_cap(setting: str, cap: int) -> None:
    log.warning("/metrics has reached metrics.%s (%d), and the oldest results give way. Raise it.", setting, cap)

"""Quality against cost and latency, for runs that were measured alike."""

from collections.abc import Iterator, Sequence

from evalplane.api.base import Record
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult
from evalplane.planning.plan import RunKey
from evalplane.results.overview.summaries import ScoreSummary, score_of
from evalplane.results.reader import result_of
from evalplane.scoring.frontier import frontier

_COSTS = (("cost_per_1k", "completion_tokens_mean"), ("latency_p50",))
"""A chart for each, on the first that at least two runs have. Without prices, tokens stand for the cost."""


class TradeOffPoint(Record):
    uid: str
    cost: float
    score: ScoreSummary
    on_frontier: bool


class TradeOffChart(Record):
    benchmark: str
    against: str
    points: list[TradeOffPoint]
    """The cheapest first."""


def trade_offs(runs: Sequence[EvalRun]) -> Iterator[TradeOffChart]:
    for benchmark in dict.fromkeys(result.benchmark for run in runs for result in run.status.results):
        whole = {
            RunKey.of(run).uid: result
            for run in runs
            if (result := result_of(run, benchmark)) and not result.partial and result.headline
            if result.primary.direction != "neutral"
        }
        ways = [(each.version, each.subset, each.primary.key) for each in whole.values()]
        alike = {uid: result for (uid, result), way in zip(whole.items(), ways, strict=True) if way == ways[0]}
        for names in _COSTS:
            charts = (_chart(benchmark, name, alike) for name in names)
            if chart := next((each for each in charts if len(each.points) > 1), None):
                yield chart


def _chart(benchmark: str, against: str, results: dict[str, BenchmarkResult]) -> TradeOffChart:
    measured = [(uid, cost.value, each.primary) for uid, each in results.items() if (cost := each.metric(against))]
    best = frontier([(cost, score.value * (-1 if score.direction == "lower" else 1)) for _, cost, score in measured])
    points = [
        TradeOffPoint(uid=uid, cost=cost, score=score_of(score, None), on_frontier=is_best)
        for (uid, cost, score), is_best in zip(measured, best, strict=True)
    ]
    return TradeOffChart(benchmark=benchmark, against=against, points=sorted(points, key=lambda each: each.cost))

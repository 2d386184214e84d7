"""How values are spread; and latency, tokens and cost as metrics."""

import math
from collections.abc import Sequence

from evalplane.api.gate import Gate
from evalplane.api.model import Prices
from evalplane.api.status import MetricResult
from evalplane.api.verdict import Distribution
from evalplane.scoring.intervals import Z, widened
from evalplane.scoring.scales import open_scale
from evalplane.scoring.score_table import ScoreTable, mean

PERCENTILES = {f"latency_p{percent}": percent / 100 for percent in (50, 90, 95, 99)}
NAMES = (*PERCENTILES, "latency_mean", "prompt_tokens_mean", "completion_tokens_mean", "cost_per_1k")
_LONG_TAIL_IQRS = 5
_FEWEST_FOR_A_TAIL = 50


def is_latency(name: str | None) -> bool:
    return name in PERCENTILES or name == "latency_mean"


def measures_latency(gate: Gate | None) -> bool:
    return gate is not None and any(is_latency(ref.metric) for ref in (*gate.required, *gate.optimize, *gate.health))


def quantile(ordered: Sequence[float], share: float) -> float:
    place = min(max(share, 0), 1) * (len(ordered) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below if below == above else below + (above - below) * (place % 1)


def distribution(values: list[float]) -> Distribution:
    ordered = sorted(values)
    percentiles = {f"p{percent}": quantile(ordered, percent / 100) for percent in (10, 50, 90, 95, 99)}
    return Distribution(mean=mean(values), spread=spread(values), **percentiles)


def spread(values: list[float]) -> float:
    centre = mean(values)
    return math.sqrt(math.fsum((value - centre) ** 2 for value in values) / max(1, len(values) - 1))


def long_tail(name: str, values: list[float], direction: str) -> str | None:
    """A warning if the worst 1% lie far from the median, which a mean hides."""
    if direction == "neutral" or len(values) < _FEWEST_FOR_A_TAIL:
        return None
    ordered = sorted(values)
    median, worst = quantile(ordered, 0.5), quantile(ordered, 0.01 if direction == "higher" else 0.99)
    if abs(worst - median) <= _LONG_TAIL_IQRS * (quantile(ordered, 0.75) - quantile(ordered, 0.25)):
        return None
    return f"{name} has a long bad tail: its median is {median:.4g}, and the worst 1% reach {worst:.4g}."


def latencies(sheet: ScoreTable) -> list[float]:
    """Of the answers that this run asked for itself. A cached answer has none."""
    return sorted(usage.latency_ms for usage in sheet.usage if usage.latency_ms is not None)


def unmeasured(sheet: ScoreTable, name: str) -> int:
    """The scored samples that give no value for a metric of latency, tokens or cost."""
    if is_latency(name):
        return sum(usage.latency_ms is None for usage in sheet.usage)
    if name in ("prompt_tokens_mean", "completion_tokens_mean", "cost_per_1k"):
        return sum(usage.prompt_tokens is None or usage.completion_tokens is None for usage in sheet.usage)
    return 0


def usage_metrics(sheet: ScoreTable, prices: Prices | None) -> list[MetricResult]:
    metrics = []
    if times := latencies(sheet):
        metrics += [_percentile(name, times, share) for name, share in PERCENTILES.items()]
        metrics.append(_mean("latency_mean", times).model_copy(update={"distribution": distribution(times)}))
    tokens = [
        (usage.prompt_tokens, usage.completion_tokens)
        for usage in sheet.usage
        if usage.prompt_tokens is not None and usage.completion_tokens is not None
    ]
    if tokens:
        metrics.append(_mean("prompt_tokens_mean", [prompt for prompt, _ in tokens]))
        metrics.append(_mean("completion_tokens_mean", [completion for _, completion in tokens]))
    if tokens and prices:
        metrics.append(_mean("cost_per_1k", [(p * prices.input + c * prices.output) / 1000 for p, c in tokens]))
    return metrics


def _percentile(name: str, ordered: list[float], share: float) -> MetricResult:
    """The interval comes from the ranks between which the true percentile lies 95 times in 100."""
    reach = Z * math.sqrt(share * (1 - share) / len(ordered))
    low, value, high = (quantile(ordered, share + step) for step in (-reach, 0, reach))
    bounded = share - reach >= 0 and share + reach <= 1
    return _metric(name, value, (low, high) if bounded else (None, None))


def _mean(name: str, values: list[float]) -> MetricResult:
    value, reach = mean(values), Z * spread(values) / math.sqrt(len(values))
    interval = widened((max(0, value - reach), value + reach), value, len(values), open_scale([value]))
    return _metric(name, value, interval if len(values) > 1 and value else (None, None))


def _metric(name: str, value: float, interval: tuple[float | None, float | None]) -> MetricResult:
    return MetricResult(key=name, name=name, direction="lower", value=value, low=interval[0], high=interval[1])

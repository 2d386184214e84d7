"""Where a stored metric stands now, which may be otherwise than when it was measured."""

import re

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.cards import Card
from evalplane.api.status import BenchmarkResult, MetricResult


def current_card(
    metric: MetricResult, spec: BenchmarkSpec | None, newest: BenchmarkResult | None = None
) -> Card | None:
    """From the Benchmark as it is now, if that declares the metric, else from its newest result, else its own."""
    declared = {each.key: each.card for each in spec.metrics} if spec else {}
    if metric.key in declared:
        return declared[metric.key]
    if (parent := re.sub(r",pass@\d+$", "", metric.key)) in declared:
        return card.without_goals() if (card := declared[parent]) else None
    return ((newest.metric(metric.key) if newest else None) or metric).card


def is_retired(metric: MetricResult, spec: BenchmarkSpec | None, newest: BenchmarkResult | None = None) -> bool:
    card = current_card(metric, spec, newest)
    return card is not None and card.lifecycle == "retired"

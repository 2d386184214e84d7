"""Where a stored metric stands now, which may be otherwise than when it was measured."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from evalplane.api.benchmark import BenchmarkSpec, Metric
from evalplane.api.cards import MetricCard
from evalplane.api.directions import direction_of
from evalplane.api.errors import InputError
from evalplane.api.gate import Gate, MetricRef
from evalplane.api.judged import with_judged_metrics
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.scoring.rules import concerns, known_ratio

Declared = Mapping[str, Sequence[Metric]]
"""Each benchmark's metrics, by its name."""


def current_card(
    metric: MetricResult, spec: BenchmarkSpec | None, newest: BenchmarkResult | None = None
) -> MetricCard | None:
    """From the Benchmark as it is now, if that declares the metric, else from its newest result, else its own."""
    declared = {each.key: each.card for each in spec.metrics} if spec else {}
    if metric.key in declared:
        return declared[metric.key]
    if (parent := _parent(metric.key)) in declared:
        return card.without_goals() if (card := declared[parent]) else None
    return ((newest.metric(metric.key) if newest else None) or metric).card


def is_retired(metric: MetricResult, spec: BenchmarkSpec | None, newest: BenchmarkResult | None = None) -> bool:
    card = current_card(metric, spec, newest)
    return card is not None and card.lifecycle == "retired"


def with_current_cards(result: BenchmarkResult, spec: BenchmarkSpec | None) -> BenchmarkResult:
    metrics = [metric.model_copy(update={"card": current_card(metric, spec)}) for metric in result.metrics]
    return result.model_copy(update={"metrics": metrics})


def settled_metrics(spec: BenchmarkSpec) -> list[Metric]:
    """The declared metrics, with the direction that a run gives an error rate, or a judged one that counts harm."""
    metrics = spec.metrics
    with suppress(InputError):  # A run reports that.
        metrics = with_judged_metrics(spec).metrics[: len(metrics)]
    return [each.model_copy(update={"direction": way}) if (way := direction_of(each)) else each for each in metrics]


def as_declared(metric: MetricResult) -> Metric:
    """What a result tells of a metric's declaration."""
    fields = {field: getattr(metric, field) for field in ("key", "name", "direction", "primary")}
    return Metric.model_construct(**fields, **dict(metric.card or {}), ratio=known_ratio(metric))


def named(name: str | None, metrics: Sequence[Metric]) -> Metric | None:
    """The metric that a gate or an SLO means by a name, a key, its pass@k or pass^k, or no name at all."""
    if name is None:
        return next((metric for metric in metrics if metric.primary), metrics[0] if metrics else None)
    return next((m for wanted in (name, _parent(name)) for m in metrics if wanted in (m.key, m.public_name)), None)


def meant_by(ref: MetricRef, declared: Declared) -> Iterator[tuple[str, Metric]]:
    for benchmark, metrics in declared.items():
        if concerns(ref, benchmark) and (metric := named(ref.metric, metrics)):
            yield benchmark, metric


def deprecation_warning(benchmark: str, metric: Metric) -> str | None:
    """What to tell whoever still relies on a metric that is on its way out."""
    if metric.lifecycle not in ("deprecated", "retired"):
        return None
    instead = f" Use {metric.successor} in its place." if metric.successor else ""
    return f"{benchmark} {metric.public_name} is {metric.lifecycle}.{instead}"


def gate_warnings(gate: Gate | None, declared: Declared) -> list[str]:
    refs = (*gate.required, *gate.optimize, *gate.health) if gate else ()
    found = (deprecation_warning(*each) for ref in refs for each in meant_by(ref, declared))
    return [f"The gate's metric {text}" for text in dict.fromkeys(found) if text]


def _parent(name: str) -> str:
    return re.sub(r"(_pass_at_|_pass_hat_|,pass[@^])\d+$", "", name)

"""What is wrong with a gate, found before any model is asked."""

from collections.abc import Mapping, Sequence

from evalplane.api.benchmark import Metric
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.gate import Gate, GateRule, HealthTarget, MetricRef
from evalplane.scoring import usage
from evalplane.scoring.lifecycle import meant_by
from evalplane.scoring.rules import concerns, unit_problem


def check_gate(gate: Gate, metrics: Mapping[str, Sequence[Metric]], origin: str, *, strict: bool = True) -> None:
    """`metrics` are by benchmark, and empty where only the runner knows them. Unless strict, absent ones are let by."""
    for part in ("required", "optimize", "health"):
        for index, ref in enumerate(getattr(gate, part)):
            where = f"{origin}{part}[{index}]"
            if strict and ref.benchmark and ref.benchmark not in metrics:
                message = f"{where}.benchmark: the run has no {ref.benchmark!r}.{suggest(ref.benchmark, metrics, 32)}"
                raise InputError(message)
            _check_metric(ref, {name: its for name, its in metrics.items() if concerns(ref, name)}, where, strict)
            if isinstance(ref, HealthTarget) and ref.target is None:
                _check_card_target(ref, metrics, where, strict)


def _check_card_target(ref: HealthTarget, metrics: Mapping[str, Sequence[Metric]], where: str, strict: bool) -> None:
    # A metric's target is not that of its pass@k.
    targets = [m.target if ref.metric in (None, m.key, m.public_name) else None for _, m in meant_by(ref, metrics)]
    if None in targets or (not targets and (strict or ref.metric in usage.NAMES)):
        raise InputError(f"{where}.target: write one here, or on the metric's card.")


def _check_metric(ref: MetricRef, metrics: Mapping[str, Sequence[Metric]], where: str, strict: bool) -> None:
    if ref.metric is None or ref.metric in usage.NAMES:
        return
    found = dict(meant_by(ref, metrics))
    if len(found) > 1:
        raise InputError(f"{where}: {' and '.join(found)} each have {ref.metric!r}. Say which with `benchmark`.")
    if strict and not found and all(metrics.values()):
        known = [*(metric.public_name for its in metrics.values() for metric in its), *usage.NAMES]
        raise InputError(
            f"{where}.metric: there is no {ref.metric!r}.{suggest(ref.metric, known, 32)}", Reason.UNKNOWN_METRIC
        )
    for metric in found.values():
        if isinstance(ref, GateRule) and (problem := unit_problem(ref, metric.public_name, metric.ratio)):
            raise InputError(f"{where}: {problem}")

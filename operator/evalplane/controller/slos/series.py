"""The EvalSLOs' Prometheus series. They come from status, so they are back as soon as the objects are listed."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evalplane.api.base import seconds
from evalplane.api.slo import BudgetState, EvalSLOSpec, Selector
from evalplane.controller.observed import CachedSlo
from evalplane.scoring.budget import DAY

_INFO = ("owner", "severity", "events", *Selector.model_fields)
_GAUGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "error_budget_remaining_ratio": ("The share of the error budget that is left. Below 0 once it is overspent.", ()),
    "burn_rate": ("The share of bad events over the share that the objective allows.", ("window",)),
    "time_left_seconds": ("How long the error budget lasts at the 1d burn rate.", ()),
    "objective_ratio": ("The share of events that must be good.", ()),
    "window_seconds": ("How long a run counts after it ends.", ()),
    "good_events": ("The good runs or samples in the window.", ()),
    "events": ("All runs or samples in the window.", ()),
    "platform_failures": ("Runs in the window that failed for a reason of the platform's, and spend no budget.", ()),
    "no_data_timestamp_seconds": ("Since when there has been no event to count.", ()),
    "state": ("1 for the state that the error budget is in, and 0 for the others.", ("state",)),
    "info": ("What an EvalSLO selects, and who is alerted.", _INFO),
}


class SloSeries(Collector):
    def __init__(self, slos: Iterable[CachedSlo]) -> None:
        """`slos` is gone through anew at each scrape."""
        self._slos = slos

    def collect(self) -> Iterable[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"evalplane_slo_{name}", description, labels=("namespace", "slo", *labels))
            for name, (description, labels) in _GAUGES.items()
        }
        for slo in self._slos:
            for name, labels, value in _values(slo):
                if value is not None:
                    gauges[name].add_metric((slo.namespace, slo.name, *labels), value)
        return list(gauges.values())


def _values(slo: CachedSlo) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    spec, status = slo.spec, slo.status
    for state in BudgetState:
        yield "state", (state.value,), int(state == (status.state or BudgetState.NO_DATA))
    for window, rate in (status.burn_rates or {}).items():
        yield "burn_rate", (window,), rate
    yield "error_budget_remaining_ratio", (), status.budget_remaining
    yield "time_left_seconds", (), None if status.days_left is None else round(status.days_left * DAY)
    yield "good_events", (), status.good
    yield "events", (), status.total
    yield "platform_failures", (), status.platform_failures or 0
    if status.state == BudgetState.NO_DATA and status.ready:
        yield "no_data_timestamp_seconds", (), status.ready.last_transition_time.timestamp()
    if isinstance(spec, EvalSLOSpec):
        yield "objective_ratio", (), spec.objective
        yield "window_seconds", (), seconds(spec.window)
        about = (status.owner, status.severity, spec.events, *(value for _, value in spec.selector))
        yield "info", tuple(value or "" for value in about), 1

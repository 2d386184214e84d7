"""The EvalSLO resource."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, field_validator

from evalplane.api.base import Duration, Name, ObjectMeta, Record, Resource, ShortStr, Spec, ValidationRule
from evalplane.api.cards import Severity
from evalplane.api.gate import AmountText
from evalplane.api.status import Condition
from evalplane.api.tasks import BenchmarkName

_OBJECTIVE = "objective is a share above 0 and below 1: for 90%, write 0.9"


class Selector(Spec):
    """A run must match every field that is set."""

    suite: Name | None = None
    """Only the runs of this EvalSuite."""
    model: ShortStr | None = None
    """Only the runs of this model, by the name in their status.model."""
    benchmark: BenchmarkName | None = None
    """Only this benchmark. By default each of a run's benchmarks that has the metric."""
    metric: ShortStr | None = None
    """A metric's name or key. By default the primary one."""

    rules = (
        ValidationRule(
            "set at least one of suite, model, benchmark, metric",
            "has(self.suite) || has(self.model) || has(self.benchmark) || has(self.metric)",
            lambda s: s.suite or s.model or s.benchmark or s.metric,
        ),
    )


class EvalSLOSpec(Spec):
    """The share of runs, or of samples, that must be good."""

    selector: Selector
    """Which runs of this namespace count, and on which metric."""
    events: Literal["runs", "samples"] = "runs"
    """What is counted: each run once, or each of its samples."""
    threshold: AmountText
    """The worst score that is good, in the metric's direction, such as 0.8, 85% or 3000ms."""
    objective: float
    """The share of events that must be good, such as 0.9. The rest is the error budget."""
    window: Duration = "30d"
    """How long a run counts after it ends."""
    owner: ShortStr | None = None
    """The team that is alerted. By default the one on the metric's card."""
    severity: Severity | None = None
    """The severity of the alerts. By default the one on the metric's card."""

    @field_validator("objective", mode="before")
    @classmethod
    def _is_no_percentage(cls, written: object) -> object:
        if isinstance(written, str):  # A threshold may be one, so this is an easy mistake.
            raise ValueError(_OBJECTIVE)
        return written

    rules = (
        ValidationRule(
            _OBJECTIVE,
            "self.objective > 0.0 && self.objective < 1.0",
            lambda s: 0 < s.objective < 1,
            lambda _: ("objective",),
        ),
    )


class BudgetState(StrEnum):
    HEALTHY = "Healthy"
    BURNING = "Burning"
    EXHAUSTED = "Exhausted"
    NO_DATA = "NoData"


class EvalSLOStatus(Record):
    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = Field([], json_schema_extra={"x-kubernetes-list-map-keys": ["type"]})
    """Ready while Healthy or Burning, Stalled while Exhausted, and Reconciling while there is no data."""
    state: BudgetState | None = None
    """Healthy from half of the budget left, Burning from a fifth, else Exhausted. NoData with no event to count."""
    good: int = 0
    """The good events in the window."""
    total: int = 0
    """All events in the window."""
    platform_failures: int | None = None
    """Runs in the window that failed for a reason of the platform's, such as StoreFailed. They are no events."""
    budget_remaining: float | None = None
    """The share of the budget that is left. Below 0 once the objective is missed."""
    budget_summary: str | None = None
    """The same as a percentage, rounded down."""
    burn_rates: dict[str, float] | None = None
    """The share of bad events over the share allowed, by window: latest, 1h, 6h, 1d, 3d and full."""
    days_left: float | None = None
    """The days until no budget is left, at the 1d burn rate. Absent while none is being spent."""
    last_run_at: datetime | None = None
    """When the latest run that counts ended."""
    warnings: list[str] | None = None
    """What the figures leave out, such as runs that lack the metric or were pruned."""
    owner: str | None = None
    """From the spec, or else the metric's card."""
    severity: Severity | None = None
    """From the spec, or else the metric's card."""

    @property
    def ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)


class EvalSLO(Resource):
    """An objective for one metric over a sliding window. Its status is the error budget."""

    api_version: Literal["evalplane.dev/v1alpha1"] = "evalplane.dev/v1alpha1"
    kind: Literal["EvalSLO"] = "EvalSLO"
    metadata: ObjectMeta
    spec: EvalSLOSpec
    status: EvalSLOStatus = Field(default_factory=EvalSLOStatus)

    def within(self, namespace: str) -> Self:
        return self.model_copy(update={"metadata": self.metadata.model_copy(update={"namespace": namespace})})

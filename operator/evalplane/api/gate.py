"""What a run must achieve, and what it is compared with."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field

from evalplane.api.base import LongStr, Name, ShortStr, Spec, ValidationRule, exactly_one
from evalplane.api.model import ModelSpec
from evalplane.api.tasks import BenchmarkName

AMOUNT_PATTERN = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+) ?(%|ms|s)?$"
AmountText = float | Annotated[str, Field(max_length=32, pattern=AMOUNT_PATTERN)]


@dataclass(frozen=True)
class Amount:
    """A number as a share if it was a percentage, and in milliseconds if it was a time."""

    value: float
    unit: Literal["%", "ms"] | None = None

    @classmethod
    def parse(cls, written: float | str) -> Self:
        text = str(written)
        if text.endswith("%"):
            return cls(float(text[:-1]) / 100, "%")
        if text.endswith("s"):
            return cls(float(text.rstrip("ms")) * (1 if text.endswith("ms") else 1000), "ms")
        return cls(float(text))


class MetricRef(Spec):
    benchmark: BenchmarkName | None = None
    """By default the one that has the metric. Latency, tokens and cost are then taken from each benchmark."""
    metric: ShortStr | None = None
    """A metric's name or key. By default the primary one."""


class GateRule(MetricRef):
    """Set exactly one of threshold and maxRegression."""

    category: ShortStr | None = None
    """Judge only the samples of this category."""
    threshold: AmountText | None = None
    """The worst score that passes, in the metric's direction, such as 0.8, 85% or 3000ms."""
    use_interval: bool = False
    """Pass the threshold only when the whole 95% interval does, and fail only when none of it does."""
    max_regression: AmountText | None = None
    """The largest drop from the baseline to accept. The rule passes only when a larger one is ruled out."""
    reason: LongStr | None = None
    """Why the rule exists. It is shown when the rule does not pass."""

    one_of = ("threshold", "maxRegression")
    rules = (
        ValidationRule(
            "set exactly one of threshold, maxRegression",
            "",
            lambda s: (s.threshold is None) != (s.max_regression is None),
        ),
        ValidationRule(
            "maxRegression is the size of a drop, so it is not negative",
            "",
            lambda s: Amount.parse(s.max_regression or 0).value >= 0,
        ),
    )

    @property
    def amount(self) -> Amount:
        return Amount.parse(self.threshold if self.threshold is not None else self.max_regression or 0)


class Objective(MetricRef):
    direction: Literal["maximize", "minimize"] | None = None
    """By default, the way in which the metric is better."""
    reason: LongStr | None = None
    """Why it matters."""


class HealthTarget(MetricRef):
    target: AmountText | None = None
    """The score that counts as 100. By default the target on the metric's card."""
    weight: float = Field(1, gt=0)
    """Its weight among the others."""

    rules = (
        ValidationRule("target is above zero", "", lambda s: s.target is None or Amount.parse(s.target).value > 0),
    )


class Approval(Spec):
    by: ShortStr
    """Who accepts the risk."""
    reason: LongStr
    """Why the release should go ahead."""
    until: date
    """The last day, in UTC, on which the approval holds, such as 2027-03-31."""


class SloRule(Spec):
    name: Name
    """An EvalSLO in the run's namespace."""
    approval: Approval | None = None
    """Lets the release through while the budget is Burning. Nothing does while it is Exhausted."""
    reason: LongStr | None = None
    """Why the rule exists. It is shown when the rule does not pass."""


class Gate(Spec):
    """Whether a model may ship."""

    required: list[GateRule] = Field([], max_length=32)
    """Rules that must all hold."""
    slos: list[SloRule] | None = Field(None, max_length=8)
    """EvalSLOs that must have error budget left when the run ends."""
    optimize: list[Objective] = Field([], max_length=8)
    """What ranks the runs that pass. A later entry breaks ties."""
    health: list[HealthTarget] = Field([], max_length=32)
    """The metrics of the health score, which does not affect the verdict. By default those with a target on a card."""
    on_inconclusive: Literal["block", "warn"] = "block"
    """Whether too few samples to decide a rule block a release. Missing or unfit evidence always does."""
    early_stop: bool = False
    """Take samples in a seeded random order, and stop the run once a rule has surely failed."""
    early_pass: bool | None = None
    """Also stop each benchmark once its rules are surely met. It implies earlyStop."""

    rules = (
        ValidationRule(
            "a gate needs an entry in required, optimize or health, or in slos",
            "(has(self.required) && size(self.required) > 0) || (has(self.optimize) && size(self.optimize) > 0) || "
            "(has(self.health) && size(self.health) > 0) || (has(self.slos) && size(self.slos) > 0)",
            lambda s: s.required or s.optimize or s.health or s.slos,
        ),
    )

    @property
    def stops_early(self) -> bool:
        return self.early_stop or bool(self.early_pass)


class Baseline(Spec):
    """The run that scores are compared with."""

    run: Name | None = None
    """A run in this namespace."""
    suite: Name | None = None
    """The last run of an EvalSuite that passed."""
    last_passed: Literal[True] | None = None
    """In an EvalSuite's template, the suite's own last run that passed."""
    model: ModelSpec | None = None
    """A model, which is first scored in a run of its own, with the same benchmarks and settings."""

    rules = (exactly_one("run", "suite", "last_passed", "model"),)

"""The EvalSuite resource."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from evalplane.api.base import (
    GROUP,
    SUITE_LABEL,
    SUITE_MODEL_LABEL,
    ObjectMeta,
    Record,
    Resource,
    ShortStr,
    Spec,
    ValidationRule,
    digest,
    only_with,
    resource_name,
)
from evalplane.api.checkpoints import BestCheckpoint, Checkpoint, CheckpointsSpec
from evalplane.api.grid import MAX_RUNS, Grid
from evalplane.api.model import ModelSpec
from evalplane.api.race import Race, RaceStatus
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import Condition, Phase
from evalplane.api.verdict import Verdict

RUN_NOW = f"{GROUP}/run-now"
"""An annotation on a suite. Each new value asks for one run."""
MAX_NAME = 63
"""A suite's name is the value of a label on its runs."""
SCHEDULE_PATTERN = r"^(@(yearly|monthly|weekly|daily|hourly)|[-0-9A-Za-z*/,#]+( +[-0-9A-Za-z*/,#]+){4})$"


class RunTemplate(EvalRunSpec):
    model: ModelSpec | None = None  # type: ignore[assignment]
    """The model, unless the suite has models or checkpoints."""


class ListedModel(ModelSpec):
    name: ShortStr
    """Tells the model from the suite's others. Keep it when the weights change, so that its baseline carries over."""

    @property
    def label(self) -> str:
        """The name as a label's value."""
        if re.fullmatch(r"[A-Za-z0-9]([-._A-Za-z0-9]{0,61}[A-Za-z0-9])?", self.name):
            return self.name
        return f"{resource_name(self.name)[:54]}-{digest(self.name, 8)}".lstrip("-")


class EvalSuiteSpec(Spec):
    """What to evaluate, and when."""

    template: RunTemplate
    """An EvalRun's spec. A change to it, or to a Benchmark that it names, makes one new run."""
    models: list[ListedModel] | None = Field(
        None, min_length=1, max_length=16, json_schema_extra={"x-kubernetes-list-map-keys": ["name"]}
    )
    """Several models, in place of template.model. Each has its own runs, and the suite is ready when all pass."""
    schedule: str | None = Field(None, max_length=253, pattern=SCHEDULE_PATTERN)
    """Also run at these times: five cron fields, or @hourly, @daily, @weekly, @monthly or @yearly."""
    time_zone: ShortStr | None = None
    """The schedule's time zone, such as Europe/Paris. By default UTC."""
    concurrency_policy: Literal["Auto", "Forbid", "Replace", "Allow"] = "Auto"
    """When a run is due while one is under way: Forbid waits, Replace deletes the old one, and Allow runs both.
    Auto replaces after a change, and otherwise waits."""
    suspend: bool = False
    """Makes no new runs. Those under way go on."""
    history_limit: int = Field(10, ge=0, le=1000)
    """Finished EvalRuns to keep for each model. The latest and the baseline always stay, and the store keeps all."""
    checkpoints: CheckpointsSpec | None = None
    """A sweep, in place of template.model: each checkpoint gets one run, and status.best names the pick."""
    race: Race | None = None
    """Find the best of the checkpoints without scoring each in full. Write {} for a tolerance of one point."""
    grid: Grid | None = None
    """System prompts and prompts to try. Each model gets runs, and a baseline, for each combination."""

    rules = (
        ValidationRule(
            "set exactly one of template.model, models, checkpoints",
            "[has(self.template.model), has(self.models), has(self.checkpoints)].exists_one(given, given)",
            lambda s: [s.template.model, s.models, s.checkpoints].count(None) == 2,
        ),
        ValidationRule(
            "a checkpoint has no earlier run, so in place of baseline.lastPassed write baseline.model, run or suite",
            "!has(self.checkpoints) || !has(self.template.baseline) || !has(self.template.baseline.lastPassed)",
            lambda s: not (s.checkpoints and s.template.baseline and s.template.baseline.last_passed),
        ),
        ValidationRule(
            "name each model once", "", lambda s: len({m.name for m in s.models or ()}) == len(s.models or ())
        ),
        only_with("time_zone", "schedule"),
        only_with("race", "checkpoints"),
        ValidationRule(
            "a race compares all the checkpoints, so leave out skipToNewest",
            "!has(self.race) || !has(self.checkpoints) || !has(self.checkpoints.skipToNewest)"
            " || !self.checkpoints.skipToNewest",
            lambda s: not (s.race and s.checkpoints and s.checkpoints.skip_to_newest),
        ),
        ValidationRule(
            "a sweep has no grid",
            "!has(self.grid) || !has(self.checkpoints)",
            lambda s: not (s.grid and s.checkpoints),
        ),
        ValidationRule(
            "a grid's prompts cannot change answers that were made elsewhere",
            "",
            lambda s: not (s.grid and s.grid.variants and any(m.recorded or m.external for m in s.all_models)),
        ),
        ValidationRule(
            f"a grid has at most {MAX_RUNS} runs",
            "",
            lambda s: not s.grid or len(s.grid.variants) * len(s.all_models) <= MAX_RUNS,
        ),
    )

    @property
    def all_models(self) -> list[ModelSpec]:
        return list(filter(None, [self.template.model, *(self.models or ())]))

    def run_specs(self) -> dict[str, dict[str, Any]]:
        """The spec of each model's run, as it was written, by the model's label. The template's own model has none.

        In a grid, each variant counts as a model. A sweep's runs depend on what is found, so they come from
        planning/checkpoints.py.
        """
        if self.checkpoints:
            return {}
        written = self.model_dump(mode="json", exclude_none=True, exclude_unset=True)
        listed = zip(self.models or (), written.get("models", ()), strict=True)
        specs = {model.label: {"model": document} | written["template"] for model, document in listed}
        return (self.grid or Grid()).expand(specs or {"": written["template"]})


class Trigger(StrEnum):
    CHANGE = "Change"
    REQUEST = "Request"
    SCHEDULE = "Schedule"


class SuiteRunResult(Record):
    run: str
    """The run that it comes from."""
    ready: bool
    """Whether the run succeeded, and no gate blocked it."""
    reason: str
    """The cause, as one word."""
    message: str
    """The cause, for people."""
    verdict: Verdict | None = None
    """The gate's verdict."""
    score: str | None = None
    """The first benchmark's primary metric, as text."""


class LatestRun(Record):
    model: str = ""
    """The run's evalplane.dev/suite-model label, when the suite lists its models."""
    name: str
    """The run's name. It is written here before the run is made, so that no run is made twice."""
    uid: str | None = None
    """The run's UID, once it is made."""
    phase: Phase | None = None
    """Where the run is."""
    triggers: list[Trigger]
    """Why it was made."""
    revision: str
    """A hash of its spec and its Benchmarks."""
    request: str | None = None
    """The last request that it answers."""
    tick: datetime | None = None
    """The last tick of the schedule that it answers."""
    finding: SuiteRunResult | None = None
    """How it ended. While a scheduled run is under way, how the one before it did."""


class EvalSuiteStatus(Record):
    observed_generation: int = -1
    """The generation that this status describes."""
    conditions: list[Condition] = Field([], json_schema_extra={"x-kubernetes-list-map-keys": ["type"]})
    """Ready, Reconciling and Stalled. They follow the latest verdict on the present spec and Benchmarks."""
    verdict: Verdict | None = None
    """That verdict. With several models, the worst."""
    runs: list[LatestRun] = []
    """Each model's latest run."""
    run_count: int = 0
    """How many runs the suite has made."""
    revision: str | None = None
    """A hash of the template, the models and the Benchmarks."""
    revised_at: datetime | None = None
    """When that last changed."""
    last_request: str | None = None
    """The last value seen in the evalplane.dev/run-now annotation."""
    schedule: str | None = None
    """The schedule and time zone that nextScheduleTime comes from."""
    scheduled_since: datetime | None = None
    """When that schedule was set, or the suite was resumed."""
    last_schedule_time: datetime | None = None
    """The last tick that asked for a run."""
    next_schedule_time: datetime | None = None
    """The next tick."""
    checkpoints: list[Checkpoint] | None = None
    """A sweep's checkpoints, in the order of training."""
    best: BestCheckpoint | None = None
    """Of the checkpoints that the gate lets through, the best so far by its optimize, or by the first benchmark."""
    race: RaceStatus | None = None
    """How far each checkpoint has come in the race, and after how many problems, and for which, it was dropped."""
    search: str | None = None
    """On a cluster, a hash of the sources, the revision, the last request and the last tick."""
    listed: str | None = None
    """The search that the checkpoints were last found by."""
    ranked: str | None = None
    """A hash of the runs that the best was picked from."""

    @property
    def run_names(self) -> list[str]:
        """Of each checkpoint's run, or else each model's latest."""
        return [each.run for each in self.checkpoints or () if each.run] or [each.name for each in self.runs]

    @property
    def ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)


class EvalSuite(Resource):
    """A standing evaluation, which makes an EvalRun for each change and each tick of its schedule."""

    api_version: Literal["evalplane.dev/v1alpha1"] = "evalplane.dev/v1alpha1"
    kind: Literal["EvalSuite"] = "EvalSuite"
    metadata: ObjectMeta
    spec: EvalSuiteSpec
    status: EvalSuiteStatus = Field(default_factory=EvalSuiteStatus)

    rules = (
        ValidationRule(
            f"metadata.name: use at most {MAX_NAME} characters", "", lambda s: len(s.metadata.name) <= MAX_NAME
        ),
    )


def run_labels(suite: str | None, model: str) -> dict[str, str]:
    """The labels of a suite's run. Without the suite's name, the run can never be its baseline."""
    return {label: value for label, value in ((SUITE_LABEL, suite), (SUITE_MODEL_LABEL, model)) if value}

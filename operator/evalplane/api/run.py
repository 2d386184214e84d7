"""The EvalRun resource."""

from typing import Any, Literal

from pydantic import Field, model_validator

from evalplane.api.base import Duration, Name, ObjectMeta, Resource, Spec, ValidationRule
from evalplane.api.benchmark import BenchmarkSettings
from evalplane.api.destination import MAX_DESTINATIONS, Destination
from evalplane.api.gate import Baseline, Gate
from evalplane.api.generation import Generation
from evalplane.api.judge import Budget, JudgeSpec
from evalplane.api.model import ModelSpec
from evalplane.api.pod import Pods
from evalplane.api.production import DriftSpec, FeedbackSpec
from evalplane.api.status import EvalRunStatus
from evalplane.api.tasks import TASK_PATTERN, BenchmarkName, is_task


class BenchmarkRef(BenchmarkSettings):
    """A benchmark to run, with any of its defaults overridden."""

    name: BenchmarkName
    """A Benchmark in the run's namespace or, failing that, in the operator's. With task, any name."""
    task: str | None = Field(None, max_length=253, pattern=TASK_PATTERN)
    """A harness's own task to run under this name, with no Benchmark, such as lm-eval:hellaswag."""

    @model_validator(mode="before")
    @classmethod
    def _task_from_name(cls, fields: Any) -> Any:
        return {"task": fields["name"]} | fields if isinstance(fields, dict) and is_task(fields.get("name")) else fields


class EvalRunSpec(Spec):
    """What to evaluate. Only suspend can change once the run exists."""

    model: ModelSpec
    """The model."""
    benchmarks: list[BenchmarkRef] = Field(
        min_length=1, max_length=32, json_schema_extra={"x-kubernetes-list-map-keys": ["name"]}
    )
    """The benchmarks. They share the model's servers."""
    generation: Generation | None = None
    """Sampling and prompting for every benchmark. An entry in benchmarks can override it."""
    judge: JudgeSpec | None = None
    """The judge. By default the operator's. With none, judged metrics are skipped."""
    budget: Budget | None = None
    """The most that the run may spend on its judge."""
    baseline: Baseline | None = None
    """The run to compare with. Each metric then has a delta."""
    gate: Gate | None = None
    """Rules that decide whether the model may ship."""
    max_error_rate: float = Field(0, ge=0, lt=1)
    """The share of a benchmark's samples that may end in an error before the run fails."""
    cache: bool = True
    """Whether answers are shared with other runs of the same model. A run always resumes from its own."""
    export: bool = True
    """Whether the scores go to Prometheus."""
    allow_unsandboxed: bool = False
    """Where the sandbox cannot be set up, run generated code without it instead of failing. The result says so."""
    suspend: bool = False
    """Stops the run's Jobs. Unset it to go on from the stored answers."""
    deadline: Duration | None = None
    """How long the run may take, such as 2h30m, from when it starts or is last resumed."""
    wait_timeout: Duration = "1h"
    """How long to wait for a Benchmark, Secret, volume, image or free GPU. Time in a queue does not count."""
    queue: Name | None = None
    """The Kueue LocalQueue for the GPU Job."""
    pods: Pods | None = None
    """Placement, resources and environment of the run's pods."""
    sample: int | None = Field(None, ge=1, le=2**31 - 1)
    """Problems to take at random from each benchmark, unless its entry in benchmarks has a limit or a sample."""
    allow_unanswered: bool | None = None
    """Go on when the first answers all reach the token limit while reasoning, instead of failing with NoAnswers."""
    destinations: list[Destination] | None = Field(None, max_length=MAX_DESTINATIONS)
    """Where the results are sent once the run has ended. A failed export does not change the verdict."""
    drift: DriftSpec | None = None
    """For a run on production's conversations, the evaluation set that should look like them."""
    feedback: FeedbackSpec | None = None
    """The column with users' feedback. Each result then says how well its metrics agree with it."""
    stored_only: bool | None = None
    """With model.run, never ask the model or start its servers. A sample with no stored answer is an error."""

    rules = (
        ValidationRule(
            "scores from elsewhere take no drift or feedback: use the verbs of those names",
            "!has(self.model) || !has(self.model.external) || !(has(self.drift) || has(self.feedback))",
            lambda s: not (s.model and s.model.external and (s.drift or s.feedback)),
        ),
        ValidationRule(
            "name each benchmark once",
            "",  # The list's key makes the API server check this.
            lambda s: len({ref.name for ref in s.benchmarks}) == len(s.benchmarks),
        ),
        ValidationRule(
            "destinations of one type need names of their own",
            "!has(self.destinations) || self.destinations.all(a, self.destinations.exists_one(b, "
            "(has(a.name) ? a.name : a.type) == (has(b.name) ? b.name : b.type)))",
            lambda s: len({each.label for each in s.destinations or ()}) == len(s.destinations or ()),
        ),
    )


class EvalRun(Resource):
    """One evaluation of one model on one or more benchmarks."""

    api_version: Literal["evalplane.dev/v1alpha1"] = "evalplane.dev/v1alpha1"
    kind: Literal["EvalRun"] = "EvalRun"
    metadata: ObjectMeta
    spec: EvalRunSpec
    status: EvalRunStatus = Field(default_factory=EvalRunStatus)

    def original(self) -> "EvalRun":
        """The run as the store and other runs know it: if it was restored, with its first UID and time of creation."""
        if (origin := self.status.restored_from) is None or not self.status.finished:
            return self
        metadata = self.metadata.model_copy(update={"uid": origin.uid, "creation_timestamp": origin.created_at})
        status = self.status.model_copy(update={"restored_from": None})
        return self.model_copy(update={"metadata": metadata, "status": status})

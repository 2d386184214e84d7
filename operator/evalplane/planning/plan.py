"""An EvalRun and its Benchmarks, frozen into the plan that both executors run."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import SerializerFunctionWrapHandler, field_serializer

from evalplane import __version__
from evalplane.api.base import Record, Spec, digest
from evalplane.api.benchmark import BenchmarkSettings, BenchmarkSpec
from evalplane.api.data import DataSource, FileSource
from evalplane.api.directions import stated_direction
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.gate import Baseline, Gate, Objective
from evalplane.api.generation import Generation
from evalplane.api.judge import JudgeSpec
from evalplane.api.judged import INSPECT, RUNNERS, is_calibration, is_judged, may_call_judge, with_judged_metrics
from evalplane.api.model import EndpointSpec, ModelSpec, ServerSpec
from evalplane.api.pod import Pods, PodSettings
from evalplane.api.providers import ModelOptions, RequestOptions
from evalplane.api.race import RACE_LABEL
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import BenchmarkRef, EvalRun, EvalRunSpec
from evalplane.api.scorers import ScorerSettings
from evalplane.api.service import SESSION, ServiceSpec
from evalplane.api.slo import EvalSLO
from evalplane.api.status import ModelIdentity, ResolvedBenchmark, RunRef
from evalplane.api.tasks import task_spec
from evalplane.planning.baseline import is_blocked
from evalplane.planning.evaluation_set import EvaluationSet
from evalplane.planning.gates import check_gate, setting_warnings
from evalplane.planning.race_entry import race_objective
from evalplane.planning.rubrics import Rubrics, find_rubrics
from evalplane.scoring.usage import measures_latency

EXTERNAL = "external"
"""The runner of a benchmark that is only ever scored elsewhere."""

# Runners of 0.2.0 live on in users' images, and refuse a plan with a spec field that they do not know.
# So each later field that a plan can hold defaults to None, and has a line in one of these two tables.
RUNNER_FIELDS: dict[tuple[type[Spec], str], str] = {
    (BenchmarkSettings, "sample"): "sample",
    (EvalRunSpec, "sample"): "sample",
    (BenchmarkSettings, "pass_at"): "passAt",
    (BenchmarkSettings, "agent"): "agent",
    (JudgeSpec, "images"): "images",
    (EvalRunSpec, "allow_unanswered"): "allowUnanswered",
    (EvalRunSpec, "drift"): "drift",
    (EvalRunSpec, "feedback"): "feedback",
    (EvalRunSpec, "stored_only"): "storedOnly",
    (Gate, "early_pass"): "earlyPass",
    (DataSource, "encoding"): "encoding",
    (DataSource, "sheet"): "sheet",
    (Generation, "prompt_template"): "promptTemplate",
    **{(ScorerSettings, field): "scorers" for field in ScorerSettings.model_fields},
    (Generation, "reasoning_markers"): "reasoningMarkers",
    (EndpointSpec, "provider"): "provider",
    (EndpointSpec, "batch"): "batch",
    (RequestOptions, "headers"): "headers",
    (RequestOptions, "query"): "query",
    (RequestOptions, "extra_body"): "extraBody",
    (ModelOptions, "reasoning_effort"): "reasoningEffort",
    (ServiceSpec, "stream"): "stream",
    (ModelSpec, "pool"): "pool",
    (ModelSpec, "python"): "python",
    (BenchmarkSpec, "confidential"): "confidential",
    (BenchmarkSpec, "recorded"): "recordedColumns",
}
"""Fields that a runner must obey, each with the name of the feature that a plan which sets it requires."""
EXECUTOR_FIELDS: set[tuple[type[Spec], str]] = {
    (EvalRunSpec, "destinations"),
    (ServerSpec, "engine"),
    (Baseline, "model"),
    (BenchmarkRef, "task"),
    *((PodSettings, field) for field in ("labels", "annotations", "affinity")),
}
"""Fields that a runner can do without. One of 0.2.0 is not sent them."""
BLOCKED_BASELINE = "blockedBaseline"
"""The feature that `Plan.baseline_blocked` requires."""
SERVICE_CONTEXT = "serviceContext"
"""The feature that a service requires if it is sent a session id or a row's columns."""
RACE = "race"
"""The feature that `Plan.race` requires."""


def features() -> set[str]:
    """What this version can do, of all that a plan may require."""
    return {*RUNNER_FIELDS.values(), BLOCKED_BASELINE, SERVICE_CONTEXT, RACE}


class RunKey(NamedTuple):
    """A run is its UID, never its name: a run made again under an old name is another run."""

    namespace: str
    uid: str

    @classmethod
    def of(cls, run: EvalRun) -> "RunKey":
        return cls(run.metadata.namespace or "default", run.metadata.uid or "")


class CatalogEntry(NamedTuple):
    """A benchmark in a catalogue, and where it came from."""

    spec: BenchmarkSpec
    origin: str


class ReferencedRun(NamedTuple):
    """What a run takes from the one that its `model.run` names."""

    plan: "Plan"
    identity: ModelIdentity


class PlannedBenchmark(Record):
    name: str
    origin: str
    spec: BenchmarkSpec
    """With the run's overrides applied."""
    rubrics: dict[str, RubricSpec] | None = None
    """Those that it names."""

    @field_serializer("spec", mode="wrap")
    def _without_unstated_directions(self, spec: BenchmarkSpec, write: SerializerFunctionWrapHandler) -> Any:
        """A runner would take the field's default for the author's word, and put it before the harness's."""
        written = write(spec)
        for metric, fields in zip(spec.metrics, written.get("metrics", ()), strict=False):
            if stated_direction(metric) is None:
                fields.pop("direction", None)
        return written

    @property
    def resolved(self) -> ResolvedBenchmark:
        parts = self.spec.without_governance().document()
        parts |= self.model_dump(mode="json", include={"rubrics"}, exclude_none=True)
        return ResolvedBenchmark(name=self.name, origin=self.origin, digest=digest(parts, 12))


class Plan(Record):
    namespace: str
    uid: str
    name: str
    created_at: datetime | None = None
    evalplane: str
    spec: EvalRunSpec
    """The run's spec, with what `model.run` takes from that run, and the default judge, filled in."""
    benchmarks: list[PlannedBenchmark]
    engine: str | None = None
    """What serves `model.source`: an image, or a laptop's server and its version."""
    identity: ModelIdentity | None = None
    """Set when the model is an earlier run's, whose identity is already settled."""
    baseline: RunRef | None = None
    slos: list[EvalSLO] | None = None
    """On a laptop, those that the gate requires."""
    requires: list[str] | None = None
    """The features without which a runner would measure something else. See RUNNER_FIELDS."""
    baseline_blocked: bool | None = None
    """Set when a maxRegression rule would rest on a run that its own gate turned down."""
    warnings: list[str] | None = None
    """What planning found to warn of."""
    race: Objective | None = None
    """What the run is raced on, if it is in a race."""
    evaluation_set: EvaluationSet | None = None
    """The run that `spec.drift` names."""

    @property
    def key(self) -> RunKey:
        return RunKey(self.namespace, self.uid)

    @property
    def baseline_key(self) -> RunKey | None:
        return RunKey(self.namespace, self.baseline.uid) if self.baseline else None

    @property
    def model(self) -> ModelSpec:
        return self.spec.model

    @property
    def served_name(self) -> str:
        """The name to put in requests. On a warm server, an adapter has one that no other weights ever get."""
        if self.model.pool and self.model.adapter:
            return f"adapter-{self.uid}"
        return self.model.endpoint.model if self.model.endpoint else "model"

    @property
    def credentials_ref(self) -> str | None:
        """The endpoint's key, or what opens the weights. A run that never asks the model needs neither."""
        return None if self.spec.stored_only else (self.model.endpoint or self.model).credentials_ref

    @property
    def model_file(self) -> FileSource | None:
        """The one that a runner must be given, if it takes answers from it."""
        return self.model.recorded if self.spec.stored_only else self.model.file

    @property
    def own_scope(self) -> str:
        """The answer scope of a model that has no identity beyond this run."""
        return f"run-{self.uid}"

    @property
    def verdict_scopes(self) -> dict[str, str]:
        """Names the stored verdicts of each benchmark that has a judge. A calibration shares none."""
        judge = self.spec.judge
        return {
            each.name: f"judge-{digest(judge.identity)}"
            if judge.cache and not is_calibration(each.spec)
            else f"judge-run-{self.uid}"
            for each in self.benchmarks
            if judge and is_judged(each.spec)
        }

    @property
    def generations(self) -> dict[str, Generation | None]:
        """How the model is asked on each benchmark. Recorded answers and outside scores were not asked for here."""
        given = self.model.recorded or self.model.external
        return {} if given else {each.name: each.spec.generation for each in self.benchmarks}

    def benchmark(self, name: str) -> PlannedBenchmark:
        return next(benchmark for benchmark in self.benchmarks if benchmark.name == name)

    def for_runner(self) -> "Plan":
        """A copy without the EXECUTOR_FIELDS."""
        plan: Plan = _without_executor_fields(self)
        return plan


def _without_executor_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_executor_fields(each) for each in value]
    if isinstance(value, dict):
        return {key: _without_executor_fields(each) for key, each in value.items()}
    if not isinstance(value, Record):
        return value
    dropped = {name: None for kind, name in EXECUTOR_FIELDS if isinstance(value, kind)}
    kept = {name: _without_executor_fields(getattr(value, name)) for name in value.model_fields_set}
    return value.model_copy(update=kept | dropped)


def _features_used(value: object) -> Iterator[str]:
    for (kind, name), feature in RUNNER_FIELDS.items():
        if isinstance(value, kind) and getattr(value, name) is not None:
            yield feature
    if isinstance(value, ServiceSpec) and (value.columns or SESSION in value.placeholders):
        yield SERVICE_CONTEXT
    value = dict(value) if isinstance(value, Record) else value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _features_used(child)


def resolve_model(model: ModelSpec, earlier: ReferencedRun | None) -> ModelSpec:
    """The model itself, also when the spec only names an earlier run."""
    if model.run is None:
        return model
    if earlier is None:
        raise InputError(
            f"spec.model.run: there is no run named {model.run!r} that got as far as identifying its model.",
            Reason.RUN_NOT_FOUND,
        )
    if model.revision:
        raise InputError(f"spec.model.revision: the run {model.run!r} already says which weights. Leave it out.")
    own = {"name", "gpus", "replicas", "prices", "max_concurrency", "request_timeout", "series", "step"}
    own &= model.model_fields_set
    return earlier.plan.model.model_copy(update={field: getattr(model, field) for field in own})


def make_plan(
    run: EvalRun,
    catalogue: Mapping[str, CatalogEntry],
    *,
    engine: str | None = None,
    earlier: ReferencedRun | None = None,
    baseline: EvalRun | None = None,
    rubrics: Rubrics | None = None,
    judge: JudgeSpec | None = None,
    baseline_plan: Plan | None = None,
) -> Plan:
    """The plan of a run. `engine` is what would serve `resolve_model(...)`, and `judge` is the default one."""
    gate = run.spec.gate
    spec = run.spec.model_copy(
        update={"model": resolve_model(run.spec.model, earlier), "suspend": False, "cache": _uses_cache(run.spec)}
    )
    if earlier:
        spec = _asked_as(earlier.plan.spec, spec)
    benchmarks = []
    for index, ref in enumerate(spec.benchmarks):
        found = CatalogEntry(task_spec(ref.task), ref.task) if ref.task else catalogue.get(ref.name)
        if found is None and not spec.model.external:
            near = [name for name in catalogue if name.startswith(f"{ref.name}-")] or catalogue
            raise InputError(
                f"spec.benchmarks[{index}].name: there is no benchmark {ref.name!r}.{suggest(ref.name, near, 16)}",
                Reason.BENCHMARK_NOT_FOUND,
            )
        found = found or CatalogEntry(BenchmarkSpec(runner=EXTERNAL, suites=[ref.name]), EXTERNAL)
        if found.spec.runner == EXTERNAL and not spec.model.external:
            raise InputError(
                f"spec.benchmarks[{index}].name: {ref.name} is scored elsewhere. Use `evalplane external create`."
            )
        try:
            benchmarks.append(_planned(found, spec, ref, rubrics or {}))
        except InputError as error:
            raise InputError(f"spec.benchmarks[{index}]: {ref.name}: {error.message}", error.reason) from None
    if any(is_judged(each.spec) for each in benchmarks):
        # A judge that is not called would still need its key, which may well be the model's.
        inherits = not spec.stored_only or any(may_call_judge(each.spec) for each in benchmarks)
        spec = _judged_by(spec.judge or (earlier.plan.spec.judge if earlier and inherits else None) or judge, spec)
    if gate:
        check_gate(gate, {each.name: each.spec.metrics for each in benchmarks}, "spec.gate.")
    key = RunKey.of(run)
    identity = earlier.identity if earlier else None
    if identity and not spec.cache:
        identity = identity.model_copy(update={"scope": f"run-{key.uid}"})
    if earlier and spec.model.source:
        spec = _served_as(earlier.plan, spec)
    compares = gate and any(rule.max_regression is not None for rule in gate.required)
    blocked = bool(compares and baseline and spec.baseline and spec.baseline.run and is_blocked(baseline))
    plan = Plan(
        namespace=key.namespace,
        uid=key.uid,
        name=run.metadata.name,
        created_at=run.metadata.creation_timestamp,
        evalplane=__version__,
        spec=spec,
        benchmarks=benchmarks,
        engine=earlier.plan.engine if earlier else engine,
        identity=identity,
        baseline=RunRef(name=baseline.metadata.name, uid=RunKey.of(baseline).uid) if baseline else None,
        requires=sorted({*_features_used([spec, benchmarks]), *[BLOCKED_BASELINE] * blocked}) or None,
        baseline_blocked=blocked or None,
    )
    if RACE_LABEL in (run.metadata.labels or {}):
        plan.race = race_objective(spec, {each.name: each.spec.metrics for each in benchmarks})
        plan.requires = sorted([*(plan.requires or ()), RACE])
    warnings = list(setting_warnings(gate, plan.generations, baseline_plan.generations)) if baseline_plan else []
    if run.spec.judge and not any(may_call_judge(each.spec) or each.spec.runner == INSPECT for each in benchmarks):
        warnings.append(
            f"The judge {run.spec.judge.model} is not asked, since no benchmark of this run has a judged metric. "
            "Add one with --rubric or extraMetrics, or leave the judge out."
        )
    plan.warnings = warnings or None
    return plan


def _uses_cache(spec: EvalRunSpec) -> bool:
    """A stored answer has no latency, and would hide an outage."""
    cache = spec.cache and not measures_latency(spec.gate)
    if spec.stored_only and not (spec.model.run and cache):
        raise InputError("spec.storedOnly: it needs model.run, and cannot go with cache: false or a gate on latency.")
    return cache


def _planned(found: CatalogEntry, run: EvalRunSpec, ref: BenchmarkRef, rubrics: Rubrics) -> PlannedBenchmark:
    spec = with_judged_metrics(_override(found.spec, run, ref))
    if spec.limit and spec.sample:
        raise InputError("it has both limit, for the first problems, and sample, for random ones. Leave one out.")
    if spec.generation and spec.generation.prompt_template and (spec.runner not in RUNNERS or is_calibration(spec)):
        raise InputError(f"promptTemplate: the {spec.runner} runner writes these prompts itself. Leave out --prompt.")
    if spec.agent and spec.runner not in RUNNERS:
        raise InputError(
            f"agent: the {spec.runner} runner has its own tools and limits. Leave out --max-steps and agent."
        )
    if run.model.judge and not is_calibration(spec):
        raise InputError("it needs a model to answer, and model.judge is for calibrations alone.")
    named = {} if run.model.external else find_rubrics(spec, rubrics)
    return PlannedBenchmark(name=ref.name, origin=found.origin, spec=spec, rubrics=named or None)


def _judged_by(judge: JudgeSpec | None, spec: EvalRunSpec) -> EvalRunSpec:
    if judge and spec.budget and spec.budget.cost is not None and judge.prices is None:
        raise InputError("spec.budget.cost: give the judge its prices, or limit calls or tokens instead.")
    model = spec.model
    if judge and model.judge and not model.name:
        model = model.model_copy(update={"name": judge.model})
    return spec.model_copy(update={"judge": judge, "model": model})


def _asked_as(earlier: EvalRunSpec, spec: EvalRunSpec) -> EvalRunSpec:
    """With each generation setting of an earlier run that this one does not give. Its answers depend on them."""
    own = {name: None for name, value in spec.generation or () if value is not None}
    before = {ref.name: ref.generation.model_copy(update=own) for ref in earlier.benchmarks if ref.generation}
    benchmarks = [
        ref.model_copy(update={"generation": before[ref.name].overridden_by(ref.generation)})
        if ref.name in before
        else ref
        for ref in spec.benchmarks
    ]
    generation = earlier.generation.overridden_by(spec.generation) if earlier.generation else spec.generation
    return spec.model_copy(update={"generation": generation, "benchmarks": benchmarks})


def _served_as(earlier: Plan, spec: EvalRunSpec) -> EvalRunSpec:
    """The server's environment is part of the identity that a run takes over, so it cannot change."""
    pods, before = spec.pods or Pods(), (earlier.spec.pods or Pods()).server or PodSettings()
    own = pods.server or before
    if own.env is not None and own.env != (before.env or []):
        raise InputError(f"spec.pods.server.env: it differs from that of the run {earlier.name!r}. Leave it out.")
    server = own.model_copy(update={"env": before.env})
    return spec.model_copy(update={"pods": pods.model_copy(update={"server": server})})


def _override(benchmark: BenchmarkSpec, run: EvalRunSpec, ref: BenchmarkRef) -> BenchmarkSpec:
    generation = (benchmark.generation or Generation()).overridden_by(run.generation).overridden_by(ref.generation)
    chat_only = run.model.endpoint is not None and run.model.endpoint.chat_only
    if generation.chat is None and (chat_only or generation.chat_template_kwargs):
        generation = generation.model_copy(update={"chat": True})
    return (
        benchmark.with_settings(BenchmarkSettings(sample=run.sample))
        .with_settings(ref)
        .model_copy(update={"generation": generation})
    )

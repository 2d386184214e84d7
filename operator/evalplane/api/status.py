"""What evalplane reports about a run."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from evalplane.api.base import Record
from evalplane.api.benchmark import Direction
from evalplane.api.cards import MetricCard
from evalplane.api.destination import DestinationStatus
from evalplane.api.errors import Fault
from evalplane.api.judge import JudgeUsage, SkippedMetric
from evalplane.api.production import Drift, Feedback, HardCases
from evalplane.api.redaction import redact
from evalplane.api.served import Served
from evalplane.api.verdict import Delta, Distribution, GateStatus, Verdict

MAX_MESSAGE = 4000
RATES = ("truncated_rate", "unparsed_rate", "error_rate")
"""Shares of the samples that a gate can name, like metrics."""


class Phase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Condition(Record):
    type: str
    """Ready, Reconciling or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, as one word."""
    message: str = ""
    """The cause, for people."""
    last_transition_time: datetime
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation that the condition describes."""


class Progress(Record):
    done: int = 0
    """Samples answered so far."""
    total: int = 0
    """Samples in the benchmarks that have loaded so far."""
    summary: str = ""
    """Both, as text."""


class Failure(Record):
    reason: str
    """The cause, as one word."""
    message: str
    """What went wrong, and how to fix it."""
    bad_input: bool = False
    """Whether the manifest or its data is at fault, so that running it again would not help."""
    waiting_for: str | None = None
    """If the run was waiting when its deadline passed, the reason of that wait, such as Queued."""

    @classmethod
    def of(cls, fault: Fault) -> Self:
        """The fault as it may be shown and stored: no credentials, and its middle cut if it is long."""
        message, half = redact(fault.message), MAX_MESSAGE // 2
        if len(message) > MAX_MESSAGE:
            message = f"{message[:half]} … {message[-half:]}"
        return cls(reason=fault.reason.value, message=message, bad_input=fault.exit_status == 2)

    @property
    def exit_status(self) -> int:
        return 2 if self.bad_input else 3


class MetricResult(Record):
    key: str
    """The runner's own name for the metric."""
    name: str
    """The name for gates and Prometheus."""
    label: str | None = None
    """The name that people see."""
    primary: bool = False
    """Whether this is the benchmark's headline metric."""
    direction: Direction = "higher"
    """Which way is better."""
    ratio: bool = False
    """Whether the value is a share from 0 to 1."""
    aggregate: str | None = None
    """With repeats, how they were combined: avg@k, pass@k or pass^k."""
    value: float
    """The score."""
    low: float | None = None
    """The lower end of the 95% interval."""
    high: float | None = None
    """The upper end of the 95% interval."""
    distribution: Distribution | None = None
    """How the samples' values are spread, unless all are 0 or 1."""
    delta: Delta | None = None
    """The difference from the baseline."""
    card: MetricCard | None = None
    """The metric's card, as it was when the run began."""


class Unscorable(Record):
    id: str
    """The problem, as suite/key."""
    reason: str
    """Why no answer to it can be scored."""


class BenchmarkResult(Record):
    benchmark: str
    """The benchmark's name."""
    version: str
    """A hash of all that defines the measurement. Scores are comparable only within one version."""
    samples: int
    """Samples that were scored. Each repeat counts as one."""
    errors: int = 0
    """Samples that ended in an error, and are in no score."""
    truncated: int = 0
    """Answers cut off by the token limit."""
    cached: int = 0
    """Answers that were already stored when the runner started."""
    limit: int | None = None
    """Set when only this many problems were taken from each suite."""
    repeats: int | None = None
    """Answers for each problem, when above 1."""
    unsandboxed: bool | None = None
    """Set when the sandbox could not be set up, and the run allowed code to run without it."""
    external: bool | None = None
    """Set when the scores were made elsewhere. Then samples is 0 if the file did not say."""
    reproducibility_class: Literal["judge-based"] | None = None
    """Set when a judge had a part in the scores."""
    calibration: bool | None = None
    """Set when the scores measure the judge against labels, and not the model."""
    judge: JudgeUsage | None = None
    """The judge, and what it was paid, apart from the model."""
    skipped: list[SkippedMetric] | None = None
    """Metrics that have no score, such as judged ones in a run with no judge."""
    harness: str
    """The harness and its version."""
    seeds: dict[str, int] = {}
    """The seeds that were used."""
    metrics: list[MetricResult]
    """The scores."""
    unscorable: list[Unscorable] | None = None
    """Problems that cannot be checked here. The model is not asked them, and they are not among the samples."""
    unscorable_omitted: int | None = None
    """Unscorable problems left out to keep status small. The store has them all."""
    usage: list[MetricResult] | None = None
    """Latency in milliseconds, tokens and cost, as metrics that a gate can name."""
    partial: bool | None = None
    """Set when the run was stopped early. Such scores are never a baseline, or exported."""
    warnings: list[str] | None = None
    """What to keep in mind when reading the scores."""
    metrics_omitted: int | None = None
    """Metrics left out to keep status small. The store has them all."""
    cards_omitted: int | None = None
    """Cards that were shortened or left out to keep status small. The store has them whole."""
    empty: int | None = None
    """Answers that ended by themselves with no text, or none but reasoning. Absent where they were not counted."""
    unanswered: int | None = None
    """Samples with no text to score: the empty answers, and those cut off before their reasoning ended."""
    unparsed: int | None = None
    """Answers with text, from which the harness could extract nothing for the primary metric."""
    sample: int | None = None
    """Set when a random subset of this many problems was taken from the whole benchmark."""
    available: int | None = None
    """With limit or sample, the problems in the whole benchmark. Each turn of a conversation counts as one."""
    doubtful: bool | None = None
    """Set when truncated, empty or unparsed answers decide the primary metric. The first warning says which."""
    method_version: str | None = None
    """A hash of what version covers, but for the rows. Runs that share it are paired on the rows that they share."""
    passed_early: bool | None = None
    """Set when the result is partial because the gate's rules on this benchmark were surely met."""
    spared: int | None = None
    """When the gate stopped the benchmark early, the samples that the model never answered."""
    drift: Drift | None = None
    """With spec.drift, whether the evaluation set looks like these samples."""
    feedback: Feedback | None = None
    """With spec.feedback, how well the metrics agree with users."""
    hard_cases: HardCases | None = None
    """With either, the conversations that missed or were disliked."""

    @property
    def subset(self) -> str | None:
        """Such as "limit 20" or "sample 200", unless every problem was taken."""
        return f"limit {self.limit}" if self.limit else f"sample {self.sample}" if self.sample else None

    @property
    def primary(self) -> MetricResult:
        return next(metric for metric in self.metrics if metric.primary)

    @property
    def headline(self) -> MetricResult | None:
        """The primary metric, unless it was skipped."""
        return next((metric for metric in self.metrics if metric.primary), None)

    def why_skipped(self, name: str | None) -> str | None:
        """Why a metric has no score, if it was skipped. It is named as for `metric`."""
        named = (each for each in self.skipped or () if name in (each.name, each.key) or not (name or self.headline))
        return next((each.reason for each in named), None)

    def metric(self, name: str | None) -> MetricResult | None:
        """By name or key. With neither, the primary one."""
        known = (*self.metrics, *(self.usage or ()))
        return self.headline if name is None else next((m for m in known if name in (m.name, m.key)), self.rate(name))

    def is_rate(self, metric: MetricResult) -> bool:
        """One of the RATES, and not a metric of the benchmark's own with such a name."""
        return metric.key in RATES and all(metric.key != each.key for each in self.metrics)

    def rate(self, name: str) -> MetricResult | None:
        """One of the RATES, if it was counted. A file of outside scores does not tell how its answers ended."""
        of_answers = {} if self.external else {"truncated_rate": self.truncated, "unparsed_rate": self.unparsed}
        count, total = of_answers.get(name), self.samples
        if name == "error_rate":
            count, total = self.errors, self.samples + self.errors
        if count is None or not self.samples:
            return None
        return MetricResult(key=name, name=name, direction="lower", ratio=True, value=count / total)


class ModelIdentity(Record):
    scope: str = Field(pattern=r"^[-a-z0-9]{1,64}$")
    """Names the stored answers that the run reads and adds to. Runs with one scope share answers."""
    weights: str | None = None
    """A hub commit, a folder's fingerprint or the stated revision. Without it the answers serve this run alone."""
    adapter: str | None = None
    """The same, for the adapter."""
    engine: str | None = None
    """The server's image, or its name and version on a laptop."""


class ResolvedBenchmark(Record):
    name: str
    """The benchmark's name."""
    origin: str
    """Where it was found."""
    digest: str
    """A hash of its spec with the run's overrides. The store has the spec itself."""


class RunRef(Record):
    name: str
    """The run's name."""
    uid: str
    """The run's UID."""


class RunOrigin(Record):
    uid: str
    """The UID that the run had, under which the store has it."""
    created_at: datetime
    """When the run was first created."""


class Provenance(Record):
    evalplane: str | None = None
    """The version that planned the run."""
    model: ModelIdentity | None = None
    """Which model answered."""
    baseline: RunRef | None = None
    """The run that the deltas are from."""
    benchmarks: list[ResolvedBenchmark] = []
    """The benchmarks as they were when the run began."""
    images: dict[str, str] = {}
    """The ID of each image that ran, by its name."""
    served: Served | None = None
    """What the model's replies said of themselves, in the benchmarks that have finished."""
    judge_served: Served | None = None
    """The same, for the judge."""


class EvalRunStatus(Record):
    observed_generation: int = -1
    """The generation that this status describes."""
    phase: Phase | None = None
    """Where the run is."""
    verdict: Verdict | None = None
    """The gate's verdict. Absent without required rules."""
    conditions: list[Condition] = Field([], json_schema_extra={"x-kubernetes-list-map-keys": ["type"]})
    """Ready, Reconciling and Stalled, as Flux and kubectl wait read them."""
    model: str | None = None
    """The model's name."""
    progress: Progress | None = None
    """How far the run has come."""
    score: str | None = None
    """The first benchmark's primary metric, as text."""
    results: list[BenchmarkResult] = []
    """The scores of each benchmark that has finished."""
    gate: GateStatus | None = None
    """How the verdict came about."""
    warnings: list[str] | None = None
    """What is known before the model is asked, such as a rule that cannot pass on so few samples."""
    failure: Failure | None = None
    """Why the run failed."""
    started_at: datetime | None = None
    """When the run first began to work."""
    progressed_at: datetime | None = None
    """On a cluster, when its phase, its reason or the count of samples done last changed."""
    finished_at: datetime | None = None
    """When it succeeded or failed."""
    gpu_seconds: int | None = None
    """GPUs times the seconds that the run held them."""
    gpu_counted_at: datetime | None = None
    """On a cluster, the time up to which gpuSeconds counts."""
    pool: str | None = None
    """On a cluster, the warm server that the run is using now."""
    provenance: Provenance | None = None
    """What made the scores."""
    destinations: list[DestinationStatus] | None = None
    """What came of the export to each destination."""
    restored_from: RunOrigin | None = None
    """On a finished run that was restored from a backup, the run that it stands for."""
    url: str | None = None
    """The run on the shared page, where a cluster has one."""

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def ready(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == "Ready"), None)

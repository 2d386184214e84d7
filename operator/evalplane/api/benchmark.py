"""The Benchmark resource."""

import re
import shlex
from typing import Annotated, ClassVar, Literal, Self, TypeVar, cast

from pydantic import Field, model_validator

from evalplane.api.agent import AgentSettings
from evalplane.api.base import LongStr, ObjectMeta, Resource, ShortStr, Spec, ValidationRule, digest
from evalplane.api.cards import ChangePolicy, MetricCard
from evalplane.api.data import DataSource, RecordedColumns
from evalplane.api.generation import Generation
from evalplane.api.scorers import ScorerSettings

METRIC_NAME_PATTERN = r"^[a-z][a-z0-9_]*$"
FILE_PATTERN = r"^[^/.][^/]*(/[^/.][^/]*)*$"
_HOLDS_GPQA = re.compile(r"(?<!super)(?<!super_)gpqa|^leaderboard$")
MAX_METRICS = 32
MAX_FILES = 128
MAX_FILE_BYTES = 900_000

Direction = Literal["higher", "lower", "neutral"]
Translatable = TypeVar("Translatable", bound="Metric | BenchmarkSpec")
FileText = Annotated[str, Field(max_length=MAX_FILE_BYTES)]


def metric_name(key: str) -> str:
    """A snake_case name for a runner's key: pass@1,none becomes pass_at_1."""
    name = re.sub(r"[^a-z0-9]+", "_", key.lower().replace(",none", "").replace("@", "_at_")).strip("_")
    if not key.isascii():  # Keys in another script would all get one name.
        name = f"{name or 'metric'}_{digest(key.casefold(), 6)}"
    return name if name[:1].isalpha() else f"metric_{name}"


class MetricText(Spec):
    label: ShortStr | None = None
    """The name that people see."""
    description: LongStr | None = None
    """What the metric measures."""


class Metric(ScorerSettings, MetricCard, MetricText):
    key: ShortStr
    """The runner's own name for the metric, to the letter."""
    name: str | None = Field(None, max_length=96, pattern=METRIC_NAME_PATTERN)
    """A snake_case name for gates and Prometheus. Derived from the key if absent."""
    direction: Direction = "higher"
    """Which way is better. Left out, it is lower for a known error rate, and else the harness's word comes first."""
    ratio: bool | None = None
    """Whether the value is a share from 0 to 1. By default, true when every sample's score is."""
    primary: bool = False
    """Marks the headline metric. At most one; the first if none."""
    i18n: dict[str, MetricText] | None = Field(None, alias="i18n", max_length=16)
    """Display text by language, such as zh."""

    rules = (
        *MetricCard.rules,
        *ScorerSettings.rules,
        ValidationRule(
            "a ratio's minimum and target are from 0 to 1, such as 0.8 for 80%",
            "!has(self.ratio) || !self.ratio || ((!has(self.minimum) || (0.0 <= self.minimum && self.minimum <= 1.0)) "
            "&& (!has(self.target) || (0.0 <= self.target && self.target <= 1.0)))",
            lambda s: not s.ratio or all(0 <= goal <= 1 for goal in s.goals),
        ),
    )

    @property
    def public_name(self) -> str:
        return self.name or metric_name(self.key)

    @property
    def card(self) -> MetricCard | None:
        fields = {name: value for name in MetricCard.model_fields if (value := getattr(self, name)) is not None}
        return MetricCard(**fields) if fields else None


class BenchmarkText(Spec):
    title: ShortStr | None = None
    """The name that people see."""
    summary: str | None = Field(None, max_length=4096)
    """What the benchmark measures, in a sentence or two."""


class BenchmarkSettings(Spec):
    """The defaults of a benchmark that a run may override."""

    num_fewshot: int | None = Field(None, ge=0, le=1000)
    """Solved examples placed before each problem."""
    batch_size: int | Literal["auto"] | None = None
    """Accepted for packs that set it, and without effect: the client finds its own concurrency."""
    limit: int | None = Field(None, ge=1, le=2**31 - 1)
    """Problems to take from each suite. A limited result is marked, and never stands in for a full one."""
    extra_args: list[LongStr] | None = Field(None, max_length=64)
    """The harness's own flags."""
    generation: Generation | None = None
    """Sampling and prompting."""
    rubric: ShortStr | None = None
    """For the judge and safety runners, the Rubric to grade by. acme/helpfulness names acme.helpfulness."""
    judge_samples: int | None = Field(None, ge=1, le=25)
    """Verdicts to draw for each judgment. The majority stands, and of tied verdicts the worst."""
    extra_metrics: list[ShortStr] | None = Field(None, max_length=8)
    """Judged metrics, such as answer_correctness, or names of Rubrics, to score besides the benchmark's own."""
    sample: int | None = Field(None, ge=1, le=2**31 - 1)
    """Problems to take at random from the whole benchmark, in place of limit. Every model gets the same ones."""
    pass_at: list[Annotated[int, Field(ge=1, le=1024)]] | None = Field(None, max_length=8)
    """Values of k for pass@k and pass^k, besides the number of repeats."""
    agent: AgentSettings | None = None
    """For the judge and safety runners, the functions that answer tool calls, and an episode's limits."""

    rules: ClassVar[tuple[ValidationRule, ...]] = (
        ValidationRule(
            "batchSize is a positive number, or auto",
            "!has(self.batchSize) || (type(self.batchSize) == int ? self.batchSize > 0 : self.batchSize == 'auto')",
            lambda s: not isinstance(s.batch_size, int) or s.batch_size > 0,
        ),
    )

    @property
    def arguments(self) -> list[str]:
        """The extra arguments as a shell would pass them, also where one entry holds a flag and its value."""
        return [
            word
            for entry in self.extra_args or []
            for word in (shlex.split(entry) if re.match(r"--?[\w-]+\s", entry) else [entry])
        ]

    @model_validator(mode="after")
    def _check_quoting(self) -> Self:
        _ = self.arguments
        return self


def _repeated(metrics: list[Metric]) -> list[int]:
    """The positions of the metrics that have an earlier one's key or name."""
    keys, names = [metric.key for metric in metrics], [metric.public_name for metric in metrics]
    return [index for index in range(len(metrics)) if keys[index] in keys[:index] or names[index] in names[:index]]


def _file_rule(field: str, attribute: str) -> ValidationRule:
    return ValidationRule(
        f"a name in {field} is a relative path with no part that starts with a dot",
        f"!has(self.{field}) || self.{field}.all(f, f != '' && !f.startsWith('/') && !f.startsWith('.') && "
        "!f.endsWith('/') && !f.contains('/.') && !f.contains('//'))",
        lambda s: all(re.match(FILE_PATTERN, name) for name in getattr(s, attribute) or {}),
    )


class BenchmarkSpec(BenchmarkSettings, BenchmarkText):
    """What to measure, and how."""

    category: ShortStr = "general"
    """The group that the benchmark is listed under."""
    keywords: list[ShortStr] | None = Field(None, max_length=32)
    """Words to find the benchmark by."""
    runner: str = Field(max_length=63, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")
    """The harness, such as lm-eval."""
    image: str | None = Field(None, max_length=512, pattern=r"^\S+$")
    """An image to use in place of the runner's, such as one with your own simulator. An administrator must allow it."""
    suites: list[ShortStr] = Field(min_length=1, max_length=256)
    """The harness's own names of tasks or groups."""
    data: DataSource | None = None
    """Data to use in place of the suite's own."""
    recorded: RecordedColumns | None = None
    """The columns of recorded answers, so that a run need not name them."""
    files: dict[str, FileText] | None = Field(None, max_length=MAX_FILES)
    """Task definitions and small data files, by relative path."""
    binary_files: dict[str, FileText] | None = Field(None, max_length=MAX_FILES)
    """Files that are not text, in base64."""
    confidential: bool | None = None
    """Keeps its questions and answers out of every export, report and summary. By default, true for GPQA's suites."""
    runs_code: bool = False
    """Declares that the benchmark runs code: its own, or the model's."""
    metrics: list[Metric] = Field([], max_length=MAX_METRICS, json_schema_extra={"x-kubernetes-list-map-keys": ["key"]})
    """The metrics to report. By default, all that the runner gives."""
    change_policy: ChangePolicy | None = None
    """How often `bench lint --against` lets a change break comparability: every 365, 90, 30 or 7 days."""
    decision_record: LongStr | None = None
    """A URL, or a path in the repository, that says why comparability was last broken."""
    i18n: dict[str, BenchmarkText] | None = Field(None, alias="i18n", max_length=16)
    """Display text by language, such as zh."""

    rules = (
        *BenchmarkSettings.rules,
        ValidationRule(
            "at most one metric is primary",
            "!has(self.metrics) || self.metrics.filter(m, has(m.primary) && m.primary).size() <= 1",
            lambda s: sum(metric.primary for metric in s.metrics) <= 1,
            lambda s: ("metrics", [index for index, metric in enumerate(s.metrics) if metric.primary][1], "primary"),
        ),
        ValidationRule(
            "each metric needs a key and a name of its own",
            "!has(self.metrics) || self.metrics.all(m, !has(m.name) || "
            "self.metrics.exists_one(n, has(n.name) && n.name == m.name))",
            lambda s: not _repeated(s.metrics),
            lambda s: ("metrics", _repeated(s.metrics)[0]),
        ),
        _file_rule("files", "files"),
        _file_rule("binaryFiles", "binary_files"),
    )

    @property
    def declares_code(self) -> bool:
        """By runsCode, or by lm-eval's own flag. A runner runs no code for a benchmark that does not."""
        return self.runs_code or "--confirm_run_unsafe_code" in self.arguments

    @property
    def is_confidential(self) -> bool:
        return any(map(_HOLDS_GPQA.search, self.suites)) if self.confidential is None else self.confidential

    @property
    def primary(self) -> Metric:
        """The headline of the declared metrics."""
        return next((metric for metric in self.metrics if metric.primary), self.metrics[0])

    def without_governance(self) -> Self:
        """Without the cards and the change policy, whose editing calls for no new run."""
        metrics = [metric.model_copy(update=dict.fromkeys(MetricCard.model_fields)) for metric in self.metrics]
        return self.model_copy(update={"metrics": metrics, "change_policy": None, "decision_record": None})

    def with_settings(self, other: BenchmarkSettings) -> Self:
        """With the defaults that a run overrides. A limit replaces a sample, and a sample a limit."""
        named = {
            field: value for field in BenchmarkSettings.model_fields if (value := getattr(other, field)) is not None
        }
        if self.agent and other.agent:
            named["agent"] = self.agent.overridden_by(other.agent)
        if other.limit or other.sample:
            named |= {"limit": other.limit, "sample": other.sample}
        return self.model_copy(update=named)

    def translated(self, language: str | None) -> Self:
        """With the display text of a language such as zh or zh-CN, where there is any."""
        return _translated(self, language).model_copy(
            update={"metrics": [_translated(metric, language) for metric in self.metrics]}
        )


def _translated(subject: Translatable, language: str | None) -> Translatable:
    texts = {tag.lower(): text for tag, text in (subject.i18n or {}).items()}
    tag = (language or "").lower().replace("_", "-")
    text = texts.get(tag) or texts.get(tag.partition("-")[0])
    words = text.model_dump(exclude_none=True, by_alias=False) if text else {}
    return cast(Translatable, subject.model_copy(update=words))


class Benchmark(Resource):
    """A measurement that runs can name: a harness, its suites and their settings."""

    api_version: Literal["evalplane.dev/v1alpha1"] = "evalplane.dev/v1alpha1"
    kind: Literal["Benchmark"] = "Benchmark"
    metadata: ObjectMeta
    spec: BenchmarkSpec

"""The matrix, as `evalplane matrix -o json` prints it and the page reads it."""

from datetime import datetime
from typing import Literal

from evalplane.api.base import Record
from evalplane.api.benchmark import Direction
from evalplane.api.cards import MetricCard
from evalplane.api.status import Phase
from evalplane.api.verdict import Delta, Verdict

Translations = dict[str, str]
"""Display text by language."""
Mark = Literal[
    "external",
    "limited",
    "sampled",
    "judge-based",
    "other-version",
    "errors",
    "truncated",
    "doubtful",
    "skipped",
    "partial",
]


class MetricInfo(Record):
    key: str
    name: str
    label: Translations
    description: Translations = {}
    direction: Direction = "higher"
    card: MetricCard | None = None


class MatrixColumn(Record):
    name: str
    category: str
    title: Translations
    summary: Translations = {}
    version: str
    """The current one. A score of another is marked."""
    metric: MetricInfo


class CellScore(Record):
    """One run's result on a column's metric."""

    run: str
    uid: str
    time: datetime | None = None
    version: str
    samples: int
    errors: int | None = None
    truncated: int | None = None
    limit: int | None = None
    sample: int | None = None
    marks: list[Mark] = []
    ratio: bool = False
    value: float | None = None
    """Absent when the run skipped the metric, or did not report it."""
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    """Why the metric was skipped."""
    delta: Delta | None = None
    """The paired difference that the run stored."""
    delta_from: str | None = None
    """The UID of the run that it is from."""
    baseline: str | None = None
    """The UID of the run's own baseline."""
    met: dict[str, bool] | None = None
    """Whether it reaches the card's minimum, and its target."""


class Change(Delta):
    test: Literal["paired", "unpaired", "none"]
    significant: Literal["better", "worse", "moved"] | None = None


class MetricChange(Change):
    metric: str
    label: Translations
    ratio: bool


class CellChange(Change):
    run: str
    """The baseline's."""
    others: list[MetricChange] | None = None
    """The result's other metrics that changed significantly, those that got worse first."""


class MatrixCell(CellScore):
    history: list[CellScore] = []
    """The model's other results on the benchmark, oldest first."""
    change: CellChange | None = None


class RowRun(Record):
    name: str
    uid: str
    phase: Phase
    verdict: Verdict | None = None
    current: bool = False
    """Whether it says how the model stands: it is the newest, has not ended, or has a cell."""

    @property
    def state(self) -> str | None:
        """Unless it simply succeeded."""
        words = [self.phase.value] * (self.phase != Phase.SUCCEEDED)
        return ", ".join(words + [f"Gate {self.verdict}"] * bool(self.verdict)) or None


class MatrixRow(Record):
    name: str
    series: str | None = None
    step: int | None = None
    cells: dict[str, MatrixCell] = {}
    runs: list[RowRun] = []
    """Oldest first."""


class JudgeCalibration(Record):
    """How well a judge matched labels, which says nothing of any model."""

    judge: str
    benchmark: str
    run: str
    time: datetime | None = None
    samples: int
    limit: int | None = None
    sample: int | None = None
    metrics: dict[str, float]


class StoppedResult(Record):
    """One that was stopped early. It is in no cell, but its samples may have decided a gate."""

    column: MatrixColumn
    score: CellScore


class Matrix(Record):
    baseline: str | None = None
    benchmarks: list[MatrixColumn] = []
    models: list[MatrixRow] = []
    judges: list[JudgeCalibration] = []
    unscored: list[MatrixRow] = []
    """Models that have runs, but no score."""
    stopped: list[StoppedResult] = []
    usual_baseline: str | None = None
    """The model that the newest comparison was against."""

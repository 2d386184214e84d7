"""A run in a line, and a score with its change."""

from datetime import datetime

from evalplane.api.base import Record
from evalplane.api.benchmark import Direction
from evalplane.api.run import EvalRun
from evalplane.api.status import MetricResult, Phase, Progress
from evalplane.api.verdict import Delta, Verdict
from evalplane.planning.plan import RunKey
from evalplane.planning.race_entry import was_dropped
from evalplane.planning.status import score_text
from evalplane.results.formatting import label_of
from evalplane.results.matrix.pairs import change_of
from evalplane.results.matrix.records import Change
from evalplane.results.reader import result_of


class RunSummary(Record):
    name: str
    namespace: str
    uid: str
    model: str
    benchmarks: list[str]
    phase: Phase
    verdict: Verdict | None
    dropped: bool
    """From a race."""
    reason: str | None
    """Why it is not ready, unless a verdict says it."""
    progress: Progress | None
    score: str | None
    created: datetime | None


class ScoreSummary(Record):
    name: str
    label: str
    direction: Direction
    ratio: bool
    value: float
    low: float | None
    high: float | None
    change: Change | None


def summary_of(run: EvalRun) -> RunSummary:
    key, status = RunKey.of(run), run.status
    ready, first = status.ready, result_of(run, run.spec.benchmarks[0].name)
    return RunSummary(
        name=run.metadata.name,
        namespace=key.namespace,
        uid=key.uid,
        model=status.model or run.spec.model.display_name,
        benchmarks=[ref.name for ref in run.spec.benchmarks],
        phase=status.phase or Phase.PENDING,
        verdict=status.verdict,
        dropped=was_dropped(status),
        reason=ready.reason if ready and ready.status != "True" and not status.verdict else None,
        progress=status.progress,
        score=score_text(first) if first else status.score,
        created=run.metadata.creation_timestamp,
    )


def score_of(metric: MetricResult, delta: Delta | None) -> ScoreSummary:
    return ScoreSummary(
        **metric.model_dump(include={"name", "direction", "ratio", "value", "low", "high"}),
        label=label_of(metric),
        change=change_of(delta, metric.direction) if delta else None,
    )

"""What runs used and what they were spared, by namespace and month. It all follows from their status."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from evalplane.api.base import Record, now
from evalplane.api.race import RACE_LABEL
from evalplane.api.run import EvalRun
from evalplane.planning.race_entry import was_dropped


class UsageCounts(Record):
    """Each is measured. None is an estimate."""

    runs: int = 0
    gpu_seconds: int = 0
    idle_gpu_seconds: int = 0
    """Of warm servers, while no run used them."""
    judge_calls: int = 0
    judge_prompt_tokens: int = 0
    judge_completion_tokens: int = 0
    unmetered_runs: int = 0
    """Runs that name a judge and have a benchmark with no result, whose calls are not counted."""
    cached_answers: int = 0
    cached_verdicts: int = 0
    skipped_by_early_stopping: int = 0
    """Samples that the model never answered."""
    skipped_by_racing: int = 0

    @classmethod
    def of(cls, run: EvalRun) -> Self:
        status, progress = run.status, run.status.progress
        results = [result for result in status.results if not result.external]
        judges = [result.judge for result in results if result.judge]
        # Each round of a race may have a new runner, to which the run's own earlier answers are cached ones.
        reusing = [] if RACE_LABEL in (run.metadata.labels or {}) else results
        lacks_result = bool(status.started_at) and len(status.results) < len(run.spec.benchmarks)
        return cls(
            runs=1,
            gpu_seconds=status.gpu_seconds or 0,
            judge_calls=sum(judge.calls for judge in judges),
            judge_prompt_tokens=sum(judge.prompt_tokens for judge in judges),
            judge_completion_tokens=sum(judge.completion_tokens for judge in judges),
            unmetered_runs=int(lacks_result and run.spec.judge is not None),
            cached_answers=0 if run.spec.model.recorded else sum(result.cached for result in reusing),
            cached_verdicts=sum(result.judge.cached for result in reusing if result.judge),
            skipped_by_early_stopping=sum(result.spared or 0 for result in results),
            skipped_by_racing=progress.total - progress.done if progress and was_dropped(status) else 0,
        )


class MonthlyUsage(UsageCounts):
    namespace: str
    month: str
    """Such as 2026-03, in UTC."""
    gpu_hours: float = 0
    """Those of runs and of idle warm servers together."""

    @classmethod
    def total(cls, namespace: str, month: str, parts: Iterable[UsageCounts]) -> Self:
        sums = dict.fromkeys(UsageCounts.model_fields, 0)
        for part in parts:
            sums = {name: value + getattr(part, name) for name, value in sums.items()}
        hours = round((sums["gpu_seconds"] + sums["idle_gpu_seconds"]) / 3600, 4)
        return cls(namespace=namespace, month=month, gpu_hours=hours, **sums)


def month_of(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m}"


def billing_month(run: EvalRun) -> str:
    """The one in which it ended or, until then, began."""
    return month_of(run.status.finished_at or run.status.started_at or run.metadata.creation_timestamp or now())

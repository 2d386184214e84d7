"""What is said of a sweep's checkpoints, the same in a terminal and on the page."""

from collections.abc import Iterable, Iterator, Mapping

from evalplane.api.checkpoints import BestCheckpoint, Checkpoint, CheckpointState
from evalplane.api.race import RaceStatus
from evalplane.api.run import EvalRun
from evalplane.api.status import MetricResult
from evalplane.api.suite import EvalSuite
from evalplane.results.reader import result_of


def role_of(checkpoint: Checkpoint, best: BestCheckpoint | None) -> str:
    return "" if best is None else "best" if checkpoint.name == best.model else "tie" * (checkpoint.name in best.ties)


def is_unfinished(suite: EvalSuite) -> bool:
    return any(
        each.state in (CheckpointState.WAITING, CheckpointState.RUNNING) for each in suite.status.checkpoints or ()
    )


def was_stopped(run: EvalRun) -> bool:
    """A benchmark that passed early is not the one that is ranked on."""
    return any(result.partial and not result.passed_early for result in run.status.results)


def baseline_score(whole: Iterable[MetricResult]) -> float | None:
    """On the problems that the checkpoints answered."""
    return next((metric.value - metric.delta.value for metric in whole if metric.delta), None)


def answers_of(race: RaceStatus, its_run: Mapping[str, EvalRun]) -> tuple[int, int]:
    """Those that the race took, and those that scoring every checkpoint in full would."""
    total = race.problems or 0

    def answered(run: EvalRun | None) -> int:
        """An entry counts whole rounds, and a gate or a failure stops a run in the middle of one."""
        if (result := result_of(run, race.benchmark or "")) and result.spared is not None:
            return total - result.spared // (result.repeats or 1)
        progress = run.status.progress if run else None
        return progress.done if progress and progress.total == total else 0  # Else it counts more than these problems.

    taken = sum(max(each.problems, answered(its_run.get(each.model))) for each in race.entries)
    return taken, len(race.entries) * total


def notes_of(checkpoint: Checkpoint, run: EvalRun | None, *, is_best: bool) -> Iterator[str]:
    """Why it has no score, or why that is in doubt. The pick gets all its warnings."""
    if checkpoint.message and checkpoint.state != CheckpointState.SKIPPED:
        logs = f" `evalplane logs {checkpoint.run}` has more." * (checkpoint.state == CheckpointState.FAILED)
        yield checkpoint.message + logs
    for result in run.status.results if run else ():
        for warning in (result.warnings or [])[: None if is_best else int(bool(result.doubtful))]:
            yield f"{result.benchmark}: {warning}"

"""Which runs make up a suite, a sweep or a grid."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from evalplane.api.base import SUITE_LABEL, SUITE_MODEL_LABEL, Record
from evalplane.api.checkpoints import CheckpointState
from evalplane.api.errors import InputError, Reason
from evalplane.api.grid import GRID_LABEL, place_in_grid
from evalplane.api.run import EvalRun
from evalplane.api.status import Phase
from evalplane.api.suite import EvalSuite
from evalplane.api.verdict import Verdict
from evalplane.planning.plan import RunKey

_PHASES = (Phase.RUNNING, Phase.QUEUED, Phase.PENDING, Phase.SUSPENDED, Phase.FAILED, Phase.SUCCEEDED)
_VERDICTS = (Verdict.FAILED, Verdict.INCONCLUSIVE, Verdict.PASSED)


@dataclass(frozen=True)
class RunGroup:
    kind: Literal["suite", "sweep", "grid"]
    namespace: str
    name: str
    runs: Sequence[EvalRun]
    """Oldest first."""
    latest: Sequence[EvalRun]
    """One for each model, variant or checkpoint, in their order."""
    suite: EvalSuite | None = None
    """A laptop keeps only those of sweeps."""

    @property
    def is_compared(self) -> bool:
        """Whether its latest runs go side by side."""
        return len(self.latest) > 1 and (self.kind == "grid" or (self.kind == "suite" and self.suite is not None))


class GroupSummary(Record):
    kind: str
    namespace: str
    name: str
    phase: Phase | None
    """That of its latest runs. One that has not ended goes before one that failed."""
    verdict: Verdict | None
    reason: str | None = None
    message: str | None = None
    runs: int
    checkpoints: int | None = None
    scored: int | None = None
    best: str | None = None
    schedule: str | None = None
    next_run: datetime | None = None
    last_run: datetime | None


def groups_of(runs: Sequence[EvalRun], suites: Iterable[EvalSuite]) -> list[RunGroup]:
    by_suite, groups = _by_label(runs, SUITE_LABEL), []
    newest = {(RunKey.of(run).namespace, run.metadata.name): run for run in runs}
    for suite in suites:
        namespace, name = suite.metadata.namespace or "default", suite.metadata.name
        latest = [newest[namespace, each] for each in suite.status.run_names if (namespace, each) in newest]
        its_runs = by_suite.pop((namespace, name), latest)
        groups.append(
            RunGroup("sweep" if suite.spec.checkpoints else "suite", namespace, name, its_runs, latest, suite)
        )
    for (namespace, name), its_runs in by_suite.items():
        by_model = {(run.metadata.labels or {}).get(SUITE_MODEL_LABEL): run for run in its_runs}
        groups.append(RunGroup("suite", namespace, name, its_runs, list(by_model.values())))
    for (namespace, name), its_runs in _by_label(runs, GRID_LABEL).items():
        groups.append(RunGroup("grid", namespace, name, its_runs, _newest_grid(its_runs)))
    return groups


def find_group(groups: Iterable[RunGroup], kind: str, namespace: str, name: str) -> RunGroup:
    for group in groups:
        if (group.kind, group.namespace, group.name) == (kind, namespace, name):
            return group
    raise InputError(f"There is no {kind} {name} in {namespace}. Its runs may have been pruned.", Reason.RUN_NOT_FOUND)


def lacks_runs(group: RunGroup) -> bool:
    """A grid's p-values allow for all its comparisons, so a part of it would have others."""
    return group.kind == "grid" and len(group.latest) < max(2, (place_in_grid(group.runs[-1]) or (0, 0))[1])


def group_summary(group: RunGroup) -> GroupSummary:
    phases = {run.status.phase or Phase.PENDING for run in group.latest}
    verdicts = {run.status.verdict for run in group.latest}
    summary = GroupSummary(
        kind=group.kind,
        namespace=group.namespace,
        name=group.name,
        phase=next((each for each in _PHASES if each in phases), None),
        verdict=next((each for each in _VERDICTS if each in verdicts), None),
        runs=len(group.runs),
        last_run=group.runs[-1].metadata.creation_timestamp if group.runs else None,
    )
    if group.suite:
        spec, status = group.suite.spec, group.suite.status
        summary.verdict, summary.schedule, summary.next_run = status.verdict, spec.schedule, status.next_schedule_time
        if status.ready and status.ready.status != "True":
            summary.reason, summary.message = status.ready.reason, status.ready.message
        if spec.suspend:
            summary.phase = Phase.SUSPENDED
        elif status.best and summary.phase == Phase.FAILED:  # One checkpoint's failure is not the sweep's.
            summary.phase = Phase.SUCCEEDED
        if spec.checkpoints:
            states = [each.state for each in status.checkpoints or ()]
            summary.checkpoints, summary.scored = len(states), states.count(CheckpointState.SCORED)
            summary.best = status.best.model if status.best else None
    return summary


def _by_label(runs: Iterable[EvalRun], label: str) -> dict[tuple[str, str], list[EvalRun]]:
    found = defaultdict(list)
    for run in runs:
        if name := (run.metadata.labels or {}).get(label):
            found[RunKey.of(run).namespace, name].append(run)
    return found


def _newest_grid(runs: Sequence[EvalRun]) -> list[EvalRun]:
    """A name may have been used again, for a grid of another size."""
    if (last := place_in_grid(runs[-1])) is None:
        return list({run.metadata.name: run for run in runs}.values())
    placed = {place[0]: run for run in runs if (place := place_in_grid(run)) and place[1] == last[1]}
    return [placed[number] for number in sorted(placed)]

"""A suite, a sweep or a grid in full."""

from collections.abc import Sequence

from evalplane.api.base import Record
from evalplane.api.checkpoints import BestCheckpoint, CheckpointState
from evalplane.api.race import RaceStatus
from evalplane.api.run import EvalRun
from evalplane.api.suite import EvalSuite
from evalplane.planning.plan import RunKey
from evalplane.results import sweep
from evalplane.results.formatting import in_view
from evalplane.results.grid import compare_grid
from evalplane.results.index import ResultsIndex
from evalplane.results.overview.groups import GroupSummary, RunGroup, group_summary
from evalplane.results.overview.source import kept
from evalplane.results.overview.summaries import RunSummary, ScoreSummary, score_of, summary_of
from evalplane.results.overview.trade_offs import TradeOffChart, trade_offs
from evalplane.results.reader import ResultsReader, result_of
from evalplane.scoring.pick import ranking_gate
from evalplane.scoring.rules import concerns


class ShownCheckpoint(Record):
    name: str
    series: str | None
    step: int | None
    state: CheckpointState
    uid: str | None
    role: str
    """`best`, `tie` or nothing."""
    partial: bool
    notes: list[str]


class SweepCurve(Record):
    benchmark: str
    baseline: float | None
    scores: dict[str, ScoreSummary]
    """By the checkpoint's name."""
    partial: list[str]
    """The checkpoints whose scores here are of some problems only."""


class ShownSweep(Record):
    checkpoints: list[ShownCheckpoint]
    curves: list[SweepCurve]
    """The one that ranks them comes first."""
    best: BestCheckpoint | None
    unfinished: bool
    baseline: str | None
    race: RaceStatus | None
    answers_taken: int | None
    answers_possible: int | None
    tolerance: float | None


class GridTable(Record):
    benchmark: str
    scores: dict[str, list[ScoreSummary]]
    """By the run's UID. Changes are from the first run, and their p-values allow for the number of them all."""


class ShownGrid(Record):
    tables: list[GridTable]
    tests: int


class GroupPage(Record):
    group: GroupSummary
    latest: list[RunSummary]
    runs: list[RunSummary]
    """Newest first."""
    sweep: ShownSweep | None = None
    grid: ShownGrid | None = None
    trade_offs: list[TradeOffChart] = []


def group_page(index: ResultsIndex, group: RunGroup) -> GroupPage:
    latest, runs = list(map(summary_of, group.latest)), list(map(summary_of, reversed(group.runs)))
    page = GroupPage(group=group_summary(group), latest=latest, runs=runs)
    finished = [run for run in group.latest if run.status.finished]
    if group.kind == "sweep" and group.suite:
        whole = {run.metadata.name: run for run in (*group.latest, *kept(_as_restored, index, finished))}
        page.sweep = _sweep(group.suite, whole)
    elif group.is_compared:
        # Progress would have it all read again every few seconds.
        page.grid = kept(_grid, index, [run if run.status.finished else _not_begun(run) for run in group.latest])
    if page.sweep or page.grid:
        page.trade_offs = list(trade_offs(kept(_as_restored, index, finished)))
    return page


def _as_restored(_: ResultsReader, runs: list[EvalRun]) -> list[EvalRun]:
    return runs


def _not_begun(run: EvalRun) -> EvalRun:
    return EvalRun(metadata=run.metadata, spec=run.spec)


def _grid(reader: ResultsReader, runs: Sequence[EvalRun]) -> ShownGrid:
    deltas, tables = compare_grid(reader, runs).deltas, []
    for benchmark in dict.fromkeys(ref.name for run in runs for ref in run.spec.benchmarks):
        scores = {
            RunKey.of(run).uid: [
                score_of(metric, deltas.get((run.metadata.name, benchmark, metric.name))) for metric in in_view(result)
            ]
            for run in runs
            if (result := result_of(run, benchmark))
        }
        tables += [GridTable(benchmark=benchmark, scores=scores)] if any(scores.values()) else []
    return ShownGrid(tables=tables, tests=sum(delta.p_value is not None for delta in deltas.values()))


def _sweep(suite: EvalSuite, by_name: dict[str, EvalRun]) -> ShownSweep:
    status, checkpoints = suite.status, []
    its_run = {each.name: by_name[each.run] for each in status.checkpoints or () if each.run in by_name}
    for each in status.checkpoints or ():
        run, role = its_run.get(each.name), sweep.role_of(each, status.best)
        shown = ShownCheckpoint(
            **each.model_dump(include={"name", "series", "step", "state"}),
            uid=RunKey.of(run).uid if run else None,
            role=role,
            partial=bool(run and sweep.was_stopped(run)),
            notes=list(sweep.notes_of(each, run, is_best=role == "best")),
        )
        checkpoints.append(shown)
    objective = ranking_gate(suite.spec.template).optimize[0]
    ranking = [ref.name for ref in suite.spec.template.benchmarks if concerns(objective, ref.name)]
    curves = [_curve(its_run, name, objective.metric) for name in ranking]
    drawn = {(each.benchmark, score.name) for each in curves for score in each.scores.values()}
    for curve in (_curve(its_run, ref.name, None) for ref in suite.spec.template.benchmarks):
        curves += [curve] if any((curve.benchmark, each.name) not in drawn for each in curve.scores.values()) else []
    race = status.race if suite.spec.race and status.race and status.race.problems else None
    taken, possible = sweep.answers_of(race, its_run) if race else (None, None)
    bases = (run.status.provenance.baseline for run in its_run.values() if run.status.provenance)
    return ShownSweep(
        checkpoints=checkpoints,
        curves=[each for each in curves if each.scores],
        best=status.best,
        unfinished=sweep.is_unfinished(suite),
        baseline=next((each.name for each in bases if each), None),
        race=race,
        answers_taken=taken,
        answers_possible=possible,
        tolerance=suite.spec.race.tolerance if suite.spec.race else None,
    )


def _curve(its_run: dict[str, EvalRun], benchmark: str, metric: str | None) -> SweepCurve:
    results = {name: result for name, run in its_run.items() if (result := result_of(run, benchmark))}
    metrics = {name: found for name, result in results.items() if (found := result.metric(metric))}
    partial = [name for name in metrics if results[name].partial]
    return SweepCurve(
        benchmark=benchmark,
        baseline=sweep.baseline_score(each for name, each in metrics.items() if name not in partial),
        scores={name: score_of(each, each.delta) for name, each in metrics.items()},
        partial=partial,
    )

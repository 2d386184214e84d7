"""From the ledger to the matrix. No sample is read."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult, Phase
from evalplane.planning.plan import RunKey
from evalplane.results.matrix.columns import BenchmarkHistory, met_by
from evalplane.results.matrix.records import (
    CellScore,
    JudgeCalibration,
    Mark,
    Matrix,
    MatrixCell,
    MatrixColumn,
    MatrixRow,
    MetricInfo,
    RowRun,
    StoppedResult,
)
from evalplane.results.matrix.rows import rows_of


class MatrixEntry(NamedTuple):
    run: EvalRun
    result: BenchmarkResult


def entries(runs: Sequence[EvalRun], *, partial: bool = False) -> Iterator[MatrixEntry]:
    """A run that failed keeps the benchmarks that it finished, but one that was stopped early is no score."""
    return (MatrixEntry(run, each) for run in runs for each in run.status.results if bool(each.partial) == partial)


def subjects_of(
    runs: Sequence[EvalRun], spec_of: Callable[[MatrixEntry], BenchmarkSpec]
) -> dict[str, BenchmarkHistory]:
    """Results that were stopped early describe only a benchmark that has no others."""
    whole: dict[str, list[MatrixEntry]] = defaultdict(list)
    stopped: dict[str, list[MatrixEntry]] = defaultdict(list)
    for entry in (*entries(runs), *entries(runs, partial=True)):
        if not entry.result.calibration and (entry.result.metrics or entry.result.skipped):
            (stopped if entry.result.partial else whole)[entry.result.benchmark].append(entry)
    return {
        name: BenchmarkHistory(name, spec_of(its[-1]), [each.result for each in its])
        for name, its in (stopped | whole).items()
    }


def metric_of(result: BenchmarkResult, metric: MetricInfo) -> MetricResult | None:
    by_name = (each for each in result.metrics if each.name == metric.name)
    return next((each for each in result.metrics if each.key == metric.key), next(by_name, None))


def natural(text: str) -> str:
    """Sorts 9 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), text)


def build_matrix(
    runs: Sequence[EvalRun], subjects: Mapping[str, BenchmarkHistory], apart: Collection[str] = ()
) -> Matrix:
    """`runs` are oldest first. Those whose UIDs are in `apart` are shown, even if their model has a newer score."""
    columns = {name: column for name, its in subjects.items() if not its.reference.partial and (column := its.column())}
    # A runner may take a metric for a ratio when one model's scores happen to lie from 0 to 1.
    ratios: dict[tuple[str, str], bool] = {}
    for name, column in columns.items():
        for result in subjects[name].results:
            if metric := metric_of(result, column.metric):
                ratios[name, result.version] = ratios.get((name, result.version), True) and metric.ratio
    rows = rows_of(runs, apart)
    scores: dict[tuple[str, str], list[CellScore]] = defaultdict(list)
    judges = {}
    for run, result in entries(runs):
        if result.calibration:
            calibration = _calibration(run, result)
            judges[calibration.judge, result.benchmark, bool(result.limit), bool(result.sample)] = calibration
        elif column := columns.get(result.benchmark):
            ratio = ratios.get((column.name, result.version), ratios.get((column.name, column.version), False))
            scores[rows[RunKey.of(run)].name, column.name].append(_score(run, result, column, ratio))
    by_name = {row.name: row for row in rows.values()}
    for (model, benchmark), its in scores.items():
        by_name[model].cells[benchmark] = _cell(its)
    _add_runs(runs, rows)
    return Matrix(
        benchmarks=sorted(columns.values(), key=lambda column: (column.category, column.name)),
        models=sorted((row for row in by_name.values() if row.cells), key=_place),
        judges=[judges[key] for key in sorted(judges)],
        unscored=sorted((row for row in by_name.values() if row.runs and not row.cells), key=_place),
        stopped=list(_stopped(runs, subjects)),
        usual_baseline=_usual_baseline(runs, rows),
    )


def _place(row: MatrixRow) -> tuple[bool, str, int, str]:
    return row.series is not None, row.series or "", row.step or 0, natural(row.name.casefold())


def _add_runs(runs: Sequence[EvalRun], rows: Mapping[RunKey, MatrixRow]) -> None:
    """A calibration is no run of a model."""
    newest = {}
    for run in runs:
        if not (run.spec.model.judge or any(result.calibration for result in run.status.results)):
            key, status = RunKey.of(run), run.status
            row = rows[key]
            current = not status.finished or any(cell.uid == key.uid for cell in row.cells.values())
            phase = status.phase or Phase.PENDING
            newest[row.name] = RowRun(
                name=run.metadata.name, uid=key.uid, phase=phase, verdict=status.verdict, current=current
            )
            row.runs.append(newest[row.name])
    for each in newest.values():
        each.current = True


def _usual_baseline(runs: Sequence[EvalRun], rows: Mapping[RunKey, MatrixRow]) -> str | None:
    for run in reversed(runs):
        baseline = run.status.provenance and run.status.provenance.baseline
        row = rows.get(RunKey(RunKey.of(run).namespace, baseline.uid)) if baseline else None
        if row and row.cells and run.status.results:
            return row.name
    return None


def _stopped(runs: Sequence[EvalRun], subjects: Mapping[str, BenchmarkHistory]) -> Iterator[StoppedResult]:
    for run, result in entries(runs, partial=True):
        if (subject := subjects.get(result.benchmark)) and (column := subject.column()):
            ratio = bool((metric := metric_of(result, column.metric)) and metric.ratio)
            yield StoppedResult(column=column, score=_score(run, result, column, ratio))


def _score(run: EvalRun, result: BenchmarkResult, column: MatrixColumn, ratio: bool) -> CellScore:
    metric = metric_of(result, column.metric)
    marks: dict[Mark, object] = {
        "external": result.external,
        "limited": result.limit,
        "sampled": result.sample,
        "judge-based": metric and result.reproducibility_class,
        "other-version": metric and result.version != column.version,
        "errors": result.errors,
        "truncated": result.truncated,
        "doubtful": metric and metric.primary and result.doubtful,
        "skipped": metric is None,
        "partial": result.partial,
    }
    baseline = run.status.provenance and run.status.provenance.baseline
    delta = metric.delta if metric and metric.delta and not metric.delta.unpaired and baseline else None
    return CellScore(
        run=run.metadata.name,
        uid=RunKey.of(run).uid,
        time=run.metadata.creation_timestamp,
        version=result.version,
        samples=result.samples,
        errors=result.errors or None,
        truncated=result.truncated or None,
        limit=result.limit,
        sample=result.sample,
        marks=[mark for mark, applies in marks.items() if applies],
        ratio=ratio,
        value=metric.value if metric else None,
        low=metric.low if metric else None,
        high=metric.high if metric else None,
        reason=next((each.reason for each in result.skipped or () if each.key == column.metric.key), None),
        delta=delta,
        delta_from=baseline.uid if baseline and delta else None,
        baseline=baseline.uid if baseline else None,
        met=met_by(result, metric, column.metric),
    )


def _cell(scores: list[CellScore]) -> MatrixCell:
    """The newest score, but a full one before a sampled and then a limited one, and of the current version."""
    shown = max(
        reversed(scores), key=lambda s: (s.value is not None, not s.limit, not s.sample, "other-version" not in s.marks)
    )
    return MatrixCell(**dict(shown), history=[score for score in scores if score is not shown])


def _calibration(run: EvalRun, result: BenchmarkResult) -> JudgeCalibration:
    return JudgeCalibration(
        judge=result.judge.identity if result.judge else run.status.model or run.spec.model.display_name,
        benchmark=result.benchmark,
        run=run.metadata.name,
        time=run.metadata.creation_timestamp,
        samples=result.samples,
        limit=result.limit,
        sample=result.sample,
        metrics={metric.name: metric.value for metric in result.metrics},
    )

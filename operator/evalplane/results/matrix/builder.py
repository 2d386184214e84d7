"""From the ledger to the matrix. No sample is read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from evalplane.api.base import SUITE_LABEL
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.generation import Generation
from evalplane.api.grid import first_words
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.planning.plan import RunKey
from evalplane.results.matrix.columns import BenchmarkHistory
from evalplane.results.matrix.records import (
    CellScore,
    JudgeCalibration,
    Mark,
    Matrix,
    MatrixCell,
    MatrixColumn,
    MatrixRow,
    MetricInfo,
)


class MatrixEntry(NamedTuple):
    run: EvalRun
    result: BenchmarkResult


class _Model(NamedTuple):
    namespace: str
    name: str
    series: str | None
    step: int | None


def entries(runs: Sequence[EvalRun]) -> Iterator[MatrixEntry]:
    """A run that failed keeps the benchmarks that it finished, but one that was stopped early is no score."""
    return (MatrixEntry(run, result) for run in runs for result in run.status.results if not result.partial)


def subjects_of(
    runs: Sequence[EvalRun], spec_of: Callable[[MatrixEntry], BenchmarkSpec]
) -> dict[str, BenchmarkHistory]:
    found = defaultdict(list)
    for entry in entries(runs):
        if not entry.result.calibration:
            found[entry.result.benchmark].append(entry)
    return {
        name: BenchmarkHistory(name, spec_of(its[-1]), [each.result for each in its]) for name, its in found.items()
    }


def metric_of(result: BenchmarkResult, metric: MetricInfo) -> MetricResult | None:
    by_name = (each for each in result.metrics if each.name == metric.name)
    return next((each for each in result.metrics if each.key == metric.key), next(by_name, None))


def natural(text: str) -> str:
    """Sorts 9 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), text)


def build_matrix(runs: Sequence[EvalRun], subjects: Mapping[str, BenchmarkHistory]) -> Matrix:
    """`runs` are oldest first."""
    columns = {name: column for name, subject in subjects.items() if (column := subject.column())}
    # A runner may take a metric for a ratio when one model's scores happen to lie from 0 to 1.
    ratios: dict[tuple[str, str], bool] = {}
    for name, column in columns.items():
        for result in subjects[name].results:
            if metric := metric_of(result, column.metric):
                ratios[name, result.version] = ratios.get((name, result.version), True) and metric.ratio
    rows = _rows(runs)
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
    return Matrix(
        benchmarks=sorted(columns.values(), key=lambda column: (column.category, column.name)),
        models=sorted((row for row in by_name.values() if row.cells), key=_place),
        judges=[judges[key] for key in sorted(judges)],
    )


def _place(row: MatrixRow) -> tuple[bool, str, int, str]:
    return row.series is not None, row.series or "", row.step or 0, natural(row.name.casefold())


def _names(runs: Sequence[EvalRun]) -> dict[RunKey, str]:
    """With their prompts, where a model that was given no name has had several. A suite's prompt replaces its last."""
    prompts: dict[RunKey, str] = {}
    by_run_name: dict[tuple[str, str | None], str] = {}
    for run in runs:
        key, asked = RunKey.of(run), run.spec.generation or Generation()
        own = ", ".join(first_words(text) for text in (asked.system_prompt, asked.prompt_template) if text)
        is_named = run.spec.model.name or SUITE_LABEL in (run.metadata.labels or {})
        prompts[key] = "" if is_named else own or by_run_name.get((key.namespace, run.spec.model.run), "")
        by_run_name[key.namespace, run.metadata.name] = prompts[key]
    names = {RunKey.of(run): run.status.model or run.spec.model.display_name for run in runs}
    ways = Counter(name for name, _ in {(names[key], prompts[key]) for key in names})
    return {key: f"{name} ({prompts[key]})" if prompts[key] and ways[name] > 1 else name for key, name in names.items()}


def _rows(runs: Sequence[EvalRun]) -> dict[RunKey, MatrixRow]:
    """A row for each name, unless checkpoints, prompts or namespaces share it."""
    models: dict[RunKey, _Model] = {}
    by_run_name: dict[tuple[str, str | None], _Model] = {}
    checkpoints: dict[tuple[str, str], set[_Model]] = defaultdict(set)
    names = _names(runs)
    for run in runs:
        key, spec = RunKey.of(run), run.spec.model
        earlier = by_run_name.get((key.namespace, spec.run))
        series, step = (earlier.series, earlier.step) if earlier and not spec.series else (spec.series, spec.step)
        model = _Model(key.namespace, names[key], series, step)
        models[key] = by_run_name[key.namespace, run.metadata.name] = model
        if series:
            checkpoints[model[:2]].add(model)
    several_namespaces = len({key.namespace for key in models}) > 1
    rows = {}
    for key, model in models.items():
        namesakes, name = checkpoints[model[:2]], model.name
        if len(namesakes) == 1:
            [model] = namesakes
        elif model.series:
            which = [model.series] * (len({each.series for each in namesakes}) > 1 or model.step is None)
            name += f" ({', '.join(which + [f'step {model.step}'] * (model.step is not None))})"
        prefix = f"{key.namespace}/" * several_namespaces
        rows[key] = MatrixRow(name=prefix + name, series=model.series and prefix + model.series, step=model.step)
    return rows


def _score(run: EvalRun, result: BenchmarkResult, column: MatrixColumn, ratio: bool) -> CellScore:
    metric = metric_of(result, column.metric)
    marks: dict[Mark, object] = {
        "external": result.external,
        "limited": result.limit,
        "sampled": result.sample,
        "judge-based": metric and result.reproducibility_class,
        "other-version": metric and result.version != column.version,
        "errors": result.errors,
        "doubtful": metric and metric.primary and result.doubtful,
        "skipped": metric is None,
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

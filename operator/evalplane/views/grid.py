"""A grid's table: a row for each run, and a column for each metric."""

from rich.text import Text

from evalplane.api.run import EvalRun
from evalplane.api.status import MetricResult
from evalplane.api.verdict import Delta
from evalplane.results.formatting import in_view, label_of, number
from evalplane.results.grid import GridComparison
from evalplane.results.reader import result_of
from evalplane.scoring.verdicts import ALPHA
from evalplane.views.console import out, plain, table
from evalplane.views.runs import sample_counts, show_notes
from evalplane.views.verdicts import show_gate


def show_grid(grid: GridComparison) -> None:
    for benchmark in dict.fromkeys(ref.name for run in grid.runs for ref in run.spec.benchmarks):
        _show_scores(grid, benchmark)
    if tests := sum(delta.p_value is not None for delta in grid.deltas.values()):
        adjusted = f", and p allows for all {tests} comparisons (Holm)" if tests > 1 else ""
        out.print(plain(f"Each score has its 95% interval. Changes are paired with the first row{adjusted}.", "dim"))
        out.print(plain(f"▲ is better and ▼ worse, with p at most {ALPHA:g}. Any other change may be chance.\n", "dim"))
    for run in grid.runs:
        out.print(plain(run.metadata.name, "bold"), plain(f"{run.status.phase or 'Pending'} (model {_model(run)})"))
        for result in run.status.results:
            show_notes(result)
        show_gate(run.status)


def _show_scores(grid: GridComparison, benchmark: str) -> None:
    results = [result_of(run, benchmark) for run in grid.runs]
    metrics = {metric.name: metric for result in results if result for metric in in_view(result)}
    if not metrics:
        return
    scores = table(benchmark, *map(label_of, metrics.values()), "Samples")
    for run, result in zip(grid.runs, results, strict=True):
        cells = (
            _cell(result.metric(name) if result else None, grid.deltas.get((run.metadata.name, benchmark, name)))
            for name in metrics
        )
        scores.add_row(plain(_model(run), "bold"), *cells, sample_counts(result) if result else run.status.phase)
    out.print(scores)
    out.print()


def _cell(metric: MetricResult | None, delta: Delta | None) -> Text:
    """The score, and below it the change."""
    if metric is None:
        return plain("")
    value, low, high = (number(each, metric.ratio) for each in (metric.value, metric.low, metric.high))
    cell = plain(value) + plain(low and f" ({low.removesuffix('%')}–{high})", "dim")
    if delta is None:
        return cell
    sign, style = "", "dim"
    if delta.p_value is not None and delta.p_value <= ALPHA:
        better = (delta.value > 0) == (metric.direction == "higher")
        sign, style = ("◆", "bold") if metric.direction == "neutral" else ("▲", "green") if better else ("▼", "red")
    tested = "" if delta.p_value is None else ", p < 0.001" if delta.p_value < 0.001 else f", p {delta.p_value:.2g}"
    return cell + plain(
        f"\n{sign}{number(delta.value, metric.ratio, '+')}{' unpaired' * bool(delta.unpaired)}{tested}", style
    )


def _model(run: EvalRun) -> str:
    return run.status.model or run.spec.model.display_name

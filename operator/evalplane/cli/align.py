"""`evalplane align`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError, suggest
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, out, plain, print_result, table

if TYPE_CHECKING:
    from evalplane.scoring.alignment import Alignment, Figures, KpiAlignment, MetricCorrelation
    from evalplane.scoring.series import SeriesKey, SeriesPoint

    Series = dict[SeriesKey, list[SeriesPoint]]

_MOST_SHOWN = 10
_VERDICTS = {
    "LoadBearing": "load-bearing",
    "Weak": "weak",
    "Undecided": "more points needed",
    "Flat": "one of the two is flat",
    "TooFewPoints": "too few points",
}


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


def align(
    kpis: Annotated[Path, typer.Option(metavar="FILE", help="A column of dates, and one for each business figure.")],
    suite: Annotated[str | None, typer.Option(help="Only this EvalSuite's runs.")] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", help="Only this model's runs.")] = None,
    benchmark: options.Benchmark = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="Only this metric, which may be latency or cost. Repeat it for more.")
    ] = None,
    lag: Annotated[
        int, typer.Option(metavar="DAYS", min=-366, max=366, help="Match a figure with the scores of so long before.")
    ] = 0,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read a date such as 01/02/2026.")] = None,
    decimal: options.Decimal = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    encoding: options.Encoding = None,
) -> None:
    """Find the metrics whose changes go with those of business figures."""
    from evalplane.api.base import SUITE_MODEL_LABEL
    from evalplane.results.importers.kpis import read_kpis
    from evalplane.results.reader import ResultsReader
    from evalplane.scoring import alignment
    from evalplane.scoring.series import series_of

    figures = read_kpis(kpis, date_order and date_order.value, decimal and decimal.value, encoding)
    backend = open_backend(store, cluster, namespace)
    runs = backend.runs()
    if model is not None:
        names = [(run.status.model, (run.metadata.labels or {}).get(SUITE_MODEL_LABEL)) for run in runs]
        _must_have("--model", model, {name for its in names for name in its})
        runs = [run for run, its in zip(runs, names, strict=True) if model in its]
    reader = ResultsReader(backend)
    runs = [reader.restore(run) for run in runs]
    reader.update_cards(runs)
    for name in metric or ():
        results = [result for run in runs for result in run.status.results]
        if not any(result.metric(name) for result in results):
            _must_have("--metric", name, {m.name for each in results for m in (*each.metrics, *(each.usage or ()))})
    series = series_of(runs, metric or ())
    for field, wanted in (("suite", suite), ("benchmark", benchmark)):
        if wanted is not None:
            _must_have(f"--{field}", wanted, {getattr(subject, field) for subject in series})
            series = {subject: its for subject, its in series.items() if getattr(subject, field) == wanted}
    if not series:
        raise InputError("There are no scores to align. Runs that are unfinished, or not exported, do not count.")
    print_result(alignment.align(series, figures, lag), lambda found: _show(found, series, figures), output)


def _must_have(option: str, wanted: str, known: set[str | None]) -> None:
    if wanted not in known:
        raise InputError(f"{option}: no scored run has {wanted!r}.{suggest(wanted, filter(None, known), 16)}")


def _show(found: "Alignment", series: "Series", figures: "Figures") -> None:
    for figure in found.figures:
        out.print(plain(f"{figure.name}:", "bold"), plain(_advice(figure)))
        rows = table(
            "Of", "Benchmark", "Metric", "Correlation", "Interval", "Points", "", right=("Correlation", "Points")
        )
        for pair in figure.metrics[:_MOST_SHOWN]:
            rows.add_row(*_cells(pair), style="bold" * (pair is figure.look_at))
        out.print(rows)
        if more := len(figure.metrics[_MOST_SHOWN:]):
            out.print(plain(f"-o json has {more} more.", "dim"))
        out.print()
    if found.pairs:
        out.print(
            plain(f"The intervals hold together {found.confidence:.0%} of the time. Pairs tested: {found.pairs}.")
        )
        return
    scored = [reading.day for readings in series.values() for reading in readings]
    given = [day for values in figures.values() for day in values]
    out.print(
        plain(
            f"The figures are from {min(given)} to {max(given)}, and the scores from {min(scored)} to {max(scored)}. "
            "A point is a change from one date to the next, within one suite or model and one benchmark version."
        )
    )


def _advice(figure: "KpiAlignment") -> str:
    from evalplane.scoring.correlation import FEWEST_POINTS

    if best := figure.look_at:
        way = "rises" if (best.correlation or 0) > 0 else "falls"
        return f"look at {best.benchmark} {best.metric} of {_subject(best)}. The figure {way} when it rises."
    verdicts = {pair.verdict for pair in figure.metrics}
    if verdicts == {"TooFewPoints"}:
        most = max(pair.points for pair in figure.metrics)
        return f"there are too few points to tell: {most}, of the {FEWEST_POINTS} that it takes at the least."
    if verdicts & {"Undecided", "TooFewPoints"}:
        return "no metric is load-bearing so far. For some, there are too few points to tell."
    return "no metric is load-bearing."


def _subject(pair: "MetricCorrelation") -> str:
    return "/".join(filter(None, (pair.suite, pair.model)))


def _cells(pair: "MetricCorrelation") -> tuple[object, ...]:
    known = pair.correlation is not None
    strength = (f"{pair.correlation:+.2f}", f"{pair.low:+.2f} to {pair.high:+.2f}") if known else ("", "")
    return _subject(pair), pair.benchmark, pair.metric, *strength, pair.points, _VERDICTS[pair.verdict]

"""What every report says of a run: its scores and its warnings, as text."""

import re
from collections.abc import Iterator

from evalplane.api.escapes import CONTROL
from evalplane.api.status import BenchmarkResult, EvalRunStatus
from evalplane.results.formatting import change, in_view, label_of, number, shortfalls

SCORE_COLUMNS = ("Benchmark", "Metric", "Score", "95% interval", "Change", "Samples")


def score_rows(result: BenchmarkResult) -> Iterator[tuple[str, ...]]:
    notes = {
        str(result.subset): result.subset,
        f"{result.errors} errored": result.errors,
        f"{result.truncated} truncated": result.truncated,
        f"{result.empty} empty": result.empty,
        f"{result.unparsed} unparsed": result.unparsed,
        "stopped early": result.partial,
        "judged": result.reproducibility_class,
        "external": result.external,
    }
    samples = ", ".join([str(result.samples), *(note for note, applies in notes.items() if applies)])
    for metric in in_view(result):
        label = label_of(metric)
        low, value, high = (number(each, metric.ratio) for each in (metric.low, metric.value, metric.high))
        yield result.benchmark, label, value, low and f"{low} to {high}", change(metric.delta, metric.ratio), samples
    for each in result.skipped or ():
        yield result.benchmark, each.name, "skipped", "", "", each.reason


def all_warnings(status: EvalRunStatus) -> list[str]:
    of_results = (f"{r.benchmark}: {each}" for r in status.results for each in (*shortfalls(r), *(r.warnings or ())))
    return [*(status.warnings or ()), *of_results]


def printable(text: str) -> str:
    """Without the characters that steer a terminal, or that XML cannot hold."""
    return re.sub(f"[{CONTROL}\ufffe\uffff]", "\ufffd", text)

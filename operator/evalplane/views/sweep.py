"""A sweep, for people: a table, a curve and the pick."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from evalplane.api.checkpoints import CheckpointState
from evalplane.api.race import RaceStatus
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.api.suite import EvalSuite
from evalplane.planning.race_entry import was_dropped
from evalplane.results.formatting import number
from evalplane.results.reader import result_of
from evalplane.results.sweep import answers_of, baseline_score, is_unfinished, notes_of, role_of, was_stopped
from evalplane.scoring.pick import ranking_gate
from evalplane.scoring.verdicts import find
from evalplane.views.console import err, out, plain, table
from evalplane.views.runs import show_exports

_WIDTH, _HEIGHT = 60, 9
_SENT_OR_SKIPPED = ("Exported", "Skipped")


def show_ending(run: EvalRun) -> None:
    """A line as each run ends, since a sweep may follow a training job for days."""
    status, name = run.status, run.spec.model.display_name
    if status.failure:
        err.print(plain(f"{name} failed ({status.failure.reason}):", "bold red"), plain(status.failure.message))
    elif status.ready and was_dropped(status):
        err.print(plain(f"{name}: {status.ready.message}"))
    elif status.finished:
        scores = (f"{each.benchmark} {_score(main, main.value)}" for each in status.results if (main := each.headline))
        gate = f". Gate: {status.verdict}" if status.verdict else ""
        err.print(plain(f"{name}: {', '.join(scores)}{' (partial)' * _is_partial(run)}{gate}"))
    for export in (each for each in status.destinations or () if each.state == "Failed"):
        err.print(plain(f"{name}: the export to {export.name} failed. {export.message}", "yellow"))


def show_sweep(suite: EvalSuite, runs: Sequence[EvalRun]) -> None:
    checkpoints, best = suite.status.checkpoints or [], suite.status.best
    by_name = {run.metadata.name: run for run in runs}
    its_run = {each.name: by_name[each.run] for each in checkpoints if each.run in by_name}
    objective = ranking_gate(suite.spec.template).optimize[0]
    ranked = {name: found[0] for name, run in its_run.items() if (found := find(objective, run.status.results))}
    scored = sum(each.state == CheckpointState.SCORED for each in checkpoints)
    out.print(plain(suite.metadata.name, "bold"), plain(f"({scored} of {len(checkpoints)} checkpoints scored)\n"))
    if checkpoints:
        _show_table(suite, its_run, ranked)
    whole = [each for each in checkpoints if each.name in ranked and not was_stopped(its_run[each.name])]
    for series in dict.fromkeys(each.series for each in whole):
        points = {each.step: ranked[each.name] for each in whole if each.series == series and each.step is not None}
        if len(points) > 1:
            marked = next(
                (each.step for each in whole if each.series == series and role_of(each, best) == "best"), None
            )
            _show_curve(series or "", points, marked)
    for each in checkpoints:
        for note in notes_of(each, its_run.get(each.name), is_best=role_of(each, best) == "best"):
            out.print(plain(f"{each.name}: {note}", "yellow"))
    # One line for each destination, which is about the pick if there is one. Failures were shown as they came.
    in_order = sorted(runs, key=lambda run: best is not None and run.metadata.name == best.run)
    exports = (each for run in in_order for each in run.status.destinations or () if each.state in _SENT_OR_SKIPPED)
    show_exports({each.name: each for each in exports}.values())
    if suite.spec.race and (race := suite.status.race) and race.problems:
        out.print(plain(_race_summary(race, its_run, suite.spec.race.tolerance)))
    out.print(plain(_conclusion(suite, ranked), "bold"))
    if is_unfinished(suite):
        err.print(plain(f"Stopped. To go on, run the same command with --name {suite.metadata.name}"))


def _show_table(suite: EvalSuite, its_run: Mapping[str, EvalRun], ranked: Mapping[str, MetricResult]) -> None:
    objective = ranking_gate(suite.spec.template).optimize[0]
    names = [ref.name for ref in suite.spec.template.benchmarks]
    title = " ".join(filter(None, (objective.benchmark, next((each.name for each in ranked.values()), "score"))))
    others = [name for name in names if name != objective.benchmark and len(names) > 1]
    against = ["From baseline"] if any(each.delta for each in ranked.values()) else []
    gate = ["Gate"] if any(run.status.verdict for run in its_run.values()) else []
    columns = ("Checkpoint", "Step", title, "95% interval", *against, *others, *gate, "")
    entries = suite.status.race.entries if suite.status.race else []
    drops = {each.model: each.dropped_after for each in entries if each.dropped_after}
    rows = table(*columns, right=("Step", title, *others))
    for each in suite.status.checkpoints or ():
        run, metric = its_run.get(each.name), ranked.get(each.name)
        interval = (
            metric and metric.low is not None and f"{_score(metric, metric.low)} to {_score(metric, metric.high)}"
        )
        cells = [each.name, each.step, metric and _score(metric, metric.value), interval or None]
        cells += [metric and _change(metric)] if against else []
        cells += [_headline(result_of(run, name)) for name in others]
        cells += [each.verdict] if gate else []
        role = role_of(each, suite.status.best)
        if each.state == CheckpointState.DROPPED and each.name in drops:
            note = f"partial, dropped at {drops[each.name]:,}"
        else:
            note = "partial" if run and was_stopped(run) else each.state * (each.state != CheckpointState.SCORED)
        rows.add_row(*cells, role or note.lower(), style="bold" * (role == "best"))
    out.print(rows)
    out.print()


def _show_curve(series: str, points: Mapping[int, MetricResult], best: int | None) -> None:
    """The score by step, with the baseline's as a level line."""
    metric = next(iter(points.values()))
    baseline = [] if (level := baseline_score(points.values())) is None else [level]
    values = [*(each.value for each in points.values()), *baseline]
    low, high, first, last = min(values), max(values), min(points), max(points)

    def row(value: float) -> int:
        return round((high - value) / (high - low) * (_HEIGHT - 1)) if high - low > 1e-12 else 0

    grid = [[" "] * _WIDTH for _ in range(row(low) + 1)]
    for value in baseline:
        grid[row(value)] = [*"-" * _WIDTH, " baseline"]
    placed = {step: (round((step - first) / (last - first) * (_WIDTH - 1)), points[step].value) for step in points}
    for (left, before), (right, after) in pairwise(sorted(placed.values())):
        for column in range(left + 1, right):
            grid[row(before + (after - before) * (column - left) / (right - left))][column] = "·"
    for step in sorted(placed, key=lambda step: step == best):
        column, value = placed[step]
        grid[row(value)][column] = "★" if step == best else "●"
    labels = {row(value): _score(metric, value) for value in (*baseline, low, high)}
    margin = max(map(len, labels.values()))
    out.print(plain(f"{series}: {metric.name} by step"))
    for index, cells in enumerate(grid):
        out.print(plain(f"{labels.get(index, ''):>{margin}} │{''.join(cells).rstrip()}"))
    out.print(plain(f"{'':{margin}} └{'─' * _WIDTH}\n{'':{margin}}  {first:<{_WIDTH // 2}}{last:>{_WIDTH // 2}}\n"))


def _conclusion(suite: EvalSuite, ranked: Mapping[str, MetricResult]) -> str:
    if (best := suite.status.best) is None:
        if suite.status.verdict:
            last = [each.run for each in suite.status.checkpoints or () if each.verdict][-1]
            return f"No checkpoint passes the gate. `evalplane get {last}` says why the last does not."
        return "No checkpoint has a score to be picked by."
    so_far = " so far" * is_unfinished(suite)
    value = number(best.value, best.model in ranked and ranked[best.model].ratio)
    text = f"The best{so_far} is {best.model}, with {value} on {best.benchmark} {best.metric}. Its run is {best.run}."
    return text + (f"\nTied with it, as not significantly worse: {', '.join(best.ties)}." if best.ties else "")


def _race_summary(race: RaceStatus, its_run: Mapping[str, EvalRun], tolerance: float) -> str:
    taken, possible = answers_of(race, its_run)
    text = f"The race took {taken:,} of {possible:,} answers ({taken / possible:.0%}) on {race.benchmark}."
    claim = f"\nWith 95% confidence, no dropped checkpoint leads the winner by more than {tolerance * 100:g}%."
    return text + claim * bool(race.winner)


def _headline(result: BenchmarkResult | None) -> str | None:
    if result is None or (metric := result.headline) is None:
        return None
    return _score(metric, metric.value) + " (partial)" * bool(result.partial)


def _change(metric: MetricResult) -> str:
    if (delta := metric.delta) is None:
        return ""
    p_value = "" if delta.p_value is None else " (p<0.001)" if delta.p_value < 0.001 else f" (p={delta.p_value:.2g})"
    return number(delta.value, metric.ratio, "+") + p_value


def _score(metric: MetricResult, value: float | None) -> str:
    return number(value, metric.ratio)


def _is_partial(run: EvalRun) -> bool:
    return any(result.partial for result in run.status.results)

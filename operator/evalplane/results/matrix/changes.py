"""The part of the matrix that someone asked for, with each cell against a baseline, from stored figures alone.

static/scores.js finds the same changes, since the reader of a report chooses a baseline with no server to ask.
"""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from evalplane.api.benchmark import Direction
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.status import MetricResult
from evalplane.api.verdict import Delta
from evalplane.results.matrix.records import CellChange, CellScore, Matrix, MatrixCell
from evalplane.scoring.paired import unpaired_delta
from evalplane.scoring.verdicts import ALPHA


def scores_of(cell: MatrixCell | None) -> list[CellScore]:
    """The one that is shown, then the others, newest first."""
    return [cell, *reversed(cell.history)] if cell else []


def comparable(one: CellScore, other: CellScore) -> bool:
    alike = (one.version, one.limit, one.sample) == (other.version, other.limit, other.sample)
    return alike and None not in (one.value, other.value)


def set_baseline(matrix: Matrix, name: str) -> None:
    """`name` is a model's, or else a run's."""
    if row := next((row for row in matrix.models if row.name == name), None):
        bases = {benchmark: scores_of(cell) for benchmark, cell in row.cells.items()}
    else:
        bases = _scores_of_run(matrix, name)
    matrix.baseline = name
    for column in matrix.benchmarks:
        for cell in filter(None, (row.cells.get(column.name) for row in matrix.models)):
            cell.change = _change(cell, bases.get(column.name, ()), column.metric.direction)


def _scores_of_run(matrix: Matrix, name: str) -> dict[str, list[CellScore]]:
    every = [(b, score) for row in matrix.models for b, cell in row.cells.items() for score in scores_of(cell)]
    named = [score for _, score in every if name in (score.run, score.uid)]
    if not named:
        known = [*(row.name for row in matrix.models), *(score.run for _, score in every)]
        raise InputError(
            f"--baseline: no model or run {name!r} has scores.{suggest(name, known)}", Reason.RUN_NOT_FOUND
        )
    newest = max(named, key=lambda score: score.time.timestamp() if score.time else 0)
    return {benchmark: [score] for benchmark, score in every if score.uid == newest.uid}


def _change(score: CellScore, bases: Sequence[CellScore], direction: Direction) -> CellChange | None:
    base = next((each for each in bases if comparable(each, score)), None)
    if base is None or base.uid == score.uid:
        return None
    delta = _delta(base, score)
    change = CellChange(
        run=base.run,
        **delta.model_dump(include={"value", "low", "high", "p_value"}, by_alias=False),
        test="none" if delta.p_value is None else "unpaired" if delta.unpaired else "paired",
    )
    if delta.p_value is not None and delta.p_value <= ALPHA:
        better = (delta.value > 0) == (direction == "higher")
        change.significant = "moved" if direction == "neutral" else "better" if better else "worse"
    return change


def _delta(base: CellScore, score: CellScore) -> Delta:
    if score.delta and score.delta_from == base.uid:
        return score.delta
    if (back := base.delta) and base.delta_from == score.uid:
        low, high = (None if end is None else 0 - end for end in (back.high, back.low))
        return Delta(value=0 - back.value, low=low, high=high, p_value=back.p_value)
    old, new = (MetricResult(key="", name="", value=s.value or 0, low=s.low, high=s.high) for s in (base, score))
    return unpaired_delta(old, new)


def narrow_matrix(
    found: Matrix,
    *,
    baseline: str | None = None,
    models: Sequence[str] | None = None,
    benchmarks: Sequence[str] | None = None,
) -> Matrix:
    """Mark the changes from a baseline, and keep the models and benchmarks that match a name or wildcard, in place."""
    if baseline is not None:
        set_baseline(found, baseline)
    rows = _matching("--model", models, [row.name for row in found.models])
    columns = _matching("--benchmark", benchmarks, [column.name for column in found.benchmarks])
    for row in found.models:
        row.cells = {name: cell for name, cell in row.cells.items() if name in columns}
    found.models = [row for row in found.models if row.cells and row.name in rows]
    found.benchmarks = [each for each in found.benchmarks if any(each.name in row.cells for row in found.models)]
    return found


def _matching(flag: str, patterns: Sequence[str] | None, names: list[str]) -> Collection[str]:
    chosen = set() if patterns else set(names)
    for pattern in patterns or ():
        if not (matches := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise InputError(f"{flag}: nothing with scores matches {pattern!r}.{suggest(pattern, names)}")
        chosen |= matches
    return chosen

"""The part of the matrix that someone asked for, with each cell against a baseline."""

from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from evalplane.api.errors import InputError, Reason, suggest
from evalplane.results.matrix.pairs import change_of
from evalplane.results.matrix.records import CellChange, CellScore, Matrix, MatrixCell, MatrixRow

FindChange = Callable[[str, str, str], CellChange | None]
"""Takes a benchmark, a run's UID and its baseline's, as `ResultsIndex.change` does."""


def scores_of(cell: MatrixCell | None) -> list[CellScore]:
    """The one that is shown, then the others, newest first."""
    return [cell, *reversed(cell.history)] if cell else []


def every_score(matrix: Matrix) -> list[tuple[str, CellScore]]:
    """Each with its benchmark, and also those of results that were stopped early."""
    whole = [(name, score) for row in matrix.models for name, cell in row.cells.items() for score in scores_of(cell)]
    return whole + [(each.column.name, each.score) for each in matrix.stopped]


def comparable(one: CellScore, other: CellScore) -> bool:
    alike = (one.version, one.limit, one.sample) == (other.version, other.limit, other.sample)
    return alike and None not in (one.value, other.value)


def set_baseline(matrix: Matrix, name: str, change: FindChange | None = None) -> None:
    """`name` is a model's, or else a run's. Without `change`, only the differences that runs stored are marked."""
    _set_changes(matrix, name, _bases(matrix, name), change or _stored_change(matrix))


def baseline_row(matrix: Matrix, name: str) -> MatrixRow:
    """`name` is a model's, or else a run's."""
    uids = baseline_uids(matrix, name)
    return next(row for row in matrix.models if any(run.uid in uids for run in row.runs))


def with_changes(row: MatrixRow, bases: Mapping[str, Sequence[CellScore]], change: FindChange) -> MatrixRow:
    """Each cell against the first of its benchmark's `bases` that measured the same."""
    cells = {}
    for benchmark, cell in row.cells.items():
        base = next((each for each in bases.get(benchmark, ()) if comparable(each, cell)), None)
        found = change(benchmark, cell.uid, base.uid) if base and base.uid != cell.uid else None
        cells[benchmark] = cell.model_copy(update={"change": found})
    return row.model_copy(update={"cells": cells})


def scores_by_benchmark(row: MatrixRow) -> dict[str, list[CellScore]]:
    return {benchmark: scores_of(cell) for benchmark, cell in row.cells.items()}


def _set_changes(matrix: Matrix, name: str, bases: Mapping[str, Sequence[CellScore]], change: FindChange) -> None:
    matrix.baseline = name
    matrix.models = [with_changes(row, bases, change) for row in matrix.models]


def baseline_uids(matrix: Matrix, name: str) -> set[str]:
    """The runs that a model's cells show, or else the run of this name."""
    return {scores[0].uid for scores in _bases(matrix, name).values()}


def _bases(matrix: Matrix, name: str) -> dict[str, list[CellScore]]:
    row = next((row for row in matrix.models if row.name == name), None)
    return scores_by_benchmark(row) if row else _scores_of_run(matrix, name)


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


def _stored_change(matrix: Matrix) -> FindChange:
    directions = {column.name: column.metric.direction for column in matrix.benchmarks}
    scores = {(b, s.uid): s for row in matrix.models for b, cell in row.cells.items() for s in scores_of(cell)}

    def change(benchmark: str, uid: str, base_uid: str) -> CellChange | None:
        score = scores[benchmark, uid]
        if not (score.delta and score.delta_from == base_uid):
            return None
        return CellChange(**dict(change_of(score.delta, directions[benchmark])), run=scores[benchmark, base_uid].run)

    return change


def narrow_matrix(
    found: Matrix,
    change: FindChange,
    *,
    baseline: str | None = None,
    models: Sequence[str] | None = None,
    benchmarks: Sequence[str] | None = None,
) -> Matrix:
    """Keep the models and benchmarks that match a name or wildcard, and mark changes from a baseline, in place."""
    bases = {} if baseline is None else _bases(found, baseline)
    rows = _matching("--model", models, [row.name for row in (*found.models, *found.unscored)])
    columns = _matching("--benchmark", benchmarks, [column.name for column in found.benchmarks])
    for row in found.models:
        row.cells = {name: cell for name, cell in row.cells.items() if name in columns}
    found.models = [row for row in found.models if row.cells and row.name in rows]
    found.unscored = [row for row in found.unscored if row.name in rows and not benchmarks]
    found.stopped = [each for each in found.stopped if not (models or benchmarks)]
    found.benchmarks = [each for each in found.benchmarks if any(each.name in row.cells for row in found.models)]
    if baseline is not None:
        _set_changes(found, baseline, bases, change)
    return found


def _matching(flag: str, patterns: Sequence[str] | None, names: list[str]) -> Collection[str]:
    chosen = set() if patterns else set(names)
    for pattern in patterns or ():
        if not (matches := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise InputError(f"{flag}: nothing with scores matches {pattern!r}.{suggest(pattern, names)}")
        chosen |= matches
    return chosen

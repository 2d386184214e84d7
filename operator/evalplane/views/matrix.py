"""The matrix as text: for a terminal, a spreadsheet, or Markdown."""

import csv
import io
from collections.abc import Callable, Iterator

from rich.cells import cell_len
from rich.text import Text

from evalplane.data.formulas import no_formula
from evalplane.results.exporters.markdown import escape
from evalplane.results.formatting import number
from evalplane.results.matrix.records import Change, Mark, Matrix, MatrixCell, MatrixColumn, MatrixRow
from evalplane.views.console import out, plain, table

_MARKS: dict[Mark, tuple[str, str]] = {
    "external": ("E", "external"),
    "limited": ("L", "limited"),
    "sampled": ("S", "a random sample"),
    "judge-based": ("J", "judge-based"),
    "other-version": ("V", "another version of the benchmark"),
    "errors": ("!", "some samples ended in errors"),
    "truncated": ("T", "some answers were cut off at the token limit"),
    "doubtful": ("?", "decided by truncated, empty or unparsed answers"),
}
_SIGNS = {"better": "▲△", "worse": "▼▽", "moved": "◆◇"}
_COLOURS = {"better": "bold green", "worse": "bold red", "moved": "bold"}
_GAP = 2


def show(matrix: Matrix) -> None:
    """As several tables, where one would not fit."""
    rows = (*matrix.models, *matrix.unscored)
    names = [plain(_one_line(_name(matrix, row)), "bold") for row in rows]
    room = out.width - max(name.cell_len for name in (Text("Model"), *names))
    parts: list[list[tuple[MatrixColumn, list[Text]]]] = []
    left = 0
    for column in matrix.benchmarks:
        cells = [_coloured(row.cells.get(column.name)) for row in rows]
        width = _GAP + max(*(cell.cell_len for cell in cells), *map(cell_len, _heading(column)))
        if not parts or width > left:
            parts.append([])
            left = room
        parts[-1].append((column, cells))
        left -= width
    for part in parts:
        grid, before = table("\n\nModel"), None
        for column, _ in part:
            category, name, metric = _heading(column)
            above = plain(category if category != before else "", "not bold cyan")
            grid.add_column(Text("\n").join([above, plain(name), plain(metric, "not bold dim")]), overflow="fold")
            before = category
        for texts in zip(names, *(cells for _, cells in part), strict=True):
            grid.add_row(*texts)
        out.print(grid)
        out.print()
    for line in _legend(matrix):
        out.print(plain(line, "dim"))


def as_markdown(matrix: Matrix) -> str:
    if not matrix.models:
        return ""
    headings = ["<br>".join(map(escape, _heading(column))) for column in matrix.benchmarks]
    lines = [["Model", *headings], ["---", *["---:"] * len(headings)]]
    for row in (*matrix.models, *matrix.unscored):
        cells = (_text(row.cells.get(column.name), escape) for column in matrix.benchmarks)
        lines.append([escape(_name(matrix, row)), *cells])
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return "\n\n".join([grid, *map(escape, _legend(matrix))]) + "\n"


def as_csv(matrix: Matrix) -> str:
    """Numbers in full, and each mark as a word in a column beside them."""
    suffixes = ("", " change", " marks") if matrix.baseline else ("", " marks")
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["model", *(column.name + suffix for column in matrix.benchmarks for suffix in suffixes)])
    for row in matrix.models:
        fields = [_fields(row.cells.get(column.name)) for column in matrix.benchmarks]
        writer.writerow(
            [no_formula(_one_line(row.name)), *(each.get(suffix) for each in fields for suffix in suffixes)]
        )
    return text.getvalue()


def _fields(cell: MatrixCell | None) -> dict[str, object]:
    if cell is None:
        return {}
    sized = {"limited": f"limit {cell.limit}", "sampled": f"sample {cell.sample}"}
    words = [sized.get(mark, mark) for mark in cell.marks]
    if change := cell.change:
        words.append(
            "untested" if change.test == "none" else f"{change.significant or 'not significant'} ({change.test})"
        )
        words += [f"{each.significant} on {_one_line(each.metric)} ({each.test})" for each in change.others or ()]
    return {"": cell.value, " change": change and change.value, " marks": no_formula(", ".join(words))}


def _one_line(text: str) -> str:
    return " ".join(plain(text).plain.split())


def _name(matrix: Matrix, row: MatrixRow) -> str:
    states = dict.fromkeys(run.state for run in reversed(row.runs) if run.current and run.state)
    return row.name + " (baseline)" * (row.name == matrix.baseline) + "".join(f" [{state}]" for state in states)


def _heading(column: MatrixColumn) -> tuple[str, str, str]:
    lower = " ↓" * (column.metric.direction == "lower")
    return _one_line(column.category), column.name, column.metric.name + lower


def _coloured(cell: MatrixCell | None) -> Text:
    changes = [cell.change, *(cell.change.others or ())] if cell and cell.change else []
    found = {each.significant for each in changes}
    significant = next((kind for kind in ("worse", "better", "moved") if kind in found), None)
    return plain(_text(cell), _COLOURS[significant] if significant else "")


def _text(cell: MatrixCell | None, as_text: Callable[[str], str] = _one_line) -> str:
    if cell is None or cell.value is None:
        return "skipped" if cell else "–"
    parts = [number(cell.value, cell.ratio), "".join(_MARKS[mark][0] for mark in cell.marks)]
    if change := cell.change:
        others = (f", {as_text(each.metric)} {_signed(each, each.ratio)}" for each in change.others or ())
        parts.append(f"({_signed(change, cell.ratio)}{''.join(others)})")
    return " ".join(filter(None, parts))


def _signed(change: Change, ratio: bool) -> str:
    sign = _SIGNS[change.significant][change.test != "paired"] if change.significant else ""
    return sign + number(change.value, ratio, "+").removesuffix("%")


def _legend(matrix: Matrix) -> Iterator[str]:
    if matrix.baseline:
        yield (
            f"In brackets, the change from {_one_line(matrix.baseline)}, and any other metric that changed. "
            "Significant by a paired test: ▲ better, ▼ worse, ◆ moved. By an unpaired test: △ ▽ ◇."
        )
    used = {mark for row in matrix.models for cell in row.cells.values() for mark in cell.marks}
    keys = [" ".join(key) for mark, key in _MARKS.items() if mark in used]
    keys += ["↓ lower is better"] * any(column.metric.direction == "lower" for column in matrix.benchmarks)
    if keys:
        yield ", ".join(keys) + "."

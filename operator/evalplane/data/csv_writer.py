"""Writes rows as CSV, in which no text is a formula, and which is read back as it was."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from evalplane.api.service import as_text
from evalplane.data.delimited import layout
from evalplane.data.formulas import ESCAPED, no_formula
from evalplane.data.table import Row


def csv_text(rows: Sequence[Row], separator: str = ",") -> str:
    cells = list(map(_escaped, rows))
    names = sorted(_names(cells), key=lambda name: name == ESCAPED)
    return _lines([names, *([row.get(name) for name in names] for row in cells)], separator) if rows else ""


def with_more_rows(text: str, expected: Collection[str], rows: Sequence[Row]) -> str:
    """The rows that are there stay as they are written, but for an empty cell in each new column."""
    separator, header_line = layout(text, expected)
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines[header_line - 1 :], delimiter=separator, skipinitialspace=True)
    ends = [(header_line - 2 + reader.line_num, old) for old in reader if any(map(str.strip, old))]
    header, cells = ends[0][1], list(map(_escaped, rows))
    names = [name.strip() for name in header]
    added = [name for name in _names(cells) if name not in names]
    for index, old in ends if added else ():
        gaps = separator * (len(header) - len(old) + len(added))
        more = separator + _lines([added], separator).rstrip("\n") if old == header else gaps
        lines[index] = lines[index].rstrip("\r\n") + more + "\n"
    new = _lines(([row.get(name) for name in (*names, *added)] for row in cells), separator)
    return "".join(lines).removesuffix("\n") + "\n" + new


def _names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _escaped(row: Row) -> Row:
    texts = {name: cell if type(cell) in (int, float, type(None)) else as_text(cell) for name, cell in row.items()}
    safe = {no_formula(name): no_formula(cell) if isinstance(cell, str) else cell for name, cell in texts.items()}
    return safe if safe == texts else safe | {ESCAPED: "yes"}


def _lines(rows: Iterable[Sequence[Any]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()

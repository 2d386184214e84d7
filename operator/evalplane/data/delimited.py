"""Reads CSV as spreadsheets save it: any usual separator, with titles above the header and blank rows."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from evalplane.api.errors import InputError
from evalplane.data.formulas import ESCAPED, as_written
from evalplane.data.table import RowTable, bad_data, plain

SEPARATORS = ",;\t|"
HEADER_WITHIN = 20
"""The header is one of this many first rows."""

_ALSO_VALUES = {"error"}
"""Names of columns that a row of data is too likely to hold."""

Record = tuple[int, list[str]]


class HeaderRow(NamedTuple):
    known: int
    """How many expected names it has."""
    filled: int
    line: int


def read_delimited(text: str, origin: str, expected: Collection[str]) -> RowTable:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, header_line = layout(text, expected)
    records = (record for record in _records(text, separator, origin) if record[0] >= header_line)
    table = RowTable(origin, untyped=True, separator=separator)
    _, header = next(records, (0, []))
    names = column_names(header, f"{origin}, line {header_line}")
    if ESCAPED in names:
        names = list(map(as_written, names))
    table.header = [name for name in names if name]
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    for line, cells in records:
        if len(cells) < width or _filled(cells[width:]):
            raise bad_data(
                f"{origin}, line {line}",
                f"the header has {width} columns and this row has {len(cells)}. "
                f"Give every row a value for each column, and quote values that hold {separator!r}.",
            )
        # Files that were joined end to end repeat their header.
        if cells != header:
            row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            table.add({name: as_written(cell) for name, cell in row.items()} if row.pop(ESCAPED, "") else row, line)
    return table


def find_header(records: Sequence[Record], expected: Collection[str]) -> HeaderRow:
    """The first row with the most expected names, or with none the most values."""
    wanted, best = {plain(name) for name in expected} - _ALSO_VALUES, HeaderRow(0, 0, 1)
    for line, cells in records:
        known = len(wanted.intersection(map(plain, cells)))
        # pandas leaves the name of its first column empty.
        filled = len(cells) if 0 < _filled(cells[1:]) == len(cells) - 1 else _filled(cells)
        if (found := HeaderRow(known, 0 if known else filled, line))[:2] > best[:2]:
            best = found
    return best


def column_names(header: list[str], place: str) -> list[str]:
    names = [name.strip() for name in header]
    spellings = Counter(plain(name) for name in names if name)
    if repeated := next((name for name, count in spellings.items() if count > 1), None):
        raise bad_data(place, f"two columns are named {repeated!r}. Rename one.")
    return names


def layout(text: str, expected: Collection[str]) -> tuple[str, int]:
    """The separator that gives the best header, and that header's line."""
    headers = {}
    for separator in SEPARATORS:
        records: list[Record] = []
        with suppress(InputError):
            records.extend(islice(_records(text, separator, ""), HEADER_WITHIN))
        headers[separator] = find_header(records, expected)
    separator = max(headers, key=lambda each: headers[each][:2])
    return separator, headers[separator].line


def _records(text: str, separator: str, origin: str) -> Iterator[Record]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if _filled(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise bad_data(f"{origin}, line {line}", f"not valid CSV: {error}. Look for a stray quote.") from None


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)

"""Reads a sheet of an Excel workbook. Each cell becomes text, so that a workbook and its CSV give the same rows."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any

from evalplane.api.errors import InputError, suggest
from evalplane.data.delimited import HEADER_WITHIN, Record, column_names, find_header
from evalplane.data.table import RowTable, bad_data

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 2**20
"""Excel's own limit."""

_PERCENT = re.compile(r"""[#0] ?(?P<literal>[\\"] ?)?%""")
"""A bare sign multiplies the value by 100, and a quoted one is only shown."""
_PADDED = re.compile(r"00+")
_SAVE_AGAIN = "Save it as an Excel workbook with no password, or as CSV."


class _Unusable(str):
    """The text of a cell that holds no value, such as #N/A. That matters only in a column that is used."""

    problem: str


def read_workbook(raw: bytes, origin: str, expected: Collection[str], sheet: str | None) -> RowTable:
    """Of several sheets, the one with the most `expected` names in its header is read, unless one is named."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:  # It unpacks no more of a member than it states.
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES // 2**20} MiB"
                raise bad_data(origin, f"it unpacks to more than the limit of {limit}. Save the sheet as CSV.")
        with warnings.catch_warnings(action="ignore"):  # They are about parts that only Excel needs.
            book = _Workbook(raw)
            return _table(book, _choose(book, origin, expected, sheet), origin, expected)
    except InputError:
        raise
    except Exception as error:  # The library lets through the errors of its ZIP and XML parsers, among others.
        raise bad_data(origin, f"it is not a workbook that can be read ({error}). {_SAVE_AGAIN}") from None


class _Workbook:
    def __init__(self, raw: bytes) -> None:
        self._raw = raw
        self._written = self._load(results=False)
        self.sheets: list[str] = [sheet.title for sheet in self._written.worksheets]
        self.visible: list[str] = [sheet.title for sheet in self._written.worksheets if sheet.sheet_state == "visible"]

    def records(self, sheet: str) -> Iterator[Record]:
        """The rows that are not blank. The library gives formulas or their results, so a formula takes two readings."""
        results: Iterator[tuple[Any, ...]] | None = None
        for number, row in enumerate(_rows(self._written, sheet), 1):
            if results is None and any(cell.data_type == "f" for cell in row):
                results = islice(_rows(self._load(results=True), sheet), number - 1, None)
            texts = list(map(_text, row, next(results) if results else row))
            if any(text.strip() for text in texts):
                yield number, texts

    def _load(self, *, results: bool) -> Any:
        import openpyxl  # slow to import

        return openpyxl.load_workbook(io.BytesIO(self._raw), read_only=True, data_only=results, keep_links=False)


def _rows(book: Any, name: str) -> Iterator[tuple[Any, ...]]:
    sheet = book[name]
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the rows short.
    return islice(sheet.iter_rows(), MAX_ROWS)


def _choose(book: _Workbook, origin: str, expected: Collection[str], named: str | None) -> str:
    if named:
        if named not in book.sheets:
            raise bad_data(origin, f"it has no sheet {named!r}.{suggest(named, book.sheets, 20)}")
        return named
    tops = {sheet: list(islice(book.records(sheet), HEADER_WITHIN)) for sheet in book.visible}
    known = {sheet: find_header(top, expected).known for sheet, top in tops.items() if top}
    if not known:
        raise bad_data(origin, "it has no rows.")
    first, *rivals = (sheet for sheet, count in known.items() if count == max(known.values()))
    if rivals and known[first]:
        problem = f"the sheets {first!r} and {rivals[0]!r} could both hold the rows."
        raise bad_data(origin, f"{problem} Name one with --sheet or data.sheet, or give it a file of its own.")
    return first


def _table(book: _Workbook, sheet: str, origin: str, expected: Collection[str]) -> RowTable:
    chosen = sheet if len(book.sheets) > 1 else None
    table = RowTable(f"{origin}, sheet {chosen}" if chosen else origin, "row", untyped=True, sheet=chosen)
    start = find_header(list(islice(book.records(sheet), HEADER_WITHIN)), expected).line
    records = (record for record in book.records(sheet) if record[0] >= start)
    _, header = next(records, (0, []))
    names = column_names(header, f"{table.origin}, row {start}")
    for number, cells in records:
        row = {name: cells[index] if index < len(cells) else "" for index, name in enumerate(names) if name}
        # A note beside the table is no row, and a long sheet may repeat its header.
        if any(cell.strip() for cell in row.values()) and cells != header:
            table.add(row, number)
    table.respell(expected)
    for index, row in enumerate(table.rows):
        for name, cell in row.items():
            if isinstance(cell, _Unusable) and name in expected:
                raise bad_data(table.place(index), f"{name!r} holds {cell}, {cell.problem}")
    return table


def _text(written: Any, result: Any) -> str:
    """Numbers keep the 15 digits that Excel does, and dates are written as in ISO 8601."""
    value = result.value
    if result.data_type == "e":
        return _unusable(value, "which is an error. Correct the cell.")
    if value is None and written.data_type == "f" and result.data_type != "str":
        fix = "Open the workbook in a spreadsheet program, and save it."
        return _unusable(getattr(written.value, "text", written.value), f"a formula with no stored result. {fix}")
    match value:
        case None:
            return ""
        case str():
            return _unescaped(value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, result.number_format)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)


def _unusable(text: object, problem: str) -> str:
    cell = _Unusable(text)
    cell.problem = problem
    return cell


def _unescaped(text: str) -> str:
    """Excel writes a carriage return as _x000D_. Line ends become those that a CSV file's do."""
    return text.replace("_x000D_", "\r").replace("\r\n", "\n")


def _number(value: float, shown_as: str) -> str:
    """A format is followed where it changes what the cell says: 0.25 as 25%, and 501 as the postcode 00501."""
    if percent := _PERCENT.search(shown_as):
        return f"{_digits(value if percent['literal'] else value * 100)}%"
    return _digits(value).zfill(len(shown_as) if _PADDED.fullmatch(shown_as) else 0)


def _digits(value: float) -> str:
    """Python takes to an exponent sooner than a spreadsheet, which shows 0.00001 as it was typed."""
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    return f"{Decimal(text):f}" if 1e-9 <= abs(value) < 1e-4 else text

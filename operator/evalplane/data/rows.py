"""Reads a file of rows: JSONL, JSON, CSV, Parquet or a workbook."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from evalplane.api.documents import decode, read_bytes
from evalplane.api.errors import InputError, Reason
from evalplane.data.delimited import read_delimited
from evalplane.data.ids import ID_COLUMNS, restore_whole_ids
from evalplane.data.table import Row, RowTable, bad_data
from evalplane.data.workbook import read_workbook

MAX_BYTES = 2**30
MAX_DEPTH = 100
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xlsb", ".xls", ".ods", ".numbers")

_TOO_DEEP = f"the row is nested too deeply: the limit is {MAX_DEPTH} levels."
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_table(
    path: Path,
    expected: Collection[str] = (),
    origin: str | None = None,
    *,
    keep_whole: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> RowTable:
    """`expected` names the columns that the caller knows: they locate a header, and match in any letter case.

    A JSON object with one of the keys in `keep_whole` is one row, though it holds a list of objects.
    """
    origin = origin or str(path)
    suffix = path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise bad_data(origin, "this kind of workbook is not read, so save the sheet as XLSX or as CSV.")
    if suffix not in SUFFIXES:
        raise bad_data(origin, f"its ending does not tell the format. Use one of {', '.join(SUFFIXES)}.")
    try:
        raw = read_bytes(path, MAX_BYTES)
        if suffix == ".parquet":
            table = _read_parquet(raw, origin)
        elif suffix in (".xlsx", ".xlsm"):
            table = read_workbook(raw, origin, expected, sheet)
        elif suffix in (".csv", ".tsv"):
            table = read_delimited(_text(raw, origin, encoding), origin, expected)
        else:
            table = _read_json(_text(raw, origin, encoding), origin, keep_whole)
    except InputError as error:
        raise InputError(error.message, Reason.INVALID_DATA) from None
    if not table.rows:
        raise bad_data(origin, "it has no rows.")
    table.respell(expected)
    for column in set(ID_COLUMNS).intersection(expected, table.columns()):
        restore_whole_ids(table, column)
    return table


def _text(raw: bytes, origin: str, encoding: str | None) -> str:
    fix = "Save it as UTF-8, or name its encoding, such as cp1252, gbk or shift_jis, with --encoding or data.encoding."
    return decode(raw, origin, encoding, fix)


def _read_parquet(raw: bytes, origin: str) -> RowTable:
    import pyarrow.parquet  # slow to import

    try:
        rows = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(raw)).read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise bad_data(origin, f"not valid Parquet: {error}") from None
    return RowTable(origin, "row", rows=rows, numbers=list(range(1, len(rows) + 1)))


def _read_json(text: str, origin: str, keep_whole: Collection[str]) -> RowTable:
    table = RowTable(origin)
    for line, row in _values(text, origin):
        if not isinstance(row, dict):
            raise bad_data(f"{origin}, line {line}", 'each row is an object, such as {"question": "..."}.')
        table.add(row, line)
    if (
        len(table.rows) == 1
        and table.rows[0].keys().isdisjoint(keep_whole)
        and (wrapped := _wrapped_rows(table.rows[0], text))
    ):
        return RowTable(origin, "item", rows=wrapped, numbers=list(range(1, len(wrapped) + 1)))
    return table


def _wrapped_rows(document: Row, text: str) -> list[Row] | None:
    """The rows of a document such as {"data": [...]}. A lone row with a list in it, on one line, is no such thing."""
    lists = [v for v in document.values() if isinstance(v, list) and v and all(isinstance(row, dict) for row in v)]
    return lists[0] if len(lists) == 1 and (len(document) == 1 or "\n" in text.strip()) else None


def _values(text: str, origin: str) -> Iterator[tuple[int, Any]]:
    """The items of an array, or the values that follow one another, each with the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_unrepeated, parse_constant=lambda _: None)
    position = _skip_space(text, 0)
    in_array = text.startswith("[", position)
    if in_array:
        position = _skip_space(text, position + 1)
    line, counted = 1, 0
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if in_array and text[position] == "]" and _skip_space(text, position + 1) == len(text):
            return
        try:
            value, position = decoder.raw_decode(text, position)
            if _SURROGATE.search(text, counted, position):
                json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise bad_data(f"{origin}, line {line}", "it holds half of a character, as a lone \\uD800 code.") from None
        except json.JSONDecodeError as error:
            # In JSON lines, the parser notices an unfinished row only on the next line.
            number = error.lineno if in_array or text.startswith("{\n", position) else line
            raise bad_data(f"{origin}, line {number}", f"not valid JSON: {error.msg.removesuffix(' at')}.") from None
        except RecursionError:
            raise bad_data(f"{origin}, line {line}", _TOO_DEEP) from None
        except ValueError as error:
            raise bad_data(f"{origin}, line {line}", f"{error}.") from None
        if text.count("{", counted, position) + text.count("[", counted, position) > MAX_DEPTH and _is_too_deep(value):
            raise bad_data(f"{origin}, line {line}", _TOO_DEEP)
        yield line, value
        position = _skip_space(text, position)
        if text.startswith(",", position):
            position = _skip_space(text, position + 1)
    if in_array:
        raise bad_data(f"{origin}, line {line}", "the file ends before its closing ']'.")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [child for children in inner for child in children]
    return any(isinstance(each, dict | list) for each in level)


def _skip_space(text: str, position: int) -> int:
    return found.start() if (found := _NOT_SPACE.search(text, position)) else len(text)


def _unrepeated(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{name!r} is given twice")
    return row

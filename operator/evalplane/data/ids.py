"""The columns that hold a row's id, and ids as tools rewrite them."""

import re
from collections.abc import Sequence
from typing import Any

from evalplane.data.table import Row, RowTable, words

ID_COLUMNS = ("id", "sample_id", "doc_id", "task_id", "question_id", "problem_id", "item_id", "unique_id", "qid")

_WHOLE = re.compile(r"(-?[0-9]+)(?:[.,]0+)?")
_NUMBERED = re.compile(r"(\D*)([0-9]{1,9})")
_FRACTION = re.compile(r"[.,]0+$")


def id_text(value: Any) -> str:
    """An id to compare: pandas writes 1 as 1.0 in a column that has a gap."""
    text = "" if value is None else str(value).strip()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def ids_of(row: Row, also: str | None = None) -> tuple[tuple[str, str], ...]:
    """A row's values in the columns of ids, and in one more that its benchmark names."""
    return tuple(
        (name, text) for name in (*ID_COLUMNS, *filter(None, [also])) if name in row and (text := id_text(row[name]))
    )


def restore_whole_ids(table: RowTable, column: str) -> None:
    """Turn 1.0 back into 1, if all of the column's ids are whole numbers. Beside 1.1, it is a section's number."""
    rows = [row for row in table.rows if id_text(row.get(column))]
    texts = [str(row[column]).strip() for row in rows]
    if any(map(_FRACTION.search, texts)) and all(map(_WHOLE.fullmatch, texts)):
        for row in rows:
            text = id_text(row[column])
            row[column] = text if isinstance(row[column], str) else int(text)


def out_of_order(rows: Sequence[Row]) -> str | None:
    """A column that is named as ids are, such as example_id or idx, and whose numbers do not ascend."""
    for name in rows[0]:
        if words(name)[-1:] in (["id"], ["uid"], ["idx"], ["index"]):
            parts = [found for row in rows if (found := _NUMBERED.fullmatch(id_text(row.get(name))))]
            numbers = [int(part[2]) for part in parts]
            is_series = len({part[1] for part in parts}) == 1 and len(set(numbers)) == len(rows)
            if is_series and numbers != sorted(numbers):
                return name
    return None

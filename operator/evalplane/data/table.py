"""Rows that remember where they came from."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from evalplane.api.errors import InputError, Reason

Row = dict[str, Any]

_NO_ERROR = ("", "-", "0", "false", "n/a", "no", "none", "null")


def bad_data(place: str, problem: str) -> InputError:
    return InputError(f"{place}: {problem}", Reason.INVALID_DATA)


def plain(name: str) -> str:
    """A column's name without the case and spacing that people vary."""
    return "_".join(name.casefold().replace("-", " ").split())


def words(name: str) -> list[str]:
    """Those of a column's name, in lower case: modelOutput, model_output and `Model output` have the same."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def error_in(row: Row) -> str | None:
    """What a row's column `error` says, unless it says that there was none."""
    error = row.get("error")
    text = str((error.get("message") or error if isinstance(error, dict) else error) or "").strip()
    return None if text.casefold() in _NO_ERROR else text


@dataclass
class RowTable:
    origin: str
    unit: str = "line"
    untyped: bool = False
    """Every value is text, and an empty one may stand for no value, as in CSV."""
    rows: list[Row] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    separator: str | None = None
    sheet: str | None = None
    """Which of a workbook's, if it has several."""
    respelt: dict[str, str] = field(default_factory=dict)
    """The file's own name of each column that `respell` gave another."""
    header: list[str] = field(default_factory=list)
    """The names in a CSV file's header."""

    def add(self, row: Row, number: int) -> None:
        self.rows.append(row)
        self.numbers.append(number)

    def place(self, index: int) -> str:
        return f"{self.origin}, {self.unit} {self.numbers[index]}"

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def respell(self, expected: Collection[str]) -> None:
        """Give an expected name to a column that differs from it only in case or spacing."""
        wanted = {plain(name): name for name in expected}
        names = {name: wanted[plain(name)] for name in self.columns() if name not in expected and plain(name) in wanted}
        for row in self.rows:
            for found, name in names.items():
                if found in row and name not in row:
                    row[name], self.respelt[name] = row.pop(found), found

"""A score as people write one, and what its submitter says where the file alone leaves doubt."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evalplane.data.table import RowTable, bad_data

NUMBER_FORMS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}))(?:[{decimal}](\d*))?")
    for mark, group, decimal in (("point", ",", "."), ("comma", ".", ","))
}
"""By decimal mark: the whole part, with any marks between its thousands, and the fraction."""

# Spreadsheets write TRUE and FALSE in their own language.
_TRUE = ("true", "pass", "passed", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина")
_FALSE = ("false", "fail", "failed", "falsch", "faux", "falso", "onwaar", "ложь")
_WORDS = dict.fromkeys((*_TRUE, "yes"), 1.0) | dict.fromkeys((*_FALSE, "no"), 0.0)
_NUMBER = re.compile(r"([-+]?)([.,]?\d[\d.,'’ ]{0,400}?)(e[-+]?\d+)? ?(%?)", re.ASCII)
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
"""From full-width characters to ASCII. Unicode's own mapping would also make 102 of 10²."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_verdict(value: Any) -> bool:
    return _text(value) in (*_TRUE, *_FALSE)


def is_heading(first: Any, rest: Iterable[Any]) -> bool:
    """`passed` above a column of numbers, or of true and false, is its name and no pass."""
    words = {"pass", "passed", "fail", "failed"}
    others = {_text(value) for value in rest if looks_like_score(value)}
    return _text(first) in words and bool(others) and others.isdisjoint(words)


def looks_like_score(value: Any) -> bool:
    return bool(readings(value))


def readings(value: Any) -> dict[str, float]:
    """A score by each decimal mark that can read it."""
    if (text := _text(value)) in _WORDS:
        return dict.fromkeys(NUMBER_FORMS, _WORDS[text])
    if not (parts := _NUMBER.fullmatch(text)):
        return {}
    sign, digits, exponent, percent = parts.groups("")
    scale = (-1 if sign == "-" else 1) * (100 if percent else 1)
    numbers = {mark: number / scale for mark, number in read_digits(digits, exponent).items()}
    return numbers if isinstance(value, str) or not numbers else dict.fromkeys(NUMBER_FORMS, numbers["point"])


def read_digits(digits: str, exponent: str) -> dict[str, float]:
    """A number with no sign, by each decimal mark that can read it."""
    found = {mark: parts for mark, form in NUMBER_FORMS.items() if (parts := form.fullmatch(digits))}
    return {mark: float(f"0{re.sub('[^0-9]', '', its[1])}.{its[2] or 0}{exponent}") for mark, its in found.items()}


def read_score(value: Any, place: str, key: str, *, ratio: bool | None, decimal: str | None = "usual") -> float:
    """A number, a percentage with its sign, or pass or fail. `ratio` is what the benchmark declares.

    `decimal` settles a value such as 1,250 or 1.250: `point`, `comma`, `usual` for a point in 1.250 alone, or None.
    """
    text, found = _text(value), readings(value)
    if not found or not all(map(math.isfinite, found.values())):
        raise bad_data(place, f"{key}: {'an empty value' if is_blank(value) else repr(value)[:40]} is not a number.")
    if decimal == "usual" and "," not in text:
        decimal = "point"
    possible = {found[decimal]} if decimal in found else set(found.values())
    if ratio:
        possible = {number for number in possible if 0 <= number <= 1} or possible
    if len(possible) > 1:
        fix = "Say which mark is the decimal one with --decimal point or --decimal comma."
        raise bad_data(place, f"{key}: the mark in {text} may stand for thousands or decimals. {fix}")
    [number] = possible
    if ratio and not 0 <= number <= 1:
        fix = f" If it is a percentage, write {number / 100:g}, or '{number:g}%'." if 1 < number <= 100 else ""
        raise bad_data(place, f"{key} is a ratio from 0 to 1, and here it is {text}.{fix}")
    return number


def _text(value: Any) -> str:
    return " ".join(str(value).casefold().translate(_NARROW).split())


@dataclass(frozen=True)
class FileLayout:
    metrics: Sequence[str] = ()
    """The columns that hold scores, the primary one first."""
    summary_rows: str | None = None
    """`drop` or `keep`, for rows that look like totals."""
    decimal: str | None = None
    """`point` or `comma`."""
    encoding: str | None = None

    def decimal_mark(self, table: RowTable, values: Iterable[Any]) -> str | None:
        """For `read_score`: the one that was named, or else the one that these values show."""
        if self.decimal:
            return self.decimal
        texts = {value for value in values if isinstance(value, str)}
        if shown := {mark for found in map(readings, texts) if len(found) == 1 for mark in found}:
            return shown.pop() if len(shown) == 1 else None
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        return None if table.separator == ";" else "usual"

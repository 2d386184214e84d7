"""Columns of numbers, as spreadsheets write them: with thousands, decimal commas, currencies and brackets."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from evalplane.data.table import bad_data
from evalplane.results.importers.values import read_digits

MARKS = ("point", "comma")
_PARTS = re.compile(r"([^\d]*?)([.,]?\d(?:[\d.,'’ ]*\d)?)(e[-+]?\d{1,3})?([^\d]*)", re.IGNORECASE)
_LARGEST = 1e150


@dataclass(frozen=True)
class ParsedNumber:
    text: str
    place: str
    unit: str
    values: dict[str, float]
    """By each decimal mark that can read it."""

    @classmethod
    def parse(cls, cell: Any, place: str) -> Self | None:
        if isinstance(cell, int | float):
            return cls(str(cell), place, "", dict.fromkeys(MARKS, float(cell))) if abs(cell) < _LARGEST else None
        text = unicodedata.normalize("NFKC", str(cell)).replace("−", "-").replace("–", "-").strip()
        if not (parts := _PARTS.fullmatch(text)):
            return None
        around = parts[1] + parts[4]
        negative = "-" in parts[1] or parts[4].strip() == "-" or ("(" in parts[1] and ")" in parts[4])
        scale = (-1 if negative else 1) * (0.01 if "%" in around else 1)
        unsigned = read_digits(parts[2], parts[3] or "")
        values = {mark: scale * number for mark, number in unsigned.items() if abs(scale * number) < _LARGEST}
        return cls(text, place, re.sub(r"[-+()\s]", "", around), values) if values else None


def shown_mark(numbers: Iterable[ParsedNumber]) -> str | None:
    """The decimal mark, if some numbers can be read with only one and none with only the other."""
    marks = {mark for number in numbers if len(number.values) == 1 for mark in number.values}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(
    name: str, numbers: Sequence[ParsedNumber], chosen: str | None, of_the_file: str | None
) -> list[float]:
    """One column. Its own numbers tell the decimal mark, or else the file's others do."""
    units = Counter(each.unit for each in numbers)
    usual = max(numbers, key=lambda each: units[each.unit])
    if odd := next((each for each in numbers if each.unit != usual.unit), None):
        raise bad_data(odd.place, f"{name}: {odd.text[:40]!r} is not in the unit of {usual.text[:40]!r}. Use one unit.")
    own = next((mark for each in numbers if len(each.values) == 1 for mark in each.values), None)
    if not (mark := chosen or own or of_the_file):
        _refuse_doubt(name, numbers)
    mark = mark or "point"
    if odd := next((each for each in numbers if mark not in each.values), None):
        raise bad_data(odd.place, f"{name}: {odd.text} is no number with a decimal {mark}. Use one decimal mark.")
    return [each.values[mark] for each in numbers]


def _refuse_doubt(name: str, numbers: Sequence[ParsedNumber]) -> None:
    """Readings that differ by one factor throughout give the same correlations, so either will do."""
    factors = [(each.values["point"] / each.values["comma"], each) for each in numbers if each.values["comma"]]
    if not all(math.isclose(factor, factors[0][0]) for factor, _ in factors):
        doubtful = next(each for factor, each in factors if factor != 1)
        point, comma = (doubtful.values[mark] for mark in MARKS)
        fix = "Say which with --decimal point or --decimal comma."
        raise bad_data(doubtful.place, f"{name}: {doubtful.text} may be {point:g} or {comma:g}. {fix}")

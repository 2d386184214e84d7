"""The consoles and the formats. Results go to standard output, and all else to standard error."""

import json
import re
import sys
from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalplane.api.escapes import CONTROL, escaped

T = TypeVar("T")

_CONTROL = re.compile(f"[{CONTROL}]")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    YAML = "yaml"


def _console(*, stderr: bool) -> Console:
    # A pipe or a file has no width, so nothing is cut or folded there.
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream and stream.isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False, force_jupyter=False)


out = _console(stderr=False)
err = _console(stderr=True)


def plain(text: object, style: str = "") -> Text:
    """Text that a model or a log wrote, which must not steer the terminal."""
    return Text(_CONTROL.sub("\ufffd", "" if text is None else str(text)), style=style)


class _PlainTable(Table):
    """A cell may be any value. One that is not styled text already is made plain."""

    def add_row(self, *cells: object, **settings: Any) -> None:
        super().add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in cells), **settings)


def table(*columns: str, right: tuple[str, ...] = ()) -> _PlainTable:
    result = _PlainTable(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        result.add_column(column, justify="right" if column in right else "left", overflow="fold")
    return result


def text_of(show: Callable[[T], None], subject: T) -> str:
    """What a view would print, without colours. Other threads print as usual meanwhile."""
    with out.capture() as captured:
        show(subject)
    return "\n".join(line.rstrip() for line in Text.from_ansi(captured.get()).plain.splitlines()).strip("\n")


def data_text(data: Any, form: OutputFormat) -> str:
    if form == OutputFormat.YAML:
        from evalplane.api.documents import dump_yaml

        return dump_yaml(data)
    if form == OutputFormat.JSONL:
        items = [data] if isinstance(data, dict) else data
        return "".join(escaped(json.dumps(item, ensure_ascii=False)) + "\n" for item in items)
    return escaped(json.dumps(data, indent=2, ensure_ascii=False)) + "\n"


def print_data(data: Any, form: OutputFormat) -> None:
    print(data_text(data, form), end="")


def print_result(result: Any, show: Callable[[Any], None], form: OutputFormat) -> None:
    """A record or a list of records: by its view for a table, and otherwise as data."""
    if form == OutputFormat.TABLE:
        show(result)
    else:
        print_data([each.document() for each in result] if isinstance(result, list) else result.document(), form)

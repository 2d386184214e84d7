"""generation.promptTemplate: a prompt with places for a row's columns."""

import re
from collections.abc import Collection

from evalplane.api.errors import InputError, suggest
from evalplane.api.service import as_text
from evalplane.data.table import Row, plain

OWN_NAMES = ("prompt", "input")
"""These stand for the row's prompt, unless a column has the name."""

_DOUBLE = re.compile(r"\{\{ *([^{}\"\n]*[^{}\"\s]) *\}\}")
# Not the braces of JSON, nor those of LaTeX, where \boxed{answer} would give the answer away.
_SINGLE = re.compile(r"(?<![A-Za-z])\{(\w[\w -]*)\}")


class PromptTemplate:
    """Places are written {{column}}. In a template with none of those, {column} is one too."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._place = _DOUBLE if _DOUBLE.search(text) else _SINGLE
        self.names: list[str] = self._place.findall(text)
        if not self.names:
            raise InputError(f"The prompt {text!r:.60} names no column. Put one in, as {{{{prompt}}}} or {{{{NAME}}}}.")

    def check(self, columns: Collection[str], origin: str) -> None:
        known = set(map(plain, [*columns, *OWN_NAMES]))
        if unknown := next((name for name in self.names if plain(name) not in known), None):
            fix = "Where a prompt has a column in double braces, single ones are only text."
            hint = suggest(unknown, columns, 20) + (f" {fix}" if self._place is _SINGLE else "")
            raise InputError(f"{origin}: it has no column {unknown!r}, which the prompt names.{hint}")

    def fill(self, prompt: str, row: Row) -> str:
        """What is put in is not looked at again. An empty cell is no text."""
        cells = {plain(name): cell for name, cell in row.items() if cell is not None}
        values = dict.fromkeys(OWN_NAMES, prompt) | cells
        return self._place.sub(lambda found: as_text(values.get(plain(found[1]), "")), self._text)

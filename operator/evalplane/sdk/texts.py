"""Flags that take a text, or a file of one as @FILE."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from evalplane.api.base import user_path
from evalplane.api.documents import decode, read_bytes
from evalplane.api.errors import InputError
from evalplane.api.grid import first_words

MAX_CHARACTERS = 32768


class FlagText(NamedTuple):
    name: str
    """The file's, or the text's first words."""
    text: str


def read_text(value: str | os.PathLike[str], flag: str) -> FlagText:
    """A text is taken to the letter. @@ starts a text with one @."""
    if isinstance(value, str) and (not value.startswith("@") or value.startswith("@@")):
        if re.search(r"[\ud800-\udfff]", value):
            raise InputError(f"{flag}: the text has bytes that are no text. Give it as UTF-8.")
        if Path(value).suffix and os.path.isfile(value):  # noqa: PTH113  Path's own raises for a long text.
            raise InputError(f"{flag} {value}: this would send the file's name. For its text, write @{value}.")
        found = FlagText(first_words(value), value.removeprefix("@"))
    else:
        path = user_path(value[1:]) if isinstance(value, str) else Path(value)
        try:
            text = decode(read_bytes(path, 4 * MAX_CHARACTERS + 4), str(path))
        except InputError as error:
            raise InputError(f"{flag}: {error.message}") from None
        found = FlagText(path.stem[:48], text)
    asks_for_none = flag == "--system" and value == ""
    if not (found.text.strip() or asks_for_none) or len(found.text) > MAX_CHARACTERS:
        raise InputError(f"{flag} {value!s:.60}: write from 1 to {MAX_CHARACTERS:,} characters.")
    return found

"""Finding samples by their words. A report has no server, so `web/static/views/sample_source.js` does the same."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from evalplane.api.errors import InputError
from evalplane.api.samples import Sample

MAX_QUERY_CHARACTERS = 500

_NOT_WORDS = frozenset(
    {"role", "type", "image_url", "tools", "metric", "judge", "promptHash", "rowDigest", "finishReason"}
)
"""Keys whose texts would match nearly every sample."""


def terms_of(query: str) -> list[str]:
    """Each word, or each phrase in double quotes."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(f"A search takes up to {MAX_QUERY_CHARACTERS} characters.")
    parts = _folded(query).replace("“", '"').replace("”", '"').split('"')
    return [
        term for index, part in enumerate(parts) for term in ([part.strip()] if index % 2 else part.split()) if term
    ]


def searched_text(repeats: Iterable[Sample]) -> str:
    return "\n".join(_folded(text) for sample in repeats for text in _texts(sample.document()))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        yield from _texts([each for key, each in value.items() if key not in _NOT_WORDS])

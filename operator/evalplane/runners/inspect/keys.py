"""The names of Inspect's metrics and samples here. A run and an imported log share them."""

from collections import Counter
from collections.abc import Iterable

from evalplane.api.base import digest

MEANS = ("accuracy", "mean")
"""Inspect's metrics that are the mean of the samples' values."""
SPREADS = ("stderr", "bootstrap_stderr", "std", "var")
"""Those that are no score. An interval takes their place."""


def metric_key(name: str, metric: str, reducer: str | None, only_scorer: str | None) -> str:
    """`name` is a scorer's or, where its values are dictionaries, one of their keys."""
    key = metric.removeprefix("inspect_ai/")
    key = key if name == only_scorer else f"{name}/{key}"
    return key if reducer in (None, "mean") else f"{key}:{reducer}"


def keys_by_content(contents: Iterable[object]) -> list[str]:
    """For samples with no id, which Inspect would number after it has shuffled them."""
    seen: Counter[str] = Counter()
    keys = []
    for key in (digest(content, 12) for content in contents):
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}-{seen[key]}")
    return keys

"""What the built-in tasks' definitions have in common."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any

from evalplane.api.samples import NO_MATCH
from evalplane.data.table import Row

Config = dict[str, Any]
Extract = Callable[[str, Row], str | None]
"""From a reply and its problem to the answer in it, if it has one."""


def task(name: str, data: str, *metrics: str, version: int, **fields: Any) -> Config:
    """A task whose metrics are means. Its functions are not hashed, so raise `version` when one changes."""
    return {
        "task": name,
        "dataset_path": data,
        "test_split": "test",
        "output_type": "generate_until",
        "generation_kwargs": {"until": [], "temperature": 0.0},
        "metric_list": [{"metric": metric, "aggregation": "mean", "higher_is_better": True} for metric in metrics],
        "metadata": {"version": version},
    } | fields


def filters(**extractors: Extract) -> list[Config]:
    """A `filter_list`. A reply with no answer in it is wrong, and is counted as unparsed."""
    return [
        {"name": name, "filter": [{"function": "custom", "filter_fn": update_wrapper(partial(_apply, each), each)}]}
        for name, each in extractors.items()
    ]


def _apply(extract: Extract, replies: Sequence[Sequence[str]], docs: Sequence[Row]) -> list[str]:
    return [extract(texts[0], doc) or NO_MATCH for texts, doc in zip(replies, docs, strict=True)]


def accuracy(target: Callable[[Row], str]) -> Callable[[Row, Sequence[str]], dict[str, float]]:
    """A `process_results` that compares what was extracted with the target."""
    return lambda doc, results: {"accuracy": float(results[0] == target(doc))}

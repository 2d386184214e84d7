"""The tasks that RUNNER:TASK can name, for a search or a suggestion."""

import difflib
import importlib.util
from collections.abc import Iterator
from pathlib import Path

from evalplane.api.base import resource_name

LIST_FILE = "tasks.txt"
"""In the package of a runner whose harness has an environment of its own, which a search should not wait for."""


def task_names() -> Iterator[str]:
    for file in sorted(Path(__file__).parent.glob(f"*/{LIST_FILE}")):
        yield from (f"{file.parent.name}:{name}" for name in file.read_text(encoding="utf-8").split())
    if importlib.util.find_spec("lm_eval"):
        importlib.import_module("evalplane.runners.lmeval.harness")
        from evalplane.runners.lmeval.catalogue import declared

        yield from (f"lm-eval:{name}" for name in sorted(declared()))


def plain(text: str) -> str:
    """Without letter case and separators, so that mmlu-pro finds mmlu_pro."""
    return "".join(filter(str.isalnum, text.lower()))


def suggest_tasks(name: str) -> str:
    """A sentence, with a leading space, that offers the tasks nearest to a benchmark's name, if any is near."""
    by_spelling: dict[str, list[str]] = {}
    for task in task_names():
        for spelling in {plain(task.partition(":")[2].rpartition("/")[2]), plain(resource_name(task))}:
            by_spelling.setdefault(spelling, []).append(task)
    near = [task for each in difflib.get_close_matches(plain(name), by_spelling, 2, 0.85) for task in by_spelling[each]]
    offer = " or ".join(map(repr, list(dict.fromkeys(near))[:3]))
    return f" A harness has {offer}, which runs by that name." if near else ""

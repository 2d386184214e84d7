"""The tasks that RUNNER:TASK can name, for a search or a suggestion."""

import difflib
import importlib.util
from collections.abc import Iterator
from importlib import resources
from importlib.metadata import entry_points

from evalplane.api.base import resource_name
from evalplane.runners.registry import GROUP

LIST_FILE = "tasks.txt"
"""In the package of a runner whose harness has an environment of its own, which a search should not wait for."""


def task_names() -> Iterator[str]:
    for runner in sorted(entry_points(group=GROUP), key=lambda each: each.name):
        if runner.name == "lm-eval" and importlib.util.find_spec("lm_eval"):
            importlib.import_module("evalplane.runners.lmeval.harness")
            from evalplane.runners.lmeval.catalogue import declared

            yield from (f"{runner.name}:{name}" for name in sorted(declared()))
        elif (
            runner.module.startswith("evalplane.") and (listed := resources.files(runner.module) / LIST_FILE).is_file()
        ):
            yield from (f"{runner.name}:{name}" for name in listed.read_text(encoding="utf-8").split())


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

"""The lm-eval tasks of the built-in benchmarks whose authors' protocol no stock task follows."""

from collections.abc import Callable, Mapping
from typing import Any

from lm_eval.tasks._index import Entry, Kind

from evalplane.data.table import Row
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in import aime, gpqa, mmlu_pro, mmmu, ruler, truthfulqa

Reader = Callable[[str, str], list[Row]]
"""From a task's `dataset_name` and a split to the rows."""

_MODULES: tuple[Any, ...] = (aime, gpqa, mmlu_pro, mmmu, ruler, truthfulqa)

READERS: Mapping[str, Callable[[Workspace], Reader]] = {module.DATA: module.reader for module in _MODULES}
"""By a task's `dataset_path`."""


def entries() -> dict[str, Entry]:
    """As lm-eval's index has them."""
    kinds = {"group": Kind.GROUP, "task": Kind.TASK}
    configs = ((config, "group" if "group" in config else "task") for module in _MODULES for config in module.CONFIGS)
    return {config[key]: Entry(config[key], kinds[key], None, config) for config, key in configs}

"""A harness's own task as a benchmark with no pack: RUNNER:TASK, such as lm-eval:hellaswag."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from evalplane.api.base import Name, digest, resource_name
from evalplane.api.benchmark import BenchmarkSpec

TASK_PATTERN = r"^[a-z]([-a-z0-9]{0,61}[a-z0-9])?:[^\s:]{1,180}$"


def is_task(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(TASK_PATTERN, name) is not None


def benchmark_name(name: str) -> str:
    """What results are filed under: lm-eval:arc_easy becomes lm-eval.arc-easy. Any other name stays as it is."""
    if not is_task(name):
        return name
    runner, _, task = name.partition(":")
    # Else the pattern mmlu*, or a name in another script, would pass for another task.
    apart = "" if re.fullmatch(r"[-\w./@]+", task, re.ASCII) else f" {digest(task, 6)}"
    return resource_name(f"{runner}/{task}{apart}")


def task_spec(name: str) -> BenchmarkSpec:
    """The task with the harness's own defaults, and all its metrics."""
    runner, _, task = name.partition(":")
    return BenchmarkSpec(runner=runner, suites=[task], title=task)


BenchmarkName = Annotated[Name, BeforeValidator(benchmark_name)]
"""What is stored is always a Name, and the API server takes nothing else."""

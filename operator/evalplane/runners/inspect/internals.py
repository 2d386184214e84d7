"""What we change inside Inspect, where it has no setting. This is why its version is pinned."""

import logging
import os
import random
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from inspect_ai._eval.task.scheduler import SampleScheduler
from inspect_ai._util import entrypoints, logger
from inspect_ai._util.registry import RegistryInfo, registry_add, registry_find, registry_info
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import _transcript
from inspect_ai.model import _model
from inspect_ai.scorer import _model as graders
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util._display import init_display_type

from evalplane.api.base import digest

SHUFFLE_SEED = 0

_run_in_order = SampleScheduler.run
_shuffle_choices = MemoryDataset.shuffle_choices


def isolate(scratch: Path, data_dir: Path | None) -> None:
    """Keep Inspect from the user's .env file, log handlers, plugins and cache, and from writing in their home."""
    os.environ |= {
        "PYTHON_DOTENV_DISABLED": "1",
        # Its cache goes by the model's name, which is here the same for every model.
        "INSPECT_CACHE_DIR": str(scratch / "cache"),
        "XDG_DATA_HOME": str(scratch / "data"),
    }
    if data_dir and (data_dir / "inspect-evals").is_dir():
        os.environ["INSPECT_EVALS_CACHE_DIR"] = str((data_dir / "inspect-evals").absolute())
    init_display_type("none")
    # Ours is the handler that removes credentials.
    logger._logHandler["handler"] = logging.NullHandler()
    # Else it imports every task of inspect_evals at each start.
    entrypoints._inspect_ai_eps_loaded_all = True
    # It would compare the whole store before and after each tool call, for a log that is not kept.
    _transcript.track_store_changes = nullcontext
    SampleScheduler.run = _problem_by_problem
    MemoryDataset.shuffle_choices = _shuffle_choices_with_seed
    graders.secrets = SimpleNamespace(token_hex=_grading_marker)


def seed_shuffles() -> None:
    """A shuffle with no seed draws on these, and would give each run other problems."""
    random.seed(SHUFFLE_SEED)
    np.random.seed(SHUFFLE_SEED)


def replace_providers(provider: Callable[[str], Any]) -> None:
    """A task may name a model of its own, such as a hosted judge. `provider` is given that name."""
    _model._models.clear()
    for info in [registry_info(each) for each in registry_find(lambda info: info.type == "modelapi")]:
        registry_add(lambda model_name, **_: provider(model_name), info)


def cast_roles(player: Callable[[str], Any]) -> None:
    """Inspect gives a role that has no model to the model under test, which would be its own user or judge."""
    _model.model_roles = lambda: SimpleNamespace(get=lambda role, _=None: player(role))


def replace_local_sandbox(environment: type) -> None:
    registry_add(environment, RegistryInfo(type="sandboxenv", name="inspect_ai/local"))


def _problem_by_problem(scheduler: Any, plan: list[tuple[int, int]], *arguments: Any, **named: Any) -> Any:
    """Inspect goes epoch by epoch, and early stopping needs whole problems."""
    return _run_in_order(scheduler, sorted(plan), *arguments, **named)


def _shuffle_choices_with_seed(dataset: Any, seed: int | None = None) -> None:
    _shuffle_choices(dataset, SHUFFLE_SEED if seed is None else seed)


def _grading_marker(size: int) -> str:
    """A random one makes each prompt to a grader new. The graded model cannot foresee a hash of its own words."""
    state = sample_state()
    return digest([state.output.completion, *(message.text for message in state.messages)], 2 * size)

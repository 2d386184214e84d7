"""Loads a benchmark's suites as lm-eval's own tasks and groups, set up as its command would set them up."""

import fnmatch
import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._factory import TaskFactory
from lm_eval.tasks._index import Entry, Kind
from lm_eval.tasks.manager import TaskManager

from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval import built_in, catalogue
from evalplane.runners.lmeval.checkers import Checkers
from evalplane.runners.lmeval.options import Options
from evalplane.runners.lmeval.task_data import TaskData
from evalplane.runners.lmeval.task_files import DECLARE_CODE, own_entries

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Suites:
    roots: list[Any]
    """The tasks and groups that the benchmark names, with a tag's tasks in its place."""
    tasks: Mapping[str, Any]
    groups: Mapping[str, Any]
    checkers: Checkers


def load_suites(workspace: Workspace, options: Options) -> Suites:
    own = own_entries(workspace.files, options.runs_code)
    names = _expanded(workspace.spec.suites, own)
    index = catalogue.index_for(names, built_in.entries() | own)
    for name in (*names, *_named_members(own, names)):
        if name not in index:
            near = suggest(name, {*own, *catalogue.declared()})
            raise InputError(f"{workspace.name}: suites: lm-eval has no task {name!r}.{near}", Reason.UNKNOWN_SUITE)
    random.seed(options.seeds["python"])
    np.random.seed(options.seeds["numpy"])
    factory = TaskFactory(meta=options.flags.get("metadata"))
    roots: dict[str, Any] = {}
    checkers = Checkers(workspace, options.seeds["python"])
    with checkers.watching(), _data_from(TaskData(workspace, ConfigurableTask.download, has_own_tasks=bool(own))):
        for name in names:
            with explained(name):
                built = factory.build(index[name], registry=index)
            roots |= {name_of(node): node for node in (built if isinstance(built, list) else [built])}
    with explained(f"{workspace.name}: suites"):
        loaded = TaskManager(include_defaults=False).load(list(roots.values()))
    if not loaded["tasks"]:
        raise InputError(f"{workspace.name}: suites: they hold no task. List a group's members under task.")
    for task in loaded["tasks"].values():
        _check(task, options)
        _configure(task, options)
    return Suites(list(roots.values()), loaded["tasks"], loaded["groups"], checkers)


def name_of(node: Any) -> str:
    return str(node.task_name if hasattr(node, "task_name") else node.name)


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Before any model call, whatever the harness raises comes from the task's definition or data."""
    try:
        yield
    except Fault:
        raise
    except ImportError as error:
        message = f"{place}: it needs a package that is not installed: {error}"
        raise InputError(message, Reason.RUNNER_UNAVAILABLE) from error
    except Exception as error:
        raise InputError(f"{place}: lm-eval cannot use this: {type(error).__name__}: {str(error)[:500]}") from error


def _expanded(suites: list[str], own: Mapping[str, Entry]) -> list[str]:
    names = []
    for suite in suites:
        matches = fnmatch.filter({*own, *catalogue.declared()}, suite) if set(suite) & set("*?[") else []
        names += sorted(matches) or [suite]
    return list(dict.fromkeys(names))


def _named_members(own: Mapping[str, Entry], names: list[str]) -> Iterator[str]:
    """lm-eval would take a misspelt member of a group for a new task with nothing in it."""
    for name in names:
        if name in own and own[name].kind is Kind.GROUP and isinstance(members := own[name].cfg.get("task"), list):
            yield from (member for member in members if isinstance(member, str))


@contextmanager
def _data_from(data: TaskData) -> Iterator[None]:
    # A task loads its data inside its constructor, and groups construct tasks in ways that take no argument for it.
    ConfigurableTask.download = lambda task, *_, **__: data.download(task)
    try:
        yield
    finally:
        ConfigurableTask.download = data.stock_download


def _check(task: Any, options: Options) -> None:
    name = task.task_name
    if getattr(task, "UNSAFE_CODE", False) and not options.runs_code:
        raise InputError(f"{name}: this task runs code that the model writes. {DECLARE_CODE}", Reason.NOT_ALLOWED)
    if getattr(task, "MULTIMODAL", False):
        raise InputError(f"{name}: this task needs images or audio, and evalplane sends only text.")
    with explained(f"{name}: filter_list"):
        # lm-eval makes its filters only when it has answers to give them.
        for make in (make for ensemble in task._filters for make in ensemble.filters):
            make()
    if type(task) is ConfigurableTask and task.config.process_results is None:
        for metric, function in task._metric_fn_list.items():
            if function is None:
                raise InputError(f"{name}: lm-eval cannot load the metric {metric!r}.", Reason.UNKNOWN_METRIC)


def _configure(task: Any, options: Options) -> None:
    if task.get_config("output_type") == "generate_until":
        task.set_config("generation_kwargs", options.flags.get("gen_kwargs", {}), update=True)
    own_count = task.get_config("num_fewshot")
    if own_count == 0 and options.num_fewshot:
        log.warning("%s is defined with no examples, so numFewshot does not apply to it.", task.task_name)
    elif options.num_fewshot is not None or own_count is None:
        task.set_config("num_fewshot", options.num_fewshot or 0)
    task.set_fewshot_seed(options.seeds["fewshot"])

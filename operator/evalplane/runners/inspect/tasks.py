"""Finds a suite's Inspect tasks, names their samples, and refuses those that cannot be run faithfully and safely."""

import ast
import importlib
import inspect
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution, entry_points
from pathlib import Path
from typing import Any

from inspect_ai._eval.loader import _load_task_specs, create_file_tasks
from inspect_ai._eval.registry import task_create
from inspect_ai._util.path import chdir_python
from inspect_ai._util.registry import registry_lookup
from inspect_ai.util import SandboxEnvironmentSpec
from pydantic_core import to_jsonable_python

from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.runners.contract import Workspace
from evalplane.runners.inspect.internals import seed_shuffles
from evalplane.runners.inspect.keys import keys_by_content
from evalplane.runners.inspect.options import Options

EVALS = "inspect_evals"


@dataclass(frozen=True)
class LoadedTask:
    name: str
    task: Any
    problems: dict[str, Any]
    """Inspect's samples, by their ids here."""
    fingerprint: str
    runs_commands: bool


def load_tasks(suite: str, options: Options, workspace: Workspace) -> list[LoadedTask]:
    """A suite is FILE.py, FILE.py@TASK, PACKAGE/TASK, or a task of inspect_evals."""
    make = _from_file if suite.partition("@")[0].endswith(".py") else _from_package
    try:
        seed_shuffles()
        tasks = list(make(suite, options, workspace))
    except Fault:
        raise
    except ImportError as error:
        raise InputError(
            f"{suite} needs a package that Inspect's environment lacks: {error}. Install it with evalplane[inspect], "
            "and name that Python in EVALPLANE_INSPECT_PYTHON, or add it to the image.",
            Reason.RUNNER_UNAVAILABLE,
        ) from error
    except OSError as error:
        raise InputError(f"{suite} cannot read its data: {error}", Reason.DATA_UNAVAILABLE) from error
    except Exception as error:
        raise InputError(f"{suite} cannot be loaded: {type(error).__name__}: {error}") from error
    return [_checked(task, options, workspace) for task in tasks]


@cache
def evals_modules() -> dict[str, str]:
    """The module of each task of inspect_evals. Importing them all takes many seconds."""
    listing = Path(str(distribution(EVALS).locate_file(f"{EVALS}/_registry.py"))).read_text(encoding="utf-8")
    imports = (node for node in ast.parse(listing).body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def _from_file(suite: str, options: Options, workspace: Workspace) -> Iterator[Any]:
    file, _, wanted = suite.partition("@")
    if not workspace.spec.declares_code:
        raise InputError(
            f"suites: {file} is code. If you trust it, set runsCode: true (runs_code in a pack).", Reason.NOT_ALLOWED
        )
    if file not in (files := workspace.spec.files or {}):
        raise InputError(f"suites: the benchmark has no file {file!r}.{suggest(file, files)}", Reason.UNKNOWN_SUITE)
    path = workspace.files / file
    ast.parse(path.read_bytes(), file)  # Inspect takes a file with a syntax error for one with no task.
    with chdir_python(str(path.parent)):
        names = _load_task_specs(path)
    if not names or (wanted and wanted not in names):
        problem = f"no task {wanted!r}.{suggest(wanted, names)}" if names else "no function with @task."
        raise InputError(f"suites: {file} has {problem}", Reason.UNKNOWN_SUITE)
    for name in [wanted] if wanted else names:
        _check_arguments(name, options)
        yield from create_file_tasks(path, [name], options.task_args)


def _from_package(suite: str, options: Options, _: Workspace) -> Iterator[Any]:
    package, _slash, name = (suite if "/" in suite else f"{EVALS}/{suite}").partition("/")
    if package != EVALS:
        for entry in entry_points(group="inspect_ai", name=package):
            entry.load()
    elif name in evals_modules():
        importlib.import_module(evals_modules()[name])
    if registry_lookup("task", f"{package}/{name}") is None:
        raise InputError(
            f"suites: Inspect has no task {suite!r}.{suggest(name, evals_modules())}", Reason.UNKNOWN_SUITE
        )
    _check_arguments(f"{package}/{name}", options)
    yield task_create(f"{package}/{name}", **options.task_args)


def _check_arguments(name: str, options: Options) -> None:
    """Inspect only warns of one that the task does not take."""
    known = inspect.signature(registry_lookup("task", name)).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in known.values()):
        for argument in options.task_args.keys() - known.keys():
            raise InputError(f"extraArgs: -T: {name} has no argument {argument!r}.{suggest(argument, known, 16)}")


def _checked(task: Any, options: Options, workspace: Workspace) -> LoadedTask:
    name, samples = task.name.rpartition("/")[2], list(task.dataset)
    if task.sample_source is not None:
        raise InputError(f"{name} makes its samples as it runs, so no two runs could be compared.", Reason.NOT_ALLOWED)
    sandboxes = {each.sandbox.type for each in (task, *samples) if each.sandbox}
    if (containers := sandboxes - {"local"}) and not options.without_container:
        raise InputError(
            f"{name} needs a container for each sample (the sandbox {min(containers)!r}), which this runner does not "
            "start. If its commands need only a shell and Python, add --sandbox local to extraArgs.",
            Reason.NOT_ALLOWED,
        )
    for each in (each for each in (task, *samples) if each.sandbox):
        each.sandbox = SandboxEnvironmentSpec("local")
    contents = [_content(sample, workspace) for sample in samples]
    for sample, key in zip(samples, keys_by_content(content["input"] for content in contents), strict=True):
        sample.id = key if sample.id is None else sample.id
    ids = [f"{name}/{sample.id}" for sample in samples]
    for twice in (each for each, count in Counter(ids).items() if count > 1):
        raise InputError(f"Two samples have the id {twice!r}. Give each its own.", Reason.INVALID_DATA)
    fingerprint = digest(dict(zip(ids, map(digest, contents), strict=True)))
    return LoadedTask(name, task, dict(zip(ids, samples, strict=True)), fingerprint, bool(sandboxes))


def _content(sample: Any, workspace: Workspace) -> dict[str, Any]:
    """Without what differs between runs: the ids of its messages, and the folder of its files."""
    fields = sample.model_dump(exclude_none=True, warnings=False)
    for message in [] if isinstance(sample.input, str) else fields["input"]:
        message.pop("id", None)
    plain = to_jsonable_python(fields, bytes_mode="base64", fallback=lambda value: type(value).__name__)
    content: dict[str, Any] = json.loads(json.dumps(plain).replace(str(workspace.files.resolve()), ""))
    return content

"""A pack's own task YAML. lm-eval skips a broken file in silence and runs any code, so both are checked here."""

import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from lm_eval.api.registry import metric_registry
from lm_eval.config.group import GroupConfig
from lm_eval.config.task import TaskConfig
from lm_eval.tasks._index import Entry, TaskIndex
from lm_eval.tasks._yaml_loader import load_yaml

from evalplane.api.documents import MAX_YAML_BYTES, decode, parse_yaml, read_bytes
from evalplane.api.errors import InputError, Reason, suggest

DECLARE_CODE = "If you trust it, set runsCode: true (runs_code in a pack), or the flag --confirm_run_unsafe_code."
_FIELDS = {"include", "class", *(field.name for kind in (TaskConfig, GroupConfig) for field in fields(kind))}


def own_entries(folder: Path, runs_code: bool) -> dict[str, Entry]:
    """The tasks, groups and tags that the benchmark's files define."""
    folder = folder.resolve()
    index: dict[str, Entry] = {}
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".yaml", ".yml") and path.is_file()):
        origin = path.relative_to(folder).as_posix()
        _check_file(path, folder, runs_code, ())
        if not isinstance(_document(path, origin)[0], dict):
            continue
        config = _loaded(path, origin)
        if "task" not in config and "group" not in config:
            continue
        name = config.get("group", config.get("task"))
        if not isinstance(name, str):
            raise InputError(f"{origin}: write one name after task, or a name after group and its members under task.")
        if name in index:
            raise InputError(f"{origin}: another of the benchmark's files also defines {name!r}. Rename one.")
        for part in _parts(config):
            _check_config(part, origin, runs_code)
        TaskIndex.process_cfg(config, path, index)
    return index


def _document(path: Path, origin: str) -> tuple[Any, bool]:
    """A file's first document, and whether it calls a function."""
    text = decode(read_bytes(path, MAX_YAML_BYTES), origin)
    documents = parse_yaml(re.sub(r"!function(?=\s)", "", text), origin)
    calls = any(getattr(event, "tag", None) == "!function" for event in yaml.parse(text))
    return next(iter(documents), None), calls


def _loaded(path: Path, origin: str) -> dict[str, Any]:
    try:
        return dict(load_yaml(path, resolve_func=False))
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{origin}: write one YAML mapping in this file, and in each file that it includes.") from None


def _check_file(path: Path, folder: Path, runs_code: bool, includers: tuple[Path, ...]) -> None:
    origin = path.relative_to(folder).as_posix()
    document, calls = _document(path, origin)
    if calls and not runs_code:
        raise InputError(f"{origin}: !function runs code. {DECLARE_CODE}", Reason.NOT_ALLOWED)
    includes = document.get("include", []) if isinstance(document, dict) else []
    for name in includes if isinstance(includes, list) else [includes]:
        included = (path.parent / str(name)).resolve()
        if not included.is_relative_to(folder) or not included.is_file():
            raise InputError(
                f"{origin}: include: {name!r} is not among the benchmark's files. "
                "To change a stock task, list it in a group with the fields to override."
            )
        if included in (*includers, path):
            raise InputError(f"{origin}: include: {name!r} includes this file in turn.")
        _check_file(included, folder, runs_code, (*includers, path))


def _parts(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A config, and those of the tasks and groups written inside it."""
    yield config
    members = config.get("task")
    for member in members if isinstance(members, list) else []:
        if isinstance(member, dict):
            yield from _parts(member)


def _check_config(config: dict[str, Any], origin: str, runs_code: bool) -> None:
    if "class" not in config and (unknown := next((name for name in config if name not in _FIELDS), None)):
        raise InputError(f"{origin}: {unknown}: unknown field.{suggest(str(unknown), _FIELDS)}")
    if runs_code:
        return
    if "use_prompt" in config:
        raise InputError(f"{origin}: use_prompt loads code. {DECLARE_CODE}", Reason.NOT_ALLOWED)
    metrics = config.get("metric_list") or []
    if not isinstance(metrics, list) or not all(isinstance(metric, dict) for metric in metrics):
        raise InputError(f"{origin}: metric_list: write a list of entries such as '- metric: exact_match'.")
    for metric in metrics:
        name = str(metric.get("metric"))
        if name not in metric_registry or metric.get("hf_evaluate"):
            raise InputError(
                f"{origin}: metric_list: {name!r} would be fetched from the hub, as code."
                f"{suggest(name, metric_registry.keys())} {DECLARE_CODE}",
                Reason.UNKNOWN_METRIC,
            )

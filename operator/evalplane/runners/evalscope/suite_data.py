"""Gives a suite its rows: the benchmark's own, pinned ones, a mirror's copy, or evalscope's download."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from unittest.mock import patch

import datasets
from evalscope.api.benchmark import MultiChoiceAdapter
from evalscope.api.dataset import DatasetHub
from evalscope.utils.model_utils import seed_everything
from pydantic import ValidationError

from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.data import sources, upstream
from evalplane.data.rows import read_table
from evalplane.data.table import Row, RowTable, bad_data
from evalplane.runners.contract import Workspace
from evalplane.runners.evalscope.options import Options
from evalplane.runners.evalscope.suites import find, make_adapter

PINNED = {"ceval": upstream.CEVAL, "gsm8k": upstream.GSM8K, "ifbench": upstream.IFBENCH, "math_500": upstream.MATH}
_COLUMNS = {
    "ceval": ("question", "answer", *"ABCD"),
    "general_mcq": ("question", "answer", *"ABCDEFGHIJ"),
    "general_qa": ("question", "query", "answer", "response", "system", "messages"),
}

Rows = Callable[[str, str], list[Row]]
"""From a subset and a split."""


def load_suite(name: str, options: Options, workspace: Workspace) -> Any:
    """The suite's adapter, with its prompts built."""
    meta = find(name, options, workspace)

    def adapter_on(path: Path | None) -> Any:
        place = {"local_path": str(path.absolute())} if path else {}
        return make_adapter(name, {**options.suites[name], **place}, options, workspace)

    if source := workspace.spec.data:
        path, origin = sources.locate(source, workspace), sources.label(source)
        if path.is_dir() and source.encoding:
            raise bad_data(origin, "evalscope reads a folder itself, as UTF-8. Name one file, or remove data.encoding.")
        if path.is_dir():
            return _load(adapter_on(path), origin)
        table = read_table(path, _COLUMNS.get(name, ()), origin, encoding=source.encoding, sheet=source.sheet)
        copy = workspace.scratch / "rows.jsonl"
        copy.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.rows))
        return _load(_checked(adapter_on(copy), table), origin, lambda *_: table.rows)
    if pinned := PINNED.get(name):
        adapter = adapter_on(workspace.scratch)
        _check_subsets(adapter, meta.subset_list, workspace)
        folder = workspace.data_dir / pinned.name if workspace.data_dir else None
        return _load(adapter, pinned.name, _pinned_rows(upstream.UpstreamReader(pinned, folder, workspace)))
    if name.startswith("general_"):
        raise InputError(f"{workspace.name}: data: {name} has no data of its own. Name a file of rows.")
    if workspace.data_dir and (copy := workspace.data_dir / meta.dataset_id).is_dir():
        return _load(adapter_on(copy), str(copy))
    with nullcontext() if workspace.spec.declares_code else _without_scripts():
        return _load(adapter_on(None), None)


def _pinned_rows(reader: upstream.UpstreamReader) -> Rows:
    def rows(subset: str, split: str) -> list[Row]:
        if reader.upstream.file(subset, split) not in reader.upstream.pins:
            raise bad_data(reader.upstream.name, f"the pinned data has no split {split!r} with answers.")
        return reader.rows(subset, split)

    return rows


def _check_subsets(adapter: Any, known: list[str], workspace: Workspace) -> None:
    for subset in adapter.subset_list:
        if subset not in known:
            message = f"{workspace.name}: suites: {adapter.name} has no subset {subset!r}.{suggest(str(subset), known)}"
            raise InputError(message, Reason.UNKNOWN_SUITE)


def _checked(adapter: Any, table: RowTable) -> Any:
    """One file stands for every subset and split, which must not score a row twice or show its answer."""
    folder = "or name a folder that is laid out as evalscope's local_path."
    if adapter.few_shot_mode == "auto" and adapter.few_shot_num:
        raise bad_data(table.origin, f"one file holds no solved examples. Set numFewshot to 0, {folder}")
    if len(adapter.subset_list) > 1 and not adapter.reformat_subset:
        example = f"{adapter.name}/{adapter.subset_list[0]}"
        raise bad_data(table.origin, f"one file holds one subset. Name it under suites, such as {example}, {folder}")
    adapter.current_subset_name = adapter.subset_list[0]
    for index, row in enumerate(table.rows):
        if problem := _row_problem(adapter, row):
            raise bad_data(table.place(index), problem)
    return adapter


def _row_problem(adapter: Any, row: Row) -> str | None:
    try:
        sample = adapter.record_to_sample(dict(row))
    except KeyError as error:
        return f"{adapter.name} needs the column {error}."
    except ValidationError as error:
        first = error.errors()[0]
        return f"{adapter.name} cannot make a problem of it: {first['loc'][0]}: {first['msg']}."
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return f"{adapter.name} cannot make a problem of it: {error}"
    if isinstance(adapter, MultiChoiceAdapter) and adapter.name in _COLUMNS:
        letters, given = ascii_uppercase[: len(sample.choices)], "".join(sample.target).strip()
        if not (given and set(given) <= set(letters)):
            return f"the answer {given!r} is none of the choices {', '.join(letters)}."
    if adapter.name == "general_qa" and not sample.target:
        return "general_qa needs an answer, in the column 'answer'."
    return None


def _load(adapter: Any, origin: str | None, rows: Rows | None = None) -> Any:
    """With no `origin`, the data comes from a hub."""
    seed_everything(adapter.seed)
    try:
        with _served(rows) if rows else nullcontext():
            adapter.load_dataset()
    except (Fault, ImportError):
        raise
    except Exception as error:  # Each suite loads in a way of its own.
        cause = f"{type(error).__name__}: {str(error).strip()[:500]}".rstrip(".")
        if origin:
            raise bad_data(origin, f"evalscope cannot build the prompts of {adapter.name}: {cause}.") from None
        name = adapter.benchmark_meta.dataset_id
        raise Fault(
            Reason.DATA_UNAVAILABLE,
            f"evalscope cannot load {adapter.dataset_id} from {adapter.dataset_hub}: {cause}. "
            f"With no network, name a copy with data, or put one in the data mirror as {name}.",
        ) from error
    return adapter


def _served(rows: Rows) -> AbstractContextManager[object]:
    """Stand in for the reading of a data set only, so that shuffling and sampling stay evalscope's."""

    def load(_hub: object, split: str, subset: str = "default", **_: object) -> Any:
        return datasets.Dataset.from_list(rows(subset, split))

    return patch.object(DatasetHub, "load", load)


def _without_scripts() -> AbstractContextManager[object]:
    """evalscope runs a data set's loading script unasked, which only a benchmark that declares code may do."""
    stock = DatasetHub.load

    def load(hub: Any, *arguments: Any, **named: Any) -> Any:
        return stock(replace(hub, trust_remote=False), *arguments, **named)

    return patch.object(DatasetHub, "load", load)

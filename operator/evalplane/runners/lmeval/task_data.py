"""Gives each task its data: the team's, the pack's, the mirror's, pinned upstream files or, last, the hub's."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.data.download import cache_folder
from evalplane.data.rows import SUFFIXES, read_table
from evalplane.data.sources import label, locate
from evalplane.data.table import Row, RowTable, bad_data
from evalplane.data.upstream import BY_HUB_NAME, UpstreamDataset, UpstreamReader
from evalplane.runners.contract import Workspace
from evalplane.runners.lmeval.built_in import READERS, Reader
from evalplane.runners.lmeval.columns import expected_columns, fit

_FILE_OPTIONS = {"data_files", "field", "delimiter", "sep", "revision", "trust_remote_code"}


class Rows(list[Row]):
    """As much of a `datasets.Dataset` as lm-eval uses when no function processes the rows."""

    def __init__(self, rows: list[Row], tables: list[RowTable] | None = None) -> None:
        super().__init__(rows)
        self.features = dict.fromkeys(rows[0])
        self.tables = tables or []

    def place(self, index: int) -> str | None:
        """The file and line of one of a team's rows."""
        for table in self.tables:
            if index < len(table.rows):
                return table.place(index)
            index -= len(table.rows)
        return None


class _Splits(dict[str, Any]):
    """Reads a split when it is first used."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        super().__init__()
        self.read = read

    def __missing__(self, split: str) -> Any:
        return self.setdefault(split, self.read(split))


class TaskData:
    """Stands in for `ConfigurableTask.download`, which is given as `stock_download`."""

    def __init__(self, workspace: Workspace, stock_download: Callable[..., None], has_own_tasks: bool) -> None:
        self.workspace = workspace
        self.stock_download = stock_download
        self.has_own_tasks = has_own_tasks
        self.readers: dict[str, UpstreamReader] = {}
        self.built_in: dict[str, Reader] = {}
        self.subsets: set[str] = set()
        source = workspace.spec.data
        # The name of a built-in's folder in the mirror asks for its usual data, mirrored or not.
        names = {upstream.name for upstream in BY_HUB_NAME.values()}
        if source and source.path in names and not (workspace.files / source.path).exists():
            source = None
        self.layout = source.model_dump(include={"encoding", "sheet"}) if source else {}
        self.team = (locate(source, workspace), label(source)) if source else None

    def download(self, task: Any) -> None:
        if self.team or self._local_reader(task.config):
            task.dataset = _Splits(partial(self._split, task))
        else:
            self._from_hub(task)

    def _split(self, task: Any, split: str) -> Any:
        config = task.config
        rows = self._from_team(config, split)
        if rows is None and (read := self._local_reader(config)):
            rows = read(split)
        if rows is None:
            splits = task.dataset
            self._from_hub(task)
            hub, task.dataset = task.dataset, splits
            return hub[split]
        if config.process_docs is None and config.fewshot_config.process_docs is None:
            return rows
        import datasets

        return datasets.Dataset.from_list(rows)

    def _from_team(self, config: Any, split: str) -> Rows | None:
        if self.team is None:
            return None
        path, origin = self.team
        if path.is_dir():
            return _from_folder(path, origin, config, split, **self.layout)
        if split != _scored_split(config):
            return None
        self.subsets.add(config.dataset_name or "")
        if len(self.subsets) > 1:
            raise bad_data(
                origin, "one file cannot serve several subsets. Name a folder with SUBSET/SPLIT.jsonl files."
            )
        return _read([(path, origin)], config, split, **self.layout)

    def _local_reader(self, config: Any) -> Callable[[str], Rows | None] | None:
        if config.custom_dataset is not None:
            return None
        name, options = config.dataset_path or "", config.dataset_kwargs or {}
        upstream, subset = BY_HUB_NAME.get(name), config.dataset_name or ""
        if name in READERS:
            return partial(self._from_built_in, name, subset)
        if upstream and upstream.file(subset, "test") in upstream.pins and options.keys() <= {"trust_remote_code"}:
            return partial(self._from_upstream, upstream, config)
        if not self.has_own_tasks:
            return None
        if unknown := options.keys() - _FILE_OPTIONS:
            raise InputError(f"{config.task}: dataset_kwargs: {min(unknown)} cannot be used here. Remove it.")
        if "data_files" in options and "/" not in name:
            return partial(self._from_data_files, config)
        if name and (folder := self._own_file(config, name)).is_dir():
            return partial(_from_folder, folder, name, config)
        if any(":" in part or part.startswith("/") for part in (name, *_names(options.get("data_files"), None))):
            raise InputError(
                f"{config.task}: a task's own YAML cannot name an address. Use the benchmark's data field."
            )
        return None

    def _from_built_in(self, name: str, subset: str, split: str) -> Rows:
        if name not in self.built_in:
            self.built_in[name] = READERS[name](self.workspace)
        if not (rows := self.built_in[name](subset, split)):
            raise bad_data(self.workspace.name, f"its {split} data has no rows for {subset}. Copy it again.")
        return Rows(rows)

    def _from_upstream(self, upstream: UpstreamDataset, config: Any, split: str) -> Rows:
        if upstream.file(config.dataset_name, split) not in upstream.pins:
            raise InputError(f"{config.task}: the built-in {upstream.name} data has no split {split!r}.")
        reader = self.readers.setdefault(upstream.name, UpstreamReader.of(upstream, self.workspace))
        return Rows(reader.rows(config.dataset_name, split))

    def _from_data_files(self, config: Any, split: str) -> Rows:
        files: list[tuple[Path, str]] = []
        for name in _names(config.dataset_kwargs["data_files"], split):
            pattern = self._own_file(config, name).relative_to(self.workspace.files.resolve())
            found = sorted(self.workspace.files.glob(str(pattern))) if pattern.parts else []
            if not found:
                fix = "For data kept elsewhere, use the benchmark's data field."
                raise bad_data(config.task, f"data_files: {name.partition('?')[0]} is not among its files. {fix}")
            files += [(path, path.relative_to(self.workspace.files).as_posix()) for path in found]
        if not files:
            raise bad_data(config.task, f"data_files has no split {split!r}. Write data_files: {{{split}: FILE}}.")
        return _read(files, config, split)

    def _own_file(self, config: Any, name: str) -> Path:
        """A path relative to the task's YAML. A stock task that a group overrides reads from the top of the pack."""
        top = self.workspace.files.resolve()
        source = Path((config.metadata or {}).get("config_source", ""))
        path = ((source.parent if source.is_relative_to(top) else top) / name).resolve()
        if not path.is_relative_to(top):
            raise bad_data(
                config.task, f"{name.partition('?')[0]} is outside the benchmark's files. Name it in the data field."
            )
        return path

    def _from_hub(self, task: Any) -> None:
        config, workspace = task.config, self.workspace
        if config.custom_dataset is None and not config.dataset_path:
            raise InputError(f"{config.task}: it has no data for one of its splits. Set data_files, or the data field.")
        if workspace.data_dir and config.dataset_path and (workspace.data_dir / config.dataset_path).is_dir():
            task.DATASET_PATH = str(workspace.data_dir / config.dataset_path)
        if cache_folder(workspace).is_relative_to(workspace.scratch):
            os.environ.setdefault("HF_HOME", str(workspace.scratch / "hub"))
        try:
            self.stock_download(task, config.dataset_kwargs)
        except Exception as error:
            name = config.dataset_path or "its data"
            fix = "Put it in the data mirror under that name, or use the benchmark's data field."
            raise Fault(Reason.DATA_UNAVAILABLE, f"{config.task}: cannot load {name}: {error} {fix}") from error


def _scored_split(config: Any) -> str | None:
    split: str | None = config.test_split or config.validation_split
    return split


def _names(data_files: Any, split: str | None) -> list[str]:
    """The files of one split, or of all. As in `datasets`, files with no split named are `train`."""
    by_split = data_files if isinstance(data_files, dict) else {"train": data_files or []}
    groups = [names for name, names in by_split.items() if split in (None, name)]
    return [str(name) for names in groups for name in (names if isinstance(names, list) else [names])]


def _from_folder(folder: Path, origin: str, config: Any, split: str, **layout: Any) -> Rows | None:
    subset = config.dataset_name
    for stem in (f"{subset}/{split}", split) if subset else (split,):
        found = sorted(path for ending in (".*", "-*") for path in folder.glob(stem + ending))
        if found := [path for path in found if path.suffix.lower() in SUFFIXES]:
            if len({path.suffix for path in found}) > 1:
                raise bad_data(origin, f"{found[0].name} and {found[-1].name} both hold {split!r}. Keep one.")
            return _read([(path, f"{origin}/{path.relative_to(folder)}") for path in found], config, split, **layout)
    if split == _scored_split(config):
        raise bad_data(origin, f"the folder has no {split}.jsonl (or .json, .csv, .parquet) for {config.task}.")
    return None


def _read(files: list[tuple[Path, str]], config: Any, split: str, **layout: Any) -> Rows:
    tables = [read_table(path, expected_columns(config), origin, **layout) for path, origin in files]
    for table in tables:
        fit(table, config, scored=split == _scored_split(config))
    return Rows([row for table in tables for row in table.rows], tables)

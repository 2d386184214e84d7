"""Finds the file or folder that a `data` field names."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from evalplane.api.base import user_path
from evalplane.api.data import DataSource, FileSource
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.data.download import DataFolders, checksum, download
from evalplane.data.rows import read_table
from evalplane.data.table import RowTable, bad_data
from evalplane.planning.environment import mount_point


def read_source(
    source: DataSource, workspace: DataFolders, expected: Collection[str] = (), keep_whole: Collection[str] = ()
) -> RowTable:
    path, origin = locate(source, workspace), label(source)
    return read_table(path, expected, origin, keep_whole=keep_whole, encoding=source.encoding, sheet=source.sheet)


def locate(source: FileSource, workspace: DataFolders) -> Path:
    if source.url and source.sha256:
        return download(source.url, source.sha256, workspace)
    path = _on_disk(source.path, workspace) if source.path else _mounted(source, workspace)
    if source.sha256 and not path.is_file():
        raise bad_data(label(source), "sha256 applies to a file, and this is a folder.")
    if source.sha256 and (found := checksum(path)) != source.sha256:
        raise bad_data(label(source), f"its sha256 is {found}, not {source.sha256}.")
    return path


def label(source: FileSource) -> str:
    """The source as its author would know it. A URL loses its query, which may hold a signature."""
    if source.config_map:
        return f"ConfigMap {source.config_map.name}, key {source.config_map.key}"
    if source.pvc:
        return f"pvc://{source.pvc.name}/{source.pvc.path.lstrip('/')}"
    return source.path or urlsplit(source.url or "")._replace(query="", fragment="").geturl()


def _on_disk(name: str, workspace: DataFolders) -> Path:
    roots = [root for root in (workspace.files, workspace.data_dir, Path()) if root]
    for root in roots:
        if (path := root / user_path(name)).exists():
            return path
    own = (path.relative_to(workspace.files).as_posix() for path in workspace.files.rglob("*"))
    raise bad_data(name, f"not found among the benchmark's files, in the data mirror or on disk.{suggest(name, own)}")


def _mounted(source: FileSource, workspace: DataFolders) -> Path:
    root = mount_point(workspace.inputs, source) if workspace.inputs else None
    if root is None:
        raise InputError(f"{label(source)}: this needs a cluster. On a laptop, use path.", Reason.DATA_UNAVAILABLE)
    name = source.config_map.key if source.config_map else source.pvc.path.lstrip("/") if source.pvc else ""
    path = root / name
    if ".." in Path(name).parts:
        raise bad_data(label(source), "write a path inside the volume, with no '..'.")
    if not path.exists():
        beside = (other.name for other in path.parent.glob("[!.]*"))
        raise bad_data(label(source), f"not found.{suggest(path.name, beside)}")
    return path

"""Looking for a sweep's checkpoints, in folders, mounted volumes and buckets."""

import glob
import os
import time
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from evalplane.api.base import digest, seconds
from evalplane.api.checkpoints import Checkpoint, CheckpointsSpec, CheckpointState
from evalplane.api.errors import InputError, Reason
from evalplane.api.model import WeightsSource
from evalplane.planning.checkpoint_files import ADAPTER_CONFIG, CheckpointError, CheckpointFiles, FileInfo, Read
from evalplane.planning.checkpoints import arrange, fixed_part, has_wildcard
from evalplane.serving.weights import model_files

_FIELD = "spec.checkpoints.sources"

Listing = tuple[str, dict[str, FileInfo], Read]
"""A checkpoint's source, its files, and what reads them."""


class CheckpointFinder:
    """Keep one for as long as a sweep goes on: it reads a checkpoint's files again only once they have changed."""

    def __init__(
        self, spec: CheckpointsSpec, env: Mapping[str, str], volumes: Mapping[str, Path] | None = None
    ) -> None:
        """`env` has the AWS_ variables, and `volumes` the folder at which each claim is mounted."""
        self._spec = spec
        self._env = env
        self._volumes = volumes or {}
        self._examined: dict[str, tuple[dict[str, FileInfo], Checkpoint]] = {}
        self._settled: set[tuple[str, str | None]] = set()
        """Each source and version that was found whole. A file that no server reads may be added later."""
        self.unmatched: list[str] = []
        """The sources that matched nothing at the last look."""

    def find(self, *, watching: bool) -> list[Checkpoint]:
        """Each as Waiting or Damaged or, only while `watching`, as Writing. They are in the order of training."""
        found = {source: list(self._at(source, watching)) for source in self._spec.sources}
        self.unmatched = [source for source, its in found.items() if not its]
        return arrange(self._spec, (each for its in found.values() for each in its))

    def why_unmatched(self) -> str:
        source = self.unmatched[0]
        folder = Path(fixed_part(source))
        there = [] if "://" in source else sorted(glob.glob("*", root_dir=folder))  # noqa: PTH207
        listed = ", ".join(there[:8]) + f" and {len(there) - 8} more" * (len(there) > 8)
        hint = f" {folder} holds {listed}." if there else ""
        return f"No checkpoint matches {source}.{hint} To wait for one, add --watch."

    def _at(self, source: str, watching: bool) -> Iterator[Checkpoint]:
        if self._spec.shared.endpoint or source.startswith("hf://"):
            yield Checkpoint(name=source, source=source)
            return
        quiet_since = time.time() - seconds(self._spec.settle_time)
        for place, infos, read in self._listings(source.rstrip("/")):
            files = CheckpointFiles(infos, read)
            if self._examined.get(place, (None,))[0] != infos:
                self._examined[place] = infos, self._examine(place, infos, files)
            found = self._examined[place][1]
            # Only a checkpoint that is whole, and whose trainer's state can be read, need not wait.
            finished = found.state == CheckpointState.WAITING and found.step is not None and files.state_came_last
            finished = finished or (place, found.version) in self._settled
            if watching and not finished and (not infos or files.changed > quiet_since):
                found = found.model_copy(update={"state": CheckpointState.WRITING, "message": None})
            elif found.state == CheckpointState.WAITING:
                self._settled.add((place, found.version))
            yield found

    def _examine(self, source: str, infos: Mapping[str, FileInfo], files: CheckpointFiles) -> Checkpoint:
        version = digest({name: [infos[name].size, infos[name].tag] for name in model_files(infos)}, 16)
        found = Checkpoint(name=source, source=source, version=version)
        server = self._spec.shared.serving
        try:
            step, last = files.progress()
            found.step, found.last = step, last or None
            # Another server, such as llama.cpp, has a layout of its own.
            if files.has_config or not infos or not (server.command or server.image or source.endswith(".gguf")):
                files.check()
            if files.is_adapter:
                found.base = _find_base(source, files.base(), needed=not self._spec.shared.source)
        except CheckpointError as error:
            found.state, found.message = CheckpointState.DAMAGED, str(error)
        return found

    def _listings(self, text: str) -> Iterator[Listing]:
        source = WeightsSource.parse(text)
        if source.scheme == "s3":
            yield from _in_bucket(source, self._env)
        elif source.scheme == "folder":
            yield from ((str(path), *_files_at(path)) for path in _matches(Path(), text))
        elif mount := self._volumes.get(source.root):
            for path in _matches(mount, source.path):
                yield f"pvc://{source.root}/{path.relative_to(mount).as_posix()}", *_files_at(path)
        else:
            raise InputError(f"{_FIELD}: a laptop has no volumes. Give a folder instead, or add --cluster.")


def is_adapter(folder: Path) -> bool:
    return os.path.isfile(folder / ADAPTER_CONFIG) and CheckpointFiles(*_files_at(folder)).is_adapter  # noqa: PTH113


def adapter_base(folder: Path) -> str:
    """The base of the adapter in a folder, as a source."""
    try:
        return _find_base(str(folder), CheckpointFiles(*_files_at(folder)).base(), needed=True)
    except CheckpointError as error:
        raise InputError(f"{folder}: {error}", Reason.MODEL_NOT_FOUND) from None


def _find_base(adapter: str, named: str, *, needed: bool) -> str:
    """A trainer notes the base as it was given to it, so a path may be relative to a folder above the adapter."""
    path = named.removeprefix("hf://")
    if path and "://" not in adapter:
        for folder in (Path(), *Path(adapter).parents):
            if os.path.isfile(folder / path / "config.json"):  # noqa: PTH113 - It never raises.
                return str((folder / path).resolve())
    if needed and not named.startswith("hf://"):
        raise CheckpointError(
            f"adapter_config.json names {f'the base {named[:200]}, which is not here' if named else 'no base'}. Say "
            "where it is with --set model.source=hf://org/name, or in a suite with checkpoints.model.source."
        )
    return named


def _matches(root: Path, pattern: str) -> list[Path]:
    """A wildcard also meets a trainer's logs, and links such as `latest` to what it has matched already."""
    if not has_wildcard(pattern) or os.path.exists(root / pattern):  # noqa: PTH110
        return [root / pattern] if os.path.exists(root / pattern) else []  # noqa: PTH110
    paths = [root / each for each in glob.glob(pattern, root_dir=root)]  # noqa: PTH207 - Path.glob takes no absolute one.
    wanted = (path for path in paths if path.is_dir() or path.suffix == ".gguf")
    return list({path.resolve(): path for path in sorted(wanted, key=Path.is_symlink, reverse=True)}.values())


def _files_at(path: Path) -> tuple[dict[str, FileInfo], Read]:
    """A trainer may be adding and removing files meanwhile. What cannot be seen counts as missing."""
    folder = path if path.is_dir() else path.parent
    inside = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    infos = {}
    for file in inside if folder == path else [path]:
        try:
            status = file.stat()
        except OSError:
            continue
        # A copy may keep its original's modification time, but never its change time.
        infos[file.relative_to(folder).as_posix()] = FileInfo(status.st_size, status.st_ctime, str(status.st_mtime_ns))
    return infos, partial(_read, folder)


def _read(folder: Path, name: str, start: int, end: int) -> bytes:
    try:
        with (folder / name).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
    except OSError as error:
        raise CheckpointError(f"Cannot read {name}: {error.strerror}.") from None


def _in_bucket(source: WeightsSource, env: Mapping[str, str]) -> Iterator[Listing]:
    from evalplane.serving.weights.s3 import S3Bucket  # slow to import

    bucket, wanted = S3Bucket(source, _FIELD, env), source.path.split("/")
    found: dict[str, dict[str, FileInfo]] = {}
    for entry in bucket.objects_under(fixed_part(source.path) if has_wildcard(source.path) else source.path):
        parts = entry["path"].split("/")
        if len(parts) > len(wanted) and all(map(fnmatchcase, parts, wanted)):
            info = FileInfo(entry["size"], entry["last_modified"].timestamp(), entry["e_tag"] or "")
            found.setdefault("/".join(parts[: len(wanted)]), {})["/".join(parts[len(wanted) :])] = info

    def read(folder: str, name: str, start: int, end: int) -> bytes:
        if (content := bucket.read(f"{folder}/{name}", start, end)) is None:
            raise CheckpointError(f"It lacks {name}.")
        return content

    for folder, infos in found.items():
        yield f"s3://{source.root}/{folder}", infos, partial(read, folder)

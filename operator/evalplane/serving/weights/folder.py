"""Weights in a folder or a file, on a laptop or a mounted volume."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.user_folders import cache_folder
from evalplane.serving.weights import model_files

DIR_HASH = "dirHash:"
_SAMPLES = 16
_SAMPLE_BYTES = 16 * 1024
# A file written again within one tick of its clock keeps its times, and the coarsest clocks tick every two seconds.
SETTLED_NS = 3 * 10**9


def fingerprint(path: Path, field: str) -> str:
    """A hash of every byte. A file is read again only if it has been touched since it was last read."""
    return digest(file_hashes(path, field))


def quick_fingerprint(path: Path, field: str) -> str:
    """A hash of sizes, times and a few blocks of each file, for when a GPU is waiting."""
    return digest(_summaries(path, field, _sample))


def file_hashes(path: Path, field: str, *, afresh: bool = False) -> dict[str, str]:
    """The SHA-256 of each file that `fingerprint` covers."""
    return _summaries(path, field, _sha256 if afresh else _content)


def dir_hash(hashes: Mapping[str, str]) -> str:
    """in-toto's digest of a folder: the SHA-256 of what sha256sum prints for its files, in order."""
    if odd := next((name for name in hashes if "\n" in name), None):
        raise InputError(f"the file {odd!r} has a line break in its name. Rename it.")
    return hashlib.sha256(os.fsencode("".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)))).hexdigest()


def stated_dir_hash(revision: str | None) -> str | None:
    """The digest in a revision that `evalplane digest` printed."""
    return revision.removeprefix(DIR_HASH) if revision and revision.startswith(DIR_HASH) else None


def _summaries(path: Path, field: str, summarise: Callable[[Path], str]) -> dict[str, str]:
    try:
        files = _files(path, field)
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(files, pool.map(summarise, files.values()), strict=True))
    except OSError as error:
        raise InputError(f"{field}: cannot read {error.filename}: {error.strerror}.", Reason.MODEL_NOT_FOUND) from error


def _files(path: Path, field: str) -> dict[str, Path]:
    if path.is_file():
        return {path.name: path}
    if not path.exists():
        beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggest(path.name, beside) or " A hub model is written hf://org/name."
        raise InputError(f"{field}: there is no folder {path}.{hint}", Reason.MODEL_NOT_FOUND)
    names: list[str] = []
    for parent, folders, files in os.walk(path, onerror=_raise, followlinks=True):
        # Only root may open a volume's lost+found.
        folders[:] = [name for name in folders if not name.startswith(".") and name != "lost+found"]
        names += (Path(parent, name).relative_to(path).as_posix() for name in files)
    if not (names := model_files(names)):
        raise InputError(f"{field}: the folder {path} holds no files.", Reason.MODEL_NOT_FOUND)
    return {name: path / name for name in names}


def _raise(error: OSError) -> None:
    raise error


def _content(file: Path) -> str:
    status = file.stat()
    # The change time moves on every write, and unlike the modification time it cannot be set back.
    state = digest([status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    memo = cache_folder() / "fingerprints" / digest(str(file.resolve()))
    with contextlib.suppress(OSError):
        remembered_state, _, content = memo.read_text().partition(" ")
        if remembered_state == state and len(content) == 64:
            return content
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    content = _sha256(file)
    if settled:
        with contextlib.suppress(OSError):  # without a cache, files are only read more often
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(f"{state} {content}")
    return content


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _sample(file: Path) -> str:
    status = file.stat()
    blocks = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
    with file.open("rb") as stream:
        for offset in range(0, status.st_size, max(_SAMPLE_BYTES, status.st_size // _SAMPLES)):
            stream.seek(offset)
            blocks.update(stream.read(_SAMPLE_BYTES))
    return blocks.hexdigest()

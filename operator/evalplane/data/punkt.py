"""NLTK's model of English sentences, which IFEval and BLEU need. A harness would download it unpinned, or fail."""

import zipfile
import zlib
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.data.download import DataFolders, download
from evalplane.data.table import bad_data
from evalplane.data.upstream import NLTK

_ARCHIVE = "punkt_tab.zip"
_FILES = [
    f"punkt_tab/english/{name}"
    for name in ("abbrev_types.txt", "collocations.tab", "ortho_context.tab", "sent_starters.txt")
]
_ELSEWHERE = "or set NLTK_DATA to a folder that holds tokenizers/punkt_tab."


def provide(workspace: DataFolders) -> str:
    """Take it from the mirror, else from NLTK's own folders, else from upstream. Returns a digest of the model."""
    import nltk

    mirrored = workspace.data_dir / NLTK.name / _ARCHIVE if workspace.data_dir else None
    if mirrored and mirrored.exists():
        nltk.data.path.insert(0, _unpacked(mirrored, workspace))
    elif found := _digest():
        return found
    elif mirrored:
        raise InputError(
            f"{mirrored}: the data mirror lacks it, and the benchmark counts sentences with it. "
            f"Add it with `evalplane data fetch ifeval --data-dir DIR`, {_ELSEWHERE}",
            Reason.DATA_UNAVAILABLE,
        )
    else:
        archive = download(f"{NLTK.base_url}/{_ARCHIVE}", NLTK.pins[_ARCHIVE], workspace)
        nltk.data.path.insert(0, _unpacked(archive, workspace))
    if found := _digest():
        return found
    raise Fault(Reason.DATA_UNAVAILABLE, f"NLTK refuses to read {nltk.data.path[0]}. Use another TMPDIR, {_ELSEWHERE}")


def _digest() -> str | None:
    import nltk

    texts = []
    try:
        for name in _FILES:
            with nltk.data.find(f"tokenizers/{name}").open() as file:
                texts.append(file.read().decode().splitlines())
    except LookupError:
        return None
    return digest(texts)


def _unpacked(archive: Path, workspace: DataFolders) -> str:
    folder = workspace.scratch / "nltk_data"
    try:
        with zipfile.ZipFile(archive) as members:
            members.extractall(folder / "tokenizers", _FILES)
    except (zipfile.BadZipFile, zlib.error, KeyError):
        raise bad_data(str(archive), "it is not NLTK's archive, or it is damaged. Fetch it again.") from None
    # NLTK does not trust what other users could write to.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    return str(folder)

"""NLTK's data, first of all its model of English sentences. A harness would download it unpinned, or fail."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.data import upstream
from evalplane.data.download import DataFolders, download
from evalplane.data.table import bad_data


@dataclass(frozen=True)
class Package:
    name: str
    kind: str
    """Its folder among NLTK's."""
    files: tuple[str, ...]
    """Those for English."""
    source: upstream.PinnedFiles
    use: str
    benchmark: str
    """One for which `data fetch` brings it."""

    @property
    def archive(self) -> str:
        return f"{self.name}.zip"

    def path_in(self, mirror: Path) -> Path:
        return mirror / self.source.name / self.archive


_PUNKT_FILES = ("abbrev_types.txt", "collocations.tab", "ortho_context.tab", "sent_starters.txt")
_TAGGER = "averaged_perceptron_tagger_eng"
_TAGGER_FILES = tuple(f"{_TAGGER}.{part}.json" for part in ("classes", "tagdict", "weights"))
PUNKT = Package(
    "punkt_tab",
    "tokenizers",
    tuple(f"english/{name}" for name in _PUNKT_FILES),
    upstream.NLTK,
    "counts sentences",
    "ifeval",
)
STOPWORDS = Package("stopwords", "corpora", ("english",), upstream.NLTK_STOPWORDS, "counts stop words", "ifbench")
TAGGER = Package(_TAGGER, "taggers", _TAGGER_FILES, upstream.NLTK_TAGGER, "finds verbs", "ifbench")


def provide(workspace: DataFolders, package: Package = PUNKT) -> str:
    """Take it from the mirror, else from NLTK's own folders, else from upstream. Returns a digest of its contents."""
    import nltk

    elsewhere = f"or set NLTK_DATA to a folder that holds {package.kind}/{package.name}."
    mirrored = package.path_in(workspace.data_dir) if workspace.data_dir else None
    if mirrored and mirrored.exists():
        nltk.data.path.insert(0, _unpacked(mirrored, package, workspace))
    elif found := _digest(package):
        return found
    elif mirrored:
        raise InputError(
            f"{mirrored}: the data mirror lacks it, and the benchmark {package.use} with it. "
            f"Add it with `evalplane data fetch {package.benchmark} --data-dir DIR`, {elsewhere}",
            Reason.DATA_UNAVAILABLE,
        )
    else:
        archive = download(package.source.url(package.archive), package.source.pins[package.archive], workspace)
        nltk.data.path.insert(0, _unpacked(archive, package, workspace))
    if found := _digest(package):
        return found
    raise Fault(Reason.DATA_UNAVAILABLE, f"NLTK refuses to read {nltk.data.path[0]}. Use another TMPDIR, {elsewhere}")


def _digest(package: Package) -> str | None:
    import nltk

    texts = []
    try:
        for name in package.files:
            with nltk.data.find(f"{package.kind}/{package.name}/{name}").open() as file:
                texts.append(file.read().decode().splitlines())
    except LookupError:
        return None
    return digest(texts)


def _unpacked(archive: Path, package: Package, workspace: DataFolders) -> str:
    folder = workspace.scratch / "nltk_data"
    try:
        with zipfile.ZipFile(archive) as members:
            members.extractall(folder / package.kind, [f"{package.name}/{name}" for name in package.files])
    except (zipfile.BadZipFile, zlib.error, KeyError):
        raise bad_data(str(archive), "it is not NLTK's archive, or it is damaged. Fetch it again.") from None
    # NLTK does not trust what other users could write to.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    return str(folder)

"""Reads all of a built-in suite's pinned files."""

from concurrent.futures import ThreadPoolExecutor

from evalplane.api.documents import decode
from evalplane.data.sources import locate
from evalplane.data.upstream import PinnedFiles, PinnedReader
from evalplane.runners.contract import Workspace

_AT_ONCE = 8


def read_pinned(source: PinnedFiles, workspace: Workspace) -> dict[str, str]:
    """From the folder that `data` names, else from the mirror, else from upstream."""
    data, mirror = workspace.spec.data, workspace.data_dir
    folder = locate(data, workspace) if data else mirror / source.name if mirror else None
    reader = PinnedReader(source, folder, workspace)
    reader.download_all()
    with ThreadPoolExecutor(1 if folder else _AT_ONCE) as threads:
        contents = zip(source.pins, threads.map(reader.read, source.pins), strict=True)
        return {name: decode(raw, reader.place(name)) for name, raw in contents}

"""Downloads a file whose checksum is known, through the address guard, and keeps it for the next run."""

import asyncio
import hashlib
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Protocol

import aiohttp
from yarl import URL

from evalplane.api import user_folders
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.data.rows import MAX_BYTES
from evalplane.data.table import bad_data
from evalplane.net.guard import CONNECT_SECONDS, check_url, guarded_session

log = logging.getLogger(__name__)

RETRY_WAITS = (1.0, 4.0)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=60)


class DataFolders(Protocol):
    """Where data is looked for. A runner's Workspace is one of these."""

    @property
    def files(self) -> Path: ...
    @property
    def scratch(self) -> Path: ...
    @property
    def data_dir(self) -> Path | None: ...
    @property
    def inputs(self) -> Path | None: ...


def cache_folder(workspace: DataFolders) -> Path:
    """The user's cache, or the scratch folder where that cannot be written, as on a read-only root."""
    with suppress(OSError, RuntimeError):
        folder = user_folders.cache_folder() / "data"
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return workspace.scratch


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, sha256: str, workspace: DataFolders) -> Path:
    path = cache_folder(workspace) / f"{sha256}{PurePosixPath(check_url(url).path).suffix}"
    return path if path.exists() and checksum(path) == sha256 else download_to(path, url, sha256)


def download_to(path: Path, url: str, sha256: str) -> Path:
    # A query may hold a signature.
    shown = str(check_url(url).with_query(None))
    log.info("Downloading %s", shown)
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary:
        partial = Path(temporary) / "partial"
        asyncio.run(_fetch(URL(url, encoded=url.isascii()), shown, partial))
        if (found := checksum(partial)) != sha256:
            raise bad_data(shown, f"its sha256 is {found}, not {sha256}. Check that it is the file you meant.")
        return partial.replace(path)


async def _fetch(url: URL, shown: str, path: Path) -> None:
    async with guarded_session() as session:
        for wait in (*RETRY_WAITS, None):
            try:
                async with session.get(url, timeout=_TIMEOUT) as response:
                    if response.ok:
                        return await _save(response, shown, path)
                    problem = f"the server answered {response.status}"
                    if response.status < 500 and response.status != 429:
                        raise InputError(f"{shown}: {problem}. Check the address.", Reason.DATA_UNAVAILABLE)
            except aiohttp.ClientConnectorError as error:
                problem = str(error.os_error)
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = type(error).__name__
            if wait is not None:
                await asyncio.sleep(wait)
    fix = "With no network, use a data mirror (--data-dir) or a local file."
    raise Fault(Reason.DATA_UNAVAILABLE, f"{shown}: cannot download it: {problem}. {fix}")


async def _save(response: aiohttp.ClientResponse, shown: str, path: Path) -> None:
    with path.open("wb") as file:
        async for chunk in response.content.iter_any():
            file.write(chunk)
            if file.tell() > MAX_BYTES:
                raise bad_data(shown, f"it is larger than the limit of {MAX_BYTES:,} bytes.")

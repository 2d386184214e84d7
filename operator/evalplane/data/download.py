"""Downloads a file whose checksum is known, through the address guard, and keeps it for the next run."""

import asyncio
import hashlib
import logging
import os
import tarfile
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Mapping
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
from evalplane.net.retry_after import retry_after

log = logging.getLogger(__name__)

RETRY_WAITS = (1.0, 4.0)
LONGEST_WAIT = 300
"""The most seconds for which a Retry-After header is obeyed."""
MOST_REDIRECTS = 5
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
    path = cached_path(check_url(url).path, sha256, workspace)
    return path if is_intact(path, sha256) else download_to(path, url, sha256)


def cached_path(name: str, sha256: str, workspace: DataFolders) -> Path:
    return cache_folder(workspace) / f"{sha256}{PurePosixPath(name).suffix}"


def is_intact(path: Path, sha256: str) -> bool:
    return path.exists() and checksum(path) == sha256


def download_from_archive(url: str, wanted: Mapping[Path, str]) -> None:
    """Write those of the files that a tar archive holds, found by their sha256: the archive's own may change.

    An archive that cannot be had is no error, since each file still has an address of its own.
    """
    log.info("Downloading %s", url)
    places = defaultdict(list)
    for path, sha256 in wanted.items():
        places[sha256].append(path)
    try:
        with tempfile.TemporaryDirectory(dir=next(iter(wanted)).parent) as temporary:
            asyncio.run(_fetch(URL(url), url, copy := Path(temporary, "archive")))
            with tarfile.open(copy) as archive:
                members = (each for each in archive if each.isfile() and each.size <= MAX_BYTES)
                for content in (file.read() for file in map(archive.extractfile, members) if file):
                    for path in places.pop(hashlib.sha256(content).hexdigest(), ()):
                        (partial := Path(temporary, "partial")).write_bytes(content)
                        partial.replace(path)
    except (Fault, tarfile.TarError, EOFError, zlib.error) as error:
        log.warning("Downloading each file by itself, since the archive failed: %s", error)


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
    async with guarded_session(follow_redirects=True) as session:
        for wait in (*RETRY_WAITS, None):
            try:
                async with session.get(url, timeout=_TIMEOUT, max_redirects=MOST_REDIRECTS + 1) as response:
                    if response.ok:
                        return await _save(response, shown, path)
                    problem = f"the server answered {response.status}"
                    if response.status < 500 and response.status != 429:
                        raise InputError(f"{shown}: {problem}. Check the address.", Reason.DATA_UNAVAILABLE)
                    if (asked := retry_after(response.headers.get("Retry-After", "")) or 0) > LONGEST_WAIT:
                        problem += f", and asks for a wait of {asked:,.0f} s"
                        break
                    if wait is not None and asked > wait:
                        wait = asked
                        log.warning("%s: %s. Trying again in %.0f s, as it asks.", shown, problem, wait)
            except (aiohttp.TooManyRedirects, aiohttp.RedirectClientError):
                problem = f"it redirects more than {MOST_REDIRECTS} times, or to an address that is not HTTP"
                raise InputError(f"{shown}: {problem}. Check the address.", Reason.ADDRESS_REFUSED) from None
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

"""Weights in a bucket, reached with the usual AWS_ variables."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from obstore.exceptions import BaseError, PreconditionError
from obstore.store import S3Store

from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.model import WeightsSource
from evalplane.api.redaction import redact
from evalplane.api.scratch import temporary_folder
from evalplane.serving.weights import matches, model_files

if TYPE_CHECKING:
    from obstore import ObjectMeta

# A run's own environment is not this process's on a laptop, so these are handed over. obstore reads the rest itself.
_SETTINGS = {
    "AWS_ENDPOINT_URL": "endpoint",
    "AWS_REGION": "region",
    "AWS_ACCESS_KEY_ID": "access_key_id",
    "AWS_SECRET_ACCESS_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "token",
}
_RANGE_BYTES = 32 * 2**20
_REFUSED = re.compile(r"status code: 40[13]")


class S3Bucket:
    """The bucket of an s3:// source. Its errors name the source, and the field that holds it."""

    def __init__(self, source: WeightsSource, field: str, env: Mapping[str, str]) -> None:
        self._source = source
        self._where = f"{field}: s3://{source.root}/{source.path}"
        settings: Any = {name: env[variable] for variable, name in _SETTINGS.items() if env.get(variable)}
        with self._faults():
            self._store = S3Store(
                source.root,
                config=settings,
                client_options={"allow_http": settings.get("endpoint", "").startswith("http://"), "timeout": "10m"},
                retry_config={"max_retries": 5, "retry_timeout": timedelta(minutes=1)},
            )

    def objects_under(self, prefix: str) -> "list[ObjectMeta]":
        """An empty object is a folder's marker, or else of no use to a server."""
        with self._faults():
            return [entry for entry in self._store.list(prefix.rstrip("/") or None).collect() if entry["size"]]

    def read(self, path: str, start: int, end: int) -> bytes | None:
        """None if the object is gone."""
        with self._faults(), contextlib.suppress(FileNotFoundError):
            return bytes(self._store.get_range(path, start=start, end=end))
        return None

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except PreconditionError as error:
            raise Fault(Reason.WEIGHTS_CHANGED, f"{self._where} was overwritten while it was being read.") from error
        except (BaseError, OSError, ValueError) as error:
            text = str(error)
            if "NoSuchBucket" in text:
                raise InputError(f"{self._where}: there is no such bucket.", Reason.MODEL_NOT_FOUND) from error
            if _REFUSED.search(text):
                raise InputError(
                    f"{self._where}: access was refused. Check the AWS_ variables, which on a cluster come from the "
                    "Secret in spec.model.credentialsRef.",
                    Reason.UNAUTHORIZED,
                ) from error
            cause = redact(text.partition("\n")[0])
            raise Fault(Reason.MODEL_LOAD_FAILED, f"{self._where} could not be fetched: {cause}") from error


class S3Weights(S3Bucket):
    """What is at an s3:// source now: the objects under a prefix, or one object."""

    def __init__(self, source: WeightsSource, field: str, env: Mapping[str, str]) -> None:
        super().__init__(source, field, env)
        with self._faults():
            self._objects = self._list()

    @property
    def names(self) -> list[str]:
        return list(self._objects)

    @property
    def fingerprint(self) -> str:
        return digest({name: [entry["size"], entry["e_tag"]] for name, entry in self._objects.items()})

    def fetch(self, cache: Path, only: Sequence[str] | None) -> Path:
        """A copy of what matches `only`, or of all. Named by its fingerprint and whole or absent, it can be shared."""
        target = cache / digest([self._where, self.fingerprint, only])
        with self._faults():
            if not target.exists():
                cache.mkdir(parents=True, exist_ok=True)
                with temporary_folder(".partial-", cache) as partial:
                    copy = Path(partial, "copy")
                    self._download(copy, [name for name in self._objects if matches(name, only or ["*"])])
                    try:
                        copy.rename(target)
                    except OSError:
                        if not target.exists():  # else another replica was first
                            raise
        return target / self.names[0] if self._is_one_object else target

    @property
    def _is_one_object(self) -> bool:
        return self._objects[self.names[0]]["path"] == self._source.path

    def _list(self) -> dict[str, "ObjectMeta"]:
        path = self._source.path
        found = {entry["path"].removeprefix(path).lstrip("/"): entry for entry in self.objects_under(path)}
        if names := model_files(found):
            return {name: found[name] for name in names}
        with contextlib.suppress(FileNotFoundError):
            if path and (entry := self._store.head(path))["size"]:
                return {PurePosixPath(path).name: entry}
        raise InputError(f"{self._where} holds no objects.", Reason.MODEL_NOT_FOUND)

    def _download(self, folder: Path, names: list[str]) -> None:
        def copy_range(name: str, start: int) -> None:
            entry = self._objects[name]
            # The tag makes a checkpoint that is overwritten meanwhile an error, and never a blend of two.
            options: Any = {"if_match": entry["e_tag"], "range": (start, min(start + _RANGE_BYTES, entry["size"]))}
            with (folder / name).open("r+b") as file:
                file.seek(start)
                file.write(self._store.get(entry["path"], options=options).bytes())

        folder.mkdir()
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch()
        ranges = [(name, start) for name in names for start in range(0, self._objects[name]["size"], _RANGE_BYTES)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda part: copy_range(*part), ranges))

"""Backing up an install, and restoring it. A backup is a store, with the cluster's resources in one more file."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from pydantic import ValidationError

from evalplane import __version__
from evalplane.api.base import Record, now
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.kube.client import Document, KubeClient
from evalplane.planning.store_api import (
    FolderRequest,
    ObjectBatch,
    ObjectKeys,
    OperatorReport,
    StoredNamespace,
    StoredObject,
)
from evalplane.sdk.cluster import saved_resources
from evalplane.sdk.cluster.folders import StoreFolders
from evalplane.sdk.cluster.store import R, RemoteStore
from evalplane.store.copying import batches, copyable, is_entry, is_ownership
from evalplane.store.objects import ObjectStore, open_objects
from evalplane.store.runs import Store

MANIFEST = "backup.json"
_PASSES = 5


class _Manifest(Record):
    """It is written last, so a backup that was cut short has none."""

    evalplane: str
    created_at: datetime
    home: str
    """The operator's namespace."""
    folders: dict[str, str]
    """The store's folder that each namespace used."""
    resources: dict[str, list[Document]]
    """By namespace."""
    sizes: dict[str, int] | None = None
    """Of the store's objects, if they were copied."""


class BackupSummary(Record):
    objects: int
    """How many of the store's files were copied."""
    size: int
    resources: int
    skipped: dict[str, str] = {}
    """Why each namespace that was not restored was not."""


class Backups:
    def __init__(self) -> None:
        self._api = KubeClient()
        self._store = RemoteStore(self._api)
        self._folders = StoreFolders()

    def make(self, location: str, *, with_store: bool = True) -> BackupSummary:
        target = open_objects(location)
        if target.sizes(""):
            raise InputError(f"{location} is not empty. Give each backup a folder or a prefix of its own.")
        [report], home = self._call(OperatorReport, "report"), self._store.operator.namespace
        # The resources go first, so that the store's copy has all that they refer to.
        found = {name: saved_resources.save(self._api, name) for name in sorted({home, *report.namespaces})}
        resources = {name: documents for name, documents in found.items() if documents}
        sizes = self._download(target) if with_store else None
        folders = folders_in_use(self._folders.all())
        manifest = _Manifest(
            evalplane=__version__, created_at=now(), home=home, folders=folders, resources=resources, sizes=sizes
        )
        target.put(MANIFEST, manifest.encode())
        return _summary(sizes or {}, sum(map(len, resources.values())))

    def restore(self, location: str, *, with_store: bool = True) -> BackupSummary:
        """If it is cut short, it can be repeated."""
        source = Store(location).objects
        manifest = _read_manifest(source, location)
        sizes = self._upload(source, manifest.sizes, location) if with_store and manifest.sizes is not None else {}
        [report], home = self._call(OperatorReport, "report"), self._store.operator.namespace
        created, skipped = 0, {}
        for saved in sorted({*manifest.folders, *manifest.resources}, key=lambda name: (name != manifest.home, name)):
            name, folder = home if saved == manifest.home else saved, manifest.folders.get(saved)
            try:
                if name not in (home, *report.namespaces):
                    raise InputError("The operator does not handle it. Create it, and have it watched.")
                if folder and name == saved and not self._folders.adopt(name, folder) and sizes:
                    self._call(Record, "objects/reload", FolderRequest(namespace=name))
                created += saved_resources.restore(self._api, self._store, name, manifest.resources.get(saved, []))
            except InputError as error:
                skipped[saved] = error.message
        return _summary(sizes, created, skipped)

    def _download(self, target: ObjectStore) -> dict[str, int]:
        copied: dict[str, int] = {}

        def copy(wanted: Callable[[str], bool]) -> bool:
            """Say whether all that was listed was still there."""
            sizes = {key: size for key, size in self._sizes().items() if wanted(key) and key not in copied}
            for keys in batches(sizes):
                for each in self._call(StoredObject, "objects/read", ObjectKeys(keys=keys)):
                    target.put(each.key, each.content or b"")
                    copied[each.key] = each.size
            return sizes.keys() <= copied.keys()

        copy(is_entry)
        # Segments of answers are joined under a new name when a run ends.
        if not any(copy(lambda key: not is_entry(key)) for _ in range(_PASSES)):
            raise Fault(Reason.STORE_FAILED, "Files kept leaving the store while it was copied. Is it being pruned?")
        return copied

    def _upload(self, source: ObjectStore, sizes: Mapping[str, int], location: str) -> dict[str, int]:
        found = copyable(source)
        if damaged := next((key for key, size in sizes.items() if found.get(key) != size), None):
            raise InputError(f"{location}: {damaged} is missing, or has changed since the backup. Use another backup.")
        there = self._sizes()
        if other := next((key for key in there if is_entry(key) and key not in sizes), None):
            raise InputError(
                f"The operator's store has runs that the backup lacks, such as {other}. Restore into an empty store, "
                "or add --no-store to keep this one and restore only the resources."
            )
        # What the store has of a run is at least as new as the backup's. Its owners are those of another install.
        wanted = [key for key in sizes if key not in there or is_ownership(key)]
        ordered = {key: sizes[key] for key in sorted(wanted, key=lambda key: (not is_ownership(key), is_entry(key)))}
        for keys in batches(ordered):
            objects = [StoredObject.of(key, source.get(key) or b"") for key in keys]
            self._call(Record, "objects/write", ObjectBatch(objects=objects))
        return ordered

    def _sizes(self) -> dict[str, int]:
        return {each.key: each.size for each in self._call(StoredObject, "objects")}

    def _call(self, kind: type[R], route: str, body: Record | None = None) -> list[R]:
        return list(self._store.records(kind, self._store.operator.namespace, route, body))


def folders_in_use(folders: Iterable[StoredNamespace]) -> dict[str, str]:
    """Also those whose runs are all pruned, since they still have the namespace's usage."""
    return {each.namespace: each.folder for each in folders if each.in_use}


def _read_manifest(source: ObjectStore, location: str) -> _Manifest:
    if (content := source.get(MANIFEST)) is None:
        raise InputError(f"{location} has no {MANIFEST}, so it is no backup, or one that was cut short.")
    try:
        return _Manifest.decode(content)
    except ValidationError:
        raise InputError(f"{location}: {MANIFEST} is damaged. Use another backup.") from None


def _summary(sizes: Mapping[str, int], resources: int, skipped: Mapping[str, str] | None = None) -> BackupSummary:
    return BackupSummary(objects=len(sizes), size=sum(sizes.values()), resources=resources, skipped=dict(skipped or {}))

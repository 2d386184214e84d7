"""Which folders of a cluster's store belong to which namespace, since a name can be used again.

The first namespace of a name has the folders of that name, as in ledger/NAME. Each later one has NAME_UID. Nothing is
ever moved, so a change of owner takes one write however large the store is.
"""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from evalplane.api.base import Record, now
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.planning.store_api import StoredNamespace
from evalplane.store.objects import ObjectStore

R = TypeVar("R", bound=Record)

_START = "owners.json"
_KEY = re.compile(
    r"(?P<area>index/ledger|(?!(?:index|owners|catalogue)/)[^/]+)/(?P<folder>[a-z0-9][-_a-z0-9]*)(?P<rest>/.*|\.json|)"
)
"""A key or a prefix that belongs to a namespace. The namespace is its second part, in any area that is added too."""


class NamespaceIdentity(NamedTuple):
    uid: str
    created: datetime


class _Start(Record):
    since: datetime
    """When owners were first recorded. What has no owner belongs to a namespace that existed then."""


class _Ownership(Record):
    uid: str | None = None
    folder: str
    previous: str | None = None
    """The folder of the namespace that had the name before, unless a folder has been adopted."""


class NamespaceFolders:
    """The objects of a store, with each namespace's name standing for its folder. Other folders cannot be seen."""

    def __init__(self, objects: ObjectStore, folder_of: Callable[[str, bool], str]) -> None:
        """`folder_of` takes a namespace, and whether it is about to be written to."""
        self.inner = objects
        self._folder_of = folder_of

    def get(self, key: str) -> bytes | None:
        return self.inner.get(self._stored(key))

    def put(self, key: str, content: bytes) -> None:
        self.inner.put(self._stored(key, writing=True), content)

    def create(self, key: str, content: bytes) -> bool:
        return self.inner.create(self._stored(key, writing=True), content)

    def sizes(self, prefix: str) -> dict[str, int]:
        if _KEY.fullmatch(prefix):
            stored = self._stored(prefix)
            return {prefix + key.removeprefix(stored): size for key, size in self.inner.sizes(stored).items()}
        found = ((key, _with_folder(key, _namespace_of), size) for key, size in self.inner.sizes(prefix).items())
        return {name: size for key, name, size in found if self._stored(name) == key}

    def delete(self, keys: Iterable[str]) -> None:
        self.inner.delete([self._stored(key) for key in keys])

    def _stored(self, key: str, *, writing: bool = False) -> str:
        return _with_folder(key, lambda namespace: self._folder_of(namespace, writing))


class Owners:
    """Every method but `assign` blocks, and raises a Fault when the store is in trouble."""

    def __init__(self, objects: ObjectStore) -> None:
        self.objects = NamespaceFolders(objects, self._folder)
        """What each namespace may see. A name that was never assigned stands for its last owner."""
        self._objects = objects
        self._start = _Start(since=now())
        self._identities: dict[str, NamespaceIdentity] = {}
        self._known: dict[tuple[str, NamespaceIdentity | None], tuple[_Ownership, bool]] = {}
        """With whether the store has the record."""
        self._lock = threading.Lock()

    def start(self) -> None:
        """Note that owners are recorded from now on, unless they already are."""
        if self._objects.get(_START) is None:
            self._objects.create(_START, self._start.encode())

    def assign(self, namespace: str, identity: NamespaceIdentity) -> None:
        """Say which namespace has a name now."""
        self._identities[namespace] = identity

    def forget(self) -> None:
        """Read the owners anew, since a restore has written them."""
        with self._lock:
            self._known = {}

    def folders(self) -> list[StoredNamespace]:
        """All that the store has, of namespaces that exist or once did."""
        runs, sizes = Counter[str](), Counter[str]()
        for key, size in self._objects.sizes("").items():
            if found := _KEY.fullmatch(key):
                runs[found["folder"]] += found["area"] == "ledger"
                sizes[found["folder"]] += size
        return [self._describe(folder, runs[folder], sizes[folder]) for folder in sorted(sizes)]

    def former(self) -> list[tuple[str, ObjectStore]]:
        """For each folder with runs that a later namespace cannot see: the name, and the store as its owner saw it."""
        folders = {found["folder"] for key in self._objects.sizes("ledger") if (found := _KEY.fullmatch(key))}
        hidden = (folder for folder in sorted(folders) if self._folder(_namespace_of(folder), False) != folder)
        return [(_namespace_of(folder), self._seen_from(folder)) for folder in hidden]

    def adoptable(self, namespace: str, folder: str | None = None) -> str | None:
        """The folder to adopt, by default that of the namespace that had the name last. None if there is no need."""
        current = self._ownership(namespace, writing=False)
        wanted = folder or current.previous
        if wanted is None or wanted == current.folder:
            return None
        if _namespace_of(wanted) == namespace and self._has_data(wanted):
            return wanted
        if folder:
            raise InputError(f"--folder: the store has no folder {folder} of {namespace}. `namespaces ls` lists them.")
        return None

    def adopt(self, namespace: str, folder: str) -> None:
        """What the namespace has stored so far stays in its own folder, which can be adopted again."""
        with self._lock:
            identity = self._identities[namespace]
            ownership = _Ownership(uid=identity.uid, folder=folder)
            self._objects.put(_record(namespace), ownership.encode())
            self._known[namespace, identity] = ownership, True

    def remove(self, namespace: str, folder: str | None = None) -> None:
        """Delete all that was stored under a name, or one folder of it. If it is cut short, it can be repeated."""
        parts = filter(None, map(_KEY.fullmatch, self._objects.sizes("")))
        own = (found for found in parts if _namespace_of(found["folder"]) == namespace)
        self._objects.delete([found[0] for found in own if folder in (None, found["folder"])])
        if folder is None:
            with self._lock:
                self._objects.delete([_record(namespace)])
                self._known = {key: known for key, known in self._known.items() if key[0] != namespace}

    def _describe(self, folder: str, runs: int, size: int) -> StoredNamespace:
        namespace = _namespace_of(folder)
        in_use = namespace in self._identities and self._folder(namespace, False) == folder
        return StoredNamespace(namespace=namespace, folder=folder, in_use=in_use, runs=runs, size=size)

    def _seen_from(self, folder: str) -> ObjectStore:
        return NamespaceFolders(self._objects, lambda name, _: folder if name == _namespace_of(folder) else name)

    def _folder(self, namespace: str, writing: bool) -> str:
        return self._ownership(namespace, writing=writing).folder

    def _ownership(self, namespace: str, *, writing: bool) -> _Ownership:
        """It is recorded before the first write, so that reading works on a full store and leaves nothing in it."""
        key = namespace, self._identities.get(namespace)
        known = self._known.get(key)
        if known is None or (writing and not known[1]):
            with self._lock:
                known = self._known[key] = self._known.get(key) or self._resolve(*key)
                if writing and not known[1]:
                    self.start()  # The store may have been away when the operator started.
                    self._objects.put(_record(namespace), known[0].encode())
                    self._known[key] = known[0], True
        return known[0]

    def _resolve(self, namespace: str, identity: NamespaceIdentity | None) -> tuple[_Ownership, bool]:
        stored = self._read(_Ownership, _record(namespace))
        if identity is None or (stored and stored.uid == identity.uid):
            return stored or _Ownership(folder=namespace), True
        if stored is None:
            since = (self._read(_Start, _START) or self._start).since
            if identity.created <= since or not self._has_data(namespace):
                return _Ownership(uid=identity.uid, folder=namespace), False
        previous = stored.folder if stored else namespace
        return _Ownership(uid=identity.uid, folder=f"{namespace}_{identity.uid}", previous=previous), False

    def _has_data(self, folder: str) -> bool:
        has_files = any(self._objects.sizes(f"{area}/{folder}") for area in ("ledger", "runs", "answers"))
        return has_files or self._objects.get(f"pruned/{folder}.json") is not None

    def _read(self, kind: type[R], key: str) -> R | None:
        content = self._objects.get(key)
        try:
            return None if content is None else kind.decode(content)
        except ValidationError:
            raise Fault(
                Reason.STORE_FAILED,
                f"The store's {key} is damaged. Restore it, or delete it and run `evalplane namespaces adopt`.",
            ) from None


def _record(namespace: str) -> str:
    return f"owners/{namespace}.json"


def _namespace_of(folder: str) -> str:
    return folder.partition("_")[0]


def _with_folder(key: str, change: Callable[[str], str]) -> str:
    found = _KEY.fullmatch(key)
    return f"{found['area']}/{change(found['folder'])}{found['rest']}" if found else key

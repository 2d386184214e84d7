"""Whether a store takes writes, how much room it has, and how often it has failed."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from evalplane.api.errors import Fault
from evalplane.api.redaction import redact
from evalplane.planning.store_api import StoreHealth
from evalplane.store.objects import FileStore, ObjectStore

PROBE = ".probe"
_PROBE_BYTES = 8192
"""Some file systems keep a tiny file in its inode, and take it when they are full."""


class MonitoredObjects:
    """The objects of a store, with its failures counted."""

    def __init__(self, objects: ObjectStore) -> None:
        self.inner = objects
        self.errors = Counter(dict.fromkeys(("read", "list", "write", "delete"), 0))

    def get(self, key: str) -> bytes | None:
        with self._counted("read"):
            return self.inner.get(key)

    def sizes(self, prefix: str) -> dict[str, int]:
        with self._counted("list"):
            return self.inner.sizes(prefix)

    def put(self, key: str, content: bytes) -> None:
        with self._counted("write"):
            self.inner.put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        with self._counted("write"):
            return self.inner.create(key, content)

    def delete(self, keys: Iterable[str]) -> None:
        with self._counted("delete"):
            self.inner.delete(keys)

    def check(self) -> StoreHealth:
        """Try a write, since an idle store would otherwise show no trouble until a run needs it."""
        health = StoreHealth()
        try:
            self.put(PROBE, bytes(_PROBE_BYTES))
            self.delete([PROBE])
        except Fault as fault:
            health.problem = redact(fault.message)
        if isinstance(self.inner, FileStore):
            with suppress(OSError):
                health.capacity, _, health.free = shutil.disk_usage(self.inner.root)
        return health

    @contextmanager
    def _counted(self, operation: str) -> Iterator[None]:
        try:
            yield
        except Fault:
            self.errors[operation] += 1
            raise

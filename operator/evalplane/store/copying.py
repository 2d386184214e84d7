"""What a copy of a store takes, and in which order, so that a copy of one that is in use is whole."""

import re
from collections.abc import Iterator, Mapping

from evalplane.planning.store_api import KEY_PATTERN
from evalplane.store.objects import ObjectStore

BATCH_BYTES = 4 * 2**20
BATCH_OBJECTS = 200
_DISPOSABLE = ("index/", "locks/", "leases/")


def copyable(objects: ObjectStore) -> dict[str, int]:
    """The keys to copy, with their sizes."""
    found = objects.sizes("").items()
    return {key: size for key, size in found if re.fullmatch(KEY_PATTERN, key) and not key.startswith(_DISPOSABLE)}


def is_entry(key: str) -> bool:
    """A run's entry is written after the files that it stands for. So it is read first, and written last."""
    return key.startswith("ledger/")


def is_ownership(key: str) -> bool:
    return key.startswith(("owners/", "owners.json"))


def batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    room = BATCH_BYTES
    for key, size in sizes.items():
        if batch and (size > room or len(batch) == BATCH_OBJECTS):
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(key)
        room -= size
    if batch:
        yield batch

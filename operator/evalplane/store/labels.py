"""People's labels, beside the samples that they are about. Each is an object, so that no writer overwrites another."""

import logging
from collections.abc import Iterator

from pydantic import ValidationError

from evalplane.api.base import digest
from evalplane.api.labels import Label
from evalplane.planning.plan import RunKey
from evalplane.store.objects import ObjectStore

log = logging.getLogger(__name__)


class LabelStore:
    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    def put(self, key: RunKey, benchmark: str, label: Label) -> None:
        """One with no verdict removes that person's."""
        name = f"{_folder(key, benchmark)}/{digest([label.id, label.repeat, label.by])}.json"
        if label.verdict is None:
            self._objects.delete([name])
        else:
            self._objects.put(name, label.encode())

    def of(self, key: RunKey, benchmark: str) -> Iterator[Label]:
        for name in self._objects.sizes(_folder(key, benchmark)):
            try:
                if (content := self._objects.get(name)) is not None:
                    yield Label.decode(content)
            except ValidationError:
                log.warning("%s is damaged, and is left out.", name)


def _folder(key: RunKey, benchmark: str) -> str:
    return f"runs/{key.namespace}/{key.uid}/benchmarks/{benchmark}/labels"

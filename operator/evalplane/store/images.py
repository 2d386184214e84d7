"""The images of samples. A namespace has each once, under its hash, and an empty file for each run that shows it."""

import re
from collections.abc import Collection

from evalplane.api.images import NAME_PATTERN, Image
from evalplane.api.samples import Sample
from evalplane.planning.plan import RunKey
from evalplane.store.objects import ObjectStore


class ImageStore:
    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    def put(self, key: RunKey, image: Image) -> None:
        """The run's mark goes first, so that a prune which begins meanwhile keeps the image."""
        self._objects.put(f"images/{key.namespace}/runs/{key.uid}/{image.name}", b"")
        if not self.get(key, image.name):
            self._objects.put(_file(key.namespace, image.name), image.content)

    def take_from(self, key: RunKey, sample: Sample) -> Sample:
        """Store a sample's images, and return it without them."""
        sample, images = sample.without_images()
        for image in images:
            self.put(key, image)
        return sample

    def get(self, key: RunKey, name: str) -> Image | None:
        """None also if the file is damaged."""
        content = self._objects.get(_file(key.namespace, name)) if re.fullmatch(NAME_PATTERN, name) else None
        try:
            return image if content and (image := Image.of(content)).name == name else None
        except ValueError:
            return None

    def prune(self, namespace: str, uids: Collection[str]) -> None:
        """Remove the images that only these runs show."""
        marks = {mark: mark.split("/")[-2:] for mark in self._objects.sizes(f"images/{namespace}/runs")}
        kept = {name for uid, name in marks.values() if uid not in uids}
        self._objects.delete({_file(namespace, name) for _, name in marks.values() if name not in kept})
        self._objects.delete(mark for mark, (uid, _) in marks.items() if uid in uids)


def _file(namespace: str, name: str) -> str:
    return f"images/{namespace}/files/{name}"

"""The images of rows. An item names each by its hash, so that its bytes are part of the benchmark's version."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalplane.api.base import user_path
from evalplane.api.errors import InputError, Reason
from evalplane.api.images import STORED, Image, check_size, image_urls, url_of, with_urls
from evalplane.data.cells import as_json, structured
from evalplane.data.table import RowTable, plain

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".avif", ".svg")
IMAGE_COLUMNS = ("images", "image", "image_url", "image_path")
_REMOTE = ("http://", "https://")


def holds_images(table: RowTable, column: str) -> bool:
    """A column named image may as well hold the names of containers."""
    return any(_shows_an_image(as_json(row[column])) for row in table.rows if row.get(column))


def _shows_an_image(cell: Any) -> bool:
    try:
        places = _places(cell)
    except ValueError:
        return False
    return any(each.startswith("data:") or each.partition("?")[0].lower().endswith(_SUFFIXES) for each in places)


class RowImages:
    def __init__(self, folders: Sequence[Path]) -> None:
        """`folders` are where a relative path is looked for, in order."""
        self._folders = folders
        self._names: dict[str, str] = {}
        self._places: dict[str, str] = {}
        self._loaded: dict[str, str] = {}

    def parts(self, cell: Any) -> list[dict[str, Any]]:
        """A message's parts for a cell with one image or a list. Raises ValueError, with a message for the user."""
        return [{"type": "image_url", "image_url": {"url": self._name(place)}} for place in _places(cell)]

    def named(self, messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """With each image as `sha256:NAME`, unless the model's server is to fetch it."""
        return with_urls(messages, {url: self._name(url) for url in image_urls(messages)})

    def loaded(self, messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """With each of those as a data: URL. All messages that show one image share its bytes."""
        for name in (url for url in image_urls(messages) if url in self._places and url not in self._loaded):
            try:
                if STORED + (image := self._read(self._places[name])).name != name:
                    raise ValueError(f"{self._places[name]} has changed since the run began")
            except ValueError as error:
                raise InputError(f"An image cannot be sent: {error}.", Reason.INVALID_DATA) from None
            self._loaded[name] = image.part["image_url"]["url"]
        return with_urls(messages, self._loaded)

    def _name(self, place: str) -> str:
        if place.startswith(_REMOTE):
            return place
        if place not in self._names:
            self._names[place] = name = STORED + self._read(place).name
            self._places[name] = place
        return self._names[place]

    def _read(self, place: str) -> Image:
        if place.startswith("data:"):
            return Image.from_url(place)
        try:
            if not (path := _file(place, self._folders)):
                raise ValueError("there is no such file. Write its path from the folder of the rows, or a data: URL")
            check_size(path.stat().st_size)
            return Image.of(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ValueError(f"{place!r:.120}: {error.strerror if isinstance(error, OSError) else error}") from None


def image_files(table: RowTable, folders: Sequence[Path]) -> dict[str, Path]:
    """The files that the rows name and these folders hold, by their paths as written, with `/` between the parts."""
    files = {}
    for place in dict.fromkeys(_all_places(table)):
        with suppress(OSError, ValueError):  # The runner names the row.
            if not place.startswith(("data:", *_REMOTE)) and (path := _file(place, folders)):
                files[user_path(place.removeprefix("file://").replace("\\", "/")).as_posix()] = path
    return files


def _all_places(table: RowTable) -> Iterator[str]:
    for column in table.columns():
        are_images = plain(column) in IMAGE_COLUMNS and holds_images(table, column)
        for row in table.rows if are_images or plain(column) in ("messages", "trace") else ():
            with suppress(ValueError):
                if are_images:
                    yield from _places(as_json(row.get(column)))
                elif isinstance(messages := structured(as_json(row.get(column))), list):
                    yield from image_urls([each for each in messages if isinstance(each, dict)])


def _file(place: str, folders: Sequence[Path]) -> Path | None:
    written = place.removeprefix("file://")
    paths = (folder / user_path(each) for folder in folders for each in (written, written.replace("\\", "/")))
    return next(filter(Path.is_file, paths), None)


def _places(cell: Any) -> list[str]:
    """A data set of the hub keeps an image as its bytes and its path."""
    places = []
    for each in listed if isinstance(listed := structured(cell), list) else [listed]:
        if isinstance(each, dict):
            each = url_of(each) or each.get("bytes") or each.get("path") or each.get("url")
        if not isinstance(each, str | None):
            raise ValueError("write a path or a data: URL, or a list of them")
        places += [each.strip()] if each and each.strip() else []
    return places

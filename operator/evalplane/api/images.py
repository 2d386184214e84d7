"""Images. A request holds each as a data: URL. A stored sample holds `sha256:NAME`, and the store has the bytes."""

import base64
import binascii
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from evalplane.api.base import Record
from evalplane.api.messages import ImagePart, image_part

MAX_IMAGE_BYTES = 10 * 2**20
STORED = "sha256:"
NAME_PATTERN = r"[0-9a-f]{64}\.(?:png|jpeg|gif|webp)"

_BEGINNINGS = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


class Image(Record):
    """A PNG, JPEG, GIF or WebP file."""

    name: str
    """The SHA-256 of its bytes, and its format as the suffix."""
    data: str
    """Its bytes, in base64."""

    @classmethod
    def of(cls, content: bytes) -> Self:
        """Raises ValueError, with a message for the user, if it is too large or has another format."""
        check_size(len(content))
        if not (kind := format_of(content)):
            raise ValueError("it is no PNG, JPEG, GIF or WebP image. Save it in one of these formats")
        return cls(name=f"{hashlib.sha256(content).hexdigest()}.{kind}", data=base64.b64encode(content).decode())

    @classmethod
    def from_url(cls, url: str) -> Self:
        """From a data: URL, whose own media type is not trusted. Raises ValueError as `of` does."""
        header, _, data = url.partition(",")
        try:
            if header.endswith(";base64"):
                return cls.of(base64.b64decode("".join(data.split()), validate=True))
        except binascii.Error:
            pass
        raise ValueError("write a data: URL as data:image/png;base64, and then the whole file in base64")

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.data)

    @property
    def media_type(self) -> str:
        return f"image/{self.name.rpartition('.')[2]}"

    @property
    def part(self) -> ImagePart:
        """For a message's content."""
        return image_part(self.content, self.media_type)


def format_of(content: bytes) -> str | None:
    return next((kind for kind, start in _BEGINNINGS.items() if re.match(start, content, re.DOTALL)), None)


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and an image may have {MAX_IMAGE_BYTES // 2**20} MiB. Scale it down")


def image_urls(messages: str | Sequence[Mapping[str, Any]] | None) -> Iterator[str]:
    for message in () if isinstance(messages, str) else messages or ():
        yield from filter(None, map(url_of, _parts(message)))


def url_of(part: object) -> str | None:
    """If this part of a message is an image."""
    match part:
        case {"image_url": {"url": str(url)} | str(url)}:
            return url
    return None


def with_urls(messages: Sequence[Mapping[str, Any]], urls: Mapping[str, str]) -> list[dict[str, Any]]:
    """A copy, in which each image that `urls` names has its new address."""

    def moved(part: Any) -> Any:
        if not (url := url_of(part)) or url not in urls:
            return part
        others = part["image_url"] if isinstance(part["image_url"], dict) else {}
        return part | {"image_url": others | {"url": urls[url]}}

    return [{**each, "content": list(map(moved, _parts(each)))} if _parts(each) else dict(each) for each in messages]


def _parts(message: Mapping[str, Any]) -> Sequence[object]:
    return content if isinstance(content := message.get("content"), list | tuple) else ()

"""A reply of server-sent events, as the HTML standard defines them."""

import re
from typing import NamedTuple

MEDIA_TYPE = "text/event-stream"


class ServerEvent(NamedTuple):
    name: str
    data: str


class EventStream(list[ServerEvent]):
    """Unlike a browser, it keeps a last event that lacks its blank line, and a named one with no data."""

    def __init__(self, body: bytes) -> None:
        name, data = "", list[str]()
        for line in [*re.split(r"\r\n|\r|\n", body.decode("utf-8-sig", errors="replace")), ""]:
            field, _, value = line.partition(":")
            if field == "event":
                name = value.removeprefix(" ")
            elif field == "data":
                data.append(value.removeprefix(" "))
            elif not line and (name or data):
                self.append(ServerEvent(name or "message", "\n".join(data)))
                name, data = "", []

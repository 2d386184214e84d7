"""What `bench lint` has to say."""

from typing import Literal

from evalplane.api.base import Record


class Finding(Record):
    level: Literal["error", "warning"]
    message: str


def error(message: str) -> Finding:
    return Finding(level="error", message=message)


def warning(message: str) -> Finding:
    return Finding(level="warning", message=message)

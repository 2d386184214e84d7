"""Finding values in JSON that others wrote. Errors are ValueErrors, worded for the user."""

import re
from typing import Any

PATH_PATTERN = r"^(\$|[^.\[\]]+|\[(-?[0-9]+|\*)\])(\.[^.\[\]]+|\[(-?[0-9]+|\*)\])*$"
PASSAGE_FIELDS = ("text", "content", "page_content", "pageContent")

_STEP = re.compile(r"\.?([^.\[\]]+)|\[(-?[0-9]+|\*)\]")
_MOST_KEYS = 20


def follow(document: Any, path: str) -> Any:
    """The value at a path such as choices[0].text. With [*] it is one flat list of all that is found."""
    found = [document]
    for step in _STEP.finditer(path):
        if step.start() or step[0] != "$":
            where = path[: step.start()].removeprefix("$") and repr(path[: step.start()])
            found = [inner for value in found for inner in _step(value, step[1] or step[2], where or "the reply")]
    if "[*]" in path:
        return [item for value in found for item in (value if isinstance(value, list) else [value])]
    return found[0]


def describe(value: Any) -> str:
    """What a value is, without its content."""
    if isinstance(value, dict):
        keys = ", ".join(repr(key[:40]) for key in list(value)[:_MOST_KEYS])
        return f"an object with {keys or 'no keys'}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    kinds: dict[type, str] = {str: "text", bool: "true or false", type(None): "null"}
    return kinds.get(type(value), "a number")


def passage_texts(value: Any) -> list[str]:
    """Retrieved passages, from one or a list. Each is text, or an object that has it under a usual name."""
    if isinstance(value, str) and not value.strip():
        return []
    texts = []
    for item in value if isinstance(value, list) else [value]:
        text = next((item[name] for name in PASSAGE_FIELDS if name in item), item) if isinstance(item, dict) else item
        if not isinstance(text, str):
            raise ValueError(f"a passage must be text, and one is {describe(item)}")
        texts.append(text)
    return texts


def _step(value: Any, name: str, where: str) -> list[Any]:
    if isinstance(value, dict) and name in value:
        return [value[name]]
    if name == "*" and (value is None or isinstance(value, list)):  # Go writes an empty list as null.
        return value or []
    if isinstance(value, list) and re.fullmatch("-?[0-9]+", name) and -len(value) <= int(name) < len(value):
        return [value[int(name)]]
    raise ValueError(f"{where} is {describe(value)}")

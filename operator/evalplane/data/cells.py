"""Lists and objects in a cell of text, as CSV holds them. Errors are ValueErrors, worded for the user."""

import ast
import io
import json
import re
import warnings
from contextlib import suppress
from datetime import datetime
from typing import Any

from evalplane.api.images import format_of
from evalplane.api.messages import image_part
from evalplane.api.paths import passage_texts

_STRUCTURE = re.compile(r"""\s*(\[\s*(['"{]|\[\s*[{\]]|\]\s*$)|\{\s*['"}])""")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY_ARRAY = re.compile(rf"\[(?:\s*(?:{_STRING}))+\s*\]")


def structured(cell: Any) -> Any:
    """The list or object that a cell spells in JSON, or as pandas writes one. Any other cell is returned as it is."""
    if not (isinstance(cell, str) and _STRUCTURE.match(cell)):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    text = cell.strip()
    if _NUMPY_ARRAY.fullmatch(text):  # It has no commas, so Python would join its strings into one.
        text = f"[{','.join(re.findall(_STRING, text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("it starts as a list or an object does, but is not a whole one") from None


def as_json(cell: Any) -> Any:
    """Parquet and DataFrames also hold dates, decimals, arrays and images. A date is written as a workbook's is."""
    if isinstance(cell, dict):
        return {name: as_json(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(as_json, cell))
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    if hasattr(cell, "getbands"):  # one of Pillow's images
        (cell if cell.mode != "CMYK" else cell.convert("RGB")).save(file := io.BytesIO(), "PNG")
        cell = file.getvalue()
    if isinstance(cell, bytes) and (kind := format_of(cell)):
        return image_part(cell, f"image/{kind}")["image_url"]["url"]
    if hasattr(cell, "tolist"):
        return as_json(cell.tolist())
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def passages(cell: Any) -> list[str]:
    """Retrieved passages: a list of them, or the text of one."""
    return passage_texts(structured(cell))

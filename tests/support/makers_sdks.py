"""The makers' own SDKs, which scripts/setup-tools keeps apart from evalplane's environment."""

import importlib
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from tests.support import needs


def sdk(module):
    folder = next(needs.TOOLS.glob("sdks/lib/python*/site-packages"), None)
    if folder is None:
        needs.missing("the makers' SDKs are not installed: run scripts/test")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return importlib.import_module(module)


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def misfit(value, kind, path="body"):
    """Where a value departs from a type of OpenAI's or Anthropic's SDK, or None.

    pydantic would pass over unknown keys, and would not look inside an Iterable until it was read.
    """
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return misfit(value, inner[0], path)
    if origin in (Union, UnionType):
        problems = [misfit(value, each, path) for each in inner]
        return max(problems, key=len) if all(problems) else None
    if is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        if lacking := [name for name, each in fields.items() if get_origin(each) is Required and name not in value]:
            return f"{path}.{lacking[0]}: Field required"
        if unknown := value.keys() - fields.keys():
            return f"{path}.{min(unknown)}: Extra inputs are not permitted"
        problems = (misfit(each, fields[name], f"{path}.{name}") for name, each in value.items())
    elif origin is Literal:
        problems = [value not in inner and f"{path}: {value!r} is not allowed"]
    elif origin and issubclass(origin, Mapping):
        problems = [not isinstance(value, dict) and f"{path}: not an object"]
    elif origin and (origin.__name__ == "SequenceNotStr" or issubclass(origin, Iterable)) and isinstance(value, list):
        problems = (misfit(each, inner[0], f"{path}[{n}]") for n, each in enumerate(value))
    else:
        fits = not (origin or is_typeddict(kind)) and isinstance(value, int | float if kind is float else kind)
        problems = [not fits and f"{path}: wrong type"]
    return next(filter(None, problems), None)

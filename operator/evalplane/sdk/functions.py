"""Naming a function that was passed as itself, so that a spec can refer to it."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evalplane.api.base import digest
from evalplane.api.scorers import IN_MEMORY

Functions = dict[str, Callable[..., Any]]


def reference_to(function: Callable[..., Any], functions: Functions) -> str:
    """As FILE:NAME, with a fingerprint in the file's place. The function is put in `functions`, under that name."""
    named = function.func if isinstance(function, partial) else function
    stem = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__)) or "function"
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    name = next(each for each in names if functions.setdefault(each, function) == function)
    return f"{IN_MEMORY}{digest(_described(function, getattr(named, '__module__', None), set()), 16)}:{name}"


def _described(value: Any, home: str | None, seen: set[int]) -> Any:
    """What decides a function's results, as far as that shows: its code, and the functions and data that it names.

    It is the same in the next session, and after a notebook's cell is run again. Of any other object, only the type
    counts. `home` is the function's module, beyond which no code is followed.
    """
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    parts = [] if id(value) in seen else [_described(part, home, seen | {id(value)}) for part in _parts(value, home)]
    return sorted(parts, key=repr) if isinstance(value, set | frozenset) else parts


def _parts(value: Any, home: str | None) -> Iterable[Any]:
    match value:
        case list() | tuple() | set() | frozenset():
            return value
        case dict():
            return list(value.items())
        case re.Pattern():
            return value.pattern, value.flags
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType() if value.__module__ == home:
            used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, value.__kwdefaults__, used, enclosed
        case FunctionType() | ModuleType() | type():
            return [value.__name__]
        case _ if type(value).__module__ == home:
            methods = [each for each in vars(type(value)).values() if isinstance(each, FunctionType)]
            return methods, getattr(value, "__dict__", None)
    return [type(value).__qualname__]


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]

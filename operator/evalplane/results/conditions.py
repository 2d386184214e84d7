"""What `--where` means: comparisons of a sample's fields, joined by and, or and not. Nothing in it is executed."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from evalplane.api.errors import InputError

MAX_LENGTH = 2000

Fields = Mapping[str, Any]
Value = Callable[[Fields], Any]

_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]+)`""")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_FORM = """Write comparisons such as score<0.5 or thumbs=="down", with a name that has spaces in `backticks`."""


class SampleFilter:
    def __init__(self, text: str) -> None:
        self.names: list[str] = []
        """The fields that it reads."""
        self._in_backticks: dict[str, str] = {}
        if len(text) > MAX_LENGTH:
            raise InputError(f"--where: it is longer than the limit of {MAX_LENGTH:,} characters.")
        try:
            self._value = self._compile(ast.parse(_QUOTED.sub(self._identifier, text).strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"--where: {text!r:.200} cannot be read. {_FORM}") from None

    def holds(self, fields: Fields) -> bool:
        return _is_true(self._value(fields))

    def _identifier(self, quoted: re.Match[str]) -> str:
        if quoted[1]:
            return quoted[1]
        self._in_backticks[identifier := f"_backticks_{len(self._in_backticks)}"] = quoted[2]
        return identifier

    def _compile(self, node: ast.expr) -> Value:
        match node:
            case ast.BoolOp(op, values):
                parts, join = list(map(self._compile, values)), all if isinstance(op, ast.And) else any
                return lambda fields: join(_is_true(part(fields)) for part in parts)
            case ast.UnaryOp(ast.Not(), operand):
                inner = self._compile(operand)
                return lambda fields: not _is_true(inner(fields))
            case ast.Compare(left, ops, rights):
                sides = list(map(self._compile, [left, *rights]))
                pairs = list(zip(ops, sides, sides[1:], strict=False))
                return lambda fields: all(_compare(op, one(fields), other(fields)) for op, one, other in pairs)
            case ast.List(items) | ast.Tuple(items):
                parts = list(map(self._compile, items))
                return lambda fields: [part(fields) for part in parts]
            case ast.Name(word) if word.lower() in _WORDS:
                return lambda _: _WORDS[word.lower()]
            case ast.Name() | ast.Attribute():
                self.names.append(name := self._name(node))
                return lambda fields: fields.get(name)
            case ast.Constant() | ast.UnaryOp():
                constant = ast.literal_eval(node)
                return lambda _: constant
        raise ValueError

    def _name(self, node: ast.expr) -> str:
        match node:
            case ast.Name(word):
                return self._in_backticks.get(word, word)
            case ast.Attribute(holder, word):
                return f"{self._name(holder)}.{self._in_backticks.get(word, word)}"
        raise ValueError


def typed(value: Any) -> Any:
    """The number or truth that a text spells, since a CSV file's cells are all text."""
    if not isinstance(value, str):
        return value
    return float(value) if _NUMBER.fullmatch(value) else {"true": True, "false": False}.get(value.lower(), value)


def _is_true(value: Any) -> bool:
    return bool(typed(value))


def _compare(op: ast.cmpop, left: Any, right: Any) -> bool:
    """A missing value equals only null, and is neither less nor more than any other."""
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(right, list):
            return any(_compare(ast.Eq(), left, each) for each in right) == isinstance(op, ast.In)
        return (isinstance(right, str) and left is not None and str(left) in right) == isinstance(op, ast.In)
    if order := _ORDERS.get(type(op)):
        with suppress(TypeError):
            return bool(order(typed(left), typed(right)))
        return False
    is_equal = left == right if type(left) is type(right) else typed(left) == typed(right)
    return bool(is_equal) == isinstance(op, ast.Eq | ast.Is)

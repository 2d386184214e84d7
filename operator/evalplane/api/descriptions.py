"""A field's docstring is its description in a schema.

Pydantic can read them as each class is made, but that is a fifth of the start of every process, and few need a schema.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def describe_fields(schema: dict[str, Any], kind: type[BaseModel]) -> None:
    for name, field in kind.model_fields.items():
        declarer = next(base for base in kind.__mro__ if name in inspect.get_annotations(base))
        described = schema["properties"].get(field.alias, schema["properties"].get(name))
        if described is not None and (text := _docstrings(declarer).get(name)):
            described.setdefault("description", text)


@cache
def _docstrings(kind: type) -> dict[str, str]:
    found = {}
    tree = ast.parse(textwrap.dedent(inspect.getsource(kind)))
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found

"""Checking JSON against a schema, with no network."""

import json
from typing import Any, NoReturn


def json_schema_valid(answer: str, schema: Any) -> float:
    """1 if the whole answer is JSON that meets a schema, which `check_schema` has passed."""
    try:
        value = strict_json(answer)
    except ValueError:
        return 0.0
    return float(meets_schema(value, schema))


def strict_json(text: str) -> Any:
    """Raises ValueError for all that is not JSON, including the NaN and Infinity that Python would take."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def meets_schema(value: Any, schema: Any) -> bool:
    """Raises ValueError if that cannot be told."""
    return schema_problem(value, schema) is None


def schema_problem(value: Any, schema: Any) -> str | None:
    """The first way in which a value fails a schema. Raises ValueError if that cannot be told."""
    from referencing import Registry

    try:
        # The default registry would download a $ref. An empty one has no way to.
        error = next(_draft(schema)(schema, registry=Registry()).iter_errors(value), None)
        return error and f"at {error.json_path}, {error.message:.300}"
    except (RecursionError, OverflowError):
        raise ValueError("the schema refers to itself without end, or the value is too large to check") from None


def check_schema(schema: Any) -> str | None:
    """What is wrong with a JSON schema."""
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.jsonschema import specification_with

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return 'a JSON schema is an object, such as {"type": "object"}, whose $schema, if any, is text'
    draft = _draft(schema)
    try:
        draft.check_schema(schema)
        resource = specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema)
        _follow_references(resource, Registry().resolver_with_root(resource))
        meets_schema(None, schema)
    except SchemaError as error:
        return f"at {error.json_path}, {error.message}"
    except ValueError as error:
        return str(error)
    return None


def _draft(schema: Any) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


def _follow_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in (keywords[name] for name in ("$ref", "$dynamicRef") if name in keywords):
        try:
            resolver.lookup(str(reference))
        except Unresolvable:
            raise ValueError(f"the $ref {reference!r} is not in the schema, and none is fetched") from None
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))

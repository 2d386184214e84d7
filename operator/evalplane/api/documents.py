"""Reading the files that users write, with errors that name the file, the field and the fix."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

from evalplane.api import base, benchmark, data, gate, model, paths, pod, service, suite, tasks
from evalplane.api.errors import InputError, suggest
from evalplane.api.escapes import UNPRINTABLE, escaped
from evalplane.api.lines import find_document, line_of

MAX_YAML_BYTES = 16 * 2**20
MAX_YAML_DEPTH = 64
MAX_YAML_NODES = 500_000

M = TypeVar("M", bound=BaseModel)

_PATTERN_HINTS = {
    base.NAME_PATTERN: "use lower-case letters, digits, '-' and '.'",
    base.DURATION_PATTERN: "write a duration above zero, such as 90s, 30m or 2h30m",
    base.URL_PATTERN: "write an http(s) address such as http://host:8000/v1, with no user, password or query",
    base.CREDENTIALS_PATTERN: "write env:NAME or secret:name/key, never the key itself",
    benchmark.METRIC_NAME_PATTERN: "use snake_case",
    data.DOWNLOAD_PATTERN: "write an http(s) address, with no user or password",
    gate.AMOUNT_PATTERN: "write a number such as 0.85, a percentage such as 85% or a time such as 3000ms",
    tasks.TASK_PATTERN: "write RUNNER:TASK, such as lm-eval:hellaswag",
    model.SOURCE_PATTERN: "write hf://org/name, pvc://claim/path, s3://bucket/path or a folder",
    paths.PATH_PATTERN: "write a path such as answer, choices[0].text or sources[*].text",
    service.SERVICE_URL_PATTERN: "write an http(s) address, with no user or password",
    service.HEADER_NAME_PATTERN: "use letters, digits and '-'",
    service.HEADER_VALUE_PATTERN: "write one line of ASCII",
    pod.QUANTITY_PATTERN: "write a quantity such as 500m or 8Gi",
    suite.SCHEDULE_PATTERN: "write five cron fields, such as '0 2 * * *', or @daily",
}


def decode(raw: bytes, origin: str, encoding: str | None = None, fix: str = "Save it as UTF-8.") -> str:
    """Text in the named encoding, or else UTF-8 or UTF-16, with or without a byte-order mark, with Unix line ends."""
    try:
        text = raw.decode(encoding or json.detect_encoding(raw))
    except UnicodeError:
        raise InputError(f"{origin}: this is not {encoding or 'UTF-8 or UTF-16'} text. {fix}") from None
    except (LookupError, ValueError):
        raise InputError(f"{origin}: {encoding!r} is no text encoding. {fix}") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(most + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from None
    if len(raw) > most:
        raise InputError(f"{path}: it is larger than the limit of {most:,} bytes.")
    return raw


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key or a stray word, which YAML takes silently. A date is text, as for Kubernetes."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if node.flow_style and _lacks_a_colon(key, value):
                    problem = (
                        f"{key.value.partition(':')[0]!r} has no value. In braces a comma ends a field, so write a "
                        "decimal point, put text with a comma in quotes, and leave a space after each colon"
                    )
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _lacks_a_colon(key: yaml.Node, value: yaml.Node) -> bool:
    start, end = key.end_mark.pointer or 0, value.start_mark.pointer or 0
    return end >= start and ":" not in (key.end_mark.buffer or "")[start:end]  # An alias lies before its key.


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse_yaml(text: str, origin: str) -> list[Any]:
    """The documents of a YAML or JSON text, without the empty ones."""
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}.") from None
    for count, depth in enumerate(_depths(documents, 0)):
        if depth > MAX_YAML_DEPTH or count > MAX_YAML_NODES:
            raise InputError(f"{origin}: over the limit of {MAX_YAML_DEPTH} levels or {MAX_YAML_NODES:,} values.")
    return documents


def _depths(value: Any, depth: int) -> Iterator[int]:
    yield depth
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _depths(child, depth + 1)


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, so that a change to it reads well in Git."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        if UNPRINTABLE.search(value):  # Only double quotes allow escapes.
            return super().represent_scalar(tag, value, '"')
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


# Kubernetes and JSON read 1e-3 as a number, where PyYAML wants a point in it.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
    )


def dump_yaml(document: object) -> str:
    return escaped(yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120))


def read_yaml(path: Path, most: int = MAX_YAML_BYTES) -> list[Any]:
    return parse_yaml(_text(path, most), str(path))


def _text(path: Path, most: int = MAX_YAML_BYTES) -> str:
    text = decode(read_bytes(path, most), str(path))
    # In JSON a tab can only be spacing, and YAML refuses it there.
    return text.replace("\t", " ") if path.suffix.lower() == ".json" else text


def validate(
    kind: type[M], document: Any, origin: str | Path, *, snake_case: bool = False, ignore_unknown: bool = False
) -> M:
    """Check a document. Field names are camelCase, as on a cluster; a pack may also use snake_case.

    Where `origin` is the file that holds the document as it is, a problem comes with its line.
    `ignore_unknown` is for an object from the API server, whose schema may be newer than this version.
    """
    # As JSON and strictly, a value has the type that the API server would see: true is no number, and "5" is none.
    text = json.dumps(document, default=str)
    try:
        return kind.model_validate_json(
            text, strict=True, extra="ignore" if ignore_unknown else None, by_alias=True, by_name=snake_case
        )
    except ValidationError as error:
        # A misspelt field comes before the missing one that it causes. Of a field that takes a number or a text, the
        # text's error is the one that says what to write.
        first = {"extra_forbidden": 0, "string_pattern_mismatch": 1}
        details = sorted(error.errors(), key=lambda detail: first.get(detail["type"], len(first)))
        node = find_document(_text(origin), document) if isinstance(origin, Path) and origin.is_file() else None
        problems: dict[str, str] = {}
        for detail in details:
            if isinstance(broken := detail.get("ctx", {}).get("error"), base.RuleError):
                detail["loc"] += broken.field
            path, why = _explain(kind, detail, snake_case)
            place = f"{origin}, line {line}" if (line := line_of(node, detail["loc"])) else str(origin)
            problems.setdefault(path, f"{place}: {path}: {why}" if path else f"{place}: {why}")
        raise InputError("\n".join(list(problems.values())[:10])) from None


def _explain(kind: type[BaseModel], detail: ErrorDetails, snake_case: bool) -> tuple[str, str]:
    """A field's path and its problem. The value is never quoted, since it may be a credential."""
    parts = [part for part in detail["loc"] if not re.match(r"(int$|float$|constrained-|literal\[)", str(part))]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    spell = to_snake if snake_case else str
    match detail["type"]:
        case "extra_forbidden":
            known = {spell(name): name for name in _fields_at(kind, parts[:-1])}
            if snake_case and (other := known.get(str(parts[-1]))):
                return path, f"it is also given as {other}. Keep one of the two."
            return path, "unknown field." + suggest(str(parts[-1]), known, most=30)
        case "missing":
            return path, "this field is required."
        case "string_pattern_mismatch":
            pattern = detail["ctx"]["pattern"]
            return path, f"{_PATTERN_HINTS.get(pattern, f'it must match {pattern}')}."
        case "string_type":
            return path, "write text here, in quotes if it looks like a number."
        case "model_type" | "dict_type":
            return path, "write a mapping of fields here."
    return path, detail["msg"].removeprefix("Value error, ").replace("Input should", "it should") + "."


def _fields_at(kind: type[BaseModel], parts: list[str | int]) -> Mapping[str, Any]:
    fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    by_any_name = fields | {name: field.annotation for name, field in kind.model_fields.items()}
    for index, part in enumerate(parts):
        if inner := next(_models_in(by_any_name.get(str(part))), None):
            return _fields_at(inner, parts[index + 1 :])
    return fields


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)

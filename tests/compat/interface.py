"""What programs, manifests and dashboards can name, in the evalplane that is imported. record.py runs this too."""

import json
import re
from pathlib import Path
from unittest.mock import Mock

import griffe
import typer
import yaml
from evalplane.controller.exporter import Exporter, series
from pydantic.json_schema import models_json_schema

import evalplane
from evalplane.api.benchmark import Benchmark
from evalplane.api.rubric import Rubric
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import EvalSuite
from evalplane.cli.main import app
from evalplane.collector import reading, routes
from evalplane.controller.slos.series import SloSeries
from evalplane.planning import protocol, spending
from evalplane.planning.plan import Plan
from evalplane.web import server

PACKAGE = Path(evalplane.__file__).parent
CHART = (PACKAGE.parents[1] if PACKAGE.parent.name == "operator" else Path(__file__).parents[2]) / "charts/evalplane"
"""The imported source's own. A wheel has none, and goes with this checkout's."""
RECORDS = [
    *(EvalRun, EvalSuite, EvalSLO, Benchmark, Rubric, Plan, Outcome, Sample),
    *(protocol.Report, protocol.Directions, protocol.Keys, protocol.Answers, protocol.Weights),
    *(spending.Claim, spending.Grant, spending.Spending),
]
"""What is stored, or sent between a runner and the collector."""


def names():
    """One line for each flag, chart value, route, and label of a metric."""
    values = json.loads((CHART / "values.schema.json").read_text())
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    chart = [*_keys("chart ", _properties(values)), *_keys("chart ", defaults)]
    return sorted({*_flags("cli", typer.main.get_command(app)), *chart, *_routes(), *_metrics()})


def schemas(records=RECORDS):
    """The JSON schema of each record and of all that it holds, by class, without the prose."""
    _, schema = models_json_schema([(kind, "validation") for kind in records])
    return _without_prose(schema["$defs"])


def load_package():
    """It is read and not imported, since some modules need torch or a harness."""
    return griffe.load("evalplane", search_paths=[PACKAGE.parent], allow_inspection=False)


def definitions(parent):
    """The parameters of each public function, class and method by its path, and None for a class's attribute."""
    found = {}
    for name, member in parent.members.items():
        if member.is_alias or name.startswith("_"):
            continue
        if member.is_function or member.is_class or "class-attribute" in member.labels or "property" in member.labels:
            found[member.path] = parameters(member)
        elif parent.is_class and member.annotation and member.lineno < _first_method(parent):
            found[member.path] = None
        if member.is_module or member.is_class:
            found |= definitions(member)
    return found


def parameters(definition):
    """As `a, b=, *, c`, where = stands for any default."""
    if definition.is_attribute:
        return None
    if definition.is_class and "NamedTuple" in map(str, definition.bases):
        fields = [each for each in definition.members.values() if each.is_attribute and "property" not in each.labels]
        return ", ".join(field.name + "=" * (field.value is not None) for field in fields)
    parts = []
    for each in definition.parameters:
        stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}.get(each.kind, "")
        if each.kind == griffe.ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if each.name not in ("self", "cls"):
            parts.append(stars + each.name + "=" * (each.default is not None and not stars))
    return ", ".join(parts)


def still_takes(before, after):
    """Whether every call that fits the first parameters fits the second."""
    if before is None or after is None:
        return before == after
    old, new = (re.findall(r"[^, ]+", each) for each in (before, after))
    old_order, new_order = ([name.rstrip("=") for name in _positional(each)] for each in (old, new))
    return (
        new_order[: len(old_order)] == old_order
        and all(name in new or f"{name}=" in new for name in old if name != "*")
        and all(name in old or name.endswith("=") or name.startswith("*") for name in new)
    )


def _positional(parts):
    return parts[: next((index for index, part in enumerate(parts) if part.startswith("*")), len(parts))]


def _first_method(kind):
    return min((each.lineno for each in kind.members.values() if each.is_function and each.lineno), default=10**9)


def _flags(path, command):
    yield path
    yield from (
        f"{path} {flag}" for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"
    )
    for name, inner in getattr(command, "commands", {}).items():
        yield from _flags(f"{path} {name}", inner)


def _properties(schema):
    found = schema.get("properties", {}) if isinstance(schema, dict) else {}
    return {name: _properties(inner) for name, inner in found.items()}


def _keys(prefix, values):
    for name, inner in values.items():
        yield prefix + name
        if isinstance(inner, dict):
            yield from _keys(f"{prefix}{name}.", inner)


def _routes():
    apps = {
        "collector": routes.make_app(Mock()),
        "store": reading.make_app(Mock(), Mock(), set),
        "ui": server.make_app(Mock(), Mock(), {}),
    }
    for name, served in apps.items():
        yield from (f"route {name} {route.method} {route.resource.canonical}" for route in served.router.routes())


def _metrics():
    exporter = Exporter(1)
    exporter.register(SloSeries([]))
    for family in exporter.snapshot([]).counters:
        if family.name.startswith("evalplane_"):
            yield f"metric {family.name} {family.type}"
    for family in vars(series).values():
        if isinstance(family, series.Family):
            yield f"metric {family.name} {family.type}"
            yield from (f"metric {family.name} label {label}" for label in family.labels)


def _without_prose(value):
    if isinstance(value, dict):
        prose = {key for key in ("description", "title") if isinstance(value.get(key), str)}
        return {key: _without_prose(inner) for key, inner in value.items() if key not in prose}
    return list(map(_without_prose, value)) if isinstance(value, list) else value

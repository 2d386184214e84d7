"""CustomResourceDefinitions, from the pydantic models."""

from collections.abc import Iterator
from typing import Any

from evalplane.api.base import GROUP, VERSION, Spec
from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import Reason
from evalplane.api.rubric import Rubric
from evalplane.api.run import EvalRun, EvalRunSpec
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import MAX_NAME, EvalSuite

Schema = dict[str, Any]

_KEPT = (
    *("type", "format", "description", "enum", "pattern", "required", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "x-kubernetes-list-map-keys"),
)


_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
# The API server shows this until an operator writes a status, so it needs no rights in the namespace. Without the
# generation, Flux would take the object for a ready one. It has no Reconciling, from whose time 0.2.0 counts a wait.
_FIRST_STATUS = {
    "observedGeneration": -1,
    "conditions": [
        {
            "type": "Ready",
            "status": "Unknown",
            "reason": Reason.WAITING_FOR_OPERATOR.value,
            "message": "No operator has taken this up yet. If that lasts, none is running or none handles this "
            "namespace: run `evalplane doctor -n NAMESPACE`.",
            "lastTransitionTime": "1970-01-01T00:00:00Z",
        }
    ],
}


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


_AGE = _column("Age", ".metadata.creationTimestamp", "date")
COLUMNS: dict[type[Spec], list[Schema]] = {
    Benchmark: [
        _column("Title", ".spec.title"),
        _column("Runner", ".spec.runner"),
        _column("Category", ".spec.category"),
        _AGE,
    ],
    Rubric: [_column("Title", ".spec.title"), _AGE],
    EvalRun: [
        _column("Model", ".status.model"),
        _column("Phase", ".status.phase"),
        _column("Progress", ".status.progress.summary"),
        _column("Score", ".status.score"),
        _column("Verdict", ".status.verdict"),
        _column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        _column("GPU seconds", ".status.gpuSeconds", "integer", wide=True),
        _column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
        _AGE,
    ],
    EvalSuite: [
        _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        _column("Verdict", ".status.verdict"),
        _column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        _column("Runs", ".status.runCount", "integer"),
        _column("Schedule", ".status.schedule"),
        _column("Suspend", ".spec.suspend", "boolean", wide=True),
        _column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
        _AGE,
    ],
    EvalSLO: [
        _column("State", ".status.state"),
        _column("Budget", ".status.budgetSummary"),
        _column("Good", ".status.good", "integer"),
        _column("Total", ".status.total", "integer"),
        _column("Objective", ".spec.objective", "number"),
        _column("Days left", ".status.daysLeft", "number"),
        _column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        _column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
        _AGE,
    ],
}


def definition(kind: type[Spec]) -> Schema:
    """The CRD of a resource."""
    source = kind.model_json_schema()
    root = _convert(source, source["$defs"])
    properties = root["properties"]
    properties.update(apiVersion={"type": "string"}, kind={"type": "string"}, metadata={"type": "object"})
    root["required"] = ["spec"]
    version: Schema = {"name": VERSION, "served": True, "storage": True, "additionalPrinterColumns": COLUMNS[kind]}
    if "status" in properties:
        _drop_rules(properties["status"])
        properties["status"]["default"] = _FIRST_STATUS
        version["subresources"] = {"status": {}}
    if kind is EvalRun:
        properties["spec"]["x-kubernetes-validations"] = list(_immutability())
    if kind is EvalSuite:
        properties["metadata"]["properties"] = {"name": {"type": "string", "maxLength": MAX_NAME}}
    singular = kind.__name__.lower()
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.__name__,
                "listKind": f"{kind.__name__}List",
                "plural": f"{singular}s",
                "singular": singular,
                "categories": ["evalplane"],
            },
            "versions": [version | {"schema": {"openAPIV3Schema": root}}],
        },
    }


def _immutability() -> Iterator[Schema]:
    """A rule on a field is skipped when the field appears or goes, so these sit on the spec itself."""
    for field in EvalRunSpec.model_fields.values():
        if (name := field.alias) != "suspend":
            new, old = f"self.{name}", f"oldSelf.{name}"
            yield {
                "rule": f"has({new}) == has({old}) && (!has({new}) || {new} == {old})",
                "message": f"{name} cannot change: only suspend can. Make a run with a new name",
            }


def _convert(node: Schema, definitions: dict[str, Schema]) -> Schema:
    """JSON Schema as a structural schema: no references, nulls or typed alternatives, and no defaults.

    Defaults stay in the models, so that a stored spec is what its author wrote.
    """
    outer = {key: value for key, value in node.items() if key not in ("$ref", "anyOf")}
    if "$ref" in node:
        return _convert(definitions[node["$ref"].rpartition("/")[2]] | outer | _rules(node["$ref"]), definitions)
    if "anyOf" in node:
        branches = [branch for branch in node["anyOf"] if branch.get("type") != "null"]
        if len(branches) == 1:
            return _convert(branches[0] | outer, definitions)
        text = next(branch for branch in branches if branch["type"] == "string")
        if any(branch["type"] == "number" for branch in branches):  # There is no number-or-string type.
            return _convert(outer | {"pattern": text["pattern"]}, definitions) | _ANYTHING
        limits = {"maxLength": 32} | {key: text[key] for key in ("pattern", "maxLength") if key in text}
        limits |= {key: value for branch in branches for key, value in branch.items() if key == "minimum"}
        return _convert(outer | limits, definitions) | {"x-kubernetes-int-or-string": True}
    schema = {key: node[key] for key in (*_KEPT, "oneOf", "x-kubernetes-validations") if key in node}
    if "const" in node:
        schema["enum"] = [node["const"]]
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split()) + _default(node)
    return schema | _bounds(node) | _children(node, definitions)


def _default(node: Schema) -> str:
    default = node.get("default")
    return "" if default in (None, "", [], {}, -1) else f" Default: {str(default).lower()}."


def _bounds(node: Schema) -> Schema:
    bounds: Schema = {}
    for bound in ("minimum", "maximum"):
        if (exclusive := f"exclusive{bound.title()}") in node:
            bounds |= {bound: node[exclusive], exclusive: True}
    if "x-kubernetes-list-map-keys" in node:
        bounds["x-kubernetes-list-type"] = "map"
    return bounds


def _children(node: Schema, definitions: dict[str, Schema]) -> Schema:
    if "items" in node:
        return {"items": _convert(node["items"], definitions)}
    if "properties" in node:
        return {"properties": {name: _convert(child, definitions) for name, child in node["properties"].items()}}
    if isinstance(values := node.get("additionalProperties"), dict):
        return {"additionalProperties": _convert(values, definitions)}
    return _ANYTHING if values else {}


def _drop_rules(schema: Schema) -> None:
    """Status only repeats what a spec has passed, and in its unbounded lists a rule costs more than is allowed."""
    schema.pop("x-kubernetes-validations", None)
    for child in (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(child, dict):
            _drop_rules(child)


def _rules(reference: str) -> Schema:
    kind = next((kind for kind in _specs(Spec) if kind.__name__ == reference.rpartition("/")[2]), Spec)
    rules = [{"rule": rule.cel, "message": rule.message} for rule in kind.rules if rule.cel]
    choices = [{"required": [name]} for name in kind.one_of]
    return {key: value for key, value in (("x-kubernetes-validations", rules), ("oneOf", choices)) if value}


def _specs(parent: type[Spec]) -> Iterator[type[Spec]]:
    for child in parent.__subclasses__():
        yield child
        yield from _specs(child)

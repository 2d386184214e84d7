"""The changes to a benchmark after which its scores can no longer be compared with earlier ones."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

import yaml
from pydantic.alias_generators import to_camel

from evalplane.api.base import digest
from evalplane.api.benchmark import BenchmarkText, Metric
from evalplane.authoring.definitions import BenchmarkDefinition
from evalplane.planning.rubrics import OWN_FILE
from evalplane.scoring.lifecycle import settled_metrics

_HARMLESS = {
    *BenchmarkText.model_fields,
    *("i18n", "category", "keywords", "change_policy", "decision_record", "confidential"),
    *("limit", "sample", "pass_at", "generation", "batch_size", "runs_code", "recorded"),
}
_COMPARED_APART = {"metrics", "files", "binary_files"}
_HARMLESS_FLAGS = re.compile(r"\0(--(limit|batch_size)[=\0][^\0]*|--confirm_run_unsafe_code)")
_PROSE = re.compile(r"(readme|changelog|licen[sc]e|notice)(\.[a-z-]+)*", re.IGNORECASE)


def breaks(before: BenchmarkDefinition, after: BenchmarkDefinition) -> list[str]:
    """Each as a clause, such as `numFewshot changed`."""
    old, new = _parts(before), _parts(after)
    records = {_record(each) for each in (before, after)}
    changed = [
        f"{part} {'changed' if part in old and part in new else 'was added' if part in new else 'was removed'}"
        for part in old | new
        if old.get(part) != new.get(part) and part not in records
    ]
    return [*changed, *_of_metrics(settled_metrics(before.spec), settled_metrics(after.spec))]


def _parts(definition: BenchmarkDefinition) -> dict[str, object]:
    """A field counts unless it is known to be harmless, so that a new one is never overlooked."""
    spec = definition.spec
    fields = {name: value for name, value in spec if name not in _HARMLESS | _COMPARED_APART} | {
        "suites": sorted(spec.suites),
        "extra_metrics": sorted(spec.extra_metrics or ()) or None,
        "extra_args": _HARMLESS_FLAGS.sub("", "".join(f"\0{word}" for word in spec.arguments)) or None,
        "data": definition.data,
    }
    parts = {to_camel(name): value for name, value in fields.items() if value is not None}
    for name, text in {**(spec.files or {}), **(spec.binary_files or {})}.items():
        if not (name == OWN_FILE and definition.rubrics) and not _PROSE.fullmatch(PurePosixPath(name).name):
            parts[f"the file {name}"] = _contents(name, text)
    for name, rubrics in definition.rubrics.items():
        if gradings := [each.model_copy(update={"title": None, "verdicts": each.scores}) for each in rubrics]:
            parts[f"the Rubric {name}"] = {digest(each.document()) for each in gradings}
    return parts


def _record(definition: BenchmarkDefinition) -> str:
    """A decision record that is kept in the pack is no part of the measurement."""
    path = (definition.spec.decision_record or "").partition("#")[0]
    inside = str(PurePosixPath(path)).removeprefix(f"{definition.folder}/")
    return f"the file {inside}" if inside.endswith((".md", ".rst", ".adoc")) else ""


class _AnyTag(yaml.SafeLoader):
    """Reads lm-eval's !function as text."""


_AnyTag.add_multi_constructor("!", lambda _, tag, node: f"!{tag} {node.value}")


def _contents(name: str, text: str) -> object:
    """Without line ends or, for YAML, comments and layout."""
    if name.endswith((".yaml", ".yml")):
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            return list(yaml.load_all(text, _AnyTag))
    return text.replace("\r\n", "\n").rstrip("\n")


def _of_metrics(before: list[Metric], after: list[Metric]) -> Iterator[str]:
    """These leave the version alone, but end a series or change what it means."""
    # A benchmark that declares none reports them all, under the names that their keys give.
    metrics = after or [metric.model_copy(update={"name": None}) for metric in before]
    by_name = {metric.public_name: metric for metric in metrics}
    for old in (metric for metric in before if metric.lifecycle != "retired"):
        if (new := by_name.get(old.public_name)) is None:
            renamed = next((metric.public_name for metric in metrics if metric.key == old.key), None)
            yield f"the metric {old.public_name} was {f'renamed to {renamed}' if renamed else 'removed'}"
        else:
            fields = (field for field in ("key", "direction") if getattr(old, field) != getattr(new, field))
            yield from (f"the {field} of the metric {old.public_name} changed" for field in fields)

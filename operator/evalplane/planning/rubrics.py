"""Finding the Rubrics that a benchmark names."""

from collections.abc import Mapping

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.documents import parse_yaml, validate
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judged import EXTRA_KEYS, RUNNERS, rubric_names
from evalplane.api.rubric import Rubric, RubricSpec

OWN_FILE = "rubric.yaml"
"""Where a pack keeps Rubrics of its own. A resource of the same name takes the place of one."""


def find_rubrics(spec: BenchmarkSpec, known: Mapping[str, RubricSpec]) -> dict[str, RubricSpec]:
    if spec.rubric and spec.runner not in RUNNERS:
        raise InputError(f"rubric: the {spec.runner} runner scores by rule. Name the Rubric in extraMetrics instead.")
    if not (names := rubric_names(spec)):
        return {}
    known = {**own_rubrics(spec), **known}
    for index, name in enumerate(names):
        if name not in known:
            is_extra = index or not spec.rubric
            problem = "extraMetrics: there is no judged metric or" if is_extra else "rubric: there is no"
            offer = suggest(name, [*known, *(EXTRA_KEYS if is_extra else ())], 16)
            fix = f"Apply it, pass its manifest with -f, or put it in the pack as {OWN_FILE}."
            raise InputError(f"{problem} Rubric {name!r}. {fix}{offer}", Reason.RUBRIC_NOT_FOUND)
    return {name: known[name] for name in names}


def own_rubrics(spec: BenchmarkSpec) -> dict[str, RubricSpec]:
    documents = parse_yaml((spec.files or {}).get(OWN_FILE, ""), OWN_FILE)
    return {rubric.metadata.name: rubric.spec for rubric in (validate(Rubric, each, OWN_FILE) for each in documents)}

"""Finding the Rubrics that a benchmark names."""

from collections.abc import Mapping

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.documents import parse_yaml, validate
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.judged import EXTRA_KEYS, RUNNERS, rubric_names
from evalplane.api.rubric import Rubric, RubricSpec
from evalplane.api.status import Failure

OWN_FILE = "rubric.yaml"
"""Where a pack keeps Rubrics of its own. A resource of the same name takes the place of one."""

Rubrics = Mapping[str, RubricSpec | Failure]
"""By name, each Rubric or what is wrong with it."""


def find_rubrics(spec: BenchmarkSpec, known: Rubrics) -> dict[str, RubricSpec]:
    if spec.rubric and spec.runner not in RUNNERS:
        raise InputError(f"rubric: the {spec.runner} runner scores by rule. Name the Rubric in extraMetrics instead.")
    if not (names := rubric_names(spec)):
        return {}
    known = {**own_rubrics(spec), **known}
    found = {}
    for index, name in enumerate(names):
        if (rubric := known.get(name)) is None:
            is_extra = index or not spec.rubric
            problem = "extraMetrics: there is no judged metric or" if is_extra else "rubric: there is no"
            offer = suggest(name, [*known, *(EXTRA_KEYS if is_extra else ())], 16)
            fix = f"Apply it, pass its manifest with -f, or put it in the pack as {OWN_FILE}."
            raise InputError(f"{problem} Rubric {name!r}. {fix}{offer}", Reason.RUBRIC_NOT_FOUND)
        if isinstance(rubric, Failure):
            raise InputError(rubric.message)
        found[name] = rubric
    return found


def missing_rubric(spec: BenchmarkSpec, known: Rubrics) -> str | None:
    """Which Rubric is not there. One that is there but invalid is for the run to report."""
    try:
        find_rubrics(spec, known)
    except InputError as error:
        return error.message if error.reason == Reason.RUBRIC_NOT_FOUND else None
    return None


def own_rubrics(spec: BenchmarkSpec) -> dict[str, RubricSpec]:
    documents = parse_yaml((spec.files or {}).get(OWN_FILE, ""), OWN_FILE)
    return {rubric.metadata.name: rubric.spec for rubric in (validate(Rubric, each, OWN_FILE) for each in documents)}

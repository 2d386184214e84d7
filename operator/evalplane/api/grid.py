"""A grid: one run for each model with each system prompt and each prompt."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from evalplane.api.base import GROUP, Spec, ValidationRule, digest, resource_name
from evalplane.api.errors import InputError
from evalplane.api.model import ModelSpec
from evalplane.api.run import EvalRun

GRID_LABEL = f"{GROUP}/grid"
"""Runs that one command started with the same value here go side by side, and share a table."""
GRID_PLACE_LABEL = f"{GROUP}/grid-place"
"""Such as 2-of-4. The runs start together, so their times do not tell which is the first."""
MAX_RUNS = 64
_NAME_LENGTH = 24


class GridText(Spec):
    name: str = Field(min_length=1, max_length=64)
    """Names the variant. Keep it when the text changes, so that its baseline carries over."""
    text: str = Field(max_length=32768)
    """The text, to the letter. An empty system prompt is none."""


GridTexts = Annotated[
    list[GridText] | None,
    Field(min_length=1, max_length=16, json_schema_extra={"x-kubernetes-list-map-keys": ["name"]}),
]


class GridVariant(NamedTuple):
    name: str
    generation: dict[str, str]
    """Its fields of spec.generation."""

    def label(self, model: str) -> str:
        """The evalplane.dev/suite-model label of its runs, from that of their model."""
        words = slug(f"{model} {self.name}")[:56]
        return f"{words}-{digest([model, self.name], 6)}"

    def applied_to(self, spec: dict[str, Any]) -> dict[str, Any]:
        """A run's spec with these settings, whose model has a name that shows them, and so a row in the matrix."""
        model = ModelSpec.model_validate(spec["model"])
        if model.recorded or model.external:
            raise InputError("A system prompt or a prompt cannot change answers that were made elsewhere.")
        # An entry in benchmarks would override the run's own settings.
        benchmarks = [
            entry | ({"generation": entry["generation"] | self.generation} if "generation" in entry else {})
            for entry in spec["benchmarks"]
        ]
        return spec | {
            "model": spec["model"] | {"name": f"{model.display_name[:120]} ({self.name})"},
            "generation": spec.get("generation", {}) | self.generation,
            "benchmarks": benchmarks,
        }


class Grid(Spec):
    """Ways to ask each model. With neither field, the models alone are compared."""

    system: GridTexts = None
    """System prompts, each for generation.systemPrompt."""
    prompt: GridTexts = None
    """Templates over a row's columns, each for generation.promptTemplate."""

    rules = (
        ValidationRule(
            "a prompt needs a text",
            "!has(self.prompt) || self.prompt.all(each, each.text != '')",
            lambda s: all(each.text for each in s.prompt or ()),
        ),
        ValidationRule(
            "name each text once",
            "",  # The lists' key makes the API server check this.
            lambda s: all(len({each.name for each in texts}) == len(texts) for texts in (s.system, s.prompt) if texts),
        ),
    )

    @property
    def variants(self) -> list[GridVariant]:
        axes = {
            field: texts for field, texts in (("systemPrompt", self.system), ("promptTemplate", self.prompt)) if texts
        }
        return [
            GridVariant(", ".join(each.name for each in texts), {f: t.text for f, t in zip(axes, texts, strict=True)})
            for texts in product(*axes.values())
            if texts
        ]

    def expand(self, specs: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """From a run's spec for each model's label, to one for each of its variants."""
        varied = {each.label(model): each.applied_to(spec) for model, spec in specs.items() for each in self.variants}
        return varied or specs


def first_words(text: str) -> str:
    """A name for a text. A hash tells apart the texts that start alike, also those of different commands."""
    line = " ".join(text.split())
    if line == text and len(line) <= _NAME_LENGTH:
        return line or "none"
    return f"{line[:_NAME_LENGTH].rsplit(' ', 1)[0]}… {digest(text, 4)}"


def slug(text: str) -> str:
    """Words for a part of a name. Text in another script gets a hash."""
    return resource_name(text.replace(".", " ").replace("/", " ")) or digest(text, 6)


def place_in_grid(run: EvalRun) -> tuple[int, int] | None:
    """Its number from 1, and how many runs the grid has."""
    found = re.fullmatch(r"([0-9]+)-of-([0-9]+)", (run.metadata.labels or {}).get(GRID_PLACE_LABEL, ""))
    return (int(found[1]), int(found[2])) if found else None


def grid_of(runs: Sequence[EvalRun]) -> str | None:
    """The name of the grid that several runs make up."""
    names = {(run.metadata.labels or {}).get(GRID_LABEL) for run in runs}
    return names.pop() if len(runs) > 1 and len(names) == 1 else None

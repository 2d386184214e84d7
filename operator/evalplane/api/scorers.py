"""How a metric of a team's own scores an answer, and the names of Python functions."""

from typing import Any, ClassVar

from pydantic import Field

from evalplane.api.base import LongStr, ShortStr, Spec, ValidationRule

FUNCTION_PATTERN = r"^.+:[^:/\s]+$"
IN_MEMORY = "<memory>"
"""In place of a file, for a function that lives in the Python process which started the run."""
MAX_CHOICES = 256


class ScorerSettings(Spec):
    """With one of these fields, evalplane scores the metric itself, and its key can be any."""

    python: str | None = Field(None, max_length=1024, pattern=FUNCTION_PATTERN)
    """A function among the benchmark's files, as mine.py:fn, that is called as fn(answer, row). Needs runsCode."""
    pattern: LongStr | None = None
    """A regular expression to find in the answer."""
    tolerance: float | None = Field(None, ge=0)
    """How far the answer's last number may be from the reference."""
    relative_tolerance: float | None = Field(None, ge=0)
    """The same, as a share of the reference: 0.01 is 1%."""
    choices: list[ShortStr] | None = Field(None, min_length=2, max_length=MAX_CHOICES)
    """The labels among which the answer must name the reference, and no other."""
    json_schema: dict[str, Any] | None = None
    """A JSON Schema that the whole answer must meet."""

    rules: ClassVar[tuple[ValidationRule, ...]] = (
        ValidationRule(
            "set at most one of python, pattern, tolerance, relativeTolerance, choices, jsonSchema",
            "",  # The runner refuses it too, and a rule for each of a benchmark's metrics is costly.
            lambda s: len(s.scorer) <= 1,
        ),
    )

    @property
    def scorer(self) -> dict[str, Any]:
        """The one of these fields that is set, if any, with its value."""
        return {name: value for name in ScorerSettings.model_fields if (value := getattr(self, name)) is not None}


def split_function(reference: str) -> tuple[str, str]:
    """The file and the name in mine.py:fn."""
    file, _, name = reference.rpartition(":")
    return file, name

"""What a person made of one answer. It is kept beside the samples, and no score reads it."""

from datetime import datetime

from pydantic import Field

from evalplane.api.base import Record, digest
from evalplane.api.rubric import RubricSpec
from evalplane.api.samples import Sample

MAX_NOTE_CHARACTERS = 4000

RIGHT_OR_WRONG = RubricSpec(
    criteria="Decide whether the answer is right. Where there is a reference, a right answer agrees with it.",
    verdicts={"right": 1.0, "wrong": 0.0},
)
"""The verdicts of a label that names no rubric, and what a judge is asked when it is measured against them."""


class LabelChoice(Record):
    """What the page sends."""

    id: str = Field(max_length=4096)
    repeat: int = 0
    verdict: str | None = Field(None, max_length=1024)
    """None takes the person's label back."""
    rubric: str | None = Field(None, max_length=1024)
    note: str | None = Field(None, max_length=MAX_NOTE_CHARACTERS)


class Label(LabelChoice):
    """A person has one for each sample, and a newer one replaces it."""

    by: str = Field(min_length=1, max_length=1024)
    time: datetime
    answer_digest: str = Field(max_length=64)
    """A run that is resumed may answer otherwise, and the label then says nothing."""


def answer_digest(sample: Sample) -> str:
    return digest([sample.answer, sample.trace], 16)

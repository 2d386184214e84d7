"""A race: finding the best of a sweep's checkpoints without scoring each in full."""

from typing import Literal

from evalplane.api.base import GROUP, Record, Spec, ValidationRule
from evalplane.api.gate import Amount, AmountText

RACE_LABEL = f"{GROUP}/race"
"""Marks a run that goes only as far as its race lets it."""
MAX_ENTRANTS = 100


class Race(Spec):
    """Ask all models the same problems in rounds, drop those that are surely behind, and finish only the winner."""

    within: AmountText = "1%"
    """How far the winner's score may be from the best one's, such as 1% or 0.01 for one point."""

    rules = (
        ValidationRule(
            "within is a share of the problems, from 0 to below 100%, such as 1% or 0.01",
            "",
            lambda s: Amount.parse(s.within).unit != "ms" and 0 <= s.tolerance < 1,
        ),
    )

    @property
    def tolerance(self) -> float:
        return Amount.parse(self.within).value


class RaceEntry(Record):
    model: str
    """The checkpoint's name."""
    state: Literal["Racing", "Dropped", "Finishing", "Won", "Blocked", "Failed"]
    """Blocked is a run that its gate turned down. It is out of the race, and so is one that failed."""
    problems: int = 0
    """How many problems it has answered, in the rounds that it finished."""
    score: float | None = None
    """Its mean score on those. Unless they are all, it is no score to quote."""
    dropped_after: int | None = None
    """The number of problems after which it was dropped."""
    dropped_for: str | None = None
    """The model that was then surely ahead of it, or surely no further behind than the tolerance."""


class RaceStatus(Record):
    benchmark: str | None = None
    """The benchmark that is raced on."""
    metric: str | None = None
    """The metric that is raced on."""
    problems: int | None = None
    """How many problems the benchmark has."""
    winner: str | None = None
    """The model that has won, once its run is whole and has passed the gate."""
    entries: list[RaceEntry] = []
    """Where each model stands."""

"""Conditions as Flux reads them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from evalplane.api.status import Condition

Wanted = Mapping[str, Literal["True", "False", "Unknown"]]

# Reconciling and Stalled are present only while true.
READY: Wanted = {"Ready": "True"}
WORKING: Wanted = {"Ready": "Unknown", "Reconciling": "True"}
STALLED: Wanted = {"Ready": "False", "Stalled": "True"}
PAUSED: Wanted = {"Ready": "False"}


def conditions(
    before: Iterable[Condition], wanted: Wanted, reason: str, message: str, generation: int, now: datetime
) -> list[Condition]:
    """One that already had its status keeps the time at which it got it."""
    since = {(condition.type, condition.status): condition.last_transition_time for condition in before}
    return [
        Condition(
            type=kind,
            status=value,
            reason=str(reason),
            message=message,
            last_transition_time=since.get((kind, value), now),
            observed_generation=generation,
        )
        for kind, value in wanted.items()
    ]

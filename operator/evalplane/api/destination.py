"""Where a run's results are sent once it has ended, and what came of that."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from evalplane.api.base import CredentialsRef, LongStr, Record, Spec

MAX_DESTINATIONS = 8
_Word = Annotated[str, Field(max_length=63, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")]


class Destination(Spec):
    """A place that gets the run's results, such as an experiment tracker."""

    type: _Word
    """The exporter: mlflow, wandb, hf-eval-results, every-eval-ever, markdown, junit, run-file, or a plugin's."""
    name: _Word | None = None
    """Tells two destinations of one type apart. By default the type."""
    options: dict[str, LongStr] | None = Field(None, max_length=16)
    """The exporter's settings, such as url and experiment. They are stored with the run, so none can be a key."""
    credentials_ref: CredentialsRef | None = None
    """The token or API key: env:NAME on a laptop, secret:name/key on a cluster."""

    @property
    def label(self) -> str:
        return self.name or self.type


class DestinationStatus(Record):
    name: str
    """The destination's name."""
    state: Literal["Exported", "Skipped", "Failed", "Pending"]
    """Skipped when the run has nothing that the destination takes. `evalplane export` repeats one that failed.
    Pending while a cluster's Job is at work."""
    location: str | None = None
    """The address or path of what was written."""
    message: str | None = None
    """Why it failed or waits, or what was left out."""


def merged(before: Iterable[DestinationStatus] | None, after: Iterable[DestinationStatus]) -> list[DestinationStatus]:
    """The latest status of each destination."""
    return list({each.name: each for each in (*(before or ()), *after)}.values())

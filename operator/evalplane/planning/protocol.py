"""What runners and the collector say to each other. Old runners outlive an upgrade, so fields are only added."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from evalplane.api.answers import Answer
from evalplane.api.base import Record
from evalplane.api.samples import Outcome

PREFIX = "/v1"
FEATURES_HEADER = "Evalplane-Features"
"""A runner's features, with commas between them. One that sends none has only what 0.2.0 had."""
REASON_HEADER = "Evalplane-Reason"
"""The Reason of a refusal."""


class Stage(StrEnum):
    PREPARING = "Preparing"
    """Loading data and checking the cache. It may yet need the model."""
    ASKING = "Asking"
    """It needs the model now."""
    SCORING = "Scoring"
    """Every answer is stored. It will not need the model again."""


class HeartbeatRequest(Record):
    """A runner's heartbeat."""

    attempt: str
    sequence: int = 0
    """Counts the attempt's reports, which can overtake each other."""
    stage: Stage = Stage.PREPARING
    done: int = 0
    total: int = 0
    warnings: list[str] = []
    servers: list[str] = []
    """The servers that the runner knows of. The collector replies at once when they are out of date."""
    outage: str | None = None
    """Set while the model or a judge is not answering."""
    ceiling: int | None = None
    """The most requests that all runners together should keep in the endpoint, if this one has measured that."""
    batched: int | None = None
    """How many requests are waiting in the service's batches."""


class HeartbeatResponse(Record):
    """The reply to a heartbeat."""

    servers: list[str] = []
    sharers: int = 1
    """How many runners are asking, and so share the servers and the rate limit."""
    ceiling: int | None = None
    """Another runner's, for this one to follow."""


class AnswerKeys(Record):
    keys: list[str]


class AnswerBatch(Record):
    answers: dict[Annotated[str, Field(pattern="^[0-9a-f]{32}$")], Answer]


class SubmittedBatch(Record):
    """Questions that were handed to a service's batch route, or were about to be."""

    name: str = Field(pattern="^[0-9a-f]{24}$")
    created_at: datetime
    keys: list[str] = []
    omitted_fields: list[str] = []
    """As in an Answer."""
    ids: list[str] = []
    """The service's name for it: none until that is known, and several if a lost reply leaves it in doubt."""

    def request_id(self, key: str) -> str:
        """Keys recur for every model. With the name, no other batch's result can pass for this one's."""
        return f"{self.name}-{key}"


class SubmittedBatches(Record):
    batches: list[SubmittedBatch]


class WeightsFingerprint(Record):
    """What a replica found at the model's source."""

    fingerprint: str


class ReplicaReport(Record):
    """The heartbeat of a warm server's replica. It names runs by their UIDs."""

    loaded: list[str] = []
    """The runs whose adapters it serves."""
    unfit: dict[str, str] = {}
    """Those that need a server of their own, and why."""


class ReplicaDirections(Record):
    runs: dict[str, str]
    """The token of each run that uses the server, by the run's UID."""


class RaceStanding(Record):
    """How far a run has come in its race, as of the end of its last round."""

    benchmark: str
    metric: str
    lower: bool
    """Whether a lower score is the better."""
    order: str
    """A hash of all the problems, in their order."""
    total: int
    scores: list[Annotated[float, Field(ge=0, le=1)] | None]
    """Of the first problems in that order. One with an error, or with no score, has None."""
    outcome: Outcome
    """The partial result that stands if the run is dropped here, so that it needs no runner for that."""


class RaceRound(Record):
    up_to: int | None = None
    """The problems that a runner is to have answered next. Without it, all, and the run then ends."""

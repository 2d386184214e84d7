"""What the command line and the operator agree on for reaching the store.

A reply is one JSON record a line, then END or else FAILED with a message, so that one cut short is never taken for
the whole.
"""

import base64
from datetime import datetime
from typing import Annotated, Self

from pydantic import Base64Bytes, Field

from evalplane.api.base import Record
from evalplane.api.rubric import RubricSpec
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.slo import EvalSLO
from evalplane.api.status import Failure
from evalplane.planning.plan import CatalogEntry, Plan

PREFIX = "/v1/namespaces"
TOKEN_HEADER = "X-Evalplane-Token"
"""Carries the caller's Kubernetes token, since the API server's proxy removes Authorization."""
USER_HEADER = "X-Evalplane-User"
"""Who borrowed that token, on their own word. It is only written to the log."""
SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
"""Where the API server says whose a token is."""
PLAIN_PORT, TLS_PORT = "store", "store-tls"
"""The operator's Service has a port of one of these names."""
END = b"end"
FAILED = b"failed: "


class LogText(Record):
    name: str
    text: str


class LabelAuthor(Record):
    name: str | None = None
    """In whose name the caller's labels are stored. None for the shared page, which says who signed in."""


class PruneRequest(Record):
    before: datetime
    dry_run: bool
    slos: list[EvalSLO] = []
    """Their windows stay, like those of the cluster's own."""


NAMESPACE_PATTERN = r"^[a-z0-9][-a-z0-9]{0,62}$"
FOLDER_PATTERN = r"^[a-z0-9][-_a-z0-9]{0,127}$"


class StoredNamespace(Record):
    """What the store has of one namespace, of those that have had a name."""

    namespace: str
    folder: str
    in_use: bool
    """Whether the namespace that has the name now uses this folder."""
    runs: int
    size: int
    """In bytes."""


class FolderRequest(Record):
    namespace: str = Field(pattern=NAMESPACE_PATTERN)
    folder: str | None = Field(None, pattern=FOLDER_PATTERN)
    dry_run: bool = False


KEY_PATTERN = r"^[^./\x00][^/\x00]*(/[^./\x00][^/\x00]*)*$"
"""No part starts with a dot, so no key leads out of the store."""
MAX_OBJECTS_BYTES = 96 * 2**20
"""Room for the largest file that a runner can send, in base64."""
ObjectKey = Annotated[str, Field(pattern=KEY_PATTERN)]


class StoredObject(Record):
    key: ObjectKey
    size: int
    content: Base64Bytes | None = None

    @classmethod
    def of(cls, key: str, content: bytes) -> Self:
        return cls(key=key, size=len(content), content=base64.b64encode(content))


class ObjectKeys(Record):
    keys: list[ObjectKey]


class ObjectBatch(Record):
    objects: list[StoredObject]


class StoreHealth(Record):
    problem: str | None = None
    """Why a trial write failed."""
    capacity: int | None = None
    """In bytes, as is `free`. A bucket has neither."""
    free: int = 0


class OperatorReport(Record):
    """What only the operator can tell `evalplane doctor`."""

    version: str
    store: StoreHealth
    retention: str | None = None
    namespaces: list[str]
    """Those that it handles."""
    namespace_labels: dict[str, str] = {}
    """The labels that have a namespace handled, if they are all that it takes."""
    refused: list[str]
    """Those where it may not watch. An empty name is the whole cluster."""
    lacked_runs: dict[str, int]
    """By namespace, how many EvalRuns have succeeded of which the store has nothing."""
    gpu_resource: str
    data_claim: str | None = None
    pull_secrets: list[str] = []


class PlanRequest(Record):
    """A run, with the Benchmarks and Rubrics that would be applied with it."""

    run: EvalRun
    benchmarks: dict[str, CatalogEntry] = {}
    rubrics: dict[str, RubricSpec] = {}

    def encode(self) -> bytes:
        """With only the fields that were set, as the API server would get them: a default can mean something else."""
        return self.model_dump_json(exclude_none=True, exclude_unset=True).encode()


class PlanReply(Record):
    """An operator that does not watch the run's namespace sets neither field."""

    plan: Plan | None = None
    refusal: Failure | None = None


MAX_SCORES_BYTES = 32 * 2**20


class SubmittedScores(Record):
    """One benchmark's scores, made elsewhere."""

    outcome: Outcome
    samples: list[Sample] = []

"""What the operator keeps of a suite, and of the runs that a suite owns."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from evalplane.api.base import API_VERSION, SUITE_MODEL_LABEL
from evalplane.api.errors import Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure, Phase
from evalplane.api.suite import RUN_NOW, EvalSuiteSpec, EvalSuiteStatus, SuiteRunResult
from evalplane.controller import names
from evalplane.controller.parts import read_spec, read_status, unexported
from evalplane.planning.baseline import can_be_baseline

MAX_MESSAGE = 2000
"""Sixteen of these must fit in a suite's status."""


@dataclass(frozen=True, slots=True)
class CachedSuite:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: EvalSuiteSpec | Failure
    status: EvalSuiteStatus
    request: str | None = None
    deleting: bool = False
    created: float = 0

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> Self:
        metadata = body["metadata"]
        spec, status = read_spec(EvalSuiteSpec, body), read_status(EvalSuiteStatus, body)
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            spec=spec,
            status=status,
            request=metadata.get("annotations", {}).get(RUN_NOW, "")[:253] or None,
            deleting="deletionTimestamp" in metadata,
            created=datetime.fromisoformat(made).timestamp() if (made := metadata.get("creationTimestamp")) else 0,
        )


@dataclass(frozen=True, slots=True)
class SuiteRun:
    """A run that a suite owns."""

    suite: str
    """The suite's UID."""
    uid: str
    name: str
    model: str
    serial: int
    phase: Phase | None = None
    reason: str = Reason.STARTING
    message: str = "The run is being planned."
    finding: SuiteRunResult | None = None
    """Set once it has finished."""
    finished: float = 0
    can_be_baseline: bool = False
    baseline: str | None = None
    """The UID of the run that it was compared with."""
    exporting: bool = False
    """Whether it has yet to be sent to one of its destinations."""

    @classmethod
    def of(cls, body: Mapping[str, Any], run: EvalRun) -> Self | None:
        metadata, status = body["metadata"], run.status
        owners = metadata.get("ownerReferences", ())
        owner = next((o["uid"] for o in owners if (o["apiVersion"], o["kind"]) == (API_VERSION, "EvalSuite")), None)
        serial = metadata.get("annotations", {}).get(names.SERIAL, "")
        if owner is None or not serial.isdecimal():
            return None
        model = metadata.get("labels", {}).get(SUITE_MODEL_LABEL, "")
        identity = owner, run.metadata.uid or "", metadata["name"], model
        if (ready := status.ready) is None:
            return cls(*identity, int(serial))
        message = ready.message[:MAX_MESSAGE]
        finding = SuiteRunResult(
            run=metadata["name"],
            ready=ready.status == "True",
            reason=ready.reason,
            message=message,
            verdict=status.verdict,
            score=status.score,
        )
        return cls(
            *identity,
            int(serial),
            phase=status.phase,
            reason=ready.reason,
            message=message,
            finding=finding if status.finished else None,
            finished=status.finished_at.timestamp() if status.finished_at else 0,
            can_be_baseline=status.finished and can_be_baseline(run),
            baseline=status.provenance.baseline.uid if status.provenance and status.provenance.baseline else None,
            exporting=bool(unexported(run)),
        )

"""The in-toto statement about a run's verdict, and whether it lets weights be served."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from evalplane.api.base import Record
from evalplane.api.run import EvalRun
from evalplane.api.status import RunRef
from evalplane.api.verdict import RuleResult, Verdict


class Digest(Record):
    dir_hash: str


class Subject(Record):
    name: str
    digest: Digest


class SignedScore(Record):
    benchmark: str
    version: str
    samples: int
    subset: str | None = None
    partial: bool | None = None
    metric: str | None = None
    value: float | None = None


class GateOutcome(Record):
    run: RunRef
    namespace: str | None = None
    finished_at: datetime | None = None
    verdict: Verdict | None = None
    blocked: bool
    rules: list[RuleResult]
    scores: list[SignedScore]
    baseline: RunRef | None = None
    base: Digest | None = None
    """Set when the subject is an adapter."""

    @classmethod
    def of(cls, run: EvalRun) -> Self:
        status = run.status
        scores = [
            SignedScore(
                **result.model_dump(include={"benchmark", "version", "samples", "partial"}, by_alias=False),
                subset=result.subset,
                metric=result.headline.name if result.headline else None,
                value=result.headline.value if result.headline else None,
            )
            for result in status.results
        ]
        return cls(
            run=RunRef(name=run.metadata.name, uid=run.metadata.uid or ""),
            namespace=run.metadata.namespace,
            finished_at=status.finished_at,
            verdict=status.verdict,
            blocked=bool(status.failure or not status.gate or status.gate.blocked),
            rules=status.gate.rules if status.gate else [],
            scores=scores,
            baseline=status.provenance.baseline if status.provenance else None,
        )

    @property
    def objection(self) -> str | None:
        """Why this is no pass. A gate that lets an inconclusive run through has not passed it."""
        if self.verdict is None:
            return f"{self.run.name} has no verdict. Only a run that has ended with a gate has one."
        if self.verdict != Verdict.PASSED or self.blocked:
            return f"{self.run.name} did not pass its gate. `evalplane get {self.run.name}` says why."
        if partial := next((score.benchmark for score in self.scores if score.partial), None):
            return f"{self.run.name} has a partial score on {partial}. Run it again without earlyPass."
        return None


class Statement(Record):
    type: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: tuple[Subject]
    predicate_type: Literal["https://evalplane.dev/attestation/gate/v1"] = "https://evalplane.dev/attestation/gate/v1"
    predicate: GateOutcome

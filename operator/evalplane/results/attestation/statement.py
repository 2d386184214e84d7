"""The in-toto statement about a run's verdict, and whether it lets weights be served."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from evalplane.api.base import Record
from evalplane.api.run import EvalRun
from evalplane.api.status import RunRef
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.planning.plan import Plan
from evalplane.results.attestation.gaps import gaps_of


class Digest(Record):
    dir_hash: str


class Subject(Record):
    name: str
    digest: Digest


class SignedScore(Record):
    benchmark: str
    version: str
    samples: int
    partial: bool | None = None
    calibration: bool | None = None
    metric: str | None = None
    value: float | None = None


class Gap(Record):
    kind: str
    """A GapKind. One that only a later version knows is read, and cannot be allowed."""
    message: str


class GateOutcome(Record):
    run: RunRef
    namespace: str | None = None
    finished_at: datetime | None = None
    verdict: Verdict | None = None
    blocked: bool
    rules: list[RuleResult]
    scores: list[SignedScore]
    gaps: list[Gap]
    """It has no default, so that a statement which does not say is never taken for that of a whole run."""
    baseline: RunRef | None = None
    base: Digest | None = None
    """Set when the subject is an adapter."""

    @classmethod
    def of(cls, run: EvalRun, plan: Plan) -> Self:
        status = run.status
        scores = [
            SignedScore(
                **result.model_dump(
                    include={"benchmark", "version", "samples", "partial", "calibration"}, by_alias=False
                ),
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
            gaps=[Gap(kind=kind, message=message) for kind, message in gaps_of(run, plan)],
            baseline=status.provenance.baseline if status.provenance else None,
        )

    def objection(self, allowed: Collection[str]) -> str | None:
        """Why this is no pass, given the kinds of gap allowed. A gate that lets an inconclusive run through is none."""
        name = self.run.name
        if self.verdict is None:
            return f"{name} has no verdict. Only a run that has ended with a gate has one."
        if self.verdict != Verdict.PASSED or self.blocked:
            return f"{name} did not pass its gate. `evalplane get {name}` says why."
        if partial := next((score.benchmark for score in self.scores if score.partial), None):
            return f"{name} has a partial score on {partial}. Run it again without earlyPass, and outside a race."
        of_weights = {score.benchmark for score in self.scores if not score.calibration}
        if not any(rule.benchmark in of_weights for rule in self.rules):
            return f"The gate of {name} has no rule on a score of its weights. Add one to gate.required."
        if gaps := [gap for gap in self.gaps if gap.kind not in allowed]:
            flags = " ".join(dict.fromkeys(f"--allow {gap.kind}" for gap in gaps))
            return f"{name} is not a whole pass. {' '.join(gap.message for gap in gaps)} To accept that, add {flags}."
        return None


class Statement(Record):
    type: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: tuple[Subject]
    predicate_type: Literal["https://evalplane.dev/attestation/gate/v1"] = "https://evalplane.dev/attestation/gate/v1"
    predicate: GateOutcome

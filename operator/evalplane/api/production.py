"""What is asked and found of a run that scores production's conversations: drift, users' feedback and hard cases."""

from typing import Literal

from evalplane.api.base import Name, Record, ShortStr, Spec, exactly_one

Aspect = Literal["categories", "lengths", "topics", "scores"]


class DriftSpec(Spec):
    """The run of the evaluation set. Set exactly one of run and suite."""

    run: Name | None = None
    """A run in this namespace."""
    suite: Name | None = None
    """An EvalSuite, whose latest run that succeeded is taken."""

    rules = (exactly_one("run", "suite"),)


class FeedbackSpec(Spec):
    """Where the samples keep what users thought of the answers."""

    column: ShortStr
    """A column such as thumbs, or a path such as metadata.rating. Of numbers, higher is better."""
    bad_below: float | None = None
    """Lower feedback counts as a dislike. By default 0.5 from 0 to 1, 0 from -1 to 1, and 3 from 1 to 5."""


class DriftCheck(Record):
    aspect: Aspect
    """What was compared."""
    drifted: bool | None = None
    """Whether the two runs differ in it. Absent if it could not be tested."""
    p_value: float | None = None
    """Of the clearest difference, corrected for all the groups of all the aspects."""
    size: float | None = None
    """How far apart that group's shares of the two runs are, from 0 to 1."""
    message: str
    """That difference, or why there was no test."""


class DriftExample(Record):
    id: str
    """The sample, in the production run."""
    text: str | None = None
    """The start of what the user wrote. Status leaves it out."""


class CoverageGap(Record):
    """Conversations that are at least twice as common in production as in the evaluation set."""

    aspect: Aspect
    """What they have in common."""
    name: str
    """The category, the range, or the topic's most telling words."""
    production: float
    """Their share of production."""
    evaluation: float
    """Their share of the evaluation set."""
    examples: list[DriftExample]
    """A few of them."""


class Drift(Record):
    verdict: Literal["Drifted", "NoDriftFound", "TooFewSamples"]
    """Whether the evaluation set still looks like production."""
    evaluation_run: str
    """The run of the evaluation set."""
    evaluation_conversations: int
    """Its size. Repeats and turns count as one."""
    production_conversations: int
    """The same, for production."""
    checks: list[DriftCheck]
    """One for each aspect."""
    gaps: list[CoverageGap] = []
    """What production has that the set lacks."""


class MetricAgreement(Record):
    metric: str
    """The metric's name."""
    conversations: int
    """Those that have both a score and feedback."""
    value: float
    """Of two conversations that users rated differently, the chance that the metric agrees. 0.5 is a coin's."""
    low: float
    """The lower end of the 95% interval."""
    high: float
    """The upper end of the 95% interval."""


class Feedback(Record):
    column: str
    """The column that was read."""
    conversations: int
    """All of them. Repeats and turns count as one."""
    rated: int
    """Those that have feedback."""
    disliked: int | None = None
    """Those whose feedback is bad. Absent on a scale that needs badBelow."""
    metrics: list[MetricAgreement] = []
    """Each metric that has a direction. There are none while all the feedback is the same."""


class HardCases(Record):
    """Conversations to turn into tests. None is counted twice."""

    failed: int
    """Those that only miss on the primary metric."""
    disliked: int
    """Those that only their user disliked."""
    both: int
    """Those that miss, and were disliked."""

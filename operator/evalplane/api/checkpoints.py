"""What a sweep evaluates, and what it finds."""

import re
from enum import StrEnum

from pydantic import Field
from pydantic.alias_generators import to_camel

from evalplane.api.base import Duration, Record, ShortStr, Spec, ValidationRule
from evalplane.api.model import EndpointSpec, ModelSpec, SourceText
from evalplane.api.verdict import Verdict

MAX_CHECKPOINTS = 500
"""They must fit in a suite's status."""
_NOT_SHARED = ("name", "step", "adapter", "adapter_revision", "service", "recorded", "external", "run", "judge")
_LEAVES_ITS_ROOT = "^(pvc|s3)://.*/[.][.](/|$)"


class SharedEndpoint(EndpointSpec):
    model: ShortStr | None = None  # type: ignore[assignment]
    """Leave it out: each of the sources is a name that the service knows."""


class SharedModel(ModelSpec):
    source: SourceText | None = None
    """The base of the checkpoints that are LoRA adapters. By default the one that adapter_config.json names."""
    endpoint: SharedEndpoint | None = None
    """A running service. The sources are then the names of its models."""

    rules = (
        ValidationRule(
            f"checkpoints cannot share {', '.join(map(to_camel, _NOT_SHARED))}",
            " && ".join(f"!has(self.{to_camel(field)})" for field in _NOT_SHARED),
            lambda s: all(getattr(s, field) is None for field in _NOT_SHARED),
        ),
        ValidationRule(
            "set at most one of source, endpoint",
            "!has(self.source) || !has(self.endpoint)",
            lambda s: not (s.source and s.endpoint),
        ),
    )


class CheckpointsSpec(Spec):
    """The checkpoints of a training run. Each gets one EvalRun."""

    sources: list[SourceText] = Field(min_length=1, max_length=MAX_CHECKPOINTS)
    """Where they are, with wildcards: pvc://claim/sft/checkpoint-*, s3://bucket/sft/checkpoint-*, or folders on a
    laptop. A hub model is taken as it is."""
    model: SharedModel | None = None
    """What the models of all the runs have in common, such as gpus, server, credentialsRef or series."""
    watch: bool | None = None
    """Keep looking for new checkpoints. By default a cluster does, and a laptop looks once."""
    skip_to_newest: bool = False
    """Of the checkpoints that wait their turn, score only the newest."""
    settle_time: Duration = "10s"
    """While watching, how long a checkpoint must be unchanged, unless trainer_state.json was its last file."""
    parallelism: int | None = Field(None, ge=1, le=MAX_CHECKPOINTS)
    """On a cluster, how many are scored at once. By default 4 that share a warm server or an endpoint, and else 1.
    In a race, how many take a round at once. By default all that share, and else 1."""

    rules = (
        ValidationRule(
            "a path cannot hold ..",
            f"self.sources.all(s, !s.matches('{_LEAVES_ITS_ROOT}'))",
            lambda s: not any(re.match(_LEAVES_ITS_ROOT, text) for text in s.sources),
        ),
    )

    @property
    def shared(self) -> SharedModel:
        return self.model or SharedModel()


class CheckpointState(StrEnum):
    WRITING = "Writing"
    DAMAGED = "Damaged"
    WAITING = "Waiting"
    SKIPPED = "Skipped"
    RUNNING = "Running"
    SCORED = "Scored"
    DROPPED = "Dropped"
    FAILED = "Failed"


class Checkpoint(Record):
    name: str
    """Its path below what the sources have in common, and its model's name."""
    source: str
    """Where it is, or the name that it is served under."""
    state: CheckpointState = CheckpointState.WAITING
    """How far it has come. One that is Waiting is whole, and one that a race has Dropped has no score."""
    message: str | None = None
    """Why it has no score."""
    version: str | None = None
    """A hash of its model files' names, sizes and times. One that is overwritten is scored again."""
    series: str | None = None
    """The training run."""
    step: int | None = None
    """From trainer_state.json, or else from its name."""
    last: bool | None = None
    """Set when trainer_state.json says that training ends here."""
    base: str | None = None
    """For a LoRA adapter, the base that it names."""
    run: str | None = None
    """The name of its EvalRun."""
    uid: str | None = None
    """On a cluster, that run's UID."""
    score: str | None = None
    """The first benchmark's primary metric, as text."""
    verdict: Verdict | None = None
    """The gate's verdict."""


class BestCheckpoint(Record):
    model: str
    """The checkpoint's name."""
    step: int | None = None
    """Its training step."""
    run: str
    """The name of its EvalRun."""
    benchmark: str
    """The benchmark that it was ranked on first."""
    metric: str
    """The metric that it was ranked on first."""
    value: float
    """Its score there."""
    ties: list[str] = []
    """The other checkpoints that pass the gate and are not significantly worse, best first."""

"""A single run's part in a race: what it is raced on, and what its direction means for its runners."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalplane.api.benchmark import Metric
from evalplane.api.directions import direction_of
from evalplane.api.errors import InputError, Reason
from evalplane.api.gate import Objective
from evalplane.api.run import EvalRunSpec
from evalplane.api.status import EvalRunStatus
from evalplane.scoring.lifecycle import meant_by
from evalplane.scoring.pick import ranking_gate
from evalplane.scoring.rules import OF_EVERY_BENCHMARK, concerns


class RaceDirection(NamedTuple):
    """How far a run may go. It is never stored, since it follows from the standings. The default is to get ready."""

    up_to: int | None = 0
    """The problems of the raced benchmark. None lets it finish every benchmark."""
    stand_by: bool = True
    """Whether it keeps its runner and its server while it waits."""
    drop: bool = False
    """It ends, with the partial result of its last round."""


FINISH = RaceDirection(None)
REST = RaceDirection(stand_by=False)
DROP = RaceDirection(stand_by=False, drop=True)


def was_dropped(status: EvalRunStatus) -> bool:
    return status.ready is not None and status.ready.reason == Reason.DROPPED


def race_objective(spec: EvalRunSpec, metrics: Mapping[str, Sequence[Metric]]) -> Objective:
    """What a run is raced on, with its benchmark named. `metrics` are empty where only the runner knows them."""
    if spec.model.recorded or spec.model.external:
        raise InputError("spec.race: these answers or scores exist already, so a race would save nothing. Remove it.")
    if spec.gate and spec.gate.early_pass and not spec.gate.optimize:
        raise InputError("spec.gate.earlyPass: a race finishes its winner, so name the raced benchmark in optimize.")
    objective = ranking_gate(spec).optimize[0]
    if objective.metric in OF_EVERY_BENCHMARK:
        raise not_raceable(objective.metric, "it is not a score that each problem earns")
    declared = dict(meant_by(objective, metrics))
    names = [name for name in metrics if concerns(objective, name)]
    names = list(declared) if objective.metric and declared else names
    if len(names) != 1:
        raise InputError(
            f"spec.race: say which of {', '.join(names)} to race on, in the first entry of the gate's optimize, "
            f"such as optimize: [{{benchmark: {names[0]}}}]."
        )
    if metric := declared.get(names[0]):
        if objective.metric not in (None, metric.key, metric.public_name):
            raise not_raceable(objective.metric, "it is not the plain mean of a score for each problem")
        if metric.ratio is False:
            raise not_raceable(metric.public_name, "it is not a ratio from 0 to 1")
        if direction_of(metric) == "neutral" and not objective.direction:
            raise not_raceable(metric.public_name, "it is neutral, and optimize gives it no direction")
    return objective.model_copy(update={"benchmark": names[0]})


def not_raceable(metric: str, why: str) -> InputError:
    return InputError(
        f"spec.race: {metric} cannot be raced on: {why}. Name another metric in the first entry of the gate's "
        "optimize, or sweep without a race."
    )

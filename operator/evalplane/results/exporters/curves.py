"""A run as one step of an experiment tracker's curves."""

from typing import NamedTuple

from evalplane.api.base import SUITE_LABEL, SWEEP_LABEL, digest, resource_name
from evalplane.api.run import EvalRun
from evalplane.planning.plan import RunKey
from evalplane.results.formatting import in_view

PREFIX = "evalplane"


class TrackerRun(NamedTuple):
    """The run in a tracker that evalplane makes: one for all the checkpoints of a series, or else one for each run."""

    key: str
    name: str

    @classmethod
    def of(cls, run: EvalRun) -> "TrackerRun":
        key, series = RunKey.of(run), run.spec.model.series
        if series and run.spec.model.step is not None:
            # Many a training job writes to a folder named `out`, so each sweep has its own curve.
            labels = run.metadata.labels or {}
            sweep = labels.get(SWEEP_LABEL) or labels.get(SUITE_LABEL)
            return cls(digest(["series", key.namespace, sweep, series], 16), series)
        return cls(digest(["run", key.uid], 16), run.metadata.name)


def tracked_values(run: EvalRun, *, in_trainers_run: bool) -> dict[str, float]:
    """By a name that every tracker allows, such as evalplane/gsm8k/exact_match.low.

    A score on a part of a benchmark has a name of its own, so that it never joins the curve of the whole. So has a
    model with no step in the trainer's run, such as a baseline. No benchmark's name has an underscore, and no metric's
    a dot, so names cannot collide.
    """
    prefix = PREFIX
    if in_trainers_run and run.spec.model.step is None:
        prefix += f"/{resource_name(model_name(run))[:64] or run.metadata.name[:64]}"
    values: dict[str, float] = {}
    for result in run.status.results:
        marks = filter(None, (result.subset, "partial" if result.partial else None))
        benchmark = " ".join((result.benchmark, *marks)).replace(" ", "_")
        for metric in in_view(result):
            delta = metric.delta.value if metric.delta else None
            figures = {"": metric.value, ".low": metric.low, ".high": metric.high, ".delta": delta}
            values |= {f"{prefix}/{benchmark}/{metric.name}{end}": x for end, x in figures.items() if x is not None}
    if run.status.verdict and run.status.gate:
        values[f"{prefix}/gate_blocked"] = float(run.status.gate.blocked)
    return values


def model_name(run: EvalRun) -> str:
    return run.status.model or run.spec.model.display_name

"""A run whose baseline is a model, as two ordinary runs."""

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.gate import Baseline
from evalplane.api.run import EvalRun, EvalRunSpec
from evalplane.api.status import Phase
from evalplane.planning.baseline import baseline_model_spec
from evalplane.results.reader import ResultsSource


def baseline_run(run: EvalRun) -> EvalRun | None:
    """The run that scores `baseline.model`, if there is one. It is named after the run that needs it."""
    if not (run.spec.baseline and run.spec.baseline.model):
        return None
    spec = EvalRunSpec.model_validate(baseline_model_spec(run.as_written()["spec"]))
    name = f"{run.metadata.name[:244].rstrip('-.')}-baseline"
    metadata = run.metadata.model_copy(update={"name": name, "labels": None, "annotations": None})
    return EvalRun(metadata=metadata, spec=spec)


def earlier_baseline(source: ResultsSource, run: EvalRun, baseline: EvalRun) -> EvalRun | None:
    """The one that an unfinished run of this name began with. With any other, it could not resume."""
    try:
        last, earlier = source.get(run.metadata.name), source.get(baseline.metadata.name)
    except InputError as error:
        if error.reason != Reason.RUN_NOT_FOUND:
            raise
        return None
    is_same = earlier.status.phase == Phase.SUCCEEDED and earlier.spec == baseline.spec
    return earlier if is_same and last.status.phase != Phase.SUCCEEDED else None


def compared_with(run: EvalRun, baseline: EvalRun | None) -> EvalRun:
    """A run with `baseline.run` in place of its `baseline.model`. Without one yet, it can still be planned."""
    if not (run.spec.baseline and run.spec.baseline.model):
        return run
    if baseline and (failure := baseline.status.failure):
        reason = next((each for each in Reason if each == failure.reason), Reason.HARNESS_FAILED)
        message = f"The baseline model has no scores, so nothing else was run. {failure.message}"
        raise InputError(message, reason) if failure.bad_input else Fault(reason, message)
    named = baseline and Baseline(run=baseline.metadata.name)
    return run.model_copy(update={"spec": run.spec.model_copy(update={"baseline": named})})

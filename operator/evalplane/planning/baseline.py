"""Which earlier run a run is compared with."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalplane.api.base import SUITE_LABEL, SUITE_MODEL_LABEL
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.api.gate import Gate
from evalplane.api.run import EvalRun, EvalRunSpec
from evalplane.api.status import Phase
from evalplane.api.verdict import Verdict
from evalplane.scoring.usage import measures_latency


def choose_baseline(run: EvalRun, history: Sequence[EvalRun]) -> EvalRun | None:
    """`history` holds the namespace's runs, oldest first. A suite's first run has no baseline."""
    wanted, labels = run.spec.baseline, run.metadata.labels or {}
    if wanted is None:
        return None
    if wanted.model:
        raise InputError(
            "spec.baseline.model: it takes a run of its own, which the operator or `evalplane run` makes. Here, "
            "write baseline.run."
        )
    earlier = [each for each in reversed(history) if each.metadata.uid != run.metadata.uid]
    if wanted.run:
        return _named(wanted.run, earlier)
    if not (suite := wanted.suite or labels.get(SUITE_LABEL)):
        raise InputError("spec.baseline.lastPassed: it is for an EvalSuite's template. Write baseline.suite or run.")
    runs = [each for each in earlier if _label(each, SUITE_LABEL) == suite and can_be_baseline(each)]
    own = [each for each in runs if _label(each, SUITE_MODEL_LABEL) == labels.get(SUITE_MODEL_LABEL)]
    runs = own if own or wanted.last_passed else runs
    return _standard_and_baseline(runs, run.spec)[1] if runs else None


def baseline_model_spec(spec: Mapping[str, Any]) -> dict[str, Any]:
    """From a written spec with a `baseline.model`, that of the run which scores this model in the same way.

    Once that has ended, the first run names it in `baseline.run`.
    """
    own = ("baseline", "gate", "destinations", "drift", "feedback")
    same = {field: value for field, value in spec.items() if field not in own}
    timed = "gate" in spec and measures_latency(Gate.model_validate(spec["gate"]))
    return same | {"model": spec["baseline"]["model"]} | ({"cache": False} if timed else {})


def _standard_and_baseline(runs: Sequence[EvalRun], spec: EvalRunSpec) -> tuple[EvalRun, EvalRun]:
    """Among a suite's runs, newest first: the one that sets the standard, and the latest run of that very model."""
    passed = [each for each in runs if each.status.verdict in (None, Verdict.PASSED)]
    # A run on fewer problems does not displace one on more. Until a run passes, the suite's first one is the standard.
    standard = next((each for each in passed if _covers(each.spec, spec)), passed[0] if passed else runs[-1])
    # A run that lacked a baseline stands in for the standard, as when a benchmark has changed.
    fitting = (each for each in runs if each is standard or (_same_model(each, standard) and _covers(each.spec, spec)))
    return standard, next(fitting)


def is_blocked(baseline: EvalRun) -> bool:
    """Whether its own gate turned down a run that is named as a baseline.

    Being inconclusive counts, or a model would pass by being compared with its own last try. Having had no baseline
    at all does not, and neither does an EvalSLO's budget, which says nothing of the model.
    """
    gate, provenance = baseline.status.gate, baseline.status.provenance
    excused = () if provenance and provenance.baseline else ("Baseline",)
    rules = [rule for rule in gate.rules if not rule.slo] if gate and gate.blocked else []
    return any(rule.verdict != Verdict.PASSED and rule.missing not in excused for rule in rules)


def can_be_baseline(run: EvalRun) -> bool:
    """A run that passed, or that only lacked a baseline: else a new suite, or a new version, could never pass."""
    gate = run.status.gate
    rules = gate.rules if gate else []
    return _is_whole(run) and all(rule.verdict == Verdict.PASSED or rule.missing == "Baseline" for rule in rules)


def standing_baselines(history: Sequence[EvalRun]) -> list[EvalRun]:
    """For each suite and model, the runs that its next one may need, on any of the problems that it has asked for."""
    by_model: dict[object, list[EvalRun]] = {}
    for run in reversed(history):
        if (suite := _label(run, SUITE_LABEL)) and can_be_baseline(run):
            by_model.setdefault((run.metadata.namespace, suite, _label(run, SUITE_MODEL_LABEL)), []).append(run)
    needed = (
        run
        for runs in by_model.values()
        for spec in {_subsets(each.spec): each.spec for each in runs}.values()
        for run in _standard_and_baseline(runs, spec)
    )
    return list({id(run): run for run in needed}.values())


def _same_model(one: EvalRun, other: EvalRun) -> bool:
    """An address or a path is no identity, since other weights may be behind it by now."""
    weights = _weights(one)
    return weights is not None and weights == _weights(other) and one.spec.model == other.spec.model


def _weights(run: EvalRun) -> tuple[str, str | None] | None:
    model, settled = run.spec.model, run.status.provenance and run.status.provenance.model
    if settled and settled.weights:
        return (settled.weights, settled.adapter) if settled.adapter or not model.adapter else None
    named = model.revision or (model.source if model.source and model.source.startswith("hf://") else None)
    return (named, None) if named and not model.adapter else None


def _subsets(spec: EvalRunSpec) -> tuple[tuple[str, int | None, int | None], ...]:
    """The name, limit and sample of each benchmark of which a run asks for only a part."""
    asked = ((ref.name, ref.limit, None if ref.limit else ref.sample or spec.sample) for ref in spec.benchmarks)
    return tuple(each for each in asked if any(each[1:]))


def _covers(earlier: EvalRunSpec, later: EvalRunSpec) -> bool:
    """Whether a run asked for all the problems that a later one does, on the benchmarks that both have."""
    wanted: dict[str, tuple[int | None, int | None]] = {ref.name: (None, None) for ref in later.benchmarks}
    wanted |= {name: (limit, sample) for name, limit, sample in _subsets(later)}
    return all(
        size is None or (its is not None and its <= size)
        for name, *sizes in _subsets(earlier)
        if name in wanted
        for size, its in zip(sizes, wanted[name], strict=True)
    )


def _named(name: str, earlier: Sequence[EvalRun]) -> EvalRun:
    found = next((each for each in earlier if name in (each.metadata.name, each.metadata.uid)), None)
    if found is None:
        names = (each.metadata.name for each in earlier)
        raise InputError(f"spec.baseline.run: there is no run {name!r}.{suggest(name, names, 0)}", Reason.RUN_NOT_FOUND)
    if not found.status.finished:
        raise InputError(f"spec.baseline.run: {name} has not finished.", Reason.RUN_NOT_FOUND)
    if not _is_whole(found):
        raise InputError(f"spec.baseline.run: {name} failed or was stopped early, so it cannot be a baseline.")
    return found


def _is_whole(run: EvalRun) -> bool:
    return run.status.phase == Phase.SUCCEEDED and not any(result.partial for result in run.status.results)


def _label(run: EvalRun, name: str) -> str | None:
    return (run.metadata.labels or {}).get(name)

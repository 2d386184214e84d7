"""From a run to its plan: the names in it are looked up here, for a laptop, the operator and the command line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evalplane.api.errors import NOT_YET_THERE, InputError, Reason
from evalplane.api.judge import JudgeSpec
from evalplane.api.model import ModelSpec
from evalplane.api.packs import built_in_packs, load_pack
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure
from evalplane.planning.baseline import choose_baseline
from evalplane.planning.evaluation_set import choose_evaluation_set
from evalplane.planning.plan import CatalogEntry, Plan, ReferencedRun, make_plan
from evalplane.planning.rubrics import Rubrics

BUILT_IN = "built-in"
"""The origin of a benchmark that comes with evalplane."""

Benchmarks = Mapping[str, CatalogEntry | Failure]
"""By name, each benchmark or what is wrong with it."""


class NotYetError(InputError):
    """What the run names is not there, but may yet arrive. The operator waits for it, and a command fails."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message, reason)


@dataclass(frozen=True)
class Catalog:
    """All that a run in one namespace can name. The functions are called only for a run that needs them."""

    benchmarks: Benchmarks
    rubrics: Rubrics
    history: Callable[[], Sequence[EvalRun]]
    """The runs that may be its baseline, oldest first."""
    frozen_plan: Callable[[EvalRun], Plan | None]
    referenced_run: Callable[[str], ReferencedRun | None]
    """The run of a name, once it has identified its model."""
    drift_history: Callable[[], Sequence[EvalRun]] = list
    """The runs that its `drift` may name, oldest first."""


def resolve(
    run: EvalRun,
    catalog: Catalog,
    engine: Callable[[ModelSpec], str | None],
    judge: JudgeSpec | None = None,
    *,
    preview: bool = False,
) -> Plan:
    """The plan of a run. `engine` says what would serve a model's source, and `judge` is the default one.

    The `preview` of a run that is not on the cluster yet leaves out a baseline that the operator would wait for.
    """
    model, named = run.spec.model, run.spec.baseline and run.spec.baseline.run
    earlier = catalog.referenced_run(model.run) if model.run else None
    for ref in run.spec.benchmarks:
        if not ref.task and isinstance(invalid := catalog.benchmarks.get(ref.name), Failure):
            raise InputError(invalid.message)
    history = catalog.history() if run.spec.baseline else []
    is_under_way = any(each.metadata.name == named and not each.status.finished for each in history)
    waits = preview and (is_under_way or (run.spec.baseline and run.spec.baseline.model))
    try:
        baseline = None if waits else choose_baseline(run, history)
        plan = make_plan(
            run,
            valid(catalog.benchmarks),
            engine=engine(model) if model.source else None,
            earlier=earlier,
            baseline=baseline,
            rubrics=catalog.rubrics,
            judge=judge,
            baseline_plan=catalog.frozen_plan(baseline) if baseline else None,
        )
        return _with_evaluation_set(plan, run, catalog, preview=preview)
    except InputError as error:
        if error.reason in NOT_YET_THERE:
            raise NotYetError(error.reason, error.message) from None
        raise


def _with_evaluation_set(plan: Plan, run: EvalRun, catalog: Catalog, *, preview: bool) -> Plan:
    if (wanted := run.spec.drift) is None:
        return plan
    history = catalog.drift_history()
    if preview and any(each.metadata.name == wanted.run and not each.status.finished for each in history):
        return plan
    plan.evaluation_set = choose_evaluation_set(run, history)
    if plan.evaluation_set is None:
        warning = f"spec.drift.suite: no run of {wanted.suite} has succeeded yet, so drift is not tested."
        plan.warnings = [*(plan.warnings or ()), warning]
    return plan


def valid(benchmarks: Benchmarks) -> dict[str, CatalogEntry]:
    return {name: each for name, each in benchmarks.items() if isinstance(each, CatalogEntry)}


def built_in_benchmarks() -> dict[str, CatalogEntry]:
    return {name: CatalogEntry(load_pack(folder).spec, BUILT_IN) for name, folder in built_in_packs().items()}


def origin_on_cluster(namespace: str, name: str, *, built_in: bool) -> str:
    """A Benchmark's origin. `built_in` says whether it has the BUILT_IN_LABEL."""
    return BUILT_IN if built_in else f"{namespace}/{name}"

"""Planning a run from the Benchmarks and the earlier runs that the cluster has."""

import asyncio
from functools import partial

from evalplane.api.errors import InputError, Reason, lacks_run
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure, Phase
from evalplane.controller.cache import ClusterCache
from evalplane.controller.observed import CachedRun
from evalplane.controller.runs.baseline_runs import BaselineRuns, baseline_run_name
from evalplane.controller.runs.checks import check
from evalplane.controller.settings import OperatorSettings
from evalplane.planning.plan import Plan, ReferencedRun, RunKey
from evalplane.planning.resolve import Catalog, resolve
from evalplane.planning.store_api import PlanReply, PlanRequest
from evalplane.serving import launch
from evalplane.store.runs import Store


class RunPlanner:
    def __init__(
        self, cache: ClusterCache, store: Store, settings: OperatorSettings, baselines: BaselineRuns | None = None
    ) -> None:
        """A run with a `baseline.model` needs `baselines`, except for a preview."""
        self._baselines = baselines
        self._cache = cache
        self._store = store
        self._settings = settings

    async def plan(self, run: EvalRun) -> Plan | None:
        """The plan that stands, once there is one. A run that is made suspended is planned when it is resumed."""
        seen_before = run.status.phase is not None or bool(self._cache.jobs_of(RunKey.of(run)))
        plan = await asyncio.to_thread(self._store.plan, RunKey.of(run)) if seen_before else None
        if plan is None and self._baselines and (baseline := baseline_run_name(run)):
            if run.spec.suspend:
                await self._baselines.stop(run, baseline)
            else:  # What is wrong with the run itself is found before its baseline takes a GPU.
                await self._resolve(PlanRequest(run=run), preview=True)
                run = await self._baselines.compared_with(run, baseline)
        if plan is None and not run.spec.suspend:
            plan = await self._resolve(PlanRequest(run=run), preview=False)
            plan = await asyncio.to_thread(self._store.create_plan, plan)
        return plan

    async def has_lost(self, run: EvalRun) -> bool:
        """For a run that has had Jobs: whether the store lacks what they rely on, as another or an older one would."""
        key, known = RunKey.of(run), run.status.provenance and run.status.provenance.model
        if (plan := await asyncio.to_thread(self._store.plan, key)) is None:
            return True
        return bool(known and not plan.identity and await asyncio.to_thread(self._store.identity, key) is None)

    async def preview(self, request: PlanRequest) -> PlanReply:
        """What would become of a run that has not been created. Nothing is stored."""
        if not self._settings.watches(RunKey.of(request.run).namespace):
            return PlanReply()
        try:
            return PlanReply(plan=await self._resolve(request, preview=True))
        except InputError as error:
            return PlanReply(refusal=Failure.of(error))

    async def _resolve(self, request: PlanRequest, *, preview: bool) -> Plan:
        """The cache is read here, on the loop that changes it, and the store on a thread."""
        run, settings, cache = request.run, self._settings, self._cache
        key = RunKey.of(run)
        if run.spec.model.run == run.metadata.name:
            raise InputError("spec.model.run: a run cannot name itself.")
        places = (settings.namespace, key.namespace)
        benchmarks = {each.name: each.entry for place in places for each in cache.benchmarks.group(place).values()}
        catalog = Catalog(
            benchmarks={**benchmarks, **request.benchmarks},
            rubrics={**cache.rubrics_in(*places), **request.rubrics},
            history=partial(self._history, key, self._named(key, run.spec.baseline.run if run.spec.baseline else None)),
            frozen_plan=lambda each: self._store.plan(RunKey.of(each)),
            referenced_run=partial(self._referenced_run, key, self._named(key, run.spec.model.run)),
            drift_history=partial(self._history, key, self._named(key, run.spec.drift.run if run.spec.drift else None)),
        )
        engine = partial(launch.image, vllm_image=settings.images.vllm or launch.VLLM_IMAGE)
        plan = await asyncio.to_thread(resolve, run, catalog, engine, settings.judge, preview=preview)
        check(plan, settings)
        return plan

    def _named(self, key: RunKey, name: str | None) -> CachedRun | None:
        """The EvalRun that has a name now. It is the one meant, though the ledger may know only an older one."""
        return next(iter(self._cache.runs.group((key.namespace, name)).values()), None)

    def _history(self, key: RunKey, named: CachedRun | None) -> list[EvalRun]:
        history = self._store.ledger(key.namespace)
        if named is None or named.key == key:
            return history
        self._require_stored(named)
        return [named.whole] if named.whole else [each for each in history if RunKey.of(each) == named.key]

    def _require_stored(self, named: CachedRun) -> None:
        """The plan tells, since the ledger is a moment behind a run that has just ended."""
        if named.phase == Phase.SUCCEEDED and self._store.plan(named.key) is None:
            raise lacks_run(named.name)

    def _referenced_run(self, key: RunKey, named: CachedRun | None, name: str) -> ReferencedRun | None:
        if named is None:
            recorded = self._store.latest(key.namespace, name)
            return self._store.referenced_run(RunKey.of(recorded)) if recorded else None
        self._require_stored(named)
        earlier = self._store.referenced_run(named.key)
        if earlier is None and named.whole is None:
            raise InputError(
                f"spec.model.run: the run {name!r} ended before it identified its model, or the store lacks it. "
                "Name the model itself, as that run did.",
                Reason.RUN_NOT_FOUND,
            )
        return earlier

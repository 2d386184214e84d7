"""The backend of a laptop: a local store, and runs as processes."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evalplane.api.base import now
from evalplane.api.benchmark import Benchmark
from evalplane.api.destination import DestinationStatus, merged
from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.images import Image
from evalplane.api.labels import Label
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.scratch import temporary_folder
from evalplane.api.slo import EvalSLO
from evalplane.api.status import EvalRunStatus, ModelIdentity, Phase
from evalplane.api.suite import EvalSuite
from evalplane.local import locks, resume
from evalplane.local.inputs import LocalInputs, destination_credential, gather
from evalplane.local.recorder import failed
from evalplane.local.slos import with_budgets, with_slos
from evalplane.planning.plan import CatalogEntry, Plan, ReferencedRun, RunKey
from evalplane.planning.race_entry import was_dropped
from evalplane.planning.resolve import Catalog, built_in_benchmarks, resolve
from evalplane.planning.state import RunState
from evalplane.planning.status import PhaseReason, check_awaits_scores, compute_status
from evalplane.planning.trust import has_only_an_address, was_redeployed, why_start_afresh
from evalplane.planning.usage import MonthlyUsage
from evalplane.results.exporters.destinations import check_destinations, export_run, pending_destinations
from evalplane.results.reader import ResultsReader
from evalplane.results.run_file import RunFile
from evalplane.sdk.backend import OnStop, never_stop
from evalplane.store.answers import AnswerCache
from evalplane.store.runs import Store
from evalplane.store.slo_tracker import measure

if TYPE_CHECKING:
    from evalplane.local.pool import ServerPool
    from evalplane.local.race import LocalRace

log = logging.getLogger(__name__)

_KILLED = PhaseReason(Phase.SUSPENDED, Reason.SUSPENDED, "Its command was killed. The same --name resumes it.")


class LocalBackend:
    def __init__(self, store: str, namespace: str | None = None, data_dir: Path | None = None) -> None:
        self.store = Store(store)
        self._namespace = namespace
        self._data_dir = data_dir
        self._offered: dict[str, RunFile] = {}
        self._pool: ServerPool | None = None
        self._answered_by: dict[str, RunKey] = {}
        """The finished runs of a grid that is resumed, by name."""

    @contextmanager
    def sharing_servers(self) -> Iterator["ServerPool"]:
        """Meanwhile runs, on any thread, take turns at one server at a time, and adapters of one base share it."""
        from evalplane.local.pool import open_pool

        with open_pool() as pool:
            self._pool = pool
            try:
                yield pool
            finally:
                self._pool = None
                if idle := round(pool.idle_gpu_seconds):
                    with suppress(Fault):  # The runs have their scores, and must not fail for this.
                        self.store.usage.add_idle(self._namespace or "default", idle)

    def runs(self) -> list[EvalRun]:
        return [self._as_it_stands(run) for run in self.store.ledger(self._namespace)]

    def get(self, name: str) -> EvalRun:
        if run := self.store.latest(self._namespace, name, or_uid=True):
            return self._as_it_stands(run)
        names = self.store.names(self._namespace)
        raise InputError(f"{self.store.location} has no run {name!r}.{suggest(name, names)}", Reason.RUN_NOT_FOUND)

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]:
        return self.store.samples(RunKey.of(run), benchmark)

    def image(self, run: EvalRun, name: str) -> Image | None:
        return self.store.images.get(RunKey.of(run), name)

    def labels(self, run: EvalRun, benchmark: str) -> list[Label]:
        return list(self.store.labels.of(RunKey.of(run), benchmark))

    def put_label(self, run: EvalRun, benchmark: str, label: Label) -> None:
        self.store.labels.put(RunKey.of(run), benchmark, label)

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None:
        return self.store.outcome(RunKey.of(run), benchmark)

    def logs(self, run: EvalRun) -> dict[str, str]:
        return self.store.logs(RunKey.of(run))

    def prune(self, before: datetime, *, dry_run: bool, slos: Sequence[EvalSLO] = ()) -> list[EvalRun]:
        live = [RunKey.of(run) for run in self.store.ledger(self._namespace) if locks.is_locked(self.store, run)]
        return self.store.prune(before, namespace=self._namespace, keep=live, slos=self._placed(slos), dry_run=dry_run)

    def suites(self) -> list[EvalSuite]:
        return self.store.sweeps(self._namespace)

    def slos(self) -> list[EvalSLO]:
        return []

    def budgets(self, slos: Sequence[EvalSLO]) -> list[EvalSLO]:
        return measure(self.store, self._placed(slos))

    def usage(self, *, everywhere: bool = False) -> list[MonthlyUsage]:
        namespaces = [self._namespace] if self._namespace and not everywhere else self.store.namespaces()
        return [month for namespace in namespaces for month in self.store.monthly_usage(namespace)]

    def _placed(self, slos: Sequence[EvalSLO]) -> list[EvalSLO]:
        return [slo.within(slo.metadata.namespace or self._namespace or "default") for slo in slos]

    def catalogue(self) -> dict[str, CatalogEntry]:
        published = {each.metadata.name: CatalogEntry(each.spec, "published") for each in self.store.published()}
        return built_in_benchmarks() | published

    def publish(self, benchmark: Benchmark) -> None:
        self.store.publish(benchmark)

    def frozen_plan(self, run: EvalRun) -> Plan | None:
        return self.store.plan(RunKey.of(run))

    def submit(self, run: EvalRun, benchmark: str, outcome: Outcome, samples: Sequence[Sample]) -> EvalRun:
        plan = check_awaits_scores(run, self.frozen_plan(run))
        with locks.holding(self.store, run):
            try:
                self.store.submit(plan.key, benchmark, outcome, samples)
            finally:  # Scores that an interrupted command stored reach the status now.
                run = self._record_external(run, plan)
        return self._exported(run, ManifestSet())

    def offer_baseline(self, file: RunFile) -> None:
        self._offered[file.plan.uid] = file

    def resume_grid(self, runs: Sequence[EvalRun]) -> None:
        """If one of a grid's runs is unfinished, those that have finished keep their answers too."""
        earlier = [last for run in runs if (last := self.store.latest(RunKey.of(run).namespace, run.metadata.name))]
        finished = {run.metadata.name: RunKey.of(run) for run in earlier if run.status.phase == Phase.SUCCEEDED}
        self._answered_by = finished if len(finished) < len(earlier) else {}

    def record_exports(self, run: EvalRun, statuses: Sequence[DestinationStatus]) -> None:
        if stored := self.store.run(RunKey.of(run)):
            stored.status.destinations = merged(stored.status.destinations, statuses)
            self.store.record(stored)

    def plan(self, run: EvalRun, given: ManifestSet) -> Plan:
        from evalplane.serving.engines import choose_engine
        from evalplane.serving.sharing import with_pool

        check_destinations(run, partial(destination_credential, given=given))
        namespace, file = RunKey.of(run).namespace, self._baseline_to_add(run)

        def referenced_run(name: str) -> ReferencedRun | None:
            earlier = self.store.latest(namespace, name, or_uid=True)
            return self.store.referenced_run(RunKey.of(earlier)) if earlier else None

        own = {name: CatalogEntry(benchmark.spec, str(path)) for name, (benchmark, path) in given.benchmarks.items()}
        catalog = Catalog(
            benchmarks=self.catalogue() | own,
            rubrics=given.rubric_specs,
            history=lambda: [file.run] if file else self.store.ledger(namespace),
            frozen_plan=lambda baseline: file.plan if file else self.frozen_plan(baseline),
            referenced_run=referenced_run,
            drift_history=lambda: self.store.ledger(namespace),
        )
        plan = with_slos(resolve(run, catalog, choose_engine), given)
        return with_pool(plan) if self._pool else plan

    def run(
        self,
        run: EvalRun,
        given: ManifestSet,
        on_status: Callable[[EvalRun], None],
        on_stop: OnStop = never_stop,
        race: "LocalRace | None" = None,
    ) -> EvalRun:
        ended = self._execute(run, given, on_status, on_stop, race)
        failure = ended.status.failure
        if failure and (plan := self.frozen_plan(ended)) and was_redeployed(plan, failure):
            ended = self._execute(run, given, on_status, on_stop, race)
        return self._exported(ended, given)

    def stored_answers(self, plan: Plan, given: ManifestSet) -> AnswerCache | None:
        """Those that a run of this plan would start with. None if its model cannot be identified now."""
        from evalplane.serving.identity import identify

        last, before = self._last_of_its_name(plan)
        try:
            resumes = last and before and not why_start_afresh(before, last.status.failure)
            if resumes and before and not (resume.differences(before, plan) or self._changed_weights(before, given)):
                identity = self.store.identity(before.key)
            else:
                identity = self._kept_identity(plan)
            identity = identity or identify(plan, gather(plan, given).credential if plan.model.source else None)
        except Fault as fault:
            log.info("The cache cannot be read. %s", fault.message)
            return None
        return self.store.answers(plan.namespace, identity.scope)

    def _exported(self, run: EvalRun, given: ManifestSet) -> EvalRun:
        """The verdict is in the store by now, so nothing that goes wrong here can lose it."""
        if pending_destinations(run):
            whole = ResultsReader(self).restore(run.model_copy(deep=True))
            run.status.destinations = export_run(whole, partial(destination_credential, given=given), self)
            self.record_exports(run, run.status.destinations)
        return run

    def _baseline_to_add(self, run: EvalRun) -> RunFile | None:
        """The file of a run's baseline, unless the store has that run."""
        namespace, named = RunKey.of(run).namespace, run.spec.baseline and run.spec.baseline.run
        file = self._offered.get(named or "")
        if file is None or self.store.run(RunKey(namespace, file.plan.uid)):
            return None
        return file.placed_in(self.store, namespace)

    def _execute(
        self,
        run: EvalRun,
        given: ManifestSet,
        on_status: Callable[[EvalRun], None],
        on_stop: OnStop,
        race: "LocalRace | None",
    ) -> EvalRun:
        from evalplane.local.environments import interpreter_for
        from evalplane.local.executor import LocalExecutor
        from evalplane.local.functions import serving

        if run.spec.suspend:
            raise InputError("spec.suspend: it is true, so nothing would run. Add --set suspend=false.")
        fresh = {"uid": str(uuid.uuid4()), "creation_timestamp": datetime.now(UTC), "generation": 1}
        metadata = run.metadata.model_copy(update=fresh | {"namespace": RunKey.of(run).namespace})
        run = run.model_copy(update={"metadata": metadata, "status": EvalRunStatus()})
        plan = self.plan(run, given)
        if file := self._baseline_to_add(run):
            file.add_to(self.store)
        inputs = LocalInputs() if plan.model.external else gather(plan, given)
        with locks.holding(self.store, run), temporary_folder() as folder, serving(given.functions, folder) as env:
            inputs = replace(inputs, runner_env={**inputs.runner_env, **env})
            runners = {benchmark.spec.runner for benchmark in plan.benchmarks if not plan.model.external}
            interpreters = {runner: interpreter_for(runner, Path(folder)) for runner in runners}
            run, plan = self._resume_or_start(run, plan, given)
            if plan.model.external:
                return self._record_external(run, plan)
            try:
                self._identify(plan, inputs.credential)
            except Fault as fault:
                self.store.record(run := failed(run, fault))
                return run
            executor = LocalExecutor(
                self.store, run, plan, inputs, Path(folder), self._data_dir, interpreters, self._pool, race
            )

            async def execute() -> EvalRun:
                with on_stop(partial(asyncio.get_running_loop().call_soon_threadsafe, executor.suspend)):
                    return await executor.execute(on_status)

            return asyncio.run(execute())

    def _record_external(self, run: EvalRun, plan: Plan) -> EvalRun:
        """Record an external run with the scores that it has been given."""
        state = with_budgets(self.store, plan, RunState(outcomes=self.store.outcomes(plan)))
        status = compute_status(run, plan, state, now=now())
        self.store.record(run := run.model_copy(update={"status": status}))
        return run

    def _resume_or_start(self, run: EvalRun, plan: Plan, given: ManifestSet) -> tuple[EvalRun, Plan]:
        last, before = self._last_of_its_name(plan)
        if last and before and (why := why_start_afresh(before, last.status.failure)):
            log.info("Starting %s afresh: %s.", plan.name, why)
        elif last and before:
            changed = resume.differences(before, plan) or self._changed_weights(before, given)
            if not changed:
                log.info("Resuming %s from its stored answers.", plan.name)
                kept = {"started_at": last.status.started_at, "gpu_seconds": last.status.gpu_seconds}
                run = run.model_copy(update={"metadata": last.metadata, "status": EvalRunStatus(**kept)})
                self.store.reopen(plan := self.plan(run, given))
                return run, plan
            if not last.status.finished:
                raise InputError(
                    f"The unfinished run {plan.name!r} differs from this one in {', '.join(changed)}. "
                    "Repeat its settings to resume it, or choose another --name."
                )
        return run, self.store.create_plan(plan)

    def _last_of_its_name(self, plan: Plan) -> tuple[EvalRun | None, Plan | None]:
        """With its plan, if it has work left and so may be resumed."""
        last = self.store.latest(plan.namespace, plan.name)
        goes_on = last and (last.status.phase != Phase.SUCCEEDED or was_dropped(last.status))
        return last, self.store.plan(RunKey.of(last)) if last and goes_on else None

    def _changed_weights(self, plan: Plan, given: ManifestSet) -> list[str]:
        """A hub model stays pinned to its commit, but a folder may have been overwritten."""
        from evalplane.serving.identity import identify

        settled = self.store.identity(plan.key)
        in_folder = any(text and "://" not in text for text in (plan.model.source, plan.model.adapter))
        return (
            ["its weights"]
            if settled and in_folder and identify(plan, gather(plan, given).credential) != settled
            else []
        )

    def _identify(self, plan: Plan, credential: str | None) -> None:
        from evalplane.serving.identity import identify

        if self.store.identity(plan.key) is None:
            self.store.put_identity(plan.key, self._kept_identity(plan) or identify(plan, credential))
        self._answered_by.pop(plan.name, None)  # A run that starts afresh after a redeploy must not take them again.

    def _kept_identity(self, plan: Plan) -> ModelIdentity | None:
        """That of the finished run which this one repeats in a resumed grid. Other models' answers are found anyway."""
        key = self._answered_by.get(plan.name)
        before = key and self.store.plan(key)
        is_same = before and has_only_an_address(plan) and not resume.differences(before, plan)
        return self.store.identity(key) if key and is_same else None

    def _as_it_stands(self, run: EvalRun) -> EvalRun:
        if run.status.phase != Phase.RUNNING or locks.is_held(self.store, run):
            return run
        return run.model_copy(update={"status": compute_status(run, None, RunState(), now=now(), held=_KILLED)})

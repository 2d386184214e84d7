"""The run that scores another run's `baseline.model`. It is an ordinary EvalRun, owned by the first that needs it."""

import asyncio

from evalplane.api.base import API_VERSION, SUITE_LABEL, digest, resource_name
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.gate import Baseline
from evalplane.api.redaction import redact
from evalplane.api.run import EvalRun
from evalplane.api.status import Failure, Phase
from evalplane.controller import names
from evalplane.controller.cache import ClusterCache
from evalplane.controller.kube_client import RUNS, ApiError, AsyncKubeClient
from evalplane.controller.observed import CachedRun, read_run
from evalplane.planning.baseline import baseline_model_spec
from evalplane.planning.plan import RunKey
from evalplane.planning.resolve import NotYetError
from evalplane.store.runs import Store


class BaselinePendingError(NotYetError):
    """The baseline's run has its own time limits, so this wait has none."""

    def __init__(self, name: str) -> None:
        super().__init__(Reason.WAITING_FOR_RUN, f"The baseline model is scored first, in the run {name}.")


def baseline_run_name(run: EvalRun) -> str | None:
    """The same for the runs that a suite makes together, so that their baseline is scored once."""
    if not (run.spec.baseline and run.spec.baseline.model):
        return None
    labels = run.metadata.labels or {}
    group = labels.get(names.BASELINE_GROUP)
    stem = labels.get(SUITE_LABEL, "") if group else run.metadata.name
    unique = digest([group or run.metadata.uid, run.spec.baseline.model.model_dump(exclude_defaults=True)], 8)
    return resource_name(f"{stem[:40]} baseline {unique}".replace(".", "-"))


class BaselineRuns:
    def __init__(self, cluster: AsyncKubeClient, cache: ClusterCache, store: Store) -> None:
        self._cluster = cluster
        self._cache = cache
        self._store = store

    async def compared_with(self, run: EvalRun, name: str) -> EvalRun:
        """The run with `baseline.run` in place of its `baseline.model`, once the run of that name has succeeded."""
        key = RunKey.of(run)
        if (found := self._find(key, name)) is None:
            # Its owner may have gone over the history limit, and taken it along.
            recorded = await asyncio.to_thread(self._store.latest, key.namespace, name)
            if not (recorded and recorded.status.phase == Phase.SUCCEEDED):
                await self._create(run, name)
                raise BaselinePendingError(name)
        elif found.whole or found.deleting:
            raise BaselinePendingError(name)
        elif found.phase == Phase.FAILED:
            if run.metadata.creation_timestamp and found.finished < run.metadata.creation_timestamp.timestamp():
                await self._cluster.delete(RUNS, key.namespace, name)  # It failed for an earlier run. Try anew.
                raise BaselinePendingError(name)
            raise await self._failure_of(key.namespace, name)
        return run.model_copy(update={"spec": run.spec.model_copy(update={"baseline": Baseline(run=name)})})

    async def stop(self, run: EvalRun, name: str) -> None:
        """For a run that is suspended. The operator may not edit a spec, so an unfinished baseline's run is deleted.

        One that other runs wait for too is left alone.
        """
        found = self._find(RunKey.of(run), name)
        if found and found.whole and names.BASELINE_GROUP not in (run.metadata.labels or {}):
            await self._cluster.delete(RUNS, found.key.namespace, name)

    def _find(self, key: RunKey, name: str) -> CachedRun | None:
        return next(iter(self._cache.runs.group((key.namespace, name)).values()), None)

    async def _create(self, run: EvalRun, name: str) -> None:
        key = RunKey.of(run)
        owner = {"apiVersion": API_VERSION, "kind": "EvalRun", "name": run.metadata.name, "uid": key.uid}
        metadata = {"name": name, "namespace": key.namespace, "ownerReferences": [owner | {"controller": True}]}
        spec = baseline_model_spec(run.as_written()["spec"])
        try:
            body = {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": metadata, "spec": spec}
            if created := await self._cluster.create(RUNS, body):
                self._cache.runs.put(created)
        except ApiError as error:
            if error.passing:
                raise
            raise Fault(Reason.RUN_REFUSED, redact(f"The cluster refuses the baseline model's run: {error}")) from None

    async def _failure_of(self, namespace: str, name: str) -> InputError:
        body = await self._cluster.get(RUNS, namespace, name)
        failure: Failure | None = read_run(body)[0].status.failure if body else None
        if failure is None:  # It is being made anew.
            return BaselinePendingError(name)
        reason = next((each for each in Reason if each == failure.reason), Reason.HARNESS_FAILED)
        error = InputError(f"spec.baseline.model: its run {name} failed. {failure.message}", reason)
        error.exit_status = failure.exit_status
        return error

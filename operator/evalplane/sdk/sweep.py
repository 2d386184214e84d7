"""A sweep on a laptop: looking for checkpoints, giving each a run, and picking the best."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path

from evalplane.api.base import SWEEP_LABEL, digest
from evalplane.api.checkpoints import Checkpoint, CheckpointState
from evalplane.api.documents import validate
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.race import RACE_LABEL, RaceStatus
from evalplane.api.run import EvalRun
from evalplane.api.status import Phase
from evalplane.api.suite import EvalSuite, EvalSuiteStatus
from evalplane.api.verdict import Verdict
from evalplane.local.inputs import gather
from evalplane.planning import checkpoints as rules
from evalplane.planning.plan import Plan
from evalplane.planning.race_entry import was_dropped
from evalplane.results.exporters.destinations import check_a_file_each, pending_destinations
from evalplane.results.exporters.reports import write_reports
from evalplane.results.reader import ResultsReader
from evalplane.scoring.pick import pick
from evalplane.scoring.usage import measures_latency
from evalplane.sdk.backend import OnStop
from evalplane.sdk.baseline_model import baseline_run, compared_with
from evalplane.sdk.compose_sweep import STAND_IN
from evalplane.sdk.export import export_runs
from evalplane.sdk.laptop import LocalBackend
from evalplane.sdk.side_by_side import StopSwitch
from evalplane.serving.checkpoints import CheckpointFinder
from evalplane.serving.weights.folder import quick_fingerprint

log = logging.getLogger(__name__)

ADAPTERS_AT_ONCE = 4
LOOK_SECONDS = 1
BUCKET_LOOK_SECONDS = 10
_TICK_SECONDS = 0.1
_RECORD_SECONDS = 2

OnStatus = Callable[[EvalRun], None]


def stand_in_run(suite: EvalSuite, origin: str) -> EvalRun:
    """What all of a sweep's runs are like. Planning it finds bad input before there is any checkpoint."""
    spec = rules.run_spec(suite.spec, Checkpoint(name="checkpoint", series="sweep", source=STAND_IN))
    metadata: dict[str, object] = {"name": f"{suite.metadata.name}-checkpoint", "namespace": suite.metadata.namespace}
    metadata |= {"labels": {RACE_LABEL: "true"}} if suite.spec.race else {}
    return validate(EvalRun, {"metadata": metadata, "spec": spec}, origin or "the command line")


def _unchanged(before: list[Checkpoint], now: list[Checkpoint]) -> list[Checkpoint]:
    """A sweep that does not watch takes on nothing new, but a trainer may still delete or overwrite what it found."""
    there = {(each.source, each.version) for each in now}
    return [each for each in before if (each.source, each.version) in there or each.state == CheckpointState.DAMAGED]


class LocalSweep:
    """It is carried out as a RunBatch is. Its only state is its runs, so the same sweep goes on after any crash."""

    def __init__(self, backend: LocalBackend, suite: EvalSuite, given: ManifestSet, origin: str = "") -> None:
        assert suite.spec.checkpoints
        self.backend = backend
        self.suite = suite
        """Its status is filled in by `execute`."""
        self._baseline: EvalRun | None = None
        self._spec = suite.spec.checkpoints
        self._given = given
        self._origin = origin
        self._revision = ""
        self.first = stand_in_run(suite, origin)
        plan = backend.plan(compared_with(self.first, None), given)
        check_a_file_each(self.first)
        self._finder = CheckpointFinder(self._spec, {**os.environ, **gather(plan, given).server_env})
        self._found = self._first_look()
        self._looked_at = time.monotonic()
        self._ended: dict[str, EvalRun] = {}
        """By name, oldest first. One that failed in an earlier command is not here, so it is tried again."""
        self._running: dict[Future[EvalRun], str] = {}
        self._switch = StopSwitch()
        self._said: set[str] = set()
        self._backlog = {each.source for each in self._found}
        self._most_behind = 1
        self._recorded: EvalSuiteStatus | None = None

    def plans(self) -> Iterator[tuple[EvalRun, Plan]]:
        self._warn(self._found)
        runs = [self._run_of(each) for each in self._due(self._checkpoints())] or [self.first]
        for run in filter(None, [baseline_run(self.first), *runs]):
            yield run, self.backend.plan(compared_with(run, None), self._given)

    def execute(
        self,
        *,
        watching: Callable[[], AbstractContextManager[OnStatus]],
        on_stop: OnStop,
        on_end: OnStatus,
        summary: Path | None = None,
        junit: Path | None = None,
    ) -> list[EvalRun]:
        """The checkpoints' runs in the order of training, once all have ended or the sweep is stopped."""
        with on_stop(self._switch.stop), self.backend.sharing_servers(), watching() as on_status:
            self._warn(self._found)
            self._score_baseline(on_status, on_end)
            if self._baseline is None or self._baseline.status.finished:
                self._recall()
                self._score_checkpoints(on_status, on_end)
        runs = self._conclude()
        if runs:
            self._record(self.suite.status)
            write_reports(runs, summary, junit, self.backend)
        return runs

    def _first_look(self) -> list[Checkpoint]:
        served, sources = self._spec.shared.endpoint, self._spec.sources
        if served and (self._spec.watch or any(map(rules.has_wildcard, sources))):
            raise InputError("With --endpoint, name each served model with -m. Wildcards and --watch are for folders.")
        found = self._finder.find(watching=bool(self._spec.watch))
        if self._finder.unmatched and not self._spec.watch:
            raise InputError(self._finder.why_unmatched(), Reason.MODEL_NOT_FOUND)
        if self._finder.unmatched:
            log.info("Waiting for a checkpoint at %s.", ", ".join(self._finder.unmatched))
        elif not self._spec.watch and all(each.state == CheckpointState.DAMAGED for each in found):
            problems = (f"{each.source}: {each.message}" for each in found[:10])
            raise InputError("\n".join(["No checkpoint can be scored.", *problems]), Reason.MODEL_NOT_FOUND)
        return found

    def _score_baseline(self, on_status: OnStatus, on_end: OnStatus) -> None:
        if (run := baseline_run(self.first)) is None:
            return
        unique = digest([self.suite.metadata.name, self._revision_of(run)], 6)
        run.metadata.name = f"{self.suite.metadata.name[:30].rstrip('-.')}-baseline-{unique}"
        earlier = self.backend.store.latest(run.metadata.namespace or "default", run.metadata.name)
        if earlier and earlier.status.phase == Phase.SUCCEEDED:
            self._baseline = earlier
        else:
            self._baseline = self.backend.run(run, self._given, on_status, self._switch.on_stop)
            on_end(self._baseline)

    def _recall(self) -> None:
        """Take over what earlier commands scored. Without a race, a run that one dropped goes on."""
        first = compared_with(self.first, self._baseline)
        self._revision = digest([self.suite.metadata.name, self._revision_of(first)], 12)
        for run in self.backend.runs():
            is_done = run.status.phase == Phase.SUCCEEDED and (self.suite.spec.race or not was_dropped(run.status))
            if (run.metadata.labels or {}).get(SWEEP_LABEL) == self._revision and is_done:
                self._ended[run.metadata.name] = run
        if self._ended:
            log.info("Going on with %s. Scored already: %d.", self.suite.metadata.name, len(self._ended))
        for name, run in self._ended.items():
            if pending_destinations(run):  # The command was killed before the export, or that failed.
                export_runs(self.backend, [name])
                self._ended[name] = self.backend.get(name)

    def _revision_of(self, run: EvalRun) -> str:
        """A hash of what a run's scores depend on, apart from a checkpoint's own files."""
        plan = self.backend.plan(run, self._given)
        data = (each.spec.data.path for each in plan.benchmarks if each.spec.data)
        paths = [Path(text) for text in (plan.model.source, plan.model.adapter, *data) if text and text[0] == "/"]
        return digest(
            [
                [run.spec.document(), plan.evalplane, plan.engine, plan.baseline and plan.baseline.uid],
                [each.resolved.digest for each in plan.benchmarks],
                [quick_fingerprint(path, "spec") for path in paths if path.exists()],
            ]
        )

    def _score_checkpoints(self, on_status: OnStatus, on_end: OnStatus) -> None:
        with ThreadPoolExecutor(ADAPTERS_AT_ONCE, "evalplane-sweep") as threads:
            try:
                while self._running or not (self._switch.stopped or self._is_over()):
                    due = [] if self._switch.stopped else self._due(self._checkpoints())
                    while due and len(self._running) < self._at_once(due[0]):
                        run = compared_with(self._run_of(due.pop(0)), self._baseline)
                        started = threads.submit(self.backend.run, run, self._given, on_status, self._switch.on_stop)
                        self._running[started] = run.metadata.name
                    self._say_if_behind(due)
                    self._wait(on_end)
            except BaseException:
                self._switch.stop()
                raise

    def _at_once(self, checkpoint: Checkpoint) -> int:
        """Adapters share a server. Whole weights take turns at it, and the next loads its harness meanwhile.

        A rate limit holds for one run, and a latency for a server that is asked nothing else.
        """
        spec = self.first.spec
        limited = self._spec.shared.endpoint or (spec.judge and spec.judge.requests_per_minute)
        if limited or self._spec.skip_to_newest or measures_latency(spec.gate):
            return 1
        return 2 if checkpoint.base is None else ADAPTERS_AT_ONCE

    def _wait(self, on_end: OnStatus) -> None:
        """Until a run has ended, the sweep is stopped, or it is time to look again."""
        in_bucket = any(source.startswith("s3://") for source in self._spec.sources)
        next_look = self._looked_at + (BUCKET_LOOK_SECONDS if in_bucket else LOOK_SECONDS)
        next_record = 0.0
        while not any(each.done() for each in self._running):
            if (self._switch.stopped and not self._running) or (self._spec.watch and time.monotonic() > next_look):
                break
            if time.monotonic() > next_record:
                self._record_progress()
                next_record = time.monotonic() + _RECORD_SECONDS
            time.sleep(_TICK_SECONDS)
        for done in [each for each in self._running if each.done()]:
            name = self._running.pop(done)
            self._ended[name] = done.result()
            on_end(self._ended[name])
        self._look()

    def _record_progress(self) -> None:
        """For the page. Picking reads every run's samples, so it waits until nothing runs."""
        present, before = self._checkpoints(), self._recorded or EvalSuiteStatus()
        checkpoints = sorted([*present, *self._removed(present)], key=rules.training_order)
        if self._running:
            self._record(EvalSuiteStatus(checkpoints=checkpoints, race=self._race_status()))
        elif self._ended and (checkpoints != before.checkpoints or before.observed_generation < 0):
            self._conclude()
            self._record(self.suite.status)

    def _record(self, status: EvalSuiteStatus) -> None:
        try:
            if status != self._recorded:
                self.backend.store.record_sweep(self.suite.model_copy(update={"status": status}))
            self._recorded = status
        except Fault as fault:
            self._say_once(f"The page may be behind on this sweep. {fault.message}")

    def _race_status(self) -> RaceStatus | None:
        return None

    def _look(self) -> None:
        before = self._due(self._checkpoints())
        try:
            found = self._finder.find(watching=bool(self._spec.watch))
            self._found = found if self._spec.watch else _unchanged(self._found, found)
        except InputError:
            raise
        except Fault as fault:  # A training job outlasts a bucket's bad minute.
            self._say_once(f"The sweep will look again. {fault.message}")
        self._looked_at = time.monotonic()
        self._warn(self._found)
        for source in sorted({each.source for each in before} - {each.source for each in self._found}):
            self._say_once(f"Evaluation is falling behind training: {source} was deleted or changed before its turn.")

    def _checkpoints(self) -> list[Checkpoint]:
        """Those that are there now, each as far as it has come."""
        checkpoints = []
        for each in self._found:
            name = rules.run_name(self.suite.metadata.name, each, self._revision)
            if name in self._ended:
                checkpoints.append(rules.with_run(each, self._ended[name]))
            elif name in self._running.values():
                checkpoints.append(each.model_copy(update={"state": CheckpointState.RUNNING, "run": name}))
            else:
                checkpoints.append(each.model_copy())
        if self._spec.skip_to_newest:
            rules.skip_to_newest(checkpoints)
        return checkpoints

    def _due(self, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        return [each for each in checkpoints if each.state == CheckpointState.WAITING]

    def _is_over(self) -> bool:
        checkpoints = self._checkpoints()
        if self._due(checkpoints):
            return False
        return not self._spec.watch or rules.training_has_ended(checkpoints)

    def _run_of(self, checkpoint: Checkpoint) -> EvalRun:
        metadata = {
            "name": rules.run_name(self.suite.metadata.name, checkpoint, self._revision),
            "namespace": self.suite.metadata.namespace,
            "labels": (self.first.metadata.labels or {}) | {SWEEP_LABEL: self._revision},
        }
        document = {"metadata": metadata, "spec": rules.run_spec(self.suite.spec, checkpoint)}
        return validate(EvalRun, document, self._origin or checkpoint.source)

    def _conclude(self) -> list[EvalRun]:
        present, reader = self._checkpoints(), ResultsReader(self.backend)
        checkpoints = sorted([*present, *self._removed(present)], key=rules.training_order)
        runs = {each.run: reader.restore(self._ended[each.run]) for each in checkpoints if each.run}
        candidates = [runs[each.run] for each in present if each.run and each.state != CheckpointState.DROPPED]
        best = pick(candidates, reader.scored_result)
        verdicts = {run.status.verdict for run in ([runs[best.run]] if best else candidates)}
        verdict = next(
            (each for each in (Verdict.PASSED, Verdict.INCONCLUSIVE, Verdict.FAILED) if each in verdicts), None
        )
        status = EvalSuiteStatus(
            observed_generation=1, verdict=verdict, run_count=len(runs), checkpoints=checkpoints, best=best
        )
        status.race = self._race_status()
        self.suite = self.suite.model_copy(update={"status": status})
        return list(runs.values())

    def _removed(self, present: list[Checkpoint]) -> Iterator[Checkpoint]:
        """Those that were scored, and that the trainer has deleted since. A later step is from an earlier training."""
        latest = {run.spec.model.adapter or run.spec.model.source or "": run for run in self._ended.values()}
        newest = max((each.step or 0 for each in present), default=0)
        patterns = [source for source in self._spec.sources if rules.has_wildcard(source)]
        for source in latest.keys() - {each.source for each in present}:
            model = latest[source].spec.model
            is_older = model.step is not None and model.step < newest
            if source in self._backlog or (is_older and any(fnmatchcase(source, each) for each in patterns)):
                found = Checkpoint(name=model.display_name, source=source, series=model.series, step=model.step)
                removed = rules.with_run(found, latest[source])
                removed.message = removed.message or rules.GONE
                yield removed

    def _warn(self, found: list[Checkpoint]) -> None:
        for each in found:
            if each.state == CheckpointState.DAMAGED:
                self._say_once(f"{each.source} is left out{' for now' * bool(self._spec.watch)}. {each.message}")
        if mixed := rules.mixed_bases(found):
            self._say_once(mixed)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)

    def _say_if_behind(self, waiting: list[Checkpoint]) -> None:
        """Each time that more wait than before, of those that were written since the sweep began."""
        behind = sum(each.source not in self._backlog for each in waiting)
        if behind > self._most_behind:
            log.warning(
                "Evaluation is falling behind training: %d new checkpoints wait their turn. --skip-to-newest passes "
                "over all but the newest, and --sample makes each shorter.",
                behind,
            )
        self._most_behind = max(self._most_behind, behind) if behind else 1
        if self._spec.skip_to_newest and self._spec.watch:
            for each in self._checkpoints():
                if each.state == CheckpointState.SKIPPED and each.source not in self._backlog:
                    self._say_once(f"Evaluation is falling behind training, so {each.name} is skipped.")

"""A sweep on a cluster: its EvalSuite is submitted, and followed until it is at rest."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from evalplane.api.checkpoints import CheckpointState
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.api.suite import EvalSuite
from evalplane.planning.checkpoints import training_has_ended
from evalplane.planning.plan import Plan
from evalplane.results.exporters.reports import write_reports
from evalplane.results.reader import ResultsReader
from evalplane.sdk.backend import OnStop
from evalplane.sdk.baseline_model import compared_with
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.sdk.cluster.following import OUTAGE_SECONDS
from evalplane.sdk.cluster.suites import LiveSuite
from evalplane.sdk.sweep import stand_in_run

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_ENDED = (CheckpointState.SCORED, CheckpointState.DROPPED, CheckpointState.FAILED)


class ClusterSweep:
    """It is carried out as a RunBatch is. Stopping it suspends the suite, and the runs under way go on."""

    def __init__(self, backend: ClusterBackend, suite: EvalSuite, given: ManifestSet, origin: str = "") -> None:
        spec = suite.spec.checkpoints
        assert spec
        if not spec.shared.endpoint and (folder := next((each for each in spec.sources if "://" not in each), None)):
            raise InputError(f"{folder}: a cluster cannot see this folder. Write pvc://claim/path or s3://bucket/path.")
        self.backend = ClusterBackend(namespace) if (namespace := suite.metadata.namespace) else backend
        self.suite = suite
        """As the cluster has it, once `execute` has begun."""
        self.first = stand_in_run(suite, origin)
        self._plain = compared_with(self.first, None)
        self._watch = spec.watch
        self._given = given
        self._ended: dict[str, EvalRun] = {}
        self._stopping = False

    def plans(self) -> Iterator[tuple[EvalRun, Plan]]:
        """One stands for all, since only a pod can look for the checkpoints."""
        plan = self.backend.plan(self._plain, self._given)
        self.backend.submission(self._plain, self._given, dry_run=True).send_suite(self.suite)
        yield self.first, plan

    def execute(
        self,
        *,
        watching: Callable[[], AbstractContextManager[Callable[[EvalRun], None]]],
        on_stop: OnStop,
        on_end: Callable[[EvalRun], None],
        summary: Path | None = None,
        junit: Path | None = None,
    ) -> list[EvalRun]:
        with on_stop(self._stop), watching() as on_status:
            submission = self.backend.submission(self._plain, self._given, dry_run=False)
            self.backend.checked_plan(submission)
            self.suite = submission.send_suite(self.suite)
            live = LiveSuite(self.suite.metadata.name, self.suite.metadata.namespace)
            log.info("The EvalSuite %s is on the cluster.", self.suite.metadata.name)
            self._follow(live, on_status, on_end)
            if self._stopping:
                live.suspend()
        checkpoints, ready = self.suite.status.checkpoints or [], self.suite.status.ready
        if ready and ready.status == "False" and not any(each.run for each in checkpoints):
            raise InputError(f"{self.suite.metadata.name}: {ready.message}")
        runs = [self._ended[each.run] for each in checkpoints if each.run in self._ended]
        if runs:
            write_reports(runs, summary, junit, self.backend)
        return runs

    def _follow(self, live: LiveSuite, on_status: Callable[[EvalRun], None], on_end: Callable[[EvalRun], None]) -> None:
        heard_at, said = time.monotonic(), None
        while not self._stopping:
            try:
                suite = live.read()
                if is_current := LiveSuite.is_current(suite):
                    self.suite = suite
                    self._report(on_status, on_end)
                heard_at = time.monotonic()
            except Fault as fault:
                if fault.reason != Reason.CLUSTER_UNAVAILABLE or time.monotonic() - heard_at > OUTAGE_SECONDS:
                    raise
            else:
                if is_current and self._is_at_rest():
                    return
                message = (
                    suite.status.ready.message if is_current and suite.status.ready else "Waiting for the operator."
                )
                running = any(each.state == CheckpointState.RUNNING for each in suite.status.checkpoints or ())
                if message != said and not running:
                    log.info("%s", said := message)
            time.sleep(_POLL_SECONDS)

    def _report(self, on_status: Callable[[EvalRun], None], on_end: Callable[[EvalRun], None]) -> None:
        reader = ResultsReader(self.backend)
        for each in self.suite.status.checkpoints or ():
            if each.run and each.run not in self._ended:
                try:
                    run = reader.run(each.run)
                except InputError as error:
                    if error.reason == Reason.RUN_NOT_FOUND:  # It was deleted, and the suite says so.
                        continue
                    raise
                on_status(run)
                if each.state in _ENDED:
                    self._ended[each.run] = run
                    on_end(run)

    def _is_at_rest(self) -> bool:
        ready, checkpoints = self.suite.status.ready, self.suite.status.checkpoints or []
        if ready is None or ready.status == "Unknown":
            return False
        cannot_go_on = ready.status == "False" and not ready.reason.startswith("Gate")
        return cannot_go_on or not self._watch or training_has_ended(checkpoints)

    def _stop(self) -> None:
        self._stopping = True

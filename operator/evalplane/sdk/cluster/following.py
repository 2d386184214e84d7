"""Following a run by watch, and suspending it when asked."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from evalplane.api.errors import Fault, Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Phase
from evalplane.kube.client import Document, KubeClient, lines, path_of
from evalplane.planning.plan import RunKey
from evalplane.planning.status import awaits_scores
from evalplane.sdk.backend import OnStop, never_stop
from evalplane.sdk.cluster.operator_check import OPERATOR_SECONDS, OperatorCheck
from evalplane.sdk.cluster.submit import parse_run, set_suspend

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 600
_WATCH_SECONDS = 60
_SUSPEND_SECONDS = 5


def start_and_follow(
    api: KubeClient, start: Callable[[], EvalRun], on_status: Callable[[EvalRun], None], on_stop: OnStop = never_stop
) -> EvalRun:
    """The run, once it has ended or is suspended. A watch blocks, so it has a thread, and a stop need not wait."""
    news: SimpleQueue[EvalRun | Exception | None] = SimpleQueue()  # None asks to stop.
    left = threading.Event()

    def watch(run: EvalRun) -> None:
        try:
            for seen in _follow(api, run):
                if left.is_set():
                    return
                news.put(seen)
        except Exception as error:
            news.put(error)

    with on_stop(lambda: news.put(None)):
        run = start()
        on_status(run.model_copy(update={"status": EvalRunStatus()}))  # It exists. Its status may be an earlier one.
        threading.Thread(target=watch, args=(run,), daemon=True).start()
        try:
            while (seen := _next(news)) is not None:
                if seen.status.observed_generation == seen.metadata.generation:  # Else it still says "suspended".
                    on_status(seen)
                if _is_at_rest(seen):
                    return seen
        finally:
            left.set()
        return _suspend(api, run)


def _next(news: SimpleQueue[EvalRun | Exception | None]) -> EvalRun | None:
    """It wakes now and then, since a signal that reached another thread has its handler run only in this one."""
    while True:
        with suppress(Empty):
            if isinstance(item := news.get(timeout=1), Exception):
                raise item
            return item


def once_scored(api: KubeClient, run: EvalRun, benchmark: str) -> EvalRun:
    """The run once its status has a benchmark's scores, or as it stands if the operator is slow."""
    for seen in _states(api, run, OPERATOR_SECONDS):
        run = seen
        if run.status.finished or any(result.benchmark == benchmark for result in run.status.results):
            break
    return run


def _suspend(api: KubeClient, run: EvalRun) -> EvalRun:
    try:
        run = set_suspend(api, run, True)
    except Fault as fault:
        raise Fault(fault.reason, f"{run.metadata.name} could not be suspended. {fault.message}") from None
    return next(filter(_is_at_rest, _states(api, run, _SUSPEND_SECONDS)), run)


def _follow(api: KubeClient, run: EvalRun) -> Iterator[EvalRun]:
    """Each state of the run until it is at rest, across lost watches."""
    lost_at: float | None = None
    watched, check = False, OperatorCheck(api)
    while True:
        is_taken_up = run.status.observed_generation == run.metadata.generation
        try:
            for seen in _states(api, run, _WATCH_SECONDS if is_taken_up else OPERATOR_SECONDS):
                run, lost_at = seen, None
                yield run
                if _is_at_rest(run):
                    return
        except Fault as fault:
            # An API server that is starting may refuse what it allowed before, so only a first refusal is believed.
            if fault.reason == Reason.TERMINATED or (fault.reason != Reason.CLUSTER_UNAVAILABLE and not watched):
                raise
            if lost_at is None:
                log.info("The watch was lost, and is tried again. %s", fault.message)
            lost_at = lost_at or time.monotonic()
            if time.monotonic() - lost_at > OUTAGE_SECONDS:
                raise Fault(
                    fault.reason, f"{fault.message} --name {run.metadata.name} follows the run again."
                ) from None
        else:
            check.see(run)
        watched = True
        time.sleep(1)


def _states(api: KubeClient, run: EvalRun, seconds: int) -> Iterator[EvalRun]:
    """The run as it is, then each change for a time. It starts from a list, so no earlier watch need be resumed."""
    path = path_of("EvalRun", RunKey.of(run).namespace)
    params = {"fieldSelector": f"metadata.name={run.metadata.name}"}
    listed = api.call("GET", path, params=params)
    yield _same(run, next(iter(listed["items"]), None))
    params |= {
        "watch": "true",
        "resourceVersion": listed["metadata"]["resourceVersion"],
        "timeoutSeconds": str(seconds),
    }
    with api.stream("GET", path, params=params) as reply:
        for event in map(json.loads, lines(reply)):
            if event["type"] == "ERROR":
                return
            yield _same(run, None if event["type"] == "DELETED" else event["object"])


def _is_at_rest(run: EvalRun) -> bool:
    return run.status.finished or awaits_scores(run) or (run.spec.suspend and run.status.phase == Phase.SUSPENDED)


def _same(run: EvalRun, document: Document | None) -> EvalRun:
    if document is None or (current := parse_run(document)).metadata.uid != run.metadata.uid:
        raise Fault(Reason.TERMINATED, f"The EvalRun {run.metadata.name} was deleted before it finished.")
    return current

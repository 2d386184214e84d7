"""Carrying out a grid's runs at the same time, so that together they keep a server busy."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from evalplane.api.run import EvalRun
from evalplane.sdk.backend import OnStop

AT_ONCE = 8
"""Each run has processes of its own."""


def can_share(run: EvalRun) -> bool:
    """Not where each would need a GPU or call a function, or would have a limit that was meant for them all."""
    model, judge = run.spec.model, run.spec.judge
    limits = [model.max_concurrency, model.live and model.live.requests_per_minute]
    limits += [judge.max_concurrency, judge.requests_per_minute] if judge else []
    return model.live is not None and not any(limits)


class StopSwitch:
    """One stop for several runs. Any thread may call it, and so may a signal's handler, so it takes no lock."""

    def __init__(self) -> None:
        self.stopped = False
        self._stops: list[Callable[[], object]] = []

    def stop(self) -> None:
        self.stopped = True
        for stop in list(self._stops):
            with suppress(RuntimeError):  # Its event loop has just closed.
                stop()

    @contextmanager
    def on_stop(self, stop: Callable[[], object]) -> Iterator[None]:
        self._stops.append(stop)
        try:
            if self.stopped:
                stop()
            yield
        finally:
            self._stops.remove(stop)


def side_by_side(runs: Sequence[Callable[[OnStop], EvalRun]], on_stop: OnStop) -> list[Future[EvalRun | None]]:
    """Returns once all have ended, with None for those that never started. One that raises suspends the others."""
    switch = StopSwitch()

    def unless_stopped(run: Callable[[OnStop], EvalRun]) -> EvalRun | None:
        return None if switch.stopped else run(switch.on_stop)

    with on_stop(switch.stop), ThreadPoolExecutor(AT_ONCE, "evalplane-run") as threads:
        futures = [threads.submit(unless_stopped, run) for run in runs]
        try:
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            switch.stop()
    return futures

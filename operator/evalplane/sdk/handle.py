"""Runs that go on in a thread of their own, so that the caller's thread and event loop play no part in them."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.results.reader import ResultsReader
from evalplane.sdk.batch import RunBatch
from evalplane.sdk.notebook import notebook_progress
from evalplane.sdk.prepare import Work
from evalplane.sdk.result import RunResult, SweepResult

_POLL_SECONDS = 0.1


def result_of(batch: Work, runs: Sequence[EvalRun], **details: Any) -> RunResult:
    reader = ResultsReader(batch.backend)
    if isinstance(batch, RunBatch):
        return RunResult(reader, runs, **details)
    return SweepResult(reader, batch.suite, runs, **details)


class RunHandle:
    """A run that is under way. `Client.submit` gives one.

    On a laptop the run ends with this process, and the same name resumes it. On a cluster it goes on.
    """

    def __init__(
        self,
        batch: Work,
        *,
        on_status: Callable[[EvalRun], None] | None = None,
        summary: Path | None = None,
        junit: Path | None = None,
        output: str = "table",
    ) -> None:
        self._batch = batch
        self._on_status = on_status
        self._output = output
        self._latest = batch.runs[0][0] if isinstance(batch, RunBatch) else batch.first
        self._started = threading.Event()
        self._result: Future[RunResult] = Future()
        self._lock = threading.Lock()
        self._stop_wanted = False
        self._stop: Callable[[], object] | None = None
        threading.Thread(target=self._work, args=(summary, junit), name="evalplane-run", daemon=True).start()

    @property
    def run(self) -> EvalRun:
        """The run with its latest status. Of several, the one whose turn it is."""
        return self._latest

    @property
    def name(self) -> str:
        """The run's name, which `Client.get` takes."""
        return self._latest.metadata.name

    def done(self) -> bool:
        """Whether `wait` would return or raise at once."""
        return self._result.done()

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> RunResult:
        """Wait until the run has ended or is suspended. Interrupting the wait leaves the run going.

        Args:
            timeout: The most seconds to wait.
            progress: Whether a notebook shows a progress bar meanwhile.

        Returns:
            The result, also when the gate or the run failed.

        Raises:
            TimeoutError: The time has passed. The run goes on, and can be waited for again.
            InputError: The run's spec or data cannot work.
            Fault: The store or the cluster cannot be used.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with notebook_progress(progress) as show:
            while not self.done():
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"{self.name} has not ended after {timeout} seconds.")
                show(self._latest)
                wait([self._result], min(left, _POLL_SECONDS))
        return self._result.result()

    def suspend(self) -> None:
        """Ask the run to stop, and return at once. Its answers are kept, and a run of the same name resumes it."""
        with self._lock:
            if self._stop and not self._stop_wanted:
                self._stop()
            self._stop_wanted = True

    def __repr__(self) -> str:
        return f"<RunHandle {self.name}: {self._latest.status.phase or 'Pending'}>"

    async def _await(self, *, progress: bool) -> RunResult:
        with notebook_progress(progress) as show:
            while not self.done():
                show(self._latest)
                await asyncio.sleep(_POLL_SECONDS)
        return self._result.result()

    def _wait_for_start(self) -> None:
        self._started.wait()
        if self.done():
            self._result.result()

    def _work(self, summary: Path | None, junit: Path | None) -> None:
        try:
            ended = self._batch.execute(
                watching=lambda: nullcontext(self._hear),
                on_stop=self._stoppable,
                on_end=self._note,
                summary=summary,
                junit=junit,
            )
            result = result_of(self._batch, ended, output=self._output)
            if result.exit_status == InputError.exit_status:  # Some bad input shows only once a runner reads it.
                result.raise_for_status()
            self._result.set_result(result)
        except BaseException as error:
            self._result.set_exception(error)
        finally:
            self._started.set()

    def _note(self, run: EvalRun) -> None:
        self._latest = run

    def _hear(self, run: EvalRun) -> None:
        self._latest = run
        self._started.set()
        if self._on_status:
            self._on_status(run)

    @contextmanager
    def _stoppable(self, stop: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._stop = stop
            if self._stop_wanted:
                stop()
        try:
            yield
        finally:
            with self._lock:
                self._stop = None

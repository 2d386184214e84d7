"""The runs that one call or one command asks for, and carrying them out."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalplane.api.base import resource_name
from evalplane.api.errors import InputError, Reason
from evalplane.api.grid import grid_of
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.planning.plan import Plan
from evalplane.results.exporters.reports import write_reports
from evalplane.runners.task_names import suggest_tasks
from evalplane.sdk.backend import Backend, OnStop
from evalplane.sdk.baseline_model import baseline_run, compared_with, earlier_baseline
from evalplane.sdk.exit_status import INTERRUPTED, exit_status
from evalplane.sdk.side_by_side import can_share, side_by_side

OnStatus = Callable[[EvalRun], None]
Watching = Callable[[], AbstractContextManager[OnStatus]]


class RunBatch(NamedTuple):
    backend: Backend
    runs: list[tuple[EvalRun, str]]
    """Each with where it was written."""
    given: ManifestSet

    @property
    def grid(self) -> str | None:
        return grid_of([run for run, _ in self.runs])

    def plans(self) -> Iterator[tuple[EvalRun, Plan]]:
        for run, origin in self.runs:
            with _naming(origin), _offering_tasks(run):
                if baseline := baseline_run(run):
                    self.backend.plan(baseline, self.given)
                plan = self.backend.plan(compared_with(run, None), self.given)
            yield run, plan

    def execute(
        self,
        *,
        watching: Watching,
        on_stop: OnStop,
        on_end: Callable[[EvalRun], None],
        summary: Path | None = None,
        junit: Path | None = None,
    ) -> list[EvalRun]:
        """Run each until one is stopped. `watching` gives what hears of the status, and is left before `on_end`."""
        ended: list[EvalRun] = []
        try:
            for run in self._endings(watching, on_stop):
                ended.append(run)
                on_end(run)
        finally:
            if ended:
                write_reports(ended, summary, junit, self.backend)
        return ended

    def _endings(self, watching: Watching, on_stop: OnStop) -> Iterator[EvalRun]:
        """Baseline models come first, once for all the runs that ask for the same."""
        if any(baseline_run(run) for run, _ in self.runs):
            list(self.plans())  # Bad input must show before a baseline is paid for.
        scored: dict[bytes, EvalRun] = {}
        runs = []
        for run, origin in self.runs:
            if (baseline := baseline_run(run)) and (key := baseline.spec.encode()) not in scored:
                with watching() as on_status:
                    kept = earlier_baseline(self.backend, run, baseline)
                    scored[key] = kept or self._carry_out(baseline, origin, on_status, on_stop)
                if exit_status(scored[key]) == INTERRUPTED:
                    yield run  # It has not begun, and its name is the one to go on with.
                    return
            runs.append((compared_with(run, baseline and scored[key]), origin))
        batch = self._replace(runs=runs)
        yield from (batch._side_by_side if batch._can_share else batch._in_turn)(watching, on_stop)

    @property
    def _can_share(self) -> bool:
        return self.grid is not None and all(can_share(run) for run, _ in self.runs)

    def _in_turn(self, watching: Watching, on_stop: OnStop) -> Iterator[EvalRun]:
        for run, origin in self.runs:
            with watching() as on_status:
                ended = self._carry_out(run, origin, on_status, on_stop)
            yield ended
            if exit_status(ended) == INTERRUPTED:
                break

    def _side_by_side(self, watching: Watching, on_stop: OnStop) -> Iterator[EvalRun]:
        with watching() as on_status:
            futures = side_by_side([partial(self._carry_out, *each, on_status) for each in self.runs], on_stop)
        yield from filter(None, (future.result() for future in futures if not future.exception()))
        for future in futures:
            future.result()

    def _carry_out(self, run: EvalRun, origin: str, on_status: OnStatus, on_stop: OnStop) -> EvalRun:
        with _naming(origin), _offering_tasks(run):
            return self.backend.run(run, self.given, on_status, on_stop)


@contextmanager
def _offering_tasks(run: EvalRun) -> Iterator[None]:
    """Planning knows only the catalogue, and an unknown name may well be that of a harness's task."""
    try:
        yield
    except InputError as error:
        unknown = [ref.name for ref in run.spec.benchmarks if f"no benchmark {ref.name!r}" in error.message]
        if error.reason == Reason.BENCHMARK_NOT_FOUND and unknown:
            raise InputError(error.message + suggest_tasks(unknown[0]), error.reason) from None
        raise


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    """Put the file's name before an error in a run's spec."""
    try:
        yield
    except InputError as error:
        if origin and error.message.startswith("spec."):
            raise InputError(f"{origin}: {error.message}{_pack_beside(origin, error)}", error.reason) from None
        raise


def _pack_beside(origin: str, error: InputError) -> str:
    """A manifest that is given by itself does not bring the packs in its folder."""
    packs = Path(origin).parent.glob("*/benchmark.yaml") if error.reason == Reason.BENCHMARK_NOT_FOUND else ()
    named = (pack.parent for pack in packs if f"no benchmark {resource_name(pack.parent.name)!r}" in error.message)
    return next((f" If it is the pack in {folder}, add -f {folder} to the command." for folder in named), "")

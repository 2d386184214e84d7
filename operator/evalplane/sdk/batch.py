"""The runs that one call or one command asks for, and carrying them out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from evalplane.api.errors import InputError
from evalplane.api.grid import grid_of
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.planning.plan import Plan
from evalplane.results.exporters.reports import write_reports
from evalplane.results.run_file import named_file
from evalplane.sdk.backend import Backend, OnStop, open_backend
from evalplane.sdk.compose import RunArguments
from evalplane.sdk.exit_status import INTERRUPTED, exit_status
from evalplane.sdk.grid import GridArguments, compose_grid
from evalplane.sdk.side_by_side import can_share, side_by_side

OnStatus = Callable[[EvalRun], None]
Watching = Callable[[], AbstractContextManager[OnStatus]]


class RunBatch(NamedTuple):
    backend: Backend
    runs: list[tuple[EvalRun, str]]
    """Each with where it was written."""
    given: ManifestSet

    @classmethod
    def prepare(cls, keywords: Mapping[str, Any]) -> Self:
        """From the parameters of `run`. Each that is a field of RunArguments is passed on by its name."""
        cluster, namespace, suite = keywords["cluster"], keywords["namespace"], keywords["suite"]
        if suite:
            from evalplane.sdk.cluster.suites import LiveSuite

            if not cluster:
                raise InputError(
                    "--suite: it names an EvalSuite on a cluster. Add --cluster, or give the suite's file with -f."
                )
            suite = LiveSuite(suite, namespace).read()
        same = {field.name: keywords[field.name] for field in fields(RunArguments) if field.name in keywords}
        backend = open_backend(keywords["store"], cluster, namespace, keywords["data_dir"])
        baseline = baseline_name(backend, keywords["baseline"])
        arguments = RunArguments(**same | {"suite": suite, "baseline": baseline, "model": None})
        return cls(backend, *compose_grid(arguments, GridArguments.of(keywords)))

    @property
    def grid(self) -> str | None:
        return grid_of([run for run, _ in self.runs])

    def plans(self) -> Iterator[tuple[EvalRun, Plan]]:
        for run, origin in self.runs:
            with _naming(origin):
                plan = self.backend.plan(run, self.given)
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
            for run in (self._side_by_side if self._can_share else self._in_turn)(watching, on_stop):
                ended.append(run)
                on_end(run)
        finally:
            if ended:
                write_reports(ended, summary, junit, self.backend)
        return ended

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
        with _naming(origin):
            return self.backend.run(run, self.given, on_status, on_stop)


def baseline_name(backend: Backend, baseline: str | None) -> str | None:
    """What `spec.baseline.run` must say for --baseline, which may name a file."""
    if baseline and (file := named_file(backend, baseline)):
        backend.offer_baseline(file)
        return file.plan.uid
    return baseline


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    """Put the file's name before an error in a run's spec."""
    try:
        yield
    except InputError as error:
        if origin and error.message.startswith("spec."):
            raise InputError(f"{origin}: {error.message}", error.reason) from None
        raise

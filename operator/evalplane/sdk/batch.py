"""The runs that one call or one command asks for, and carrying them out in turn."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.planning.plan import Plan
from evalplane.results.exporters.reports import write_reports
from evalplane.results.run_file import named_file
from evalplane.sdk.backend import Backend, OnStop, open_backend
from evalplane.sdk.compose import RunArguments, compose
from evalplane.sdk.exit_status import INTERRUPTED, exit_status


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
        return cls(backend, *compose(RunArguments(**same | {"suite": suite, "baseline": baseline})))

    def plans(self) -> Iterator[tuple[EvalRun, Plan]]:
        for run, origin in self.runs:
            with _naming(origin):
                plan = self.backend.plan(run, self.given)
            yield run, plan

    def execute(
        self,
        *,
        watching: Callable[[], AbstractContextManager[Callable[[EvalRun], None]]],
        on_stop: OnStop,
        on_end: Callable[[EvalRun], None],
        summary: Path | None = None,
        junit: Path | None = None,
    ) -> list[EvalRun]:
        """Run each until one is stopped. `watching` is entered for each run, and gives what hears of its status."""
        ended: list[EvalRun] = []
        try:
            for run, origin in self.runs:
                with _naming(origin), watching() as on_status:
                    ended.append(self.backend.run(run, self.given, on_status, on_stop))
                on_end(ended[-1])
                if exit_status(ended[-1]) == INTERRUPTED:
                    break
        finally:
            if ended:
                write_reports(ended, summary, junit, self.backend)
        return ended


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

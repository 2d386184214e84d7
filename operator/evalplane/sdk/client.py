"""The runs of one store or one namespace, from Python."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from evalplane.api.destination import DestinationStatus
from evalplane.api.errors import InputError
from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.results.compare import compare_runs
from evalplane.results.index import ResultsIndex
from evalplane.results.matrix.changes import narrow_matrix
from evalplane.results.production import drift_report, feedback_report
from evalplane.results.reader import ResultsReader
from evalplane.sdk.backend import open_backend
from evalplane.sdk.compose import RunArguments
from evalplane.sdk.evaluate import StrPath, as_list, as_path, data_dir_of, store_of
from evalplane.sdk.export import LogTo, export_runs
from evalplane.sdk.handle import RunHandle
from evalplane.sdk.prepare import prepare_manifests
from evalplane.sdk.result import ComparisonResult, DriftResult, FeedbackResult, MatrixResult, ResultList, RunResult

Manifest = StrPath | Mapping[str, Any] | EvalRun


class Client:
    """Reads and starts the runs of a store, or of a namespace on a cluster.

    Every method raises Fault if the store or the cluster cannot be used.

    Args:
        store: A folder or s3://bucket/prefix. By default $EVALPLANE_STORE, or ~/.local/share/evalplane.
        cluster: Act on the current kubectl context.
        namespace: On a cluster, by default the context's own.
        data_dir: A data mirror that `submit` reads in place of the network. By default $EVALPLANE_DATA_DIR.

    Raises:
        InputError: Both `store` and `cluster` are given, or there is no kubeconfig.
    """

    def __init__(
        self,
        store: StrPath | None = None,
        *,
        cluster: bool = False,
        namespace: str | None = None,
        data_dir: StrPath | None = None,
    ) -> None:
        self._backend = open_backend(store_of(store), cluster, namespace, data_dir_of(data_dir))
        self._reader = ResultsReader(self._backend)
        self._arguments = RunArguments(cluster=cluster, namespace=namespace)

    def get(self, name: str) -> RunResult:
        """Read one run.

        Args:
            name: A run's UID, or its name. Of several with that name, the newest is meant.

        Returns:
            The run as it stands, finished or not.

        Raises:
            InputError: There is no such run.
        """
        return RunResult(self._reader, [self._backend.get(name)])

    def list(
        self, *, model: str | None = None, benchmark: str | None = None, since: datetime | None = None
    ) -> ResultList:
        """Read all runs.

        Args:
            model: Only the runs of the model with this name.
            benchmark: Only those with this benchmark.
            since: Only those that were made at or after this time. Without a time zone it is local time.

        Returns:
            A list of results, oldest first, which has `to_pandas` too.
        """
        return ResultList(
            RunResult(self._reader, [run])
            for run in self._backend.runs()
            if model in (None, run.status.model or run.spec.model.display_name)
            and benchmark in (None, *(each.name for each in run.spec.benchmarks))
            and (since is None or ((made := run.metadata.creation_timestamp) and made >= since.astimezone()))
        )

    def compare(
        self,
        base: str,
        candidate: str,
        *,
        benchmark: str | None = None,
        metric: str | None = None,
        across_versions: bool = False,
        expect: str | Sequence[str] = (),
    ) -> ComparisonResult:
        """Compare two runs, sample by sample.

        Args:
            base: The name or UID of the run to compare with.
            candidate: That of the run to judge.
            benchmark: Only this benchmark. By default all that the runs share.
            metric: The metric to slice by category. By default the primary.
            across_versions: Compare even if the benchmark itself has changed.
            expect: How metrics were meant to move, such as `accuracy=up`, `down` or `same`.

        Returns:
            The changes with their intervals, which have `to_pandas` too.

        Raises:
            InputError: A run is missing or has no scores, or the two share no version of a benchmark.
        """
        found = compare_runs(
            self._reader,
            base,
            candidate,
            benchmark=benchmark,
            metric=metric,
            across_versions=across_versions,
            expect=as_list(expect),
        )
        return ComparisonResult(**dict(found))

    def drift(self, eval_run: str, production_run: str, *, benchmark: str | None = None) -> DriftResult:
        """Say whether an evaluation set still looks like production, and what it lacks.

        Args:
            eval_run: The name or UID of a run of the evaluation set.
            production_run: That of a run which scored production's conversations.
            benchmark: Only this one of production's benchmarks.

        Returns:
            Whether it `drifted`, and for each of `benchmarks` the `checks` and the `gaps` with their examples.

        Raises:
            InputError: A run is missing, or has no samples.
        """
        return DriftResult(**dict(drift_report(self._reader, eval_run, production_run, benchmark)))

    def feedback(
        self, name: str, *, column: str | None = None, bad_below: float | None = None, benchmark: str | None = None
    ) -> FeedbackResult:
        """Measure how well each metric agrees with users' feedback.

        Args:
            name: The run's name or UID.
            column: The column that holds the feedback. By default the run's own, feedback, thumbs or rating.
            bad_below: Lower feedback is a dislike. Thumbs, and ratings from 1 to 5, need none.
            benchmark: Only this benchmark.

        Returns:
            For each of `benchmarks`, its `metrics` with their agreement and its interval, and the `hard_cases`.

        Raises:
            InputError: The run is missing, or the column is missing or holds no feedback.
        """
        return FeedbackResult(**dict(feedback_report(self._reader, name, column, benchmark, bad_below)))

    def matrix(
        self, *, baseline: str | None = None, model: str | Sequence[str] = (), benchmark: str | Sequence[str] = ()
    ) -> MatrixResult:
        """Read each model's score on each benchmark.

        Args:
            baseline: Mark the significant changes from this model, or run.
            model: Only these models. Wildcards work: `sft-*`.
            benchmark: Only these benchmarks.

        Returns:
            Models by benchmarks, which have `to_pandas` too.

        Raises:
            InputError: Nothing with scores matches one of the arguments.
        """
        index = ResultsIndex(self._backend)
        found = narrow_matrix(
            index.matrix, index.change, baseline=baseline, models=as_list(model), benchmarks=as_list(benchmark)
        )
        return MatrixResult(**dict(found))

    def export(
        self, name: str, *, log_to: LogTo | Sequence[LogTo] = (), file: StrPath | None = None
    ) -> Sequence[DestinationStatus]:
        """Send a run that has ended to a tracker or a file. With neither, repeat its own exports that failed.

        Args:
            name: The run's name or UID.
            log_to: As for `evalplane.run`.
            file: Write the run with its samples to this file, which `baseline` takes.

        Returns:
            For each destination its `name`, `state`, `location` and `message`. A failed export raises nothing.

        Raises:
            InputError: The run is missing or has not ended, or a destination cannot work.
        """
        [(_, statuses)] = export_runs(self._backend, [name], as_list(log_to), as_path(file) if file else None)
        return statuses

    def submit(self, manifest: Manifest | Sequence[Manifest]) -> RunHandle:
        """Start a manifest's run, as `evalplane run -f` does, and return once it has started.

        Several runs take their turns for as long as this process lives.

        Args:
            manifest: A file or a folder, a resource as a dict, an EvalRun, or a list of these. Benchmarks, Rubrics,
                ConfigMaps and Secrets may come with the run. Paths in a dict are relative to the current folder.

        Returns:
            A handle, whose `wait` gives the result.

        Raises:
            InputError: The manifest has no run, or one that cannot work.
        """
        given = ManifestSet()
        for each in as_list(manifest):
            if isinstance(each, str | os.PathLike):
                given.read(as_path(each))
            elif isinstance(each, EvalRun):  # A default can mean something else once it is stated.
                given.add([each.as_written() | {"metadata": each.metadata.document()}], Path("the manifest"))
            else:
                given.add([each], Path("the manifest"))
        if not (given.runs or given.suites):
            raise InputError("The manifest has no EvalRun or EvalSuite.")
        handle = RunHandle(prepare_manifests(self._backend, self._arguments, given))
        handle._wait_for_start()
        return handle

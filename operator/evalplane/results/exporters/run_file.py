"""The file that --baseline reads."""

from collections.abc import Mapping, Sequence

from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.results.exporters.files import FileExporter, write_file
from evalplane.results.reader import ResultsSource
from evalplane.results.run_file import RunFile


class RunFileExporter(FileExporter):
    default_path = "{run}.json"

    def left_out(self, run: EvalRun) -> Mapping[str, str]:
        """A run that can be no baseline must not overwrite the file of one that can."""
        whole = not (run.status.failure or any(result.partial for result in run.status.results))
        return {} if whole else {r.benchmark: "the run failed or was stopped early." for r in run.status.results}

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        assert source is not None
        paths = [self.path_for(run) for run in runs]
        if len(set(paths)) < len(paths):
            raise InputError("A file holds one run. Put {run} in its path.")
        for run, path in zip(runs, paths, strict=True):
            write_file(path, RunFile.of(run, source).content(compressed=path.suffix == ".gz"))
        return list(map(str, paths))

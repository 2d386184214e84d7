"""What the exporters that write files share."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.results.exporters.contract import Exporter
from evalplane.results.reader import ResultsSource


class FileExporter(Exporter):
    option_names: ClassVar[Sequence[str]] = ("path",)
    writes_files = True
    default_path: ClassVar[str]
    overwrites: ClassVar[bool] = True
    """Whether a later export to the same path replaces this one."""

    def path_for(self, run: EvalRun) -> Path:
        """`{run}` in the path stands for the run's name."""
        return Path(self.options.get("path", self.default_path).replace("{run}", run.metadata.name))


class ReportExporter(FileExporter):
    """One text for all the runs that share a path. A run with no scores is reported too."""

    @abstractmethod
    def render(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> str: ...

    def takes(self, run: EvalRun) -> bool:
        return True

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        by_path = defaultdict(list)
        for run in runs:
            by_path[self.path_for(run)].append(run)
        for path, its in by_path.items():
            write_file(path, self.render(its, source))
        return [str(self.path_for(run)) for run in runs]


def incomplete(run: EvalRun) -> Mapping[str, str]:
    """For `left_out`, in a format that others read as the score on a whole benchmark."""
    reasons = {}
    for result in run.status.results:
        if result.partial or result.subset:
            reasons[result.benchmark] = f"it {'was stopped early' if result.partial else f'has a {result.subset}'}."
        elif result.calibration or not result.headline:
            reasons[result.benchmark] = "it has no score of the model's on its primary metric."
    return reasons


def write_file(path: Path, text: str | bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None

"""What an exporter implements. A plugin registers its subclass under the entry point group `evalplane.exporters`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from evalplane.api.run import EvalRun
from evalplane.results.reader import ResultsSource


class Exporter(ABC):
    """Sends finished runs to one destination.

    It is made once before the model is asked, so the constructor should raise InputError for what cannot work, and
    call nothing. It is made again for each export.
    """

    option_names: ClassVar[Sequence[str]] = ()
    """The options that it takes. `--log-to TYPE:VALUE` sets the first."""
    writes_files: ClassVar[bool] = False
    """Its option `path` is then made absolute, and a cluster refuses it, since a pod's files go with the pod."""

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        self.options = options
        self.credential = credential

    def left_out(self, run: EvalRun) -> Mapping[str, str]:
        """The benchmarks of a run that it does not take, each with the reason."""
        return {}

    def takes(self, run: EvalRun) -> bool:
        """Whether the run has anything for it."""
        left_out = self.left_out(run)
        return any(result.benchmark not in left_out for result in run.status.results)

    @abstractmethod
    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> Sequence[str | None]:
        """Send the runs, and return for each the address or path of what it made. Raise Fault on a failure.

        Sending a run again must add nothing: `metadata.uid` identifies it. `source` reads samples and plans, and is
        None where the store is out of reach.
        """

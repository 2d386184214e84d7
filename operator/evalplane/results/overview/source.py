"""What these views read beside results, and keeping what took reading samples."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar, cast

from evalplane.api.run import EvalRun
from evalplane.api.slo import EvalSLO
from evalplane.api.suite import EvalSuite
from evalplane.results.index import ResultsIndex
from evalplane.results.reader import ResultsReader, ResultsSource

T = TypeVar("T")


class OverviewSource(ResultsSource, Protocol):
    """A Backend is one, and so are a report's chosen runs."""

    def logs(self, run: EvalRun) -> dict[str, str]: ...

    def suites(self) -> list[EvalSuite]: ...

    def slos(self) -> list[EvalSLO]: ...

    def budgets(self, slos: Sequence[EvalSLO]) -> list[EvalSLO]: ...


def source_of(index: ResultsIndex) -> OverviewSource:
    return cast(OverviewSource, index.source)


def kept(read: Callable[..., T], index: ResultsIndex, runs: Sequence[EvalRun], *arguments: str) -> T:
    """`read(reader, whole copies of the runs, *arguments)`. It is called again only once a run has changed."""
    source = cast(Hashable, index.source)
    return cast(T, _read_once(read, source, tuple(run.encode() for run in runs), arguments))


@lru_cache(16)
def _read_once(
    read: Callable[..., object], source: ResultsSource, runs: tuple[bytes, ...], arguments: tuple[str, ...]
) -> object:
    reader = ResultsReader(source)
    return read(reader, [reader.restore(EvalRun.decode(run)) for run in runs], *arguments)

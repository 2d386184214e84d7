"""The reports of --summary and --junit."""

from collections.abc import Sequence
from pathlib import Path

from evalplane.api.run import EvalRun
from evalplane.results.confidential import SharedSource
from evalplane.results.exporters.junit import JunitExporter
from evalplane.results.exporters.markdown import MarkdownExporter
from evalplane.results.reader import ResultsSource


def write_reports(
    runs: Sequence[EvalRun], summary: Path | None, junit: Path | None, source: ResultsSource | None = None
) -> None:
    """With a `source`, the summary shows the samples that got worse."""
    for path, kind in ((summary, MarkdownExporter), (junit, JunitExporter)):
        if path:
            kind({"path": str(path)}).export(runs, source and SharedSource(source, runs))

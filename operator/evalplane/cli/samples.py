"""The verb `samples`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.cli.runs import RunArgument
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, plain, print_data


class SamplesFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    JSONL = "jsonl"
    YAML = "yaml"


def samples(
    name: RunArgument,
    benchmark: options.Benchmark = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only errors, and misses on the primary metric.")] = False,
    only: Annotated[str | None, typer.Option("--id", help="Show this one sample in full.")] = None,
    output: Annotated[
        SamplesFormat, typer.Option("--output", "-o", help="How to print the result.")
    ] = SamplesFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    where: Annotated[
        str | None, typer.Option(metavar="CONDITION", help='Only those that meet it: score<0.5 or thumbs=="down".')
    ] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="FIELDS", help="Order by these. -score puts the highest first.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many.")] = None,
    append_to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add them to a file of questions, unless it has them already.")
    ] = None,
    input: Annotated[str | None, typer.Option(metavar="COLUMN", help="That file's column of questions.")] = None,
    expect: Annotated[str | None, typer.Option(metavar="COLUMN", help="Its column of expected answers.")] = None,
    encoding: options.Encoding = None,
) -> None:
    """Show a run's samples, or add them to a data set."""
    from evalplane.api.base import user_path
    from evalplane.data.csv_writer import csv_text
    from evalplane.results.confidential import WITHHELD, SharedSource
    from evalplane.results.reader import ResultsReader
    from evalplane.results.sample_fields import flat, narrow
    from evalplane.results.samples import select_samples
    from evalplane.sdk.regression_set import append_samples
    from evalplane.views import runs as views

    if not append_to and (input or expect or encoding):
        raise InputError("--input, --expect and --encoding describe the file of --append-to.")
    backend = open_backend(store, cluster, namespace)
    source = backend if output == SamplesFormat.TABLE and not append_to else SharedSource(backend)
    rows = list(select_samples(ResultsReader(source), backend.get(name), benchmark, failed=failed, only=only))
    if only and not rows:
        raise InputError(f"--id: {name} has no such sample. `evalplane samples {name}` lists them.")
    rows = [rows[index] for index in narrow(rows, where, sort, limit)]
    if append_to and (held := next((row for row in rows if str(row.sample.prompt).startswith(WITHHELD)), None)):
        raise InputError(f"--append-to: {held.benchmark} is confidential, so its samples are not copied.")
    if append_to:
        chosen, path = ((name, row.sample) for row in rows), user_path(str(append_to))
        done = append_samples(path, chosen, input=input, expect=expect, encoding=encoding)
        err.print(plain(f"{append_to}: {done.added} added, {done.duplicates} there already."))
    if output == SamplesFormat.CSV:
        text = csv_text(list(map(flat, rows)))
        print(plain(text).plain if sys.stdout.isatty() else text, end="")
    elif output != SamplesFormat.TABLE:
        print_data([{"benchmark": each, **sample.document()} for each, sample, _ in rows], OutputFormat(output))
    elif only:
        for _, sample, _ in rows:
            views.show_sample(sample)
    elif not append_to:
        views.show_samples(rows)

"""`evalplane matrix`, `ui` and `report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.slo import read_slos
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, plain, print_data

FirstBaselineOption = Annotated[
    str | None,
    typer.Option("--baseline", metavar="MODEL", help="The model, or run, that the page opens with as its baseline."),
]


class MatrixFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    MARKDOWN = "markdown"
    MD = "md"
    JSON = "json"
    YAML = "yaml"


def matrix(
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Mark the significant changes from this model, or run.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="Only these models. Wildcards work: 'sft-*'.")
    ] = None,
    benchmarks: Annotated[list[str] | None, typer.Option("--benchmark", "-b", help="Only these benchmarks.")] = None,
    output: Annotated[MatrixFormat, typer.Option("--output", "-o", help="How to print it.")] = MatrixFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show models by benchmarks."""
    from evalplane.results.index import ResultsIndex
    from evalplane.results.matrix.changes import narrow_matrix
    from evalplane.views import matrix as matrix_views

    index = ResultsIndex(open_backend(store, cluster, namespace))
    found = narrow_matrix(index.matrix, index.change, baseline=baseline, models=models, benchmarks=benchmarks)
    if not found.models:
        err.print("There are no scores here. `evalplane run` makes some.")
    if output == MatrixFormat.TABLE:
        matrix_views.show(found)
    elif output == MatrixFormat.CSV:
        print(matrix_views.as_csv(found), end="")
    elif output in (MatrixFormat.MARKDOWN, MatrixFormat.MD):
        print(matrix_views.as_markdown(found), end="")
    else:
        print_data(found.document(), OutputFormat(output))


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any that is free.")] = 8642,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    baseline: FirstBaselineOption = None,
    lang: options.Lang = None,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    files: options.SloFiles = None,
) -> None:
    """Serve the matrix and the runs on this machine's loopback address, until Ctrl-C.

    It shows the error budgets of the EvalSLOs in -f or, with --cluster and no file, of those on the cluster.
    """
    import asyncio

    from evalplane.results.index import ResultsIndex
    from evalplane.results.matrix.changes import baseline_row
    from evalplane.web.server import make_app, serve_until_stopped

    def announce(url: str) -> None:
        print(url, flush=True)
        err.print("Serving the matrix. Ctrl-C stops it.")
        if browser:
            typer.launch(url)

    library = ResultsIndex(backend := open_backend(store, cluster, namespace), slos=read_slos(files, namespace))
    app = make_app(
        backend, library, {"baseline": baseline and baseline_row(library.matrix, baseline).name, "language": lang}
    )
    asyncio.run(serve_until_stopped(app, port, announce))


def report(
    file: Annotated[Path, typer.Option("--html", metavar="FILE", dir_okay=False, help="The file to write.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="The runs that the file holds, with their baselines and samples."),
    ] = None,
    baseline: FirstBaselineOption = None,
    lang: options.Lang = None,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Add the scores and history of every other run, as when none is named.")
    ] = False,
) -> None:
    """Write runs and their matrix as one HTML file that needs no network."""
    from evalplane.results.exporters.files import write_file
    from evalplane.results.report_contents import choose_contents
    from evalplane.web.page import report_page

    backend = open_backend(store, cluster, namespace)
    contents = choose_contents(backend, names or (), baseline, everything=everything or not names)
    write_file(file, report_page(contents, lang))
    index, uids = contents.results, contents.uids
    held = ", ".join(index.run(uid).metadata.name for uid in uids)
    held = f"the samples of {held}" if uids else "no samples. Name runs to add theirs"
    others = f"the scores of all {len(index.runs):,} runs, and " * (everything or not names)
    err.print(plain(f"Wrote {file}, with {others}{held}."))

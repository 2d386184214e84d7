"""`evalplane matrix`, `ui` and `report`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError, suggest
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, plain, print_data

if TYPE_CHECKING:
    from evalplane.results.matrix.records import Matrix

FirstBaselineOption = Annotated[
    str | None, typer.Option("--baseline", metavar="MODEL", help="The baseline that the page opens with.")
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

    found = ResultsIndex(open_backend(store, cluster, namespace)).matrix
    narrow_matrix(found, baseline=baseline, models=models, benchmarks=benchmarks)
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
) -> None:
    """Serve the matrix on this machine's loopback address, until Ctrl-C."""
    import asyncio

    from evalplane.results.index import ResultsIndex
    from evalplane.web.server import make_app, serve_until_stopped

    def announce(url: str) -> None:
        print(url, flush=True)
        err.print("Serving the matrix. Ctrl-C stops it.")
        if browser:
            typer.launch(url)

    library = ResultsIndex(backend := open_backend(store, cluster, namespace))
    app = make_app(backend, library, _settings(library.matrix, baseline, lang))
    asyncio.run(serve_until_stopped(app, port, announce))


def report(
    file: Annotated[Path, typer.Option("--html", metavar="FILE", dir_okay=False, help="The file to write.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="The runs whose samples the file holds.")
    ] = None,
    baseline: FirstBaselineOption = None,
    lang: options.Lang = None,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Write the matrix as one HTML file that needs no network."""
    from evalplane.planning.plan import RunKey
    from evalplane.results.confidential import SharedSource
    from evalplane.results.exporters.files import write_file
    from evalplane.results.index import ResultsIndex
    from evalplane.results.matrix.changes import scores_of
    from evalplane.results.reader import ResultsReader
    from evalplane.web.page import report_page

    backend = open_backend(store, cluster, namespace)
    named = {RunKey.of(ResultsReader(backend).scored_run(name)).uid: name for name in names or ()}
    library = ResultsIndex(SharedSource(backend))
    rows = {s.uid: row.name for row in library.matrix.models for cell in row.cells.values() for s in scores_of(cell)}
    if absent := [name for uid, name in named.items() if uid not in rows]:
        raise InputError(f"{absent[0]} has no cell in the matrix: it is partial, a calibration, or of retired metrics.")
    if baseline is None and len(named) > 1:
        baseline = rows[next(iter(named))]
    write_file(file, report_page(library, named, _settings(library.matrix, baseline, lang)))
    held = f"the samples of {', '.join(named.values())}" if named else "no samples. Name runs to add theirs"
    err.print(plain(f"Wrote {file}, with {held}."))


def _settings(found: "Matrix", baseline: str | None, lang: str | None) -> dict[str, object]:
    names = [row.name for row in found.models]
    if baseline not in (None, *names):
        raise InputError(f"--baseline: no model {baseline!r} has scores.{suggest(baseline or '', names)}")
    return {"baseline": baseline, "language": lang}

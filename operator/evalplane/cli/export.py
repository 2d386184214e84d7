"""`evalplane export`."""

from pathlib import Path
from typing import Annotated

import typer

from evalplane.api.errors import Fault
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, out, plain, print_data


def export(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs that have ended. Wildcards work: 'sft-*'.")
    ],
    log_to: options.LogTo = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", dir_okay=False, help="Write the run with its samples, for --baseline. .gz compresses."),
    ] = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Send runs to a tracker or a file. With neither flag, repeat their own exports that failed.

    Exit status: 3 if an export failed.
    """
    from evalplane.sdk.export import export_runs
    from evalplane.views.runs import show_exports

    exported = export_runs(open_backend(store, cluster, namespace), names, log_to or (), file)
    if output == OutputFormat.TABLE:
        for run, statuses in exported:
            out.print(plain(run.metadata.name, "bold"), plain("" if statuses else "has no export left to repeat."))
            show_exports(statuses)
    else:
        print_data([{"run": run.metadata.name} | each.document() for run, its in exported for each in its], output)
    raise typer.Exit(Fault.exit_status if any(each.state == "Failed" for _, its in exported for each in its) else 0)

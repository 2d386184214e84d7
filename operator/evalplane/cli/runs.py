"""The verbs that look at runs, and `prune`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.cli.slo import read_slos
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, out, plain, print_data, print_result

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's name. The newest run of that name is meant.")]


def ls(
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """List runs, oldest first."""
    from evalplane.views import runs as views

    print_result(open_backend(store, cluster, namespace).runs(), views.show_runs, output)


def get(
    name: RunArgument,
    summary: options.Summary = None,
    junit: options.Junit = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show a run and its scores."""
    from evalplane.results.exporters.reports import write_reports
    from evalplane.views import runs as views

    backend = open_backend(store, cluster, namespace)
    run = backend.get(name)
    write_reports([run], summary, junit, backend)
    print_result(run, views.show_state, output)


def logs(
    name: RunArgument,
    benchmark: options.Benchmark = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show the logs of a run's runners and model servers."""
    from evalplane.results.samples import require_stored, select_benchmarks

    backend = open_backend(store, cluster, namespace)
    run = backend.get(name)
    wanted = [f"runner-{each}" for each in select_benchmarks(run, benchmark)]
    texts = {source: text for source, text in backend.logs(run).items() if benchmark is None or source in wanted}
    if not texts:
        require_stored(backend.frozen_plan, run)
    if output != OutputFormat.TABLE:
        print_data(texts, output)
        return
    if not texts:
        err.print(plain(f"{name} has no logs."))
    for source, text in texts.items():
        out.print(plain(f"==> {source} <==", "bold"))
        out.print(plain(re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r", "\n")), soft_wrap=True)


def prune(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Such as 90d or 12h.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    files: options.SloFiles = None,
) -> None:
    """Remove old runs from the store, with the answers that no other run uses.

    Runs in the window of an EvalSLO stay, if it is on the cluster or given with -f.
    """
    from evalplane.api.base import seconds
    from evalplane.views import runs as views

    if not re.fullmatch(r"([0-9]{1,5}[dhms]){1,4}", older_than):
        raise InputError("--older-than: write a duration such as 90d or 12h.")
    before = datetime.now(UTC) - timedelta(seconds=seconds(older_than))
    runs = open_backend(store, cluster, namespace).prune(before, dry_run=dry_run, slos=read_slos(files, namespace))
    print_result(runs, views.show_runs, output)
    err.print(f"Runs {'that would be ' if dry_run else ''}removed: {len(runs)}.")

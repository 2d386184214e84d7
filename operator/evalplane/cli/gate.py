"""`evalplane gate`."""

from pathlib import Path
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.slo import budgets_for, read_slos
from evalplane.sdk.backend import open_backend
from evalplane.sdk.exit_status import worst_status
from evalplane.views.console import OutputFormat, out, plain, print_data


def gate(
    names: Annotated[list[str], typer.Argument(metavar="RUN...", help="The runs to judge.")],
    file: Annotated[Path, typer.Option("--gate", help="A file with the gate's rules.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run, or its file. By default, each run's own baseline.")
    ] = None,
    summary: options.Summary = None,
    junit: options.Junit = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    slo_files: options.SloFiles = None,
) -> None:
    """Judge finished runs by a gate, and name the best that passes. Nothing is stored.

    Exit status: 0 if one passes, else the worst of theirs: 2, 3, 1, then 4.
    """
    from evalplane.api.manifests import read_gate
    from evalplane.results.exporters.reports import write_reports
    from evalplane.results.gate import best_run, gate_runs
    from evalplane.results.reader import ResultsReader
    from evalplane.results.run_file import SourceWithFiles
    from evalplane.views import verdicts

    rules, backend = read_gate(file), open_backend(store, cluster, namespace)
    reader = ResultsReader(SourceWithFiles(backend, baseline))
    base = reader.scored_run(baseline) if baseline else None
    runs = [reader.run(name) for name in names]
    budgets = budgets_for(rules, backend, read_slos(slo_files, namespace), runs[0].metadata.namespace or "default")
    runs = gate_runs(reader, runs, rules, origin=str(file), baseline=base, budgets=budgets)
    write_reports(runs, summary, junit, reader.source)
    best = best_run(runs, rules, origin=str(file))
    if output == OutputFormat.TABLE:
        for run in runs:
            out.print(plain(run.metadata.name, "bold"), plain(run.status.failure and run.status.failure.message))
            verdicts.show_gate(run.status)
            verdicts.show_warnings(run.status)
        if best and rules.optimize:
            out.print(plain(f"\nThe best run that passes is {best.metadata.name}."))
    else:
        rows = [
            {"name": run.metadata.name}
            | run.status.model_dump(mode="json", include={"verdict", "gate", "failure", "warnings"}, exclude_none=True)
            for run in runs
        ]
        print_data({"runs": rows, "best": best and best.metadata.name}, output)
    raise typer.Exit(0 if best else worst_status(runs))

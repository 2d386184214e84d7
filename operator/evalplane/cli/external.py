"""`evalplane external`: scores from a licensed harness or a physical rig."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from evalplane.api.errors import InputError, suggest
from evalplane.cli import options
from evalplane.cli.signals import stopping_on_signals
from evalplane.sdk.backend import open_backend
from evalplane.sdk.exit_status import exit_status
from evalplane.views.console import OutputFormat, print_result

app = typer.Typer(no_args_is_help=True, help="Keep scores that were made elsewhere in the same history.")


@app.command()
def create(
    benchmarks: Annotated[
        list[str], typer.Option("--name", metavar="BENCHMARK", help="The benchmark, in the catalogue or not.")
    ],
    model: Annotated[str, typer.Option("--model", "-m", help="The model's name.")],
    run_name: Annotated[str | None, typer.Option("--run", help="The run's name. By default one is made up.")] = None,
    revision: Annotated[str | None, typer.Option(help="Which weights were measured.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Such as maxErrorRate=0.01.")
    ] = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    files: options.SloFiles = None,
) -> None:
    """Make a run that waits for its scores, and print its name."""
    from evalplane.sdk.compose import RunArguments, compose

    arguments = RunArguments(
        benchmarks=benchmarks,
        model=model,
        external=True,
        name=run_name,
        namespace=namespace,
        revision=revision,
        assignments=assignments or [],
    )
    ((run, _),), given = compose(arguments)
    for path in files or ():
        given.read(path)
    on_stop = partial(stopping_on_signals, cluster=cluster)
    run = open_backend(store, cluster, namespace).run(run, given, lambda _: None, on_stop)
    if run.status.failure:
        raise InputError(run.status.failure.message)
    print_result(run, lambda _: print(run.metadata.name), output)


@app.command()
def submit(
    name: Annotated[str, typer.Argument(metavar="RUN", help="The name that `external create` printed.")],
    scores: Annotated[Path, typer.Option(help="Numbers by metric, one row a sample, or a harness's result file.")],
    benchmark: Annotated[str | None, typer.Option("--benchmark", "-b", help="Which, if the run has several.")] = None,
    tasks: Annotated[list[str] | None, typer.Option("--task", help="The tasks to take from a result file.")] = None,
    harness: Annotated[
        str | None, typer.Option(help="What made the scores, with its version. It is part of the benchmark's version.")
    ] = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="COLUMN", help="A column of scores. The first is primary.")
    ] = None,
    summary_rows: Annotated[
        Literal["drop", "keep"] | None, typer.Option(help="What to do with rows that look like totals.")
    ] = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Give a run its scores. After a file that is refused, the run still waits."""
    from evalplane.planning.status import check_awaits_scores
    from evalplane.results.importers.scores import read_scores
    from evalplane.results.importers.values import FileLayout
    from evalplane.results.reader import ResultsReader
    from evalplane.scoring.conclusion import compare_and_gate
    from evalplane.scoring.score_table import ScoredResult, ScoreTable
    from evalplane.views import runs

    backend = open_backend(store, cluster, namespace)
    run = backend.get(name)
    plan = check_awaits_scores(run, backend.frozen_plan(run))
    scored = {result.benchmark for result in run.status.results}
    waiting = [each.name for each in plan.benchmarks if each.name not in scored]
    if benchmark not in waiting and (benchmark or len(waiting) > 1):
        raise InputError(f"--benchmark: name one that still waits for scores.{suggest(benchmark or '', waiting, 32)}")
    planned = plan.benchmark(benchmark or waiting[0])
    layout = FileLayout(metrics or (), summary_rows, decimal and decimal.value, encoding)
    outcome, samples = read_scores(
        scores, planned, max_error_rate=plan.spec.max_error_rate, harness=harness, tasks=tasks or (), layout=layout
    )
    assert outcome.result
    reader = ResultsReader(backend)
    base = reader.baseline_result(reader.baseline_of(run), planned.name, blocked=plan.baseline_blocked)
    outcome.rules = compare_and_gate(ScoredResult(outcome.result, ScoreTable(samples)), base, plan.spec.gate)
    run = backend.submit(run, planned.name, outcome, samples)
    print_result(run, runs.show_run, output)
    raise typer.Exit(exit_status(run))

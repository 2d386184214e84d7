"""`evalplane judge`: measuring a judge."""

from pathlib import Path
from typing import Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.cli.run import execute_runs
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat

app = typer.Typer(no_args_is_help=True, help="Measure a judge against people's labels.")


@app.command()
def calibrate(
    labels: Annotated[Path, typer.Argument(help="A file of labelled answers or pairs, or a calibration's pack.")],
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="The judge's model. On a cluster, by default the operator's.")
    ] = None,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="The judge's URL, ending in /v1.")] = None,
    credentials: Annotated[
        str | None, typer.Option(metavar="REF", help="Its API key, as env:NAME or secret:name/key.")
    ] = None,
    rubric: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="The Rubric that the labels were given by.")
    ] = None,
    refusals: Annotated[bool, typer.Option("--refusals", help="The labels say whether each answer refuses.")] = False,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="NAME=YOURS", help="A column that has another name.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The run's name.")] = None,
    limit: Annotated[int | None, typer.Option(help="Rows to take.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="RUN", help="An earlier calibration to compare with.")] = None,
    gate: options.Gate = None,
    assignments: options.Set = None,
    dry_run: options.DryRun = False,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    sample: options.Sample = None,
    encoding: options.Encoding = None,
    provider: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The judge's API: openai, openai-responses, azure, anthropic, gemini, bedrock or ollama.",
        ),
    ] = None,
) -> None:
    """Score a judge against labels: agreement, kappa, Spearman, consistency, position bias and discrimination."""
    from evalplane.authoring.calibration import add_calibration
    from evalplane.sdk.compose import RunArguments, compose

    if not (model or cluster or assignments):
        raise InputError("Name the judge with -m, and --endpoint or --provider.")
    flags = [*(word for each in columns or () for word in ("--column", each)), *["--refusals"] * refusals]
    given, benchmark = add_calibration(labels, rubric, flags, encoding)
    arguments = RunArguments(
        benchmarks=[benchmark],
        cluster=cluster,
        name=name,
        namespace=namespace,
        judge=model,
        judge_endpoint=endpoint,
        judge_credentials=credentials,
        judge_provider=provider,
        limit=limit,
        sample=sample,
        baseline=baseline,
        gate=gate,
        assignments=["model.judge=true", *(assignments or ())],
    )
    backend = open_backend(store, cluster, namespace)
    execute_runs(backend, *compose(arguments, given), cluster=cluster, dry_run=dry_run, output=output)

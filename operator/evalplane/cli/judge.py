"""`evalplane judge`: measuring a judge."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError, Reason
from evalplane.cli import options
from evalplane.cli.run import execute_runs
from evalplane.sdk.backend import Backend, open_backend
from evalplane.views.console import OutputFormat

if TYPE_CHECKING:
    from evalplane.api.run import EvalRun

app = typer.Typer(no_args_is_help=True, help="Measure a judge against people's labels.")


@app.command()
def calibrate(
    labels: Annotated[
        Path,
        typer.Argument(help="A file of labelled answers or pairs, a calibration's pack, or a run that was labelled."),
    ],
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
    labelled_benchmark: Annotated[
        str | None, typer.Option("--benchmark", "-b", help="Of a run that was labelled, the benchmark to take.")
    ] = None,
) -> None:
    """Score a judge against labels: agreement, kappa, Spearman, consistency, position bias and discrimination."""
    from evalplane.api.base import resource_name
    from evalplane.authoring.calibration import add_calibration, add_labelled_set
    from evalplane.authoring.labelled_run import labelled_set
    from evalplane.sdk.compose import RunArguments, compose

    if not (model or cluster or assignments):
        raise InputError("Name the judge with -m, and --endpoint or --provider.")
    flags = [*(word for each in columns or () for word in ("--column", each)), *["--refusals"] * refusals]
    backend = open_backend(store, cluster, namespace)
    with TemporaryDirectory(prefix="evalplane-labels-") as folder:
        if labelled := _labelled_run(backend, labels):
            if flags or encoding:
                raise InputError("--column, --refusals and --encoding describe a file, and not a run's labels.")
            chosen = labelled_set(backend, labelled, labelled_benchmark, rubric and resource_name(rubric))
            given, benchmark = add_labelled_set(chosen, labelled.metadata.name, Path(folder))
        else:
            given, benchmark = add_calibration(labels, rubric, flags, encoding)
            if labelled_benchmark:
                raise InputError(f"--benchmark chooses among a run's labels, and {labels} is no run.")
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
        execute_runs(backend, *compose(arguments, given), cluster=cluster, dry_run=dry_run, output=output)


def _labelled_run(backend: Backend, labels: Path) -> "EvalRun | None":
    """A file comes before a run of its name."""
    if labels.exists() or len(labels.parts) > 1:
        return None
    try:
        return backend.get(str(labels))
    except InputError as error:
        if error.reason != Reason.RUN_NOT_FOUND:
            raise
        return None

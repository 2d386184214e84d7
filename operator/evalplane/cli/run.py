"""`evalplane run`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from evalplane.cli import options
from evalplane.cli.signals import stopping_on_signals
from evalplane.sdk.backend import Backend
from evalplane.sdk.exit_status import exit_status, sweep_status, worst_status
from evalplane.views.console import OutputFormat, err, out, plain, print_data, print_result

if TYPE_CHECKING:
    from evalplane.api.manifests import ManifestSet
    from evalplane.api.run import EvalRun
    from evalplane.planning.plan import Plan
    from evalplane.sdk.batch import RunBatch
    from evalplane.sdk.prepare import Sweep


def run(
    benchmarks: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[BENCHMARK]...", help="Benchmarks by name, RUNNER:TASK, @COLLECTION, packs, or files of rows."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            help="A hub name, a folder, an adapter, run:NAME, python:FILE:FUNCTION, or with --endpoint its name. "
            "Several make a grid.",
        ),
    ] = None,
    files: Annotated[list[Path] | None, typer.Option("--file", "-f", help="A manifest, or a folder of them.")] = None,
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --cluster, start from this EvalSuite's template.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The run's name. The same name resumes an unfinished run.")] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible URL, ending in /v1.")
    ] = None,
    credentials: Annotated[
        str | None, typer.Option(metavar="REF", help="The API key or hub token, as env:NAME or secret:name/key.")
    ] = None,
    revision: Annotated[
        str | None, typer.Option(help="Names the weights, so that later runs reuse the answers.")
    ] = None,
    recorded: Annotated[Path | None, typer.Option(help="Score a file of answers that were made elsewhere.")] = None,
    limit: Annotated[int | None, typer.Option(help="Take the first problems of each suite, for a trial.")] = None,
    num_fewshot: Annotated[int | None, typer.Option(help="Solved examples before each problem.")] = None,
    replicas: Annotated[int | None, typer.Option(help="Servers that share the requests.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="An earlier run to compare with, or its file from `export`.")
    ] = None,
    gate: options.Gate = None,
    assignments: options.Set = None,
    data_dir: Annotated[
        Path | None, typer.Option(envvar="EVALPLANE_DATA_DIR", help="A data mirror to read in place of the network.")
    ] = None,
    dry_run: options.DryRun = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="The judge's model.")] = None,
    judge_endpoint: Annotated[str | None, typer.Option(metavar="URL", help="The judge's URL, ending in /v1.")] = None,
    judge_credentials: Annotated[str | None, typer.Option(metavar="REF", help="The judge's API key.")] = None,
    sample: options.Sample = None,
    encoding: options.Encoding = None,
    log_to: options.LogTo = None,
    provider: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The endpoint's API: openai, openai-responses, azure, anthropic, gemini, bedrock or ollama.",
        ),
    ] = None,
    judge_provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="The judge's API, named as the model's is.")
    ] = None,
    reasoning_effort: Annotated[
        str | None,
        typer.Option(metavar="LEVEL", help="For an endpoint: none, minimal, low, medium, high, xhigh or max."),
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest answer in tokens, with its reasoning.")] = None,
    temperature: Annotated[float | None, typer.Option(help="The sampling temperature. 0 is greedy.")] = None,
    repeats: Annotated[int | None, typer.Option(help="Answers for each problem.")] = None,
    batch: Annotated[
        bool,
        typer.Option("--batch", help="Ask through the provider's batch route, which costs less and may take a day."),
    ] = False,
    baseline_model: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A model to compare with, written as for -m. It is scored first."),
    ] = None,
    input: Annotated[str | None, typer.Option(metavar="COLUMN", help="A file's column of questions.")] = None,
    expect: Annotated[str | None, typer.Option(metavar="COLUMN", help="A file's column of expected answers.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read, of a workbook.")] = None,
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SCORERS",
            help="For a file: exact_match, contains, regex:PATTERN, number, choice, json, FILE.py:FUNCTION and more.",
        ),
    ] = None,
    rubric: Annotated[
        str | None, typer.Option(metavar="TEXT|@FILE", help="For a file: what --judge grades by.")
    ] = None,
    system: Annotated[
        list[str] | None, typer.Option(metavar="TEXT|@FILE", help="A system prompt. Several make a grid.")
    ] = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT|@FILE", help="A template with {{column}} in it. Several make a grid."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the pack and the manifest that do the same.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Try one request on the model and one on the judge, and no more.")
    ] = False,
    pass_at: Annotated[
        str | None, typer.Option(metavar="K,K", help="With repeats, more values of k for pass@k and pass^k.")
    ] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py[:FUNCTION]", help="For a file: the functions that answer the model's tool calls."
        ),
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(help="For rows with tools, how often the model is asked in one turn. By default 20.")
    ] = None,
) -> None:
    """Evaluate a model, and print its scores."""
    execute(dict(locals()))


def execute(flags: Mapping[str, Any]) -> NoReturn:
    """Carry out `run` or `sweep`, given all its parameters."""
    from evalplane.sdk.batch import RunBatch
    from evalplane.sdk.prepare import prepare

    benchmarks, files = options.with_more_files(flags["benchmarks"], flags["files"])
    work = prepare({**flags, "benchmarks": benchmarks, "files": files, "assignments": flags["assignments"] or ()})
    how = {name: flags[name] for name in ("cluster", "dry_run", "output", "data_dir", "summary", "junit")}
    if flags["check"]:
        from evalplane.sdk.check import check

        for sentence in check(work, flags["data_dir"], cluster=flags["cluster"]):
            (out if flags["output"] == OutputFormat.TABLE else err).print(plain(sentence))
        if not flags["dry_run"]:
            raise typer.Exit
    if isinstance(work, RunBatch):
        execute_runs(*work, **how)
    _execute_sweep(work, **how)


def execute_runs(
    backend: Backend,
    runs: "list[tuple[EvalRun, str]]",
    given: "ManifestSet",
    *,
    cluster: bool,
    dry_run: bool,
    output: OutputFormat,
    data_dir: Path | None = None,
    summary: Path | None = None,
    junit: Path | None = None,
) -> NoReturn:
    """Carry out the runs, print what came of it, and exit with the worst status."""
    from evalplane.sdk.batch import RunBatch
    from evalplane.views import runs as views

    batch = RunBatch(backend, runs, given)
    ended: list[EvalRun] = []

    def on_end(each: "EvalRun") -> None:
        ended.append(each)
        if not batch.grid:
            if output == OutputFormat.TABLE:
                views.show_run(each)
            explain(each)

    try:
        if dry_run:
            for each, plan in batch.plans():
                _show_plan(plan, data_dir, output, _model_calls(batch, plan, data_dir), cluster=cluster)
                ended.append(each)
        else:
            on_stop = partial(stopping_on_signals, cluster=cluster)
            batch.execute(watching=views.progress_bar, on_stop=on_stop, on_end=on_end, summary=summary, junit=junit)
    finally:
        if ended and batch.grid and not dry_run:
            _end_grid(backend, batch.grid, ended, output)
        if ended and output != OutputFormat.TABLE:
            documents = [each.document() for each in ended]
            print_data(documents[0] if len(runs) == 1 else documents, output)
    raise typer.Exit(0 if dry_run else worst_status(ended))


def _execute_sweep(
    sweep: "Sweep", *, cluster: bool, dry_run: bool, output: OutputFormat, data_dir: Path | None, **reports: Path | None
) -> NoReturn:
    from evalplane.views import runs as views
    from evalplane.views.sweep import show_ending, show_sweep

    if dry_run:
        for _, plan in sweep.plans():
            _show_plan(plan, data_dir, output, cluster=cluster)
        if output != OutputFormat.TABLE:
            print_data(sweep.suite.as_written(), output)
        raise typer.Exit
    on_stop = partial(stopping_on_signals, cluster=cluster)
    runs = sweep.execute(watching=views.progress_bar, on_stop=on_stop, on_end=show_ending, **reports)
    print_result(sweep.suite, lambda suite: show_sweep(suite, runs), output)
    raise typer.Exit(sweep_status(sweep.suite, runs))


def _end_grid(backend: Backend, name: str, ended: "list[EvalRun]", output: OutputFormat) -> None:
    from evalplane.results.grid import compare_grid
    from evalplane.results.reader import ResultsReader
    from evalplane.views.grid import show_grid

    if output == OutputFormat.TABLE:
        show_grid(compare_grid(ResultsReader(backend), ended))
    # A mistake in the rows fails every run alike.
    for each in {str(run.status.failure): run for run in ended if run.status.failure}.values():
        explain(each)
    if not all(run.status.finished for run in ended):
        err.print(plain(f"Stopped. To go on, run the same command with --name {name}"))


def _model_calls(batch: "RunBatch", plan: "Plan", data_dir: Path | None) -> Iterator[str]:
    from evalplane.sdk.dry_run import describe, estimate_calls

    for each in estimate_calls(batch.backend, plan, batch.given, data_dir):
        yield each if isinstance(each, str) else describe(each, plan)


def _show_plan(
    plan: "Plan", data_dir: Path | None, output: OutputFormat, notes: Iterable[str] = (), *, cluster: bool
) -> None:
    from evalplane.api.judged import is_judged
    from evalplane.views import runs as views

    notes = chain((f"warning: {each}" for each in plan.warnings or ()), notes)
    if output == OutputFormat.TABLE:
        views.show_plan(plan, notes)
    else:
        for note in notes:
            err.print(plain(note))
    if any(is_judged(benchmark.spec) for benchmark in plan.benchmarks):
        from evalplane.authoring.estimate import judge_calls

        for sentence in judge_calls(plan, data_dir, may_have_default=cluster):
            (out if output == OutputFormat.TABLE else err).print(plain(sentence))


def explain(ended: "EvalRun") -> int:
    """Say why a run has no scores, and return its exit status."""
    if failure := ended.status.failure:
        err.print(plain(f"error ({failure.reason}):", "bold red"), plain(failure.message))
    elif ended.spec.model.external and (ready := ended.status.ready):
        err.print(plain(ready.message))
    elif not ended.status.finished:
        err.print(plain(f"Stopped. To go on, run the same command with --name {ended.metadata.name}"))
    return exit_status(ended)

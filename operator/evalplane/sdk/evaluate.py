"""`evalplane.run`, `evalplane.arun`, `evalplane.rescore` and `evalplane.sweep`."""

import asyncio
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, ParamSpec, cast

from evalplane.api.base import user_path
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.sdk.batch import RunBatch
from evalplane.sdk.compose_sweep import SweepArguments
from evalplane.sdk.export import LogTo
from evalplane.sdk.handle import RunHandle, result_of
from evalplane.sdk.prepare import Work, prepare
from evalplane.sdk.result import RunResult, SweepResult
from evalplane.sdk.signatures import RESCORE_PARAMETERS, all_but, with_parameters_of
from evalplane.views.console import OutputFormat

StrPath = str | os.PathLike[str]
Rows = Iterable[Any]
"""A DataFrame, or dicts."""
Function = Callable[..., Any]
_Keywords = ParamSpec("_Keywords")


def run(
    benchmarks: StrPath | Rows | Sequence[StrPath | Rows] = (),
    *,
    model: StrPath | Function | Sequence[StrPath | Function] | None = None,
    input: str | None = None,
    expect: str | None = None,
    sheet: str | None = None,
    score: str | Function | Sequence[str | Function] | Mapping[str, str | Function] = (),
    rubric: str | None = None,
    tools: StrPath | Function | Sequence[StrPath | Function] = (),
    max_steps: int | None = None,
    system: StrPath | Sequence[StrPath] = (),
    prompt: StrPath | Sequence[StrPath] = (),
    save: StrPath | None = None,
    file: StrPath | Sequence[StrPath] = (),
    suite: str | None = None,
    name: str | None = None,
    endpoint: str | None = None,
    credentials: str | None = None,
    revision: str | None = None,
    recorded: StrPath | None = None,
    encoding: str | None = None,
    limit: int | None = None,
    sample: int | None = None,
    num_fewshot: int | None = None,
    replicas: int | None = None,
    baseline: StrPath | None = None,
    baseline_model: StrPath | None = None,
    gate: StrPath | None = None,
    judge: str | None = None,
    judge_endpoint: str | None = None,
    judge_credentials: str | None = None,
    provider: str | None = None,
    judge_provider: str | None = None,
    reasoning_effort: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    repeats: int | None = None,
    pass_at: int | str | Sequence[int] | None = None,
    batch: bool = False,
    set: Mapping[str, Any] | str | Sequence[str] = (),
    data_dir: StrPath | None = None,
    dry_run: bool = False,
    check: bool = False,
    summary: StrPath | None = None,
    junit: StrPath | None = None,
    log_to: LogTo | Sequence[LogTo] = (),
    output: Literal["table", "json", "jsonl", "yaml"] = "table",
    store: StrPath | None = None,
    cluster: bool = False,
    namespace: str | None = None,
    progress: bool = True,
    on_status: Callable[[EvalRun], None] | None = None,
) -> RunResult:
    """Evaluate a model, and wait for its scores. Each flag of `evalplane run` is a keyword here.

    It works in any thread, and where an event loop is running. A KeyboardInterrupt suspends the run before it is passed
    on, and the same `name` then resumes the run from its stored answers.

    Args:
        benchmarks: Benchmarks by name, packs by folder, files of rows, or rows as a DataFrame or a list of dicts.
        model: A hub name, a folder of weights or of an adapter, `run:NAME`, a function, or with `endpoint` the
            served name. Several make a grid.
        input: The rows' column of questions, unless it has a usual name.
        expect: Their column of expected answers.
        sheet: The sheet to read, of a workbook.
        score: For rows, scorers such as `contains`, or functions `fn(answer, row)`. A dict gives each its key.
        rubric: For rows, what `judge` grades by, as text or as `@FILE`.
        tools: For rows, the functions that answer the model's tool calls, or `FILE.py` for all of a file's.
        max_steps: For rows with tools, how often the model is asked in one turn. By default 20.
        system: A system prompt, as text, `@FILE` or a Path. Several make a grid.
        prompt: A template with `{{column}}` in it, given as `system` is. Several make a grid.
        save: Also write the pack and the manifest that do the same to this folder.
        file: Manifests, or folders of them. The other keywords override their fields.
        suite: With `cluster`, start from this EvalSuite's template.
        name: The run's name. The same name resumes an unfinished run.
        endpoint: An OpenAI-compatible URL, ending in /v1.
        credentials: The API key or hub token, as `env:NAME` or `secret:name/key`.
        revision: Names the weights, so that later runs reuse the answers.
        recorded: Score this file of answers that were made elsewhere.
        encoding: That of a file of rows or the `recorded` one, if it is not UTF-8.
        limit: Take the first problems of each suite, for a trial.
        sample: Take this many problems of each benchmark at random, the same for every model.
        num_fewshot: Solved examples before each problem.
        replicas: Servers that share the requests.
        baseline: An earlier run to compare with: its name, or the file that `evalplane export` wrote.
        baseline_model: Or a model to compare with, written like `model`. It is scored first, in a run of its own.
        gate: A file with a gate's rules.
        judge: The judge's model.
        judge_endpoint: The judge's URL, ending in /v1.
        judge_credentials: The judge's API key, written like `credentials`.
        provider: The endpoint's API: openai, openai-responses, azure, anthropic, gemini, bedrock or ollama.
        judge_provider: The judge's API, named as the model's is.
        reasoning_effort: For an endpoint: none, minimal, low, medium, high, xhigh or max.
        max_tokens: The longest answer in tokens, with its reasoning.
        temperature: The sampling temperature. 0 is greedy.
        repeats: Answers for each problem.
        pass_at: With repeats, more values of k for pass@k and pass^k.
        batch: Ask through the provider's batch route, which costs less and may take a day.
        set: Any fields of the spec, as `{"generation.maxTokens": 512}` or `["generation.maxTokens=512"]`.
        data_dir: A data mirror to read in place of the network. By default $EVALPLANE_DATA_DIR.
        dry_run: Only check the input. The result's `plans` say what would run, and its `calls` what it asks.
        check: As `dry_run`, but try one request on the model and one on the judge, and raise if either fails.
        summary: Also write Markdown for a pull request to this file.
        junit: Also write JUnit XML to this file.
        log_to: Where else to send the results, such as `mlflow` or `wandb:PROJECT`, or a destination as a dict.
        output: How the result displays and prints.
        store: A folder or s3://bucket/prefix. By default $EVALPLANE_STORE, or ~/.local/share/evalplane.
        cluster: Run on the current kubectl context.
        namespace: On a cluster, by default the context's own.
        progress: Whether a notebook shows a progress bar. Elsewhere nothing is shown.
        on_status: Called from another thread with the EvalRun, again and again while it runs.

    Returns:
        The result, also when the gate failed or the run broke. Its `exit_status` tells these apart.

    Raises:
        InputError: The arguments, a file or the data cannot work.
        Fault: The store or the cluster cannot be used.
    """
    return _evaluate(dict(locals()))


@with_parameters_of(run, "recorded", "save", "check")
def sweep(
    benchmarks: StrPath | Rows | Sequence[StrPath | Rows] = (),
    *,
    model: StrPath | Iterable[StrPath] = (),
    watch: bool = False,
    skip_to_newest: bool = False,
    race: bool = False,
    within: str | float | None = None,
    **keywords: Any,
) -> SweepResult:
    """Evaluate each checkpoint of a training run, and pick the best. Each flag of `evalplane sweep` is a keyword here.

    A KeyboardInterrupt suspends the sweep, and the same call then goes on from the runs that it has made.

    Args:
        benchmarks: Benchmarks by name, packs by folder, files of rows, or rows as a DataFrame or a list of dicts.
        model: One or several: folders such as `out/checkpoint-*`, a prefix in S3, a hub name, or with `endpoint` a
            served name.
        watch: Follow a training job, and return once its last checkpoint is scored.
        skip_to_newest: Of the checkpoints that wait their turn, score only the newest.
        race: Drop the checkpoints that are surely behind, and score only the winner in full.
        within: How far a race's winner may be from the best. By default `1%` or 0.01, which is one point.
        **keywords: As for `run`. `name` is the sweep's.

    Returns:
        The result, also when no checkpoint passes the gate. A checkpoint that is damaged, or whose run fails, is left
        out of the pick.

    Raises:
        InputError: The arguments or the data cannot work, or no checkpoint matches.
        Fault: The store or the cluster cannot be used, or the baseline model got no scores.
    """
    models = [_name_or_path(each) for each in as_list(model)]
    own = SweepArguments(models=models, watch=watch, skip_to_newest=skip_to_newest, race=race, within=within)
    return cast(SweepResult, _evaluate(keywords | {"benchmarks": benchmarks, "model": None, "sweep": own}))


@with_parameters_of(run, *all_but(run, RESCORE_PARAMETERS))
def rescore(
    run: str | RunResult, benchmarks: StrPath | Rows | Sequence[StrPath | Rows] = (), **keywords: Any
) -> RunResult:
    """Score a run's stored answers with other scorers, a rubric or a changed pack. The model is never asked.

    Args:
        run: Its name or UID, or its result. Give the same `store`, or `cluster`, as for that run.
        benchmarks: Packs, files of rows, rows or names. By default the run's own.
        **keywords: As for `run`, such as `score`, `rubric` and `judge`. `name` is the new run's.

    Returns:
        The new run's result. A sample with no stored answer is an error, which fails the run.

    Raises:
        InputError: There is no such run, or the arguments, a file or the data cannot work.
        Fault: The store or the cluster cannot be used.
    """
    if isinstance(run, RunResult):
        run = run.name if keywords["cluster"] else run.run.metadata.uid or run.name
    return _evaluate(keywords | {"benchmarks": benchmarks, "rescore": run})


def _evaluate(keywords: Mapping[str, Any]) -> RunResult:
    if keywords["dry_run"] or keywords["check"]:
        return _dry_run(keywords)
    handle = _start(_prepare(keywords), keywords)
    try:
        return handle.wait(progress=keywords["progress"])
    except KeyboardInterrupt:
        handle.suspend()
        handle.wait(progress=keywords["progress"])
        raise


def _with_keywords_of(
    original: Callable[_Keywords, RunResult],
) -> Callable[[Callable[..., Any]], Callable[_Keywords, Coroutine[Any, Any, RunResult]]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        vars(function)["__signature__"] = inspect.signature(original)
        return function

    return decorate


@_with_keywords_of(run)
async def arun(*args: Any, **kwargs: Any) -> RunResult:
    """Evaluate a model without blocking the event loop. Cancelling the task suspends the run.

    Args:
        *args: As for `run`.
        **kwargs: As for `run`.

    Returns:
        The result, also when the gate failed or the run broke. Its `exit_status` tells these apart.

    Raises:
        InputError: The arguments, a file or the data cannot work.
        Fault: The store or the cluster cannot be used.
    """
    bound = inspect.signature(run).bind(*args, **kwargs)
    bound.apply_defaults()
    keywords = bound.arguments
    if keywords["dry_run"] or keywords["check"]:
        return await asyncio.to_thread(_dry_run, keywords)
    handle = _start(await asyncio.to_thread(_prepare, keywords), keywords)
    try:
        return await handle._await(progress=keywords["progress"])
    except asyncio.CancelledError:
        handle.suspend()
        await handle._await(progress=keywords["progress"])
        raise


def _prepare(keywords: Mapping[str, Any]) -> Work:
    if keywords["output"] not in list(OutputFormat):
        raise InputError(f"output: write one of {', '.join(OutputFormat)}.")
    assignments = keywords["set"]
    converted = {
        "benchmarks": [_name_or_path(each) for each in _as_benchmarks(keywords["benchmarks"])],
        "model": [_name_or_path(each) for each in as_list(keywords["model"])],
        **{name: as_list(keywords[name]) for name in ("system", "prompt")},
        "files": [as_path(each) for each in as_list(keywords["file"])],
        "assignments": list(assignments.items()) if isinstance(assignments, Mapping) else as_list(assignments),
        "baseline": _name_or_path(keywords["baseline"]),
        "baseline_model": _name_or_path(keywords["baseline_model"]),
        "log_to": as_list(keywords["log_to"]),
        "store": store_of(keywords["store"]),
        "data_dir": data_dir_of(keywords["data_dir"]),
        **_paths(keywords, "recorded", "gate", "save"),
    }
    return prepare({**keywords, **converted})


def _start(batch: Work, keywords: Mapping[str, Any]) -> RunHandle:
    reports = _paths(keywords, "summary", "junit")
    return RunHandle(batch, on_status=keywords["on_status"], output=keywords["output"], **reports)


def _dry_run(keywords: Mapping[str, Any]) -> RunResult:
    batch = _prepare(keywords)
    runs, plans = zip(*batch.plans(), strict=True)
    data_dir = data_dir_of(keywords["data_dir"])
    if keywords["check"]:
        from evalplane.sdk.check import check

        with ThreadPoolExecutor(1) as thread:  # This one may have an event loop running.
            thread.submit(list, check(batch, data_dir, cluster=keywords["cluster"])).result()
    result = result_of(batch, runs, plans=plans, output=keywords["output"])
    if isinstance(batch, RunBatch):
        result._inputs = (batch.backend, batch.given, data_dir)
    return result


def _paths(keywords: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: as_path(keywords[name]) if keywords.get(name) else None for name in names}


def _as_benchmarks(value: Any) -> list[Any]:
    """A DataFrame, one of its columns, or a list of dicts, is one benchmark."""
    if hasattr(value, "columns") or hasattr(value, "to_frame"):
        return [value]
    listed = as_list(value)
    return [listed] if listed and isinstance(listed[0], Mapping) else listed


def _name_or_path(value: Any) -> Any:
    """A Path drops a leading ./, without which a missing folder would be taken for a name."""
    return str(as_path(value).absolute()) if isinstance(value, os.PathLike) else value


def as_path(value: StrPath) -> Path:
    """No shell has expanded the ~."""
    return user_path(os.fspath(value))


def as_list(value: Any) -> list[Any]:
    """One item may stand for a list of it."""
    return [value] if isinstance(value, str | os.PathLike | Mapping | EvalRun) or callable(value) else list(value or ())


def store_of(value: StrPath | None) -> str | None:
    """A result reads its samples later, perhaps from another current folder."""
    return None if not value else str(value) if "://" in str(value) else str(as_path(value).absolute())


def data_dir_of(value: StrPath | None) -> Path | None:
    folder = value or os.environ.get("EVALPLANE_DATA_DIR")
    return as_path(folder) if folder else None

"""Runs, plans and samples, for people."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from evalplane.api.answers import prompt_text
from evalplane.api.base import now
from evalplane.api.destination import DestinationStatus
from evalplane.api.errors import Reason
from evalplane.api.judge import Judgment
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.status import BenchmarkResult, Phase
from evalplane.planning.plan import Plan
from evalplane.results.formatting import change, goals_of, in_view, label_of, number, result_warnings
from evalplane.views.console import err, out, plain, table
from evalplane.views.production import production_notes
from evalplane.views.verdicts import show_gate, show_warnings

_COLOURS = {Phase.SUCCEEDED: "green", Phase.FAILED: "red", Phase.SUSPENDED: "yellow", None: ""}
_USAGE = {
    "latency_p50": "latency p50 {:,.0f} ms",
    "latency_p95": "p95 {:,.0f} ms",
    "completion_tokens_mean": "{:,.0f} tokens an answer",
    "cost_per_1k": "cost {:.4g} per 1,000",
}


@contextmanager
def progress_bar() -> Iterator[Callable[[EvalRun], None]]:
    """A bar for each run on a terminal. In a CI log, a line for each new reason and each tenth of the samples.

    Both get a line when a server stops answering, and another when that is over.
    """
    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    tasks: dict[str, TaskID] = {}
    said: dict[str, tuple[str, int]] = {}
    was_down: dict[str, bool] = {}
    warned: set[str] = set()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal, refresh_per_second=4) as bar:
        unused = [bar.add_task("Starting", total=None)]

        def update(run: EvalRun) -> None:
            name = run.metadata.name
            if name not in tasks:
                tasks[name] = unused.pop() if unused else bar.add_task("Starting", total=None)
            for warning in (each for each in run.status.warnings or () if each not in warned):
                warned.add(warning)
                err.print(plain("warning:", "yellow"), plain(warning))
            ready, progress = run.status.ready, run.status.progress
            if ready is None or run.status.finished:
                bar.update(tasks[name], visible=ready is None)
                return
            done, total = (progress.done, progress.total) if progress else (0, 0)
            description = f"{name}: {ready.reason}" if len(tasks) > 1 else ready.reason
            bar.update(tasks[name], description=description, completed=done, total=total or None)
            news = (ready.message, 0 if err.is_terminal else 10 * done // max(total, 1))
            down = ready.reason == Reason.NOT_ANSWERING
            bar_suffices = err.is_terminal and run.status.phase == Phase.RUNNING and not (down or was_down.get(name))
            if news != said.get(name) and not bar_suffices:
                err.print(plain(f"{name}: {ready.message}" + (f" {done}/{total}" if total else "")))
            said[name], was_down[name] = news, down

        yield update


def show_run(run: EvalRun) -> None:
    status = run.status
    facts = [f"model {status.model or run.spec.model.display_name}"]
    if status.started_at and status.finished_at:
        facts.append(f"took {_span(status.started_at, status.finished_at)}")
    elif status.progress and status.progress.total:
        facts.append(f"{status.progress.summary} samples")
    if status.gpu_seconds:
        facts.append(f"{status.gpu_seconds} GPU seconds")
    phase = plain(status.phase or Phase.PENDING, _COLOURS.get(status.phase, ""))
    out.print(plain(run.metadata.name, "bold"), phase, plain(f"({', '.join(facts)})"))
    if status.results:
        _show_scores(run)
    show_exports(status.destinations or ())


def show_exports(statuses: Iterable[DestinationStatus]) -> None:
    for each in statuses:
        if each.state == "Failed":
            out.print(plain(f"The export to {each.name} failed. {each.message}", "yellow"))
        else:
            done = f"Exported to {each.name}:" if each.state == "Exported" else f"Nothing went to {each.name}."
            out.print(plain(" ".join(filter(None, (done, each.location, each.message)))), soft_wrap=True)


def _show_scores(run: EvalRun) -> None:
    status = run.status
    baseline = status.provenance and status.provenance.baseline
    against = [f"Change from {baseline.name}"] if baseline else []
    goals = ["Goal"] if any(goals_of(metric) for result in status.results for metric in in_view(result)) else []
    scores = table("Benchmark", "Metric", "Score", "95% interval", *against, *goals, "Samples", right=("Score",))
    for result in status.results:
        for position, metric in enumerate(in_view(result)):
            first = position == 0
            style = "bold" if metric.primary else ""
            value, low, high = (number(each, metric.ratio) for each in (metric.value, metric.low, metric.high))
            cells = [result.benchmark if first else "", label_of(metric), value, low and f"{low} to {high}"]
            cells += [change(metric.delta, metric.ratio)] if baseline else []
            cells += [goals_of(metric)] if goals else []
            scores.add_row(*(plain(cell, style) for cell in cells), sample_counts(result) if first else "")
    if scores.row_count:
        out.print()
        out.print(scores)
    out.print()
    for result in status.results:
        show_notes(result)
    show_gate(status)
    show_warnings(status)


def show_state(run: EvalRun) -> None:
    """A run with its scores and, unless a verdict says it, why it is not ready."""
    show_run(run)
    if (ready := run.status.ready) and ready.status != "True" and not run.status.verdict:
        out.print(plain(f"\n{ready.reason}: {ready.message}"))


def show_notes(result: BenchmarkResult) -> None:
    usage = {metric.name: metric.value for metric in result.usage or ()}
    if facts := [text.format(usage[name]) for name, text in _USAGE.items() if name in usage]:
        facts = ["1 token an answer" if fact == "1 tokens an answer" else fact for fact in facts]
        out.print(plain(f"{result.benchmark}: {', '.join(facts)}", "dim"))
    if judge := result.judge:
        paid = [f"calls {judge.calls:,}", f"tokens {judge.prompt_tokens + judge.completion_tokens:,}"]
        paid += [f"cost {judge.cost:.4g}"] if judge.cost is not None else []
        paid += [f"stored verdicts {judge.cached:,}"] if judge.cached else []
        out.print(plain(f"{result.benchmark}: judged by {judge.identity}: {', '.join(paid)}", "dim"))
    for note in production_notes(result):
        out.print(plain(f"{result.benchmark}: {note}"))
    for kind, text in result_warnings(result):
        out.print(plain(f"{kind}: {text}", "yellow"))


def show_runs(runs: Iterable[EvalRun]) -> None:
    rows = table("Name", "Model", "Benchmarks", "Phase", "Progress", "Score", "Verdict", "Age")
    for run in runs:
        status, created = run.status, run.metadata.creation_timestamp
        model, benchmarks = status.model or run.spec.model.display_name, (ref.name for ref in run.spec.benchmarks)
        state = (plain(status.phase, _COLOURS.get(status.phase, "")), status.progress and status.progress.summary)
        age = created and _span(created, now())
        rows.add_row(run.metadata.name, model, ", ".join(benchmarks), *state, status.score, status.verdict, age)
    out.print(rows)


def show_plan(plan: Plan, notes: Iterable[str] = ()) -> None:
    model = plan.model
    how = f"{model.replicas} × {plan.engine}" if model.source else model.live.url if model.live else "recorded"
    how = "the judge itself" if model.judge else "a Python function" if model.python else how
    out.print(plain(plan.name, "bold"), plain(f"would evaluate {model.display_name} ({how})\n"))
    for note in notes:
        out.print(plain(f"{note}\n"))
    rows = table("Benchmark", "From", "Runner", "Suites", "Few-shot", "Limit", "Generation")
    for benchmark in plan.benchmarks:
        spec = benchmark.spec
        settings = spec.generation.document() if spec.generation else {}
        generation = " ".join(f"{name}={_brief(str(value), 80)}" for name, value in settings.items())
        subset = f"sample {spec.sample}" if spec.sample else spec.limit
        cells = (benchmark.name, benchmark.origin, spec.runner, ", ".join(spec.suites), spec.num_fewshot, subset)
        rows.add_row(*cells, generation)
    out.print(rows)


def show_samples(samples: Iterable[tuple[str, Sample, float | None]]) -> None:
    """A plain prompt is a harness's own layout, whose end says little, so only a chat's question is shown."""
    samples = list(samples)
    in_chat = any(not isinstance(sample.prompt, str) for _, sample, _ in samples)
    rows = table("Benchmark", "Sample", "Score", *["Question"] * in_chat, "Target", "Answer", right=("Score",))
    for benchmark, sample, score in samples:
        answer = f"error: {sample.error.message}" if sample.error else sample.answer or ""
        note = " (truncated)" if sample.truncated else " (empty)" if sample.empty else ""
        name = sample.id + (f" #{sample.repeat}" if sample.repeat else "")
        points = ("" if score is None else f"{score:.3g}") + (f" ({sample.failure})" if sample.failure else "")
        target = _brief((sample.target or "").strip().rpartition("\n")[2], 30)
        asked = [_brief(prompt_text(sample.prompt[-1:]) if isinstance(sample.prompt, list) else "", 50)] * in_chat
        rows.add_row(
            benchmark, name, points, *asked, target, plain(_brief(answer, 80) + note, "red" if sample.error else "")
        )
    out.print(rows)


def show_sample(sample: Sample) -> None:
    for field, value in sample.document().items():
        if field == "judgments":
            value = "".join(f"{_judgment(each)}\n" for each in sample.judgments or ())
        if isinstance(value, str) and "\n" in value:
            value = "\n" + textwrap.indent(value, "  ")
        out.print(plain(f"{field}:", "bold"), plain(value))
    out.print()


def _judgment(judgment: Judgment) -> str:
    subject = f" [{judgment.subject}]" if judgment.subject else ""
    evidence = f' Evidence: "{judgment.evidence}"' if judgment.evidence else ""
    source = f"{judgment.judge}, prompt {judgment.prompt_hash}"
    return f"{judgment.metric}{subject}: {judgment.verdict}. {judgment.reasoning}{evidence} ({source})"


def _brief(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def sample_counts(result: BenchmarkResult) -> str:
    counts = {"errored": result.errors, "truncated": result.truncated, "empty": result.empty}
    counts |= {"unparsed": result.unparsed, "cached": result.cached}
    notes = [result.subset] if result.subset else []
    notes += [f"{count} {what}" for what, count in counts.items() if count]
    notes += ["unsandboxed"] if result.unsandboxed else []
    notes += ["passed early" if result.passed_early else "stopped early"] if result.partial else []
    notes += ["judged"] if result.reproducibility_class else []
    notes += ["external"] if result.external else []
    return f"{result.samples or '?'} ({', '.join(notes)})" if notes else str(result.samples)


def _span(start: datetime, end: datetime) -> str:
    length = max(0, int((end - start).total_seconds()))
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("m", 60)) if length >= 2 * s), ("s", 1))
    return f"{length // size}{unit}"

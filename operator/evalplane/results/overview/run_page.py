"""One run in full: its verdict, how that came about, what differs from its baseline, and what it cost."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.api.redaction import redact
from evalplane.api.run import EvalRun
from evalplane.api.status import BenchmarkResult, Failure, RunRef
from evalplane.api.verdict import Health, Verdict
from evalplane.planning.plan import Plan, RunKey
from evalplane.results.compare import compare_runs
from evalplane.results.diff import BenchmarkRun, changes
from evalplane.results.formatting import in_view, result_warnings
from evalplane.results.index import ResultsIndex
from evalplane.results.overview.groups import GroupSummary, RunGroup, group_summary
from evalplane.results.overview.rules import ShownRule, show_rule
from evalplane.results.overview.source import kept, source_of
from evalplane.results.overview.summaries import RunSummary, ScoreSummary, score_of, summary_of
from evalplane.results.reader import ResultsReader, result_of

LOG_CHARACTERS = 20_000
_WORST_FIRST = (Verdict.FAILED, Verdict.INCONCLUSIVE, Verdict.PASSED)
_COUNTS = {"samples", "errors", "truncated", "empty", "unparsed", "cached", "limit", "sample", "partial"}


class BenchmarkSummary(Record):
    name: str
    scores: list[ScoreSummary]
    counts: dict[str, int]
    usage: dict[str, float]
    """Latency, tokens and cost, by the names that a gate has for them."""
    judge: dict[str, str | float] | None
    changed: list[str] | None
    """What differs from the baseline, as `evalplane compare` names it."""


class SettingChange(Record):
    name: str
    benchmarks: list[str]
    base: str | None
    own: str | None


class RunPage(Record):
    run: RunSummary
    message: str | None
    """What it is doing, or why it has stopped."""
    failure: Failure | None
    blocked: bool
    rules: list[ShownRule]
    """The worst verdict first."""
    rules_omitted: int
    health: Health | None
    warnings: list[str]
    benchmarks: list[BenchmarkSummary]
    baseline: RunRef | None
    baseline_model: str | None
    """Absent if the baseline is no longer there."""
    settings: list[SettingChange]
    seconds: float | None
    gpu_seconds: int | None
    group: GroupSummary | None = None
    """The grid, sweep or suite that it is part of."""


class RunLog(Record):
    name: str
    text: str
    cut: bool


class RunLogs(Record):
    logs: list[RunLog]


def run_page(index: ResultsIndex, uid: str, groups: Sequence[RunGroup]) -> RunPage:
    runs = [index.run(uid)]
    if (made := runs[0].status.provenance) and made.baseline:
        with suppress(InputError):
            runs.append(index.run(made.baseline.uid))
    its_groups = (group for group in reversed(groups) if any(run is runs[0] for run in group.runs))
    return kept(_page, index, runs).model_copy(update={"group": next(map(group_summary, its_groups), None)})


def run_logs(index: ResultsIndex, uid: str) -> RunLogs:
    """The end of each, without a terminal's colours."""
    logs = []
    for name, text in source_of(index).logs(index.run(uid)).items():
        plain = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", redact(text)).replace("\r\n", "\n").replace("\r", "\n")
        cut = len(plain) > LOG_CHARACTERS
        end = plain[-LOG_CHARACTERS:].split("\n", 1)[-1] if cut else plain
        logs.append(RunLog(name=name, text=end, cut=cut))
    return RunLogs(logs=logs)


def _page(reader: ResultsReader, runs: Sequence[EvalRun]) -> RunPage:
    run, base = runs[0], runs[1] if len(runs) > 1 else None
    status, gate, summary = run.status, run.status.gate, summary_of(run)
    sides = cache(lambda benchmark: (reader.scored_result(base, benchmark), reader.scored_result(run, benchmark)))
    rules = [show_rule(run, base, each, sides) for each in gate.rules] if gate else []
    plans = [reader.source.frozen_plan(each) if base else None for each in runs]
    of_results = (each for result in status.results for each in result_warnings(result))
    failed_exports = (each for each in status.destinations or () if each.state == "Failed")
    return RunPage(
        run=summary,
        message=status.ready.message if status.ready and (summary.reason or summary.dropped) else None,
        failure=status.failure,
        blocked=bool(gate and gate.blocked),
        rules=sorted(rules, key=lambda each: _WORST_FIRST.index(each.verdict)),
        rules_omitted=(gate.rules_omitted if gate else None) or 0,
        health=gate.health if gate else None,
        warnings=[
            *(text if kind == "warning" else f"{kind}: {text}" for kind, text in of_results),
            *(status.warnings or ()),
            *(f"The export to {each.name} failed. {each.message}" for each in failed_exports),
        ],
        benchmarks=[_benchmark(each, _changed(reader, runs, plans, each)) for each in status.results],
        baseline=status.provenance.baseline if status.provenance else None,
        baseline_model=summary_of(base).model if base else None,
        settings=_setting_changes(runs, plans) if base else [],
        seconds=(status.finished_at - status.started_at).total_seconds()
        if status.started_at and status.finished_at
        else None,
        gpu_seconds=status.gpu_seconds,
    )


def _benchmark(result: BenchmarkResult, changed: list[str] | None) -> BenchmarkSummary:
    return BenchmarkSummary(
        name=result.benchmark,
        scores=[score_of(metric, metric.delta) for metric in in_view(result)],
        counts={name: int(count) for name, count in result.model_dump(include=_COUNTS).items() if count},
        usage={metric.name: metric.value for metric in result.usage or ()},
        judge=result.judge.model_dump(exclude={"identity"}, exclude_none=True) if result.judge else None,
        changed=changed,
    )


def _changed(
    reader: ResultsReader, runs: Sequence[EvalRun], plans: Sequence[Plan | None], result: BenchmarkResult
) -> list[str] | None:
    if len(runs) < 2 or (earlier := result_of(runs[1], result.benchmark)) is None:
        return None
    if earlier.version == result.version:  # Then the samples tell nothing more.
        return list(changes(BenchmarkRun(runs[1], plans[1], earlier, ()), BenchmarkRun(runs[0], plans[0], result, ())))
    try:
        uid, base_uid = (RunKey.of(run).uid for run in runs)
        return (
            compare_runs(reader, base_uid, uid, benchmark=result.benchmark, across_versions=True).benchmarks[0].changed
        )
    except InputError:
        return None


def _setting_changes(runs: Sequence[EvalRun], plans: Sequence[Plan | None]) -> list[SettingChange]:
    """A change that several benchmarks have is told once."""
    found: dict[tuple[str, str | None, str | None], list[str]] = {}
    for name in (ref.name for ref in runs[0].spec.benchmarks if result_of(runs[1], ref.name)):
        if result_of(runs[0], name):
            own, base = (dict(_settings(run, plan, name)) for run, plan in zip(runs, plans, strict=True))
            for setting in (each for each in base | own if base.get(each) != own.get(each)):
                found.setdefault((setting, base.get(setting), own.get(setting)), []).append(name)
    return [SettingChange(name=name, base=base, own=own, benchmarks=its) for (name, base, own), its in found.items()]


def _settings(run: EvalRun, plan: Plan | None, benchmark: str) -> Iterator[tuple[str, str]]:
    model, result = plan.model if plan else run.spec.model, result_of(run, benchmark)
    assert result
    generation = plan.benchmark(benchmark).spec.generation if plan else run.spec.generation
    identity = run.status.provenance.model if run.status.provenance else None
    settings = {
        "model.name": summary_of(run).model,
        "model.source": model.source,
        "model.adapter": model.adapter,
        "model.endpoint.model": model.endpoint and model.endpoint.model,
        "weights": identity and identity.weights,
        "engine": identity and identity.engine,
        **{f"generation.{name}": value for name, value in (generation.document() if generation else {}).items()},
        "judge.model": result.judge and result.judge.model,
        "subset": result.subset,
        "harness": result.harness,
        "version": result.version,
    }
    for name, value in settings.items():
        if value is not None:
            yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

"""How many calls a run would make to its judge."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from evalplane.api.errors import Fault, Reason
from evalplane.api.judge import EmbeddingsSpec, JudgeSpec
from evalplane.api.judged import INSPECT, is_judged
from evalplane.api.scratch import temporary_folder
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.runners.contract import Evaluation
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.registry import load_evaluation
from evalplane.runners.workspace import make_workspace

_ANY_JUDGE = JudgeSpec(provider="any", model="any", embeddings=EmbeddingsSpec(endpoint="http://any", model="any"))
OF_THIS_MACHINE = (Reason.RUNNER_UNAVAILABLE, Reason.DATA_UNAVAILABLE, Reason.SIMULATOR_UNAVAILABLE)
"""Why a sound benchmark may not load here."""


def judge_calls(plan: Plan, data_dir: Path | None, *, may_have_default: bool) -> Iterator[str]:
    """A sentence for each judged benchmark, and one for each metric that would be skipped."""
    if may_have_default and plan.spec.judge is None:
        yield "The run names no judge. These counts are for the operator's. If it has none, judged metrics are skipped."
        plan = plan.model_copy(update={"spec": plan.spec.model_copy(update={"judge": _ANY_JUDGE})})
    for benchmark in (each for each in plan.benchmarks if is_judged(each.spec) and not plan.model.external):
        if benchmark.spec.runner == INSPECT:
            yield f"{benchmark.name}: only running an Inspect task shows whether it calls the judge, and how often."
            continue
        try:
            with loaded(plan, benchmark, data_dir) as evaluation:
                about = evaluation.description
        except Fault as fault:
            if fault.reason not in OF_THIS_MACHINE:
                raise
            yield f"{benchmark.name}: the judge's calls cannot be counted here. {fault.message}"
            continue
        yield from (f"{benchmark.name}: {key} would be skipped. {reason}" for key, reason in about.skipped.items())
        if about.judge_calls is not None:
            yield (
                f"{benchmark.name}: {about.total:,} samples, and up to {about.judge_calls:,} calls to the judge. "
                "Stored verdicts make it fewer, and unreadable replies more."
            )


@contextmanager
def loaded(plan: Plan, benchmark: PlannedBenchmark, data_dir: Path | None) -> Iterator[Evaluation]:
    """In this process, with a judge that cannot be called."""
    with temporary_folder() as folder, redirect_stdout(sys.stderr):
        workspace = replace(
            make_workspace(benchmark.name, benchmark.spec, Path(folder), data_dir),
            model=plan.model,
            judge=JudgeClient.of(plan, benchmark),
            rubrics=benchmark.rubrics or {},
            baseline=(lambda: iter(())) if plan.baseline else None,  # It is read only to score.
        )
        yield load_evaluation(workspace)

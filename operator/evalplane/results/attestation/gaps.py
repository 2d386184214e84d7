"""The ways in which a run that passed can be less than a whole one. Signer and verifier must each allow them."""

from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line lists the kinds, and must start fast.
    from evalplane.api.run import EvalRun
    from evalplane.planning.plan import Plan


class GapKind(StrEnum):
    LIMIT = "limit"
    SAMPLE = "sample"
    EXTRA_ARGS = "extra-args"
    ERRORS = "errors"
    UNSCORABLE = "unscorable"
    SKIPPED = "skipped"
    APPROVAL = "approval"


def gaps_of(run: "EvalRun", plan: "Plan") -> list[tuple[GapKind, str]]:
    return [*_in_scores(run, plan), *_in_gate(run, plan)]


def _in_scores(run: "EvalRun", plan: "Plan") -> Iterator[tuple[GapKind, str]]:
    entries = {ref.name: ref for ref in plan.spec.benchmarks}
    for result in run.status.results:
        name = result.benchmark
        # Only the result knows of a harness's own flag, and only the plan of a limit that a runner did not report.
        if limit := result.limit or plan.benchmark(name).spec.limit:
            yield GapKind.LIMIT, f"{name} was scored with a limit of {limit:,}."
        if result.sample:
            yield GapKind.SAMPLE, f"{name} was scored on a random sample of {result.sample:,}."
        if entries[name].extra_args is not None:  # Such as --categories, --problems or --sample-id.
            yield GapKind.EXTRA_ARGS, f"{name} was given the run's own extraArgs, which can leave out problems."
        if result.errors:
            yield GapKind.ERRORS, f"{name} has an error in place of a score for {result.errors:,} of its samples."
        if count := len(result.unscorable or ()) + (result.unscorable_omitted or 0):
            yield GapKind.UNSCORABLE, f"{name} could not check {count:,} of its problems."
        if result.skipped:
            yield GapKind.SKIPPED, f"{name} has no score for {', '.join(each.name for each in result.skipped)}."


def _in_gate(run: "EvalRun", plan: "Plan") -> Iterator[tuple[GapKind, str]]:
    """An approval counts unless status shows that it was not needed. A long gate's status leaves out rules."""
    messages = [rule.message for rule in run.status.gate.rules] if run.status.gate else []
    for rule in (plan.spec.gate and plan.spec.gate.slos) or ():
        if rule.approval and not any(each.startswith(f"SLO {rule.name}: Healthy") for each in messages):
            yield GapKind.APPROVAL, f"The SLO {rule.name} was passed on the approval of {rule.approval.by}."

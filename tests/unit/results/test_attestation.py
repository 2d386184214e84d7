"""Each way in which a run that passed is not a whole pass of its weights."""

import pytest

from evalplane.api.errors import InputError
from evalplane.api.judge import SkippedMetric
from evalplane.api.samples import Outcome
from evalplane.api.slo import EvalSLOStatus
from evalplane.api.status import Unscorable
from evalplane.api.verdict import RuleResult, Verdict
from evalplane.planning.state import RunState
from evalplane.planning.status import compute_status
from evalplane.results.attestation.gaps import GapKind
from evalplane.results.attestation.statement import GateOutcome
from evalplane.sdk.attest import statement_of
from evalplane.sdk.laptop import LocalBackend
from tests.support.builders import NOON, a_plan, a_result, a_run

RULE = {"benchmark": "a", "threshold": 0.1}
APPROVED = {"name": "quality", "approval": {"by": "Releases", "reason": "It is the fix.", "until": "2026-02-01"}}


def passed(result=None, benchmark=None, budget="Healthy", gate=None, **spec):
    """A run and its plan, with the status that an executor gives it once its rules on scores hold."""
    run = a_run(gate=gate or {"required": [RULE]}, **spec)
    plan = a_plan(run, **benchmark or {})
    met = {"benchmark": "a", "verdict": Verdict.PASSED, "message": "It holds." * 50}
    rules = [RuleResult(rule=index, **met) for index in range(len(run.spec.gate.required))]
    outcome = Outcome(attempt="aaaaaaaa", result=a_result().model_copy(update=result), rules=rules)
    state = RunState(outcomes={"a": outcome}, budgets={"quality": EvalSLOStatus(state=budget)})
    run = run.model_copy(update={"status": compute_status(run, plan, state, now=NOON)})
    assert run.status.verdict == Verdict.PASSED
    return run, plan


def as_a_verifier_reads(run, plan):
    return GateOutcome.decode(GateOutcome.of(run, plan).encode())


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("limit", {"result": {"limit": 5}}),  # by a harness's own flag
        ("limit", {"benchmarks": [{"name": "a", "limit": 5}]}),
        ("limit", {"benchmark": {"limit": 5}}),
        ("sample", {"sample": 5, "result": {"sample": 5}}),
        ("extra-args", {"benchmarks": [{"name": "a", "extraArgs": ["--categories", "simple"]}]}),
        ("errors", {"result": {"errors": 1}}),
        ("unscorable", {"result": {"unscorable": [Unscorable(id="s/1", reason="No simulator.")]}}),
        ("unscorable", {"result": {"unscorable_omitted": 3}}),
        ("skipped", {"result": {"skipped": [SkippedMetric(key="k", name="k", reason="No judge.")]}}),
        ("approval", {"gate": {"required": [RULE], "slos": [APPROVED]}, "budget": "Burning"}),
    ],
)
def test_a_gap_is_refused_unless_its_own_kind_is_allowed(kind, how):
    outcome = as_a_verifier_reads(*passed(**how))
    assert outcome.objection(set(GapKind) - {kind}).endswith(f"add --allow {kind}.")
    assert outcome.objection([kind]) is None


def test_every_gap_is_named_at_once():
    outcome = as_a_verifier_reads(*passed({"limit": 5, "errors": 1}))
    assert outcome.objection([]).endswith("add --allow limit --allow errors.")


def test_an_approval_counts_though_status_has_no_room_for_its_rule():
    run, plan = passed(gate={"required": [RULE] * 32, "slos": [APPROVED]}, budget="Burning")
    assert not any(rule.slo for rule in run.status.gate.rules)
    assert "--allow approval" in as_a_verifier_reads(run, plan).objection([])


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"sample": 1000},  # more than there are, so the result has no sample
        {"benchmark": {"extraArgs": ["--start-date", "2024-08-01"]}},
        {"gate": {"required": [RULE], "slos": [APPROVED]}, "budget": "Healthy"},
    ],
)
def test_a_whole_run_needs_nothing_allowed(how):
    assert as_a_verifier_reads(*passed(**how)).objection([]) is None


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"result": {"partial": True, "passed_early": True}}, "partial score on a"),
        ({"result": {"partial": True}}, "partial score on a"),  # dropped from a race
        ({"result": {"calibration": True}}, "no rule on a score of its weights"),
        ({"gate": {"slos": [{"name": "quality"}]}}, "no rule on a score of its weights"),
    ],
)
def test_some_passes_cannot_be_allowed(how, message):
    assert message in as_a_verifier_reads(*passed(**how)).objection(set(GapKind))


@pytest.mark.parametrize(
    "model",
    [
        {"recorded": {"path": "answers.jsonl"}},
        {"external": {}, "name": "m"},
        {"endpoint": {"url": "http://model.invalid/v1", "model": "m"}, "revision": f"dirHash:{'0' * 64}"},
    ],
)
def test_scores_that_no_weights_of_the_run_gave_are_not_signed(model, tmp_path):
    run, plan = passed(model=model)
    backend = LocalBackend(str(tmp_path), "team")
    backend.store.create_plan(plan)
    backend.store.record(run)
    with pytest.raises(InputError, match="did not serve weights itself"):
        statement_of(backend, "run", set(GapKind))

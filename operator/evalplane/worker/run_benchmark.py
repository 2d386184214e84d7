"""One benchmark of one run, from its plan to its outcome."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from evalplane.api.base import seconds
from evalplane.api.errors import Fault, Reason
from evalplane.api.providers import RequestOptions
from evalplane.api.redaction import register_secret
from evalplane.api.samples import Outcome
from evalplane.api.status import BenchmarkResult, Failure
from evalplane.api.verdict import RuleResult
from evalplane.models.client import ClientConfig
from evalplane.planning import environment
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.runners.contract import Evaluation, Model
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.registry import load_evaluation
from evalplane.runners.result_builder import ResultBuilder
from evalplane.runners.sandbox import why_unavailable
from evalplane.runners.served_log import ServedLog
from evalplane.runners.workspace import make_workspace
from evalplane.scoring.conclusion import compare_and_gate
from evalplane.scoring.sample_stats import sample_stats
from evalplane.scoring.score_table import ScoredResult
from evalplane.worker.early_stopping import EarlyStopper
from evalplane.worker.function_client import FunctionClient
from evalplane.worker.loop_load import prioritize_io_thread
from evalplane.worker.production import ProductionChecks
from evalplane.worker.replies import HarnessModel
from evalplane.worker.rounds import RacedEvaluation
from evalplane.worker.session import WorkerSession

log = logging.getLogger(__name__)

_MAY_QUOTE = {
    *(Reason.REQUEST_FAILED, Reason.CONTEXT_TOO_SMALL, Reason.ENDPOINT_UNREACHABLE, Reason.LOGPROBS_UNSUPPORTED),
    *(Reason.UNAUTHORIZED, Reason.JUDGE_FAILED, Reason.VERDICT_UNREADABLE, Reason.HARNESS_FAILED),
    *(Reason.INVALID_DATA, Reason.ANSWER_MISSING),
}


def evaluate(session: WorkerSession, plan: Plan, name: str, scratch: Path) -> Outcome:
    try:
        with ExitStack() as cleanup:
            benchmark = plan.benchmark(name)
            keys = {each: _take(each) for each in environment.judge_variables(plan.spec.judge)}
            if judge := JudgeClient.of(plan, benchmark):
                judge.connect(session.line, keys, plan.spec.budget, sharers=len(plan.verdict_scopes))
                cleanup.callback(judge.close)
            return _measure(session, plan, benchmark, scratch, judge)
    except Fault as fault:
        if fault.reason in (Reason.TERMINATED, Reason.STORE_FAILED):
            raise
        failure = Failure.of(fault)
    except Exception as error:
        log.exception("The harness failed.")
        failure = Failure.of(Fault(Reason.HARNESS_FAILED, f"The harness raised {type(error).__name__}: {error}"))
    if failure.reason in _MAY_QUOTE and any(
        each.name == name and each.spec.is_confidential for each in plan.benchmarks
    ):
        failure = _without_quotations(failure)
    return Outcome(attempt=session.attempt, failure=failure)


def _without_quotations(failure: Failure) -> Failure:
    """A status is shared. In a message, the words of a server, a judge, a harness or a row come after a colon."""
    ours, _, rest = failure.message.partition(": ")
    if not rest:
        return failure
    log.error("%s", failure.message)
    message = f"{ours}: the rest may quote this confidential benchmark. Read it with `evalplane logs RUN`."
    return failure.model_copy(update={"message": message})


def _measure(
    session: WorkerSession, plan: Plan, benchmark: PlannedBenchmark, scratch: Path, judge: JudgeClient | None
) -> Outcome:
    _take(environment.RUN_TOKEN)
    credential, server_key = _take(environment.MODEL_CREDENTIAL), _take(environment.SERVER_KEY)
    session.connect(plan, client_config(plan, credential if plan.model.live else server_key, _take), credential)
    workspace = make_workspace(
        benchmark.name, benchmark.spec, scratch, _folder(environment.DATA_DIR), _folder(environment.INPUTS)
    )
    baseline = session.baseline_samples if plan.baseline else None
    workspace = replace(workspace, model=plan.model, judge=judge, rubrics=benchmark.rubrics or {}, baseline=baseline)
    workspace = replace(workspace, recall=session.recall)
    if plan.spec.allow_unsandboxed and benchmark.spec.declares_code and (problem := why_unavailable(workspace.scratch)):
        log.warning("%s Generated code runs unconfined, as allowUnsandboxed permits.", problem)
        workspace = replace(workspace, unsandboxed=True)
    model: Model = session
    recorded = None
    if plan.model.python and not plan.spec.stored_only:
        session.use_function(FunctionClient(plan.model, workspace))
    if plan.model.recorded:
        from evalplane.runners.recorded.model import RecordedModel

        model = recorded = RecordedModel(plan.model.recorded, workspace)
    served = ServedLog(plan.served_name if plan.model.endpoint else None)
    model = HarnessModel(model, served, workspace.generation.reasoning_markers)
    evaluation = load_evaluation(workspace)
    about = evaluation.description
    log.info("Loaded %s: %d samples, by %s.", benchmark.name, about.total, about.harness)
    tally = ResultBuilder(benchmark.name, benchmark.spec, about, plan.spec.max_error_rate, plan.model)
    session.expect(about.total)
    if judge and about.judge_calls:
        session.before_paying = judge.check
    if plan.model.recorded:
        list(session.ask([]))  # Every answer is there, so the run reads as scoring while a judge works.
    gate, prices = plan.spec.gate, plan.model.prices
    base = session.baseline() if plan.baseline else None
    base = base and replace(base, blocked=bool(plan.baseline_blocked))
    comparable = base if base and base.result.version == tally.version else None
    stopper = EarlyStopper(plan, benchmark, about, comparable, tally)
    session.warn(stopper.warnings)
    session.may_stop_early = stopper.may_stop
    production = ProductionChecks(plan, session)
    prioritize_io_thread()

    def score(part: Evaluation) -> bool:
        for sample in stopper.samples(part, model):
            session.record(recorded.with_columns(sample) if recorded else sample)
            tally.add(sample)
            production.add(sample)
        return not stopper.failure

    def outcome_of(result: BenchmarkResult, rules: list[RuleResult]) -> Outcome:
        result.unsandboxed = workspace.unsandboxed or None
        result.judge = judge.usage.model_copy() if judge and result.reproducibility_class else None
        warnings = [*served.warnings(), *(judge.served.warnings() if judge else ()), *(result.warnings or ())]
        result.warnings = warnings or None
        headline = f": {result.headline.name} is {result.headline.value:.4g}" if result.headline else ""
        log.info("Scored %d samples%s.", result.samples, headline)
        return Outcome(
            attempt=session.attempt,
            result=result,
            slices=tally.slices(),
            census=sample_stats(result, tally.sheet),
            rules=rules,
            served=served.summary,
            judge_served=judge.served.summary if judge else None,
        )

    if plan.race and plan.race.benchmark == benchmark.name:
        raced = RacedEvaluation(evaluation, benchmark, plan.race)
        raced.race(session, score, tally.sheet, lambda: outcome_of(tally.partial_result(prices), []))
    else:
        score(evaluation)
    if stopper.failure or stopper.passed:
        session.stop_asking()
        result = tally.partial_result(prices)
        result.passed_early = bool(stopper.passed) or None
        if not recorded:
            result.spared = max(0, about.total - max(len(session.answered), result.samples + result.errors))
        return outcome_of(result, [stopper.failure] if stopper.failure else stopper.passed)
    result = tally.result(evaluation.scores(), prices)
    production.complete(result)
    return outcome_of(result, compare_and_gate(ScoredResult(result, tally.sheet, prices), base, gate))


def _take(variable: str) -> str | None:
    """A credential, removed from the environment that the harness and its children see."""
    if value := os.environ.pop(variable, "").strip():
        register_secret(value)
    return value or None


def client_config(plan: Plan, key: str | None, read: Callable[[str], str | None]) -> ClientConfig | None:
    """`read` gives the credential that a variable brings."""
    model, endpoint = plan.model, plan.model.endpoint
    if model.recorded or model.python or model.judge:
        return None
    headers = environment.header_credentials(model)
    return ClientConfig(
        model=plan.served_name,
        key=key,
        api=endpoint.api if endpoint else "auto",
        managed=model.live is None,
        requests_per_minute=model.live.requests_per_minute if model.live else None,
        max_concurrency=model.max_concurrency,
        timeout=seconds(model.request_timeout) if model.request_timeout else None,
        service=model.service,
        header_credentials={name: read(one.variable) or "" for name, one in headers.items()},
        provider=endpoint.provider if endpoint else None,
        options=endpoint or RequestOptions(),
        reasoning_effort=endpoint.reasoning_effort if endpoint else None,
    )


def _folder(variable: str) -> Path | None:
    return Path(path) if (path := os.environ.get(variable)) else None

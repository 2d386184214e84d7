"""Keeps the module paths and names of earlier releases working. This is the one table of them.

Nothing in evalplane may use an old name. The sandbox imports this with no site packages, so it needs none.
"""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

_TOP = "evalplane."

PACKAGES = {
    "cli.cluster": "sdk.cluster",
    "controller.exporter": "controller.metrics",
    "external": "results.importers",
    "models.cpu": "serving.cpu",
    "models.weights": "serving.weights",
    "runners.data": "data",
    "runners.judges": "models.judge",
}
"""Old path: new path. A package takes its modules along, unless they have a line in MODULES."""

MODULES = {
    "cli.aligning": "cli.align",
    "cli.backend": "cli.options",
    "cli.calibrating": "cli.judge",
    "cli.card_views": "results.formatting",
    "cli.changes": "results.diff",
    "cli.cluster.api": "kube.client",
    "cli.cluster.kubeconfig": "kube.kubeconfig",
    "cli.cluster.writer": "sdk.cluster.submit",
    "cli.compose": "sdk.compose",
    "cli.expecting": "results.compare",
    "cli.judging": "cli.compare",
    "cli.looking": "cli.runs",
    "cli.matrix_views": "views.matrix",
    "cli.output": "views.console",
    "cli.reports": "results.exporters.files",
    "cli.running": "cli.run",
    "cli.sides": "_compat.sides",
    "cli.triggering": "cli.trigger",
    "cli.verdict_views": "views.verdicts",
    "cli.views": "views.runs",
    "collector.reading": "collector.store_routes",
    "collector.routes": "collector.runner_routes",
    "controller.admission": "controller.runs.admission",
    "controller.checks": "controller.runs.checks",
    "controller.children": "controller.runs.job_manager",
    "controller.cluster": "controller.kube_client",
    "controller.crashes": "controller.runs.crashes",
    "controller.decide": "controller.runs.decide",
    "controller.exporter.outcomes": "controller.metrics",
    "controller.exporter.page": "controller.metrics.ended",
    "controller.exporter.records": "controller.metrics.latest",
    "controller.exporter.text": "controller.metrics.series",
    "controller.gpu": "controller.runs.gpu_seconds",
    "controller.history": "controller.ledger_upkeep",
    "controller.manifests": "controller.runs.job_builder",
    "controller.planner": "controller.runs.planner",
    "controller.pod_spec": "controller.runs.pod_spec",
    "controller.reconciler": "controller.runs.reconciler",
    "controller.reporter": "controller.runs.status_writer",
    "controller.slos.observed": "controller.observed",
    "controller.slots": "controller.runs.slots",
    "controller.suites.standing": "controller.suites.conditions",
    "controller.waits": "controller.runs.waits",
    "local.engines": "serving.engines",
    "local.journal": "local.recorder",
    "local.laptop": "sdk.laptop",
    "models.client.diagnosis": "models.client.error_classifier",
    "models.client.generation": "models.providers.compatible",
    "models.client.patience": "models.client.timeout",
    "models.client.pool": "models.client.load_balancer",
    "models.client.target": "models.client.config",
    "models.client.window": "models.client.limiter",
    "models.client.wire": "net.transport",
    "models.diagnosis": "serving.diagnosis",
    "models.guard": "net.guard",
    "models.identity": "serving.identity",
    "models.launch": "serving.launch",
    "models.link": "collector.client",
    "models.prepare": "serving.prepare",
    "planning.card_room": "planning.card_limits",
    "planning.reading": "planning.store_api",
    "planning.readings": "planning.slo_events",
    "runners.asking": "worker.cached_model",
    "runners.data.hub": "data.upstream",
    "runners.evalscope.marking": "runners.evalscope.scoring",
    "runners.evalscope.tally": "runners.evalscope.aggregation",
    "runners.frame": "worker.run_benchmark",
    "runners.headroom": "worker.loop_load",
    "runners.heartbeat": "worker.heartbeat",
    "runners.judge.asking": "runners.judge.requests",
    "runners.judge.measures": "runners.judge.scorer",
    "runners.judge.rivals": "runners.judge.baseline_answers",
    "runners.judges.allowance": "models.judge.budget",
    "runners.judges.hearing": "runners.judge.sample_judge",
    "runners.judges.judge": "runners.judge.client",
    "runners.judges.line": "models.judge.context",
    "runners.judges.memory": "models.judge.context",
    "runners.judges.replies": "runners.judge.verdict_parser",
    "runners.judges.tasks": "runners.judge.prompts",
    "runners.lmeval.marking": "runners.lmeval.scoring",
    "runners.lmeval.tally": "runners.lmeval.aggregation",
    "runners.recorded": "runners.recorded.model",
    "runners.recorded_evidence": "runners.recorded.evidence",
    "runners.rtl.asking": "runners.rtl.requests",
    "runners.safety.measures": "runners.safety.scorers",
    "runners.sandbox.disk": "runners.sandbox.supervisor",
    "runners.sandbox.family": "runners.sandbox.process_tree",
    "runners.session": "worker.session",
    "runners.stopping": "worker.early_stopping",
    "runners.tally": "runners.result_builder",
    "scoring.census": "scoring.sample_stats",
    "scoring.intent": "scoring.expectations",
    "scoring.sheet": "scoring.score_table",
    "store.bucket": "store.s3",
    "store.meters": "store.slo_tracker",
    "web.changes": "results.matrix.changes",
    "web.columns": "results.matrix.columns",
    "web.detail": "results.matrix.detail",
    "web.library": "results.index",
    "web.matrix": "results.matrix.builder",
    "web.records": "results.matrix.records",
    "web.report": "_compat.report",
}


def _options(*names: str) -> dict[str, str]:
    return {f"{name}Option": f"cli.options.{name}" for name in names}


NAMES = {
    "api.base": {"Rule": "ValidationRule", "Word": "ShortStr", "Line": "LongStr"},
    "api.benchmark": {"Settings": "BenchmarkSettings"},
    "api.cards": {"Card": "MetricCard"},
    "api.manifests": {"Manifests": "ManifestSet"},
    "api.model": {"Source": "WeightsSource"},
    "api.redaction": {"remember": "register_secret"},
    "api.samples": {"Census": "SampleStats", "Passes": "PassCounts"},
    "api.suite": {"Finding": "SuiteRunResult"},
    "authoring.definitions": {"Definition": "BenchmarkDefinition"},
    "authoring.findings": {"Finding": "LintFinding"},
    "authoring.git": {"Tree": "WorkingTree", "PastTree": "CommitTree"},
    "cli.aligning": {"DecimalMark": "cli.options.DecimalMark"},
    "cli.backend": {
        **{name: f"sdk.backend.{name}" for name in ("Backend", "open_backend")},
        **_options("Store", "Cluster", "Namespace"),
    },
    "cli.bench": _options("Lang"),
    "cli.changes": {"Observed": "BenchmarkRun"},
    "cli.cluster.api": {"Refusal": "KubeRequestError", "Api": "KubeClient"},
    "cli.cluster.backend": {"Cluster": "_compat.backends.Cluster"},
    "cli.cluster.kubeconfig": {"Context": "KubeContext"},
    "cli.cluster.store": {"Operator": "OperatorAddress"},
    "cli.cluster.writer": {"Writer": "ResourceWriter"},
    "cli.compose": {"Arguments": "RunArguments"},
    "cli.expecting": {"read_wishes": "read_expected_changes", "show_intent": "views.verdicts.show_intent"},
    "cli.judging": {"gate": "cli.gate.gate"},
    "cli.looking": {"samples": "cli.samples.samples", **_options("Benchmark")},
    "cli.output": {"Format": "OutputFormat", **_options("Output", "Summary", "Junit")},
    "cli.reports": {
        "markdown": "results.exporters.markdown.markdown",
        "escape": "results.exporters.markdown.escape",
        "junit_xml": "results.exporters.junit.junit_xml",
        "write_reports": "results.exporters.reports.write_reports",
    },
    "cli.running": {
        "carry_out": "execute_runs",
        **_options("Gate", "Set", "DryRun"),
        **{name: f"sdk.exit_status.{name}" for name in ("GATE_FAILED", "GATE_INCONCLUSIVE", "INTERRUPTED")},
    },
    "cli.sides": {"result_of": "results.reader.result_of"},
    "cli.slo": _options("SloFiles"),
    "cli.verdict_views": {"number": "results.formatting.number", "change": "results.formatting.change"},
    "collector.access": {"Access": "AccessChecker"},
    "collector.reading": {"Call": "StoreRequest"},
    "controller.admission": {"Admission": "RunAdmission"},
    "controller.cache": {"Table": "ObjectIndex", "Cache": "ClusterCache"},
    "controller.children": {"Children": "JobManager"},
    "controller.cluster": {"Resource": "ResourceKind", "Cluster": "AsyncKubeClient"},
    "controller.decide": {"Seen": "RunObservation", "Decision": "RunDecision"},
    "controller.events": {"Subject": "EventTarget"},
    "controller.exporter": {"Exporter": "MetricsExporter"},
    "controller.exporter.latest": {
        "Latest": "LatestResults",
        "seats_of": "suite_model_keys",
        "newest_by_seat": "newest_by_key",
    },
    "controller.exporter.page": {"Page": "RenderedSeries"},
    "controller.exporter.records": {
        "Seat": "SuiteModelKey",
        "Origin": "RunOrder",
        "Result": "EndedResult",
        "Success": "SucceededRun",
        "Streak": "FailureStreak",
        "Catalogue": "CurrentSpecs",
    },
    "controller.exporter.series": {"Family": "MetricFamily"},
    "controller.history": {"History": "LedgerUpkeep"},
    "controller.manifests": {"Order": "JobRequest", "Manifests": "JobBuilder"},
    "controller.observed": {
        "Trouble": "PendingReason",
        "Exit": "ContainerExit",
        "Run": "CachedRun",
        "Definition": "CachedBenchmark",
        "Criteria": "CachedRubric",
        "Job": "CachedJob",
        "Pod": "CachedPod",
        "Complaint": "WarningEvent",
    },
    "controller.planner": {"Planner": "RunPlanner", "NotYetError": "planning.resolve.NotYetError"},
    "controller.reconciler": {"Reconciler": "RunReconciler"},
    "controller.reporter": {"Reporter": "StatusWriter"},
    "controller.settings": {"Settings": "OperatorSettings"},
    "controller.slos.observed": {"Slo": "CachedSlo"},
    "controller.slos.reconciler": {"Slos": "SloReconciler"},
    "controller.suites.decide": {"Seen": "SuiteObservation", "Decision": "SuiteDecision"},
    "controller.suites.observed": {"Suite": "CachedSuite", "Member": "SuiteRun"},
    "controller.suites.reconciler": {"Suites": "SuiteReconciler"},
    "controller.suites.standing": {
        "State": "SuiteState",
        "Standing": "SuiteProgress",
        "Notice": "SuiteEvent",
        "conclude": "set_conditions",
    },
    "external.kpis.numbers": {"Number": "ParsedNumber"},
    "external.reports": {"Figure": "ReportedMetric", "Task": "ReportedTask", "Report": "HarnessReport"},
    "local.children": {"Child": "ChildProcess"},
    "local.executor": {"Executor": "LocalExecutor"},
    "local.inputs": {"Inputs": "LocalInputs"},
    "local.journal": {"Journal": "RunRecorder"},
    "local.laptop": {"Laptop": "_compat.backends.Laptop"},
    "local.resume": {"holding": "local.locks.holding", "is_held": "local.locks.is_held"},
    "models.client": {"Target": "ClientConfig"},
    "models.client.diagnosis": {"Diagnosis": "ErrorClassifier"},
    "models.client.echo": {"Score": "ChoiceScore", "Echoed": "EchoedLogprobs", "Inquiry": "LogprobRequests"},
    "models.client.failures": {
        "GaveUp": "RequestFailedError",
        "Rejected": "RejectedError",
        "Kind": "FailureKind",
        "Setback": "RetryableError",
    },
    "models.client.generation": {"Writer": "CompatibleProvider", "FILTERED": "models.client.failures.FILTERED"},
    "models.client.likelihood": {"Scorer": "LoglikelihoodScorer"},
    "models.client.patience": {"Patience": "AdaptiveTimeout"},
    "models.client.pool": {
        "Server": "ServerState",
        "Claim": "RequestState",
        "Flight": "RequestAttempt",
        "Pool": "LoadBalancer",
    },
    "models.client.replies": {
        "Reply": "ResponseBody",
        "Usage": "TokenUsage",
        "Message": "ResponseMessage",
        "Written": "CompletionChoice",
        "Scored": "LogprobChoice",
        "Completion": "OpenAIResponse",
        "Tokens": "TokenizeResponse",
        "Detokenized": "DetokenizeResponse",
        "Models": "ModelList",
    },
    "models.client.sender": {"Sender": "RetryingSender"},
    "models.client.service": {"Service": "HttpService"},
    "models.client.target": {"Retries": "RetryPolicy", "Target": "ClientConfig"},
    "models.client.tokenizer": {"Tokenizer": "RemoteTokenizer"},
    "models.client.window": {"Window": "AdaptiveLimiter", "HasWindow": "HasLimiter"},
    "models.client.wire": {"Wire": "HttpTransport", "SessionWire": "SessionTransport", "Response": "HttpResponse"},
    "models.cpu.forward": {"Memory": "KvCache"},
    "models.cpu.loading": {"Model": "LoadedModel"},
    "models.cpu.protocol": {"Refusal": "BadRequestError"},
    "models.diagnosis": {"Diagnosis": "ExitDiagnosis"},
    "models.guard": {"Guard": "AddressGuard"},
    "models.launch": {"Site": "ServerPaths", "Launch": "ServerCommand"},
    "models.link": {"Link": "CollectorClient"},
    "models.weights.folder": {"glance": "quick_fingerprint"},
    "models.weights.hub": {"Repository": "HubRepository"},
    "models.weights.s3": {"Objects": "S3Weights"},
    "planning.plan": {"Found": "CatalogEntry", "Earlier": "ReferencedRun"},
    "planning.protocol": {
        "Report": "HeartbeatRequest",
        "Directions": "HeartbeatResponse",
        "Keys": "AnswerKeys",
        "Answers": "AnswerBatch",
        "Weights": "WeightsFingerprint",
    },
    "planning.reading": {"Log": "LogText", "Pruning": "PruneRequest", "Scores": "SubmittedScores"},
    "planning.readings": {
        "Origin": "RunLabels",
        "Pruned": "PruningRecord",
        "Count": "EventCount",
        "Reading": "SloEvent",
    },
    "planning.spending": {"Claim": "BudgetRequest", "Grant": "BudgetGrant"},
    "planning.state": {"Demand": "ServerDemand"},
    "planning.status": {"Standing": "PhaseReason", "describe": "compute_status"},
    "runners.asking": {"Asking": "CachedModel"},
    "runners.data.table": {"Table": "RowTable"},
    "runners.data.upstream": {"Pinned": "PinnedFiles", "Upstream": "UpstreamDataset"},
    "runners.evalscope.marking": {"Mark": "AnswerScore"},
    "runners.evalscope.suites": {"obstacle": "why_unsupported"},
    "runners.evalscope.tally": {"Tally": "Aggregator"},
    "runners.headroom": {"Headroom": "LoopLoadMonitor", "favour_the_network": "prioritize_io_thread"},
    "runners.judge.asking": {"Asker": "JudgeRequestBuilder"},
    "runners.judge.calibration": {"Calibration": "CalibrationEvaluation"},
    "runners.judge.evaluation": {"Judged": "JudgeEvaluation"},
    "runners.judge.labels": {"Scale": "LabelScale", "Labelled": "LabelledRow"},
    "runners.judge.measures": {"Case": "ScorerInput", "Marked": "ScoredAnswer", "Measure": "MetricScorer"},
    "runners.judge.rivals": {"Rivals": "BaselineAnswers"},
    "runners.judge.rows": {"Line": "JudgeRow", "Rows": "JudgeRows", "Options": "JudgeOptions"},
    "runners.judge.text_metrics": {"check_schema": "runners.judge.schemas.check_schema"},
    "runners.judge.traces": {"Call": "TracedCall"},
    "runners.judges.allowance": {"Allowance": "BudgetLimiter"},
    "runners.judges.calls": {"Caller": "ProviderCaller"},
    "runners.judges.hearing": {"Hearing": "SampleJudge"},
    "runners.judges.judge": {"Heard": "JudgeReply", "Judge": "JudgeClient"},
    "runners.judges.line": {"Line": "JudgeContext"},
    "runners.judges.memory": {"Memory": "VerdictCache"},
    "runners.judges.replies": {"Unreadable": "VerdictParseError"},
    "runners.judges.tasks": {"Task": "JudgeTask", "Finding": "JudgeVerdict"},
    "runners.lmeval.asking": {"Attempt": "ProblemRepeat"},
    "runners.lmeval.marking": {"Marker": "SampleScorer"},
    "runners.lmeval.tally": {"Tally": "Aggregator"},
    "runners.rtl.asking": {"Posed": "ProblemPrompt", "Attempt": "ProblemRepeat", "Asker": "RequestBuilder"},
    "runners.rtl.evaluation": {"Simulated": "SimulationEvaluation"},
    "runners.rtl.problem": {"Flaw": "FailureType", "Verdict": "SimulationResult", "Suite": "RtlSuite"},
    "runners.rtl.rows": {"Row": "ProblemRow"},
    "runners.rtl.simulator": {"NoVerdict": "SimulationError"},
    "runners.sandbox": {"obstacle": "why_unavailable"},
    "runners.sandbox.family": {"Family": "ProcessTree", "Group": "ProcessGroup"},
    "runners.sandbox.pool": {"obstacle": "why_unavailable"},
    "runners.session": {"Session": "WorkerSession"},
    "runners.stopping": {"Lookout": "EarlyStopper", "Shuffled": "ShuffledEvaluation"},
    "runners.tally": {"Tally": "ResultBuilder"},
    "scoring.alignment": {"Bearing": "CorrelationStrength", "Pair": "MetricCorrelation", "Figure": "KpiAlignment"},
    "scoring.budget": {"Events": "EventTotals"},
    "scoring.census": {"take_census": "sample_stats"},
    "scoring.conclusion": {"conclude": "compare_and_gate"},
    "scoring.freeze": {"weigh_slos": "evaluate_slo_rules"},
    "scoring.intent": {"Wish": "ExpectedChange", "weigh_intent": "check_expectations"},
    "scoring.lifecycle": {"farewell": "deprecation_warning"},
    "scoring.paired": {"Gains": "PairedDifferences"},
    "scoring.power": {"Design": "ComparisonDesign"},
    "scoring.rules": {"weigh": "evaluate_rules"},
    "scoring.sequential": {"Bet": "BettingMartingale"},
    "scoring.series": {"Subject": "SeriesKey", "Reading": "SeriesPoint"},
    "scoring.sheet": {"Usage": "SampleUsage", "Column": "ScoreColumn", "Sheet": "ScoreTable", "Side": "ScoredResult"},
    "scoring.verdicts": {"settle": "combine_verdicts", "merit": "ranking_key"},
    "store.bucket": {"Bucket": "S3ObjectStore"},
    "store.meters": {"Meter": "SloTracker"},
    "store.objects": {"Objects": "ObjectStore", "Folder": "FileStore"},
    "web.columns": {"Subject": "BenchmarkHistory"},
    "web.detail": {"Problem": "ProblemSummary", "Detail": "CellDetail", "Page": "SamplePage", "Samples": "SampleIndex"},
    "web.library": {"Source": "results.reader.ResultsSource", "Library": "ResultsIndex"},
    "web.matrix": {"Entry": "MatrixEntry"},
    "web.records": {
        "Column": "MatrixColumn",
        "Score": "CellScore",
        "Change": "CellChange",
        "Cell": "MatrixCell",
        "Row": "MatrixRow",
        "Calibration": "JudgeCalibration",
    },
}
"""By the old path of a module, its names that have changed. A new name with a dot is a path from the top."""

METHODS = {
    "controller.cache": {"ClusterCache": {"complaint": "last_warning"}},
    "store.runs": {"Store": {"freeze": "create_plan", "settle": "put_identity", "earlier": "referenced_run"}},
}
"""By today's path of a module, the methods of its classes that have changed their names."""


def new_module(old: str) -> str:
    package = next((each for each in PACKAGES if f"{old}.".startswith(f"{each}.")), "")
    return MODULES.get(old) or PACKAGES.get(package, "") + old.removeprefix(package)


def new_place(module: str, name: str) -> tuple[str, str]:
    """Today's module and name for an old pair."""
    elsewhere, _, name = NAMES.get(module, {}).get(name, name).rpartition(".")
    return elsewhere or new_module(module), name


def _add_old_names(module: ModuleType, path: str) -> None:
    def look_up(name: str) -> Any:
        if name == "__all__" and new_module(path) != path:  # for `from old import *`
            home = importlib.import_module(_TOP + new_module(path))
            return [*(each for each in vars(home) if not each.startswith("_")), *NAMES.get(path, ())]
        merged = (old for old in (path, *NAMES) if name in NAMES.get(old, ()) and new_module(old) == new_module(path))
        place = new_place(next(merged, path), name)  # Several old modules may be one now.
        if name.startswith("__") or (_TOP + place[0], place[1]) == (module.__name__, name):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(_TOP + place[0]), place[1])
        if isinstance(found, ModuleType) and found.__name__ == _TOP + new_module(f"{path}.{name}"):
            return importlib.import_module(f"{_TOP}{path}.{name}")  # Only its old path has its old names.
        return found

    vars(module)["__getattr__"] = look_up
    for kind, methods in METHODS.get(path, {}).items():
        for old, new in methods.items():
            setattr(vars(module)[kind], old, vars(vars(module)[kind])[new])


class _LoaderWithOldNames(SourceFileLoader):
    """For a module that is still there."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module, self.name.removeprefix(_TOP))


class _LoaderOfOldPath(SourceFileLoader):
    """For a module that has moved. Both paths give one object, so that a test's patch of either takes effect."""

    def exec_module(self, module: ModuleType) -> None:
        old = self.name.removeprefix(_TOP)
        if not hasattr(module, "__path__"):  # A package stays apart, since its modules' old names are set on it.
            module = sys.modules[self.name] = importlib.import_module(_TOP + new_module(old))
        _add_old_names(module, old)

    def get_code(self, fullname: str) -> CodeType:
        """For `python -m OLD_PATH`."""
        new = _TOP + new_module(fullname.removeprefix(_TOP))
        return compile(f"import runpy; runpy.run_module({new!r}, run_name='__main__')", fullname, "exec")


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        old = name.removeprefix(_TOP)
        if old == name or (new_module(old) == old and old not in NAMES and old not in METHODS):
            return None
        # A folder that holds only an earlier version's bytecode has no origin.
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _LoaderWithOldNames(name, spec.origin)
            return spec
        home = importlib.util.find_spec(_TOP + new_module(old))
        if home is None or home.origin is None:
            return None
        is_package = home.submodule_search_locations is not None
        return ModuleSpec(name, _LoaderOfOldPath(name, home.origin), is_package=is_package)


def install() -> None:
    sys.meta_path.insert(0, _Finder())

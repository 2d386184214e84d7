"""Failures that a user can act on. Anything else that is raised is a bug."""

import difflib
from collections.abc import Iterable
from enum import StrEnum


class Reason(StrEnum):
    """Why a run is where it is. These appear in conditions and events, so they are public."""

    # Waiting
    WAITING_FOR_OPERATOR = "WaitingForOperator"
    STARTING = "Starting"
    TOO_MANY_RUNS = "TooManyRuns"
    QUEUED = "Queued"
    AWAITING_SCORES = "AwaitingScores"
    SECRET_NOT_FOUND = "SecretNotFound"
    CONFIG_MAP_NOT_FOUND = "ConfigMapNotFound"
    VOLUME_NOT_READY = "VolumeNotReady"
    IMAGE_NOT_PULLED = "ImageNotPulled"
    UNSCHEDULABLE = "Unschedulable"
    POD_REFUSED = "PodRefused"
    # A suite
    RUN_CREATED = "RunCreated"
    RUN_REFUSED = "RunRefused"
    WAITING_FOR_RUN = "WaitingForRun"
    NO_CHECKPOINTS = "NoCheckpoints"
    CHECKPOINT_FAILED = "CheckpointFailed"
    FALLING_BEHIND = "FallingBehind"
    # Working
    PREPARING = "Preparing"
    MODEL_LOADING = "ModelLoading"
    ASKING = "Asking"
    WAITING_FOR_BATCH = "WaitingForBatch"
    NOT_ANSWERING = "NotAnswering"
    RACING = "Racing"
    SCORING = "Scoring"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    DROPPED = "Dropped"
    GATE_PASSED = "GatePassed"
    GATE_FAILED = "GateFailed"
    GATE_INCONCLUSIVE = "GateInconclusive"
    # Bad input
    INVALID_SPEC = "InvalidSpec"
    INVALID_DATA = "InvalidData"
    BENCHMARK_NOT_FOUND = "BenchmarkNotFound"
    RUBRIC_NOT_FOUND = "RubricNotFound"
    RUN_NOT_FOUND = "RunNotFound"
    UNKNOWN_SUITE = "UnknownSuite"
    UNKNOWN_METRIC = "UnknownMetric"
    RUNNER_UNAVAILABLE = "RunnerUnavailable"
    NOT_ALLOWED = "NotAllowed"
    # The model
    MODEL_NOT_FOUND = "ModelNotFound"
    MODEL_LOAD_FAILED = "ModelLoadFailed"
    MODEL_LOAD_TIMEOUT = "ModelLoadTimeout"
    MODEL_CRASHED = "ModelCrashed"
    OUT_OF_MEMORY = "OutOfMemory"
    WEIGHTS_CHANGED = "WeightsChanged"
    UNAUTHORIZED = "Unauthorized"
    ADDRESS_REFUSED = "AddressRefused"
    ENDPOINT_UNREACHABLE = "EndpointUnreachable"
    LOGPROBS_UNSUPPORTED = "LogprobsUnsupported"
    CONTEXT_TOO_SMALL = "ContextTooSmall"
    REQUEST_FAILED = "RequestFailed"
    ANSWER_MISSING = "AnswerMissing"
    NO_ANSWERS = "NoAnswers"
    # The judge
    JUDGE_FAILED = "JudgeFailed"
    VERDICT_UNREADABLE = "VerdictUnreadable"
    BUDGET_EXCEEDED = "BudgetExceeded"
    # The run
    DATA_UNAVAILABLE = "DataUnavailable"
    SANDBOX_UNAVAILABLE = "SandboxUnavailable"
    SIMULATOR_UNAVAILABLE = "SimulatorUnavailable"
    HARNESS_FAILED = "HarnessFailed"
    RUNNER_CRASHED = "RunnerCrashed"
    STORE_FAILED = "StoreFailed"
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    TERMINATED = "Terminated"


NOT_YET_THERE = (Reason.BENCHMARK_NOT_FOUND, Reason.RUBRIC_NOT_FOUND, Reason.RUN_NOT_FOUND)
"""On a cluster, what a run names may arrive after it."""


class Fault(Exception):
    """Something went wrong in a run. The message says what, and how to fix it."""

    exit_status = 3

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class InputError(Fault):
    """What the user gave cannot work, so trying again would not help."""

    exit_status = 2

    def __init__(self, message: str, reason: Reason = Reason.INVALID_SPEC) -> None:
        super().__init__(reason, message)


def suggest(word: str, known: Iterable[str], most: int = 8) -> str:
    """A sentence, with a leading space, that offers the near matches of a word, or else what there is."""
    names = sorted(set(known))
    if near := difflib.get_close_matches(word, names, n=3):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    return f" Choose from {', '.join(map(repr, names))}." if 0 < len(names) <= most else ""


def lacks_run(name: str) -> InputError:
    """For an EvalRun that has results, of which the store has nothing."""
    causes = "It was pruned, the store is older, or its namespace has since adopted another folder."
    return InputError(f"The store lacks the run {name}. {causes} Restore it, or run it again.", Reason.RUN_NOT_FOUND)

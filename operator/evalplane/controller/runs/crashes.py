"""What follows when a pod ends by itself, or never loads: another pod, or the end of the run."""

from collections.abc import Mapping

from evalplane.api.base import seconds
from evalplane.api.errors import Fault, Reason
from evalplane.api.status import Failure
from evalplane.controller.names import PREPARE_CONTAINER, Role
from evalplane.controller.observed import CachedPod, ContainerExit
from evalplane.controller.runs.slots import Slot
from evalplane.planning import restarts
from evalplane.planning.plan import Plan
from evalplane.planning.restarts import ExitDiagnosis
from evalplane.serving import diagnosis

MAX_SUSPENSIONS = 3
"""How often in a row a queue may take away a replica that is not ready yet. Each time has cost GPUs."""
_WOULD_RECUR = 2
"""The exit code with which a server's preparation says so."""


def load_deadline(plan: Plan, pod: CachedPod) -> float | None:
    """When a server's pod must be ready. Fetching the weights and loading them each get the whole timeout."""
    if pod.was_ready or pod.running_since is None or not pod.alive:
        return None
    return pod.running_since + seconds(plan.model.serving.load_timeout)


def needs_log(plan: Plan, pod: CachedPod, now: float) -> bool:
    """Whether a server's pod cannot be judged without its log."""
    deadline = load_deadline(plan, pod)
    return pod.container is not None and (pod.crashed or (deadline is not None and now >= deadline))


def replace_at(slot: Slot) -> float:
    """When an empty slot gets its next pod. A disruption is made good at once."""
    last = slot.crashes[-1].exit if slot.crashes else None
    return last.at + restarts.pause_after(len(slot.crashes)) if last else 0


def failure_in(plan: Plan, slot: Slot, logs: Mapping[str, str], now: float) -> Failure | None:
    """Why a slot ends the run, if it does. `logs` are by pod UID."""
    if slot.role == Role.SERVER and slot.pod and needs_log(plan, slot.pod, now):
        return Failure.of(diagnosis.load_timeout(plan.model, logs.get(slot.pod.uid, "")))
    if not slot.crashes:
        return None
    pod = slot.crashes[-1]
    assert pod.exit is not None
    if slot.role == Role.RUNNER:
        last, max_restarts = _diagnose_runner(slot, pod.exit), restarts.RUNNER_RESTARTS
    else:
        last, max_restarts = _diagnose_server(pod, pod.exit, logs.get(pod.uid, "")), plan.model.serving.max_restarts
    fault = restarts.give_up(last, len(slot.crashes), max_restarts)
    return Failure.of(fault) if fault else None


def never_ready() -> Failure:
    message = (
        f"The model server's Job was suspended {MAX_SUSPENSIONS} times before the server was ready. If it takes longer "
        "to pull, fetch and load than Kueue's waitForPodsReady.timeout, raise that, or set spec.pods.server.modelCache."
    )
    return Failure.of(Fault(Reason.MODEL_LOAD_TIMEOUT, message))


def _diagnose_runner(slot: Slot, end: ContainerExit) -> ExitDiagnosis:
    found = restarts.diagnose_runner(slot.name, end.message, _how(end))
    if end.out_of_memory and not found.recurs:
        message = f"{slot.title} was OOMKilled. Raise its memory limit in spec.pods.runner.resources."
        return ExitDiagnosis(Fault(Reason.OUT_OF_MEMORY, message), recurs=False)
    return found


def _diagnose_server(pod: CachedPod, end: ContainerExit, log: str) -> ExitDiagnosis:
    if pod.outgrew_node:
        fix = "Request ephemeral-storage and memory in spec.pods.server.resources, or set spec.pods.server.modelCache."
        return ExitDiagnosis(Fault(Reason.MODEL_LOAD_FAILED, f"The model server {_how(end)} {fix}"), recurs=False)
    if end.container is None:
        return ExitDiagnosis(Fault(Reason.MODEL_CRASHED, f"The model server {_how(end)}"), recurs=False)
    if end.container == PREPARE_CONTAINER and not end.out_of_memory:
        fault = Fault(Reason.MODEL_LOAD_FAILED, f"The step that fetches the weights {_how(end)}")
        return ExitDiagnosis(restarts.reported_fault(end.message) or fault, recurs=end.code == _WOULD_RECUR)
    return diagnosis.diagnose(end.code, log, loaded=pod.was_ready, oom_killed=end.out_of_memory)


def _how(end: ContainerExit) -> str:
    return f"was ended by its node. {end.message}" if end.container is None else restarts.exited(end.code, end.message)

"""From what is seen of an unfinished run to what should be done about it. Nothing here touches the world."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from yarl import URL

from evalplane.api.base import seconds
from evalplane.api.errors import NOT_YET_THERE, Fault, Reason
from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Failure, Phase
from evalplane.controller.names import ADAPTERS_CONTAINER, Role
from evalplane.controller.observed import CachedJob, CachedPod, PendingReason
from evalplane.controller.quota import NETWORK_POLICIES
from evalplane.controller.runs import crashes, waits
from evalplane.controller.runs.history import History, SlotHistory
from evalplane.controller.runs.job_builder import JobRequest
from evalplane.controller.runs.pools import PoolObservation
from evalplane.controller.runs.quota_line import Lack
from evalplane.controller.runs.slots import Slot, fill, next_serial
from evalplane.controller.runs.waits import Wait
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import Stage
from evalplane.planning.state import RunState, ServerDemand, is_waiting, server_demand, wanted_runners
from evalplane.planning.status import SUSPENDED, PhaseReason, compute_status
from evalplane.serving import launch

_BEHIND_FOR_QUOTA = Wait(
    Reason.QUEUED, "Another run needs the namespace's ResourceQuota first. The answers so far are stored.", None
)
_HOLDING_GPUS = (Reason.IMAGE_NOT_PULLED, Reason.VOLUME_NOT_READY)
"""The waits in which a server may have a node. Their clocks outlast a restart of the operator."""


@dataclass(frozen=True)
class RunObservation:
    run: EvalRun
    plan: Plan | None = None
    state: RunState = field(default_factory=RunState)
    jobs: Sequence[CachedJob] = ()
    pods: Sequence[CachedPod] = ()
    """Oldest first."""
    troubles: Mapping[str, PendingReason] = field(default_factory=dict)
    """What events say, by the UID of a Job or a pod."""
    logs: Mapping[str, str] = field(default_factory=dict)
    """By pod UID, for those that `crashes.needs_log`."""
    obstacle: Wait | Failure | None = None
    """What keeps the run from being planned, or its Jobs from being made."""
    admitted: bool = True
    deaf_until: float = 0
    """After a restart, the time by which runners that were already at work will have been heard from."""
    gpu_seconds: float | None = None
    waiting_since: float | None = None
    """As the last decision left it."""
    pool: PoolObservation | None = None
    """The warm server that stands in for servers of the run's own, whether or not it exists."""
    history: History = field(default_factory=dict)
    """As the last decision left it."""
    behind_for_quota: bool = False
    """Whether it gives way to a run of its namespace that was found `short_of_quota`."""
    namespace_cap: int | None = None
    """The namespace's own cap on runs, if that is reached."""

    @property
    def joined(self) -> PoolObservation | None:
        """That server, once the status says that the run uses it. Before, a new Job would seem idle."""
        return self.pool if self.pool and self.pool.key.uid == self.run.status.pool else None

    @property
    def all_jobs(self) -> list[CachedJob]:
        """With those of the warm server that it has joined."""
        return [*self.jobs, *(self.joined.jobs if self.joined else ())]

    @property
    def all_pods(self) -> list[CachedPod]:
        return [*self.pods, *(self.joined.pods if self.joined else ())]

    def has_model(self, servers: Sequence[str]) -> bool:
        """Whether its runners have a model to ask, given the servers that are ready."""
        return bool(servers or (self.plan and not self.plan.model.source))


@dataclass(frozen=True)
class RunDecision:
    status: EvalRunStatus
    create: Sequence[JobRequest] = ()
    delete: Sequence[CachedJob] = ()
    """A run that has finished is cleaned up as a whole, once its status is written."""
    servers: Sequence[str] = ()
    again_at: float | None = None
    waiting_since: float | None = None
    """Since when, without a break, the run has been seen to wait for something that can time out."""
    history: History = field(default_factory=dict)
    short_of_quota: bool = False
    """Whether its first server lacks a part of a ResourceQuota that runners hold."""
    lacks: Collection[Lack] = ()
    """What it is queued for in a ResourceQuota."""


@dataclass
class _DecisionDraft:
    held: PhaseReason | None = None
    failure: Failure | None = None
    create: list[JobRequest] = field(default_factory=list)
    delete: list[CachedJob] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    alarms: list[float | None] = field(default_factory=list)
    under_way: bool = False
    pool: str | None = None
    waiting_since: float | None = None
    history: dict[tuple[Role, str], SlotHistory] = field(default_factory=dict)
    short_of_quota: bool = False
    lacks: set[Lack] = field(default_factory=set)

    def fail(self, failure: Failure | None) -> None:
        self.failure = self.failure or failure

    def wait_for(self, room: Lack, found: Sequence[Wait]) -> None:
        self.waits += found
        self.lacks |= {Lack.GPUS if wait.quota.is_for_devices else room for wait in found if wait.quota}
        self.lacks |= {Lack.POLICY for wait in found if wait.quota and NETWORK_POLICIES in wait.quota.requested}


def active_since(status: EvalRunStatus, now: float) -> float:
    """When the operator first saw a run, or last saw it resumed."""
    return next((c.last_transition_time.timestamp() for c in status.conditions if c.type == "Reconciling"), now)


def decide(seen: RunObservation, now: float) -> RunDecision:
    run, draft, moment = seen.run, _DecisionDraft(), datetime.fromtimestamp(int(now), UTC)
    if isinstance(seen.obstacle, Failure):
        draft.fail(seen.obstacle)
    elif run.spec.suspend:
        draft.held, draft.delete = SUSPENDED, [job for job in seen.jobs if not job.deleting]
    else:
        if (wait := seen.obstacle) and wait.refused_job:
            draft.delete += _ended_jobs(seen)
            seen = replace(seen, troubles={**seen.troubles, wait.refused_job: PendingReason(wait.reason, wait.message)})
        elif wait:
            draft.waits.append(wait)
        if seen.plan and seen.admitted and not seen.plan.model.external:
            started = run.status.started_at or moment
            run = run.model_copy(update={"status": run.status.model_copy(update={"started_at": started})})
            if seen.behind_for_quota:
                draft.short_of_quota, draft.delete = True, [job for job in seen.jobs if not job.deleting]
                draft.waits.append(_BEHIND_FOR_QUOTA)
                draft.history = dict(seen.history)
            else:
                _ensure_runners(draft, seen, seen.plan, now)
        elif not seen.obstacle and not run.spec.model.external:
            draft.held = _too_many(seen.namespace_cap)
        _check_deadline(draft, seen, run, now)
        _check_waits(draft, run, _waiting_since(seen, now), now)
    images = {name: image for pod in seen.all_pods for name, image in pod.images.items()}
    state = replace(seen.state, servers=tuple(draft.servers))
    status = compute_status(
        run,
        seen.plan,
        state,
        now=moment,
        held=draft.held,
        failure=draft.failure,
        gpu_seconds=seen.gpu_seconds,
        images=images,
    )
    status.pool = None if status.finished else draft.pool
    if (status.gpu_seconds and status.gpu_seconds != run.status.gpu_seconds) or status.pool != run.status.pool:
        status.gpu_counted_at = moment
    if status.finished:
        return RunDecision(status, history=draft.history)  # The status may not get written.
    return RunDecision(
        status,
        create=draft.create,
        delete=list({job.uid: job for job in draft.delete}.values()),
        servers=draft.servers,
        again_at=min(filter(None, draft.alarms), default=None),
        waiting_since=draft.waiting_since,
        history=draft.history,
        short_of_quota=draft.short_of_quota,
        lacks=draft.lacks,
    )


def _ended_jobs(seen: RunObservation) -> list[CachedJob]:
    """A quota counts them too, so a run could wait for ever behind its own."""
    in_use = {pod.job for pod in seen.all_pods if pod.alive}
    return [job for job in seen.all_jobs if job.ended and not (job.deleting or job.uid in in_use)]


def _too_many(namespace_cap: int | None) -> PhaseReason:
    message = "The cluster's cap on concurrent runs is reached. Namespaces take turns, and older runs go first."
    if namespace_cap:
        message = f"The namespace's cap on concurrent runs, {namespace_cap}, is reached. Older runs go first."
    return PhaseReason(Phase.QUEUED, Reason.TOO_MANY_RUNS, message)


def _ensure_runners(draft: _DecisionDraft, seen: RunObservation, plan: Plan, now: float) -> None:
    state = seen.state
    unfinished = (each.name for each in plan.benchmarks if each.name not in state.outcomes)
    slots, wanted = _slots(draft, seen, seen, Role.RUNNER, unfinished), wanted_runners(plan, state)
    # Between its turns in a race a run may keep a runner, and gets no new one.
    runners = [slot for slot in slots if slot.name in wanted and (slot.job or not is_waiting(state))]
    draft.delete += [slot.job for slot in slots if slot.job and slot.name not in wanted]
    draft.delete += _ended_jobs(seen) if is_waiting(state) else []
    draft.under_way = bool(state.reports or state.outcomes or state.standing) or any(
        slot.running or slot.crashes for slot in runners
    )
    for name in _slots_to_fill(draft, seen, plan, runners, now):
        draft.create.append(JobRequest(Role.RUNNER, (name,), next_serial(Role.RUNNER, name, seen.jobs)))
    draft.wait_for(Lack.RUNNER, waits.for_runners(runners, seen.troubles))

    server_jobs = [job for job in seen.jobs if job.role == Role.SERVER and not job.deleting]
    is_served = bool(server_jobs or seen.run.status.pool)
    if now < seen.deaf_until and any(slot.running and slot.name not in state.reports for slot in runners):
        demand = ServerDemand(is_served, seen.deaf_until - now)
        if ready := seen.run.status.ready:
            draft.held = PhaseReason(seen.run.status.phase or Phase.RUNNING, ready.reason, ready.message)
    else:
        demand = server_demand(plan, state, running=is_served, now=now)
    draft.alarms.append(None if demand.recheck_in is None else now + demand.recheck_in)
    if not (demand.wanted and state.identity):
        draft.delete += server_jobs
        return
    draft.pool = seen.pool.key.uid if seen.pool else None
    if seen.pool is None or seen.joined:
        _serve(draft, seen, plan, now)
    if draft.short_of_quota:
        _keep_one_runner(draft, state, runners)


def _slots(
    draft: _DecisionDraft,
    seen: RunObservation,
    owner: RunObservation | PoolObservation,
    role: Role,
    wanted: Iterable[str],
) -> list[Slot]:
    """With their history. A crashed pod that a sidecar keeps running would hold its GPUs, so its Job is deleted."""
    slots = fill(role, wanted, owner.jobs, owner.pods)
    in_use = {pod.job for pod in owner.pods if pod.alive}
    stuck = {pod.job for slot in slots for pod in slot.crashes if pod.lingering} - in_use
    draft.delete += [job for job in owner.jobs if job.uid in stuck]
    for slot in slots:
        history = draft.history[role, slot.name] = seen.history.get((role, slot.name), SlotHistory()).after(slot)
        slot.crashes = list(history.crashes)
    return slots


def _keep_one_runner(draft: _DecisionDraft, state: RunState, runners: Sequence[Slot]) -> None:
    """Leave the quota to the server. One runner goes on asking for it, and those that do not wait for it go on too."""

    def is_asking(slot: Slot) -> bool:
        return slot.name in state.reports and state.reports[slot.name].stage == Stage.ASKING

    waiting = [slot for slot in runners if slot.job and (is_asking(slot) or not slot.running)]
    waiting.sort(key=lambda slot: not slot.running)
    draft.delete += [slot.job for slot in waiting[1:] if slot.job]
    draft.create = [order for order in draft.create if order.role != Role.RUNNER]


def _serve(draft: _DecisionDraft, seen: RunObservation, plan: Plan, now: float) -> None:
    pool, owner = seen.pool, seen.pool or seen
    replicas = _slots(draft, seen, owner, Role.SERVER, map(str, range(plan.model.replicas)))
    for slot in replicas if pool else ():  # Each run has its maxRestarts, whatever the server went through before.
        slot.crashes = [pod for pod in slot.crashes if pod.exit and pod.exit.at >= active_since(seen.run.status, now)]
    # A Job for each: Kueue evicts a whole Job for one pod that is not ready, and would so again after each admission.
    for name in _slots_to_fill(draft, seen, plan, replicas, now):
        draft.create.append(JobRequest(Role.SERVER, (name,), next_serial(Role.SERVER, name, owner.jobs)))
    # That is the fate of a Job of 0.2.0 that has lost one of its replicas.
    draft.delete += [job for slot in replicas if (job := slot.job) and job.suspended and job.spent]
    runner = next((pod.quota for pod in seen.pods if pod.alive and pod.quota), {})
    server_waits = waits.for_servers(replicas, seen.troubles, runner)
    draft.wait_for(Lack.SERVER, server_waits)
    draft.short_of_quota = not any(slot.pod for slot in replicas) and any(
        wait.quota and wait.quota.requested.keys() & runner.keys() for wait in server_waits
    )
    for pod in filter(None, (slot.pod for slot in replicas)):
        if (deadline := crashes.load_deadline(plan, pod)) and deadline > now:
            draft.alarms.append(deadline)
        if pod.ready and pod.ip and (pool is None or pool.has_adapter(pod, plan.uid)):
            draft.servers.append(str(URL.build(scheme="http", host=pod.ip, port=launch.PORT, path="/v1")))
    if pool and not draft.servers and any(slot.pod and slot.pod.ready for slot in replicas):
        message = f"The warm server has not loaded the run's adapter yet. Its container {ADAPTERS_CONTAINER} does that."
        overdue = PendingReason(Reason.MODEL_LOAD_TIMEOUT, message)
        draft.waits.append(Wait(Reason.MODEL_LOADING, message, 0, seconds(plan.model.serving.load_timeout), overdue))


def _slots_to_fill(
    draft: _DecisionDraft, seen: RunObservation, plan: Plan, slots: Sequence[Slot], now: float
) -> list[str]:
    """The slots that should get a new pod now. A replica that is given up only shifts the load, while one serves."""
    vacant = []
    serving = any(slot.role == Role.SERVER and slot.pod and slot.pod.was_ready for slot in slots)
    for slot in slots:
        if failure := crashes.failure_in(plan, slot, seen.logs, now):
            draft.fail(None if serving else failure)
        elif slot.role == Role.SERVER and draft.history[slot.role, slot.name].suspensions >= crashes.MAX_SUSPENSIONS:
            draft.fail(None if serving else crashes.never_ready())
            draft.delete += [slot.job] if slot.job and seen.pool is None else []
        elif slot.job is None and (due := crashes.replace_at(slot)) > now:
            draft.alarms.append(due)
        elif slot.job is None:
            vacant.append(slot.name)
            if slot.role == Role.RUNNER:
                draft.waits.append(Wait(Reason.STARTING, f"{slot.title} has not started yet.", None))
    return vacant


def _check_deadline(draft: _DecisionDraft, seen: RunObservation, run: EvalRun, now: float) -> None:
    if run.spec.deadline and run.status.started_at:
        due = max(run.status.started_at.timestamp(), active_since(run.status, now)) + seconds(run.spec.deadline)
        draft.alarms.append(due)
        if now >= due:
            message = f"The run did not finish within its deadline of {run.spec.deadline}. Raise spec.deadline."
            may_be_hanging = seen.state.reports and seen.has_model(draft.servers)
            wait = None if may_be_hanging else _shown_wait(draft)
            failure = Failure.of(Fault(Reason.DEADLINE_EXCEEDED, f"{message} {wait.message}" if wait else message))
            failure.waiting_for = wait.reason.value if wait else None
            draft.fail(failure)


def _waiting_since(seen: RunObservation, now: float) -> float:
    if seen.waiting_since is not None:
        return seen.waiting_since
    ready, shown_at = seen.run.status.ready, seen.run.status.progressed_at
    return shown_at.timestamp() if ready and shown_at and ready.reason in _HOLDING_GPUS else now


def _check_waits(draft: _DecisionDraft, run: EvalRun, waiting_since: float, now: float) -> None:
    """Show the wait that says most, and fail the run for one that has gone on too long.

    The age of a Job or a pod is no measure by itself: it may have spent that time at work, or in a queue.
    """
    for wait in (wait for wait in sorted(draft.waits, key=_rank) if wait.since is not None):
        draft.waiting_since = waiting_since
        patience = seconds(run.spec.wait_timeout) if wait.patience is None else wait.patience
        due = max(wait.since or 0, waiting_since) + patience
        draft.alarms.append(due)
        if now >= due:
            timeout = f" Given up after spec.waitTimeout, {run.spec.wait_timeout}." if wait.patience is None else ""
            reason, message = wait.overdue or (wait.reason, wait.message)
            bad_input = reason in (*NOT_YET_THERE, Reason.INVALID_SPEC)
            draft.fail(Failure(reason=reason.value, message=message + timeout, bad_input=bad_input))
    if shown := _shown_wait(draft):
        phase = Phase.QUEUED if shown.reason == Reason.QUEUED else Phase.RUNNING if draft.under_way else Phase.PENDING
        draft.held = draft.held or PhaseReason(phase, shown.reason, shown.message)


def _shown_wait(draft: _DecisionDraft) -> Wait | None:
    first = min(draft.waits, key=_rank, default=None)
    return None if first and first.reason == Reason.STARTING and draft.under_way else first


def _rank(wait: Wait) -> tuple[bool, bool, str]:
    return wait.reason == Reason.STARTING, wait.reason != Reason.QUEUED, wait.message

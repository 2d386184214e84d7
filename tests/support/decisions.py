"""What the operator sees of a run, and its settings, built by hand."""

from evalplane.api.status import ModelIdentity
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod, ContainerExit
from evalplane.controller.runs.decide import RunObservation
from evalplane.controller.settings import OperatorSettings
from evalplane.planning.plan import RunKey
from evalplane.planning.protocol import HeartbeatRequest
from evalplane.planning.state import RunState
from tests.support.builders import NOON, a_plan, a_run, scored

KEY, T = RunKey("team", "u1"), NOON.timestamp()


def job(role, *slots, serial=0, **fields):
    name = f"{role}-{slots[0]}-{serial}"
    return CachedJob(KEY, name, name, role, slots, serial, **{"since": T} | fields)


def pod(owner, index=0, **fields):
    return CachedPod(KEY, f"{owner.uid}-{index}", f"{owner.uid}-{index}", owner.uid, index, **{"created": T} | fields)


def working(owner, index=0, **fields):
    running = {"container": owner.role, "running_since": T, "ip": f"10.0.0.{index}", "ready": True, "was_ready": True}
    return pod(owner, index, **running | fields)


def ended(owner, index=0, code=1, message="", oom=False, container=None, **fields):
    end = ContainerExit(T, container or owner.role, code, message, oom)
    return pod(owner, index, container=end.container, exit=end, **fields)


def state(outcomes=(), **stages):
    reports = {name: HeartbeatRequest(attempt="aaaaaaaa", stage=stage) for name, stage in stages.items()}
    return RunState(ModelIdentity(scope="s"), reports, {name: scored(name) for name in outcomes}, since=T)


def see(run=None, **fields):
    run = run or a_run()
    return RunObservation(run, **{"plan": a_plan(run)} | fields)


RUNNER, SERVER = job(Role.RUNNER, "a"), job(Role.SERVER, "0")
PAIR = job(Role.SERVER, "0", "1")


def asking(jobs=(), pods=(), model=None, spec=None, **fields):
    run = a_run(model={"source": "hf://org/model"} | (model or {}), **spec or {})
    return see(run, state=state(a="Asking"), jobs=[RUNNER, *jobs], pods=[working(RUNNER), *pods], **fields)


def shown(decision):
    return decision.status.phase, decision.status.ready.reason


def after(seen, decision, **spec):
    run = seen.run.model_copy(update={"status": decision.status, "spec": seen.run.spec.model_copy(update=spec)})
    remembered = {"waiting_since": decision.waiting_since, "history": decision.history}
    return RunObservation(**vars(seen) | {"run": run} | remembered)


def settings(**fields):
    images = {"operator": "operator", "runners": {"sums": "sums"}, "pullSecrets": ["registry"]}
    return OperatorSettings(namespace="ops", store="store", collector_url="http://collector", images=images, **fields)

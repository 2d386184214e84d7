"""Which runs share a warm server on a cluster, and what one of them sees of it.

A pool is no resource. It is the Jobs that carry its name where others carry a run's UID, and the runs whose
`status.pool` names it. Any of those runs makes the Jobs that are missing, under names that all of them agree on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evalplane.api.base import digest
from evalplane.api.status import ModelIdentity
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod
from evalplane.planning.plan import Plan, RunKey
from evalplane.planning.protocol import ReplicaReport
from evalplane.serving import launch, sharing

_PREFIX = "pool-"


def group_of(plan: Plan) -> str | None:
    """Equal for runs whose server pods would be the same, but for the base's version. None if the run cannot share.

    It is known before a runner has looked that version up, so the runners' label and key go by it.
    """
    model, pods = plan.model, plan.spec.pods
    if not (model.pool and model.adapter and sharing.can_change_while_running(plan)):
        return None
    if "--config" in model.serving.args:  # vLLM takes only one, and a warm server needs it.
        return None
    specs = [each and each.document() for each in (model.serving, model.pool, pods and pods.server)]
    facts = [plan.evalplane, model.source, launch.claims(model), plan.spec.queue, *sharing.server_settings(plan)]
    return _PREFIX + digest([*specs, *facts], 16)


def pool_of(plan: Plan, identity: ModelIdentity) -> RunKey:
    """For a run that has a group."""
    return RunKey(plan.namespace, f"{group_of(plan)}-{digest(identity.weights, 8)}")


def is_pool(key: RunKey) -> bool:
    return key.uid.startswith(_PREFIX)


@dataclass(frozen=True)
class PoolObservation:
    key: RunKey
    jobs: Sequence[CachedJob] = ()
    pods: Sequence[CachedPod] = ()
    reports: Mapping[str, ReplicaReport] = field(default_factory=dict)
    """By pod UID."""
    runs: int = 0
    """How many use it now."""

    def has_adapter(self, pod: CachedPod, run: str) -> bool:
        return pod.uid in self.reports and run in self.reports[pod.uid].loaded

    def why_unfit(self, run: str) -> str | None:
        """Why the run needs a server of its own, if a replica has found that it does."""
        return next((report.unfit[run] for report in self.reports.values() if run in report.unfit), None)

    @property
    def unheard(self) -> bool:
        """Whether a replica serves that has not said what, as after a restart of the operator."""
        return any(pod.ready and pod.uid not in self.reports for pod in self.pods)

    @property
    def unstarted(self) -> list[CachedJob]:
        """The Jobs whose pods may still be waiting for their Secret."""
        started = {pod.job for pod in self.pods if pod.container == Role.SERVER}
        return [job for job in self.jobs if not (job.deleting or job.spent or job.uid in started)]

"""A run's work as slots, one for each runner and each replica, and the Jobs and pods that have filled them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from evalplane.controller.names import Role, has_part, server_part
from evalplane.controller.observed import CachedJob, CachedPod


@dataclass
class Slot:
    role: Role
    name: str
    """A benchmark's name, or a replica's number."""
    job: CachedJob | None = None
    """The Job that fills it, or is about to."""
    pod: CachedPod | None = None
    """That Job's living pod."""
    crashes: list[CachedPod] = field(default_factory=list)
    """The pods that ended when nobody had asked them to, oldest first."""

    @property
    def running(self) -> bool:
        return self.pod is not None and self.pod.running_since is not None

    @property
    def title(self) -> str:
        return f"The runner of {self.name}" if self.role == Role.RUNNER else "The model server"


def fill(role: Role, wanted: Iterable[str], jobs: Sequence[CachedJob], pods: Sequence[CachedPod]) -> list[Slot]:
    slots = {name: Slot(role, name) for name in wanted}
    placed: dict[tuple[str, int], list[CachedPod]] = defaultdict(list)
    for pod in pods:
        placed[pod.job, pod.index].append(pod)
    for job in sorted((job for job in jobs if job.role == role and not job.deleting), key=lambda job: job.serial):
        for index, name in enumerate(job.slots):
            if slot := slots.get(name):
                own = placed[job.uid, index]
                crashes, alive = [pod for pod in own if pod.crashed], next((pod for pod in own if pod.alive), None)
                slot.crashes += crashes
                # The Job's news can come before the pod's, and only the pod's says whether it was a crash.
                if alive or not (crashes or index in job.spent):
                    slot.job, slot.pod = job, alive
    return list(slots.values())


def next_serial(role: Role, name: str, jobs: Sequence[CachedJob]) -> int:
    """Each slot's Jobs are counted by themselves, and a replica's with any of 0.2.0 that have names like theirs."""

    def counts(job: CachedJob) -> bool:
        return name in job.slots or (role == Role.SERVER and has_part(job.name, server_part(name)))

    return max((job.serial for job in jobs if job.role == role and counts(job)), default=-1) + 1

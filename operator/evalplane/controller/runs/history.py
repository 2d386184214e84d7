"""What must be remembered of a slot's pods, because the cluster deletes them. A restart of the operator loses it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from evalplane.controller.names import Role
from evalplane.controller.observed import CachedPod
from evalplane.controller.runs.slots import Slot


@dataclass(frozen=True)
class SlotHistory:
    crashes: tuple[CachedPod, ...] = ()
    """The operator deletes their Jobs if a sidecar keeps them running, or a quota has no room for the next."""
    loading: str | None = None
    """The UID of the slot's Job, if its pod has had a node and has not been ready."""
    suspensions: int = 0
    """How often in a row a queue has taken such a pod away."""

    def after(self, slot: Slot) -> Self:
        known = {pod.uid: pod for pod in (*self.crashes, *slot.crashes)}
        crashes, job, pod = tuple(sorted(known.values(), key=lambda pod: pod.created)), slot.job, slot.pod
        if pod and pod.was_ready:
            return type(self)(crashes)
        was_loading = job is not None and job.uid == self.loading
        if job is None or job.suspended:
            return type(self)(crashes, None, self.suspensions + was_loading)
        is_loading = was_loading or (pod is not None and pod.placed is not None)
        return type(self)(crashes, job.uid if is_loading else None, self.suspensions)


History = Mapping[tuple[Role, str], SlotHistory]
"""By each slot's role and name."""

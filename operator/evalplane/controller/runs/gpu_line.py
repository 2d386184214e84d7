"""Each namespace's limit on GPUs. Servers are counted, so a warm one counts once and a cached run not at all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from evalplane.api.errors import Reason
from evalplane.controller.observed import CachedJob, CachedPod
from evalplane.controller.runs.waits import Wait
from evalplane.planning.plan import RunKey


def gpus_held(namespace: str, jobs: Iterable[CachedJob], pods: Iterable[CachedPod]) -> Counter[RunKey]:
    """By run or warm server. A Job counts before it has a pod, and a pod until it has stopped."""
    ordered, taken = Counter[RunKey](), Counter[RunKey]()
    for job in jobs:
        if job.gpus and job.key.namespace == namespace and not job.deleting:
            ordered[job.key] += job.gpus * (len(job.slots) - len(job.spent))
    for pod in pods:
        if pod.gpus and pod.key.namespace == namespace and (pod.exit is None or pod.lingering):
            taken[pod.key] += pod.gpus
    return ordered | taken


def for_gpus(limit: int) -> Wait:
    message = f"The model server is waiting for GPUs, of which the namespace may hold {limit}. Older runs go first."
    return Wait(Reason.QUEUED, message, None)


class GpuLine:
    """The oldest run of a namespace goes first, so that small ones cannot keep a large one out."""

    def __init__(self, held: Callable[[str], Counter[RunKey]], wake: Callable[[RunKey], None]) -> None:
        self._held = held
        self._wake = wake
        self._lines: dict[str, dict[RunKey, tuple[float, str]]] = defaultdict(dict)
        self._promised: dict[RunKey, tuple[RunKey, int]] = {}
        """By the run that is making Jobs: their owner, and the GPUs that it will then have."""

    @contextmanager
    def taking(self, key: RunKey, since: tuple[float, str], owner: RunKey, gpus: int, limit: int) -> Iterator[bool]:
        """Whether a run may make Jobs with so many GPUs, for itself or a warm server. If not, it is in line.

        The GPUs are its own until the block ends, by when the cache has the Jobs.
        """
        line, held = self._lines[key.namespace], self._held(key.namespace)
        is_new, line[key] = key not in line, since
        wanted = held[owner] + gpus
        for other, count in self._promised.values():
            if other.namespace == key.namespace:
                held[other] = max(held[other], count)
        # A replica that is replaced need not wait behind a run that waits for the rest of them.
        has_turn = held[owner] > 0 or key == min(line, key=line.__getitem__)
        if not (has_turn and held.total() - held[owner] + wanted <= limit):
            for holder in held if is_new else ():  # One that is idle makes room.
                self._wake(holder)
            yield False
            return
        self._promised[key] = owner, wanted
        try:
            yield True
        finally:
            del self._promised[key]
            self.leave(key)

    def leave(self, key: RunKey) -> None:
        if self._lines.get(key.namespace, {}).pop(key, None):
            self.look_again(key.namespace)

    def look_again(self, namespace: str) -> None:
        """GPUs may have come free."""
        if line := self._lines.get(namespace):
            self._wake(min(line, key=line.__getitem__))

    def is_waited_on(self, namespace: str) -> bool:
        return bool(self.waiting(namespace))

    def waiting(self, namespace: str) -> list[RunKey]:
        return [key for key in self._lines.get(namespace, ()) if key not in self._promised]

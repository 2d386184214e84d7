"""The caps on concurrent runs: the cluster's, and each namespace's."""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from enum import Enum, auto

from evalplane.api.errors import Reason
from evalplane.api.status import EvalRunStatus
from evalplane.controller.observed import CachedJob, CachedPod
from evalplane.planning.plan import RunKey

QUEUE_SECONDS = 30
"""Kueue suspends every Job for a moment, so only a longer stay means that its queue is full."""
NODE_SECONDS = 600
"""Time for an autoscaler to add a node. A run that waits longer may be asking for one that there will never be."""
_FOR_AN_OBJECT = (
    *(Reason.SECRET_NOT_FOUND, Reason.CONFIG_MAP_NOT_FOUND, Reason.VOLUME_NOT_READY),
    *(Reason.IMAGE_NOT_PULLED, Reason.POD_REFUSED),
)


class Place(Enum):
    """Which caps a run that has Jobs counts toward."""

    BOTH = auto()
    NAMESPACE = auto()
    """It waits for quota, long for a node, or with pods running. More runs of its namespace would only add to those."""
    NONE = auto()
    """It waits for an object, and nothing of it runs."""


def place_of(status: EvalRunStatus, pods: Sequence[CachedPod], *, has_model: bool, lacks_node: bool) -> Place:
    """`has_model` says whether a runner that is running has a model to ask, and `lacks_node` that one is overdue."""
    reason = status.ready.reason if status.ready else None
    running = any(pod.alive and pod.running_since for pod in pods)
    for_room = reason == Reason.QUEUED or (reason == Reason.UNSCHEDULABLE and lacks_node)
    if not (for_room or reason in _FOR_AN_OBJECT) or (running and has_model):
        return Place.BOTH
    return Place.NAMESPACE if running or for_room else Place.NONE


def node_is_overdue_at(pods: Sequence[CachedPod]) -> float:
    return min((pod.created + NODE_SECONDS for pod in pods if pod.alive and not pod.placed), default=math.inf)


def queue_is_full_at(jobs: Sequence[CachedJob]) -> float:
    return min((job.since + QUEUE_SECONDS for job in jobs if job.suspended and not job.deleting), default=0)


class RunAdmission:
    """A free place goes to the namespace that has the fewest, or else has gone longest without a turn.

    Within a namespace the oldest run goes first, and by name within one second.
    """

    def __init__(
        self, cap: int, wake: Callable[[RunKey], None], limit_of: Callable[[str], int | None] = lambda _: None
    ) -> None:
        self._cap = cap or math.inf
        self._wake = wake
        self._limit_of = limit_of
        self._places: dict[RunKey, Place] = {}
        self._holders: dict[str, set[RunKey]] = {}
        """By namespace, the runs that count toward its cap."""
        self._working: set[RunKey] = set()
        """Those that count toward the cluster's too."""
        self._waiting: dict[str, dict[RunKey, tuple[float, str]]] = {}
        self._last_turn: dict[str, int] = {}
        self._turns = itertools.count(1)
        self._sent_back: set[RunKey] = set()

    def line_up(self, key: RunKey, created: float, name: str) -> None:
        if self._limit(key.namespace) < math.inf and key not in self._places:
            self._waiting.setdefault(key.namespace, {})[key] = (created, name)

    def admit(self, key: RunKey) -> None:
        """Let a run in whatever the caps, as for one that was under way before a restart."""
        if self._limit(key.namespace) < math.inf:
            self._last_turn[key.namespace] = next(self._turns)
            self._put(key, Place.BOTH)

    def admits(self, key: RunKey) -> bool:
        if key in self._waiting.get(key.namespace, ()) and key in self._next():
            self.admit(key)
        return key in self._places or self._limit(key.namespace) == math.inf

    def move(self, key: RunKey, place: Place, created: float, name: str) -> bool:
        """Give an admitted run the place that it needs now. If not, it is back in line and must give up its Jobs.

        That befalls a run only once, since two whose every start has a short wait would oust each other for ever.
        """
        before = self._places.get(key, place)
        if before == place:
            return True
        if before == Place.NONE and key not in self._sent_back:
            self._put(key, None, wake=False)
            self.line_up(key, created, name)
            if not self.admits(key):
                self._sent_back.add(key)
                self._wake(key)
                return False
        self._put(key, place)
        return True

    def release(self, key: RunKey) -> None:
        self._sent_back.discard(key)
        if key in self._places or key in self._waiting.get(key.namespace, ()):
            self._put(key, None)

    def limit_reached(self, namespace: str) -> int | None:
        """The namespace's own cap, if its runs fill it."""
        limit = self._limit_of(namespace)
        return limit if limit and len(self._holders.get(namespace, ())) >= limit else None

    def _limit(self, namespace: str) -> float:
        return min(self._cap, self._limit_of(namespace) or math.inf)

    def _put(self, key: RunKey, place: Place | None, *, wake: bool = True) -> None:
        line, holders = self._waiting.get(key.namespace, {}), self._holders.setdefault(key.namespace, set())
        line.pop(key, None)
        if not line:
            self._waiting.pop(key.namespace, None)
        self._places.pop(key, None)
        holders.discard(key)
        self._working.discard(key)
        if place:
            self._places[key] = place
        if place in (Place.BOTH, Place.NAMESPACE):
            holders.add(key)
        if place == Place.BOTH:
            self._working.add(key)
        for waiting in self._next() if wake else ():
            self._wake(waiting)

    def _next(self) -> list[RunKey]:
        room, ranked = self._cap - len(self._working), []
        for namespace, line in self._waiting.items():
            held, turn = len(self._holders.get(namespace, ())), self._last_turn.get(namespace, 0)
            if (free := int(min(room, self._limit(namespace) - held))) > 0:
                first = heapq.nsmallest(free, line, key=line.__getitem__)
                ranked += [(count, turn, line[key], key) for count, key in enumerate(first, held)]
        return [key for *_, key in heapq.nsmallest(int(min(room, len(ranked))), ranked)]

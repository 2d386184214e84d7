"""Which runs wait for a ResourceQuota, and the order among those whose waiting runners hold what servers lack."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from enum import Enum, auto

from evalplane.planning.plan import RunKey


class Lack(Enum):
    """What a run has no room for in a quota."""

    RUNNER = auto()
    SERVER = auto()
    GPUS = auto()
    """Its server would fit otherwise."""
    POLICY = auto()
    """It comes with SERVER, if that is for want of a NetworkPolicy."""


class QuotaLine:
    """The oldest of a namespace goes first, and the others give up their pods. Else each would wait for the rest."""

    def __init__(self, wake: Callable[[RunKey], None]) -> None:
        self._wake = wake
        self._lines: dict[str, dict[RunKey, tuple[float, str]]] = defaultdict(dict)
        self._queued: dict[tuple[str, Lack], set[RunKey]] = defaultdict(set)

    def note(self, key: RunKey, lacks: Collection[Lack]) -> bool:
        """Note what a run waits for. True if no other does, so that the holders of idle pods should be told."""
        is_first = any(not self.is_lacked(key.namespace, lack) for lack in lacks)
        for lack in Lack:
            if lack in lacks:
                self._queued[key.namespace, lack].add(key)
            else:
                self._queued[key.namespace, lack].discard(key)
        return is_first

    def is_lacked(self, namespace: str, lack: Lack) -> bool:
        return bool(self._queued[namespace, lack])

    def lacking(self, namespace: str, lack: Lack) -> list[RunKey]:
        return list(self._queued[namespace, lack])

    def join(self, key: RunKey, created: float, name: str) -> None:
        if key not in self._lines[key.namespace]:
            first = self._first(key.namespace)
            self._lines[key.namespace][key] = (created, name)
            if first:  # One of the two now has to give way.
                self._wake(first)
                self._wake(key)

    def give_way(self, key: RunKey, name: str) -> bool:
        """Put a run that waits for GPUs or a policy behind those that lack only quota. False if there are none."""
        line = self._lines[key.namespace]
        if not any(created < math.inf for other, (created, _) in line.items() if other != key):
            return False
        line.pop(key, None)
        self.join(key, math.inf, name)
        return True

    def leave(self, key: RunKey) -> None:
        if self._lines.get(key.namespace, {}).pop(key, None) and (first := self._first(key.namespace)):
            self._wake(first)

    def has(self, key: RunKey) -> bool:
        return key in self._lines.get(key.namespace, ())

    def is_behind(self, key: RunKey) -> bool:
        return self.has(key) and key != self._first(key.namespace)

    def _first(self, namespace: str) -> RunKey | None:
        line = self._lines[namespace]
        return min(line, key=line.__getitem__, default=None)

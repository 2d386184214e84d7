"""The order among runs whose servers lack the quota that their waiting runners hold."""

from collections import defaultdict
from collections.abc import Callable

from evalplane.planning.plan import RunKey


class QuotaLine:
    """The oldest of a namespace goes first, and the others give up their pods. Else each would wait for the rest."""

    def __init__(self, wake: Callable[[RunKey], None]) -> None:
        self._wake = wake
        self._lines: dict[str, dict[RunKey, tuple[float, str]]] = defaultdict(dict)

    def join(self, key: RunKey, created: float, name: str) -> None:
        if key not in self._lines[key.namespace]:
            first = self._first(key.namespace)
            self._lines[key.namespace][key] = (created, name)
            if first:  # One of the two now has to give way.
                self._wake(first)
                self._wake(key)

    def leave(self, key: RunKey) -> None:
        if self._lines.get(key.namespace, {}).pop(key, None) and (first := self._first(key.namespace)):
            self._wake(first)

    def is_behind(self, key: RunKey) -> bool:
        return key in self._lines.get(key.namespace, ()) and key != self._first(key.namespace)

    def _first(self, namespace: str) -> RunKey | None:
        line = self._lines[namespace]
        return min(line, key=line.__getitem__, default=None)

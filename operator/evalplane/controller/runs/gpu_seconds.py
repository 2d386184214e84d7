"""The GPU seconds that a run has held."""

from collections.abc import Sequence
from typing import NamedTuple

from evalplane.api.status import EvalRunStatus
from evalplane.controller.observed import CachedPod


class _Span(NamedTuple):
    gpus: int
    start: float
    end: float | None


class GpuMeter:
    """It goes on from a run's status, so that a restart of the operator neither loses time nor counts it twice."""

    def __init__(self, status: EvalRunStatus) -> None:
        self._counted: float = status.gpu_seconds or 0
        self._since = status.gpu_counted_at.timestamp() if status.gpu_counted_at else 0
        self._spans: dict[str, _Span] = {}
        self._held = 0.0
        self._share: float | None = None

    @property
    def running(self) -> bool:
        return bool(self._share) and any(span.end is None for span in self._spans.values())

    def read(self, pods: Sequence[CachedPod], now: float, share: float = 1) -> float:
        """A pod holds its GPUs from when a node takes it on until it ends or is gone.

        `share` is the part of them that counts from now on. The first one also covers the time since the status.
        """
        present = {
            pod.uid: _Span(pod.gpus, max(pod.placed, self._since), pod.exit.at if pod.exit else None)
            for pod in pods
            if pod.gpus and pod.placed is not None
        }
        gone = {uid: span._replace(end=now) for uid, span in self._spans.items() if span.end is None}
        self._spans |= gone | present
        held = sum(gpus * max(0, (now if end is None else end) - start) for gpus, start, end in self._spans.values())
        self._counted += (held - self._held) * (share if self._share is None else self._share)
        self._held, self._share = held, share
        return max(0, self._counted)

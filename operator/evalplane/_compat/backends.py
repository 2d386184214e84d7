"""The backends of 0.2, whose `run` took the process's signals."""

from collections.abc import Callable
from functools import partial

from evalplane.api.manifests import ManifestSet
from evalplane.api.run import EvalRun
from evalplane.cli.signals import stopping_on_signals
from evalplane.sdk.backend import OnStop
from evalplane.sdk.cluster.backend import ClusterBackend
from evalplane.sdk.laptop import LocalBackend


class Laptop(LocalBackend):
    def run(  # type: ignore[override]
        self, run: EvalRun, given: ManifestSet, on_status: Callable[[EvalRun], None], on_stop: OnStop | None = None
    ) -> EvalRun:
        return super().run(run, given, on_status, on_stop or partial(stopping_on_signals, cluster=False))


class Cluster(ClusterBackend):
    def run(
        self, run: EvalRun, given: ManifestSet, on_status: Callable[[EvalRun], None], on_stop: OnStop | None = None
    ) -> EvalRun:
        return super().run(run, given, on_status, on_stop or partial(stopping_on_signals, cluster=True))

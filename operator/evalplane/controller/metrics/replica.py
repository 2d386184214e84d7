"""The series of one replica of the operator: whether it leads, and where it is refused."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evalplane.controller.leader import LeaderElection
from evalplane.controller.watches import Watches


class ReplicaSeries(Collector):
    def __init__(self, election: LeaderElection, watches: Watches) -> None:
        self._election = election
        self._watches = watches

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("evalplane_leader", "1 if this operator leads, else 0.", self._election.leading)
        text = "1 if the API server refuses the operator in a namespace, or with none in the cluster, else 0."
        refused = GaugeMetricFamily("evalplane_watch_refused", text, labels=["watched_namespace"])
        for namespace, is_refused in self._watches.refusals().items():
            refused.add_metric([namespace], is_refused)
        yield refused

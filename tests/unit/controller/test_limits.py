"""Each namespace's limits on runs and GPUs, and whose turn it is."""

import asyncio
import math
from collections import Counter
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from evalplane.api.status import Condition, EvalRunStatus
from evalplane.controller.admin_routes import AdminRoutes
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics.store import StoreSeries
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedJob, CachedPod, ContainerExit
from evalplane.controller.runs.admission import Place, RunAdmission, node_is_overdue_at, place_of, queue_is_full_at
from evalplane.controller.runs.gpu_line import GpuLine, gpus_held
from evalplane.controller.settings import OperatorSettings
from evalplane.planning.plan import RunKey
from evalplane.store.health import MonitoredObjects
from evalplane.store.objects import open_objects
from evalplane.store.owners import Owners
from tests.support.builders import NOON


def key(name):
    """a1 is the first run of the namespace a."""
    return RunKey(name[0], name)


class Line:
    """Like the reconciler, it looks at a run only when that arrives or is woken."""

    def __init__(self, names, cap=0, **limits):
        self._woken, self.started = [], []
        self.admission = RunAdmission(cap, self._woken.append, limits.get)
        self._age = {name: age for age, name in enumerate(names.split())}
        for name, age in self._age.items():
            self.admission.line_up(key(name), age, name)
        self._woken += map(key, reversed(self._age))
        self._look()

    def _look(self):
        while self._woken:
            woken = self._woken.pop(0)
            if self.admission.admits(woken) and woken.uid not in self.started:
                self.started.append(woken.uid)

    def end(self, name):
        self.admission.release(key(name))
        self._look()

    def move(self, name, place):
        if not (kept := self.admission.move(key(name), place, self._age[name], name)):
            self.started.remove(name)
        self._look()
        return kept


def test_namespaces_take_turns_however_many_older_runs_one_has():
    line = Line("a1 a2 a3 a4 b1 b2 c1", cap=1)
    for index in range(7):
        assert len(line.started) == index + 1
        line.end(line.started[index])
    assert line.started == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


def test_a_free_place_goes_to_the_namespace_that_has_the_fewest():
    line = Line("a1 a2 a3 b1 b2 b3", cap=4)
    assert sorted(line.started) == ["a1", "a2", "b1", "b2"]
    line.end("b2")
    assert line.started[4:] == ["b3"]


@pytest.mark.parametrize("cap", [0, 4])
def test_a_namespace_at_its_limit_queues_and_holds_up_no_other(cap):
    line = Line("a1 a2 a3 b1 b2 b3", cap=cap, a=1)
    assert sorted(line.started) == ["a1", "b1", "b2", "b3"]
    assert (line.admission.limit_reached("a"), line.admission.limit_reached("b")) == (1, None)
    line.end("a1")
    assert line.started[4:] == ["a2"]


def test_a_run_that_waits_for_an_object_frees_its_place_and_is_sent_back_once_at_most():
    line = Line("a1 a2", cap=1)
    line.move("a1", Place.NONE)
    assert line.started == ["a1", "a2"]
    assert not line.move("a1", Place.BOTH) and line.started == ["a2"]
    line.move("a2", Place.NONE)
    assert line.started == ["a2", "a1"]
    line.move("a1", Place.NONE)
    assert line.move("a2", Place.BOTH) and line.move("a1", Place.BOTH)


def test_a_run_behind_a_quota_frees_its_place_for_other_namespaces_only():
    line = Line("a1 a2 b1 b2", cap=1)
    line.move("a1", Place.NAMESPACE)
    assert line.started == ["a1", "b1"]
    assert line.move("a1", Place.BOTH)
    line.end("b1")
    assert line.started == ["a1", "b1"]
    line.end("a1")
    assert line.started[2:] == ["a2"]


@pytest.mark.parametrize(
    ("reason", "running", "has_model", "place"),
    [
        ("SecretNotFound", False, True, Place.NONE),
        ("PodRefused", False, False, Place.NONE),
        ("SecretNotFound", True, True, Place.BOTH),
        ("VolumeNotReady", True, False, Place.NAMESPACE),
        ("Queued", False, True, Place.NAMESPACE),
        ("Queued", True, False, Place.NAMESPACE),
        ("Unschedulable", False, False, Place.BOTH),
        ("Unschedulable", True, False, Place.BOTH),
        ("ModelLoading", True, False, Place.BOTH),
    ],
)
def test_the_place_that_a_run_needs(reason, running, has_model, place):
    ready = Condition(type="Ready", status="Unknown", reason=reason, last_transition_time=NOON)
    seen = EvalRunStatus(conditions=[ready]), [CachedPod(key("a1"), "p", "p", "j", running_since=running or None)]
    assert place_of(*seen, has_model=has_model, lacks_node=False) == place
    late = Place.NAMESPACE if reason == "Unschedulable" else place
    assert place_of(*seen, has_model=has_model, lacks_node=True) == late


def test_a_node_is_overdue_ten_minutes_after_the_first_pod_that_has_none():
    pods = [CachedPod(key("a1"), "p", "p", "j", created=at, placed=placed) for at, placed in ((1, 2), (5, None))]
    assert (node_is_overdue_at(pods), node_is_overdue_at(pods[:1])) == (605, math.inf)


def server(owner, gpus, **fields):
    return CachedJob(key(owner), "job", "job", Role.SERVER, ("0",), gpus=gpus, **fields)


def test_a_job_is_behind_kueues_quota_only_once_it_has_stayed_suspended():
    assert queue_is_full_at([server("a1", 1, since=100, suspended=True)]) == 130
    assert queue_is_full_at([server("a1", 1, since=100)]) == 0


def test_gpus_are_held_from_a_jobs_making_until_its_pod_has_stopped():
    def pod(owner, gpus, **fields):
        return CachedPod(key(owner), "pod", "pod", "job", gpus=gpus, **fields)

    jobs = [server("a1", 2), server("a1", 2), server("a2", 4, deleting=True), server("b1", 8)]
    jobs.append(server("a3", 1, spent=frozenset([0])))
    pods = [pod("a1", 2), pod("a2", 4, disrupted=True), pod("a3", 1, exit=ContainerExit(1))]
    assert gpus_held("a", jobs, pods) == {key("a1"): 4, key("a2"): 4}


def test_the_oldest_run_gets_gpus_first_and_a_warm_server_counts_once():
    held, woken = Counter({key("a0"): 2}), []
    line = GpuLine(lambda _: held.copy(), woken.append)

    def taking(name, gpus, owner=None):
        return line.taking(key(name), (0, name), key(owner or name), gpus, 4)

    with taking("a1", 4) as large, taking("a2", 1) as small, taking("a3", 1, "a0") as replacement:
        assert (large, small, replacement) == (False, False, True)
    assert line.is_waited_on("a") and not line.is_waited_on("b")
    assert set(woken) == {key("a0"), key("a1")}

    held.clear()
    with taking("a1", 4, "a-pool") as first, taking("a4", 4, "a-pool") as sharer, taking("a2", 1) as small:
        assert (first, sharer, small) == (True, True, False)
    assert woken[-1] == key("a2")


def test_doctor_is_told_of_a_retention_that_only_the_limits_state(tmp_path):
    images, limits = {"operator": "operator", "runners": {}}, {"default": {"retention": "30d"}}
    settings = OperatorSettings(namespace="ops", store="store", collector_url="http://c", images=images, limits=limits)
    objects = MonitoredObjects(open_objects(str(tmp_path)))
    watches = SimpleNamespace(namespaces=SimpleNamespace(current=AsyncMock(return_value=[])), refusals=dict)
    routes = AdminRoutes(settings, ClusterCache(print), watches, objects, Owners(objects), StoreSeries(objects))
    [report] = asyncio.run(routes._report(None))
    assert report.retention == "30d"

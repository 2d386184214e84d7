"""Which runs share a warm server on a cluster, its objects, and what a run decides about it."""

from dataclasses import replace

import pytest

from evalplane.api.errors import Reason
from evalplane.api.status import EvalRunStatus, ModelIdentity
from evalplane.controller.names import Role
from evalplane.controller.observed import ContainerExit
from evalplane.controller.runs.decide import decide
from evalplane.controller.runs.gpu_seconds import GpuMeter
from evalplane.controller.runs.job_builder import JobRequest
from evalplane.controller.runs.pool_job_builder import PoolJobBuilder
from evalplane.controller.runs.pools import PoolObservation, group_of, pool_of
from evalplane.controller.runs.waits import Wait
from evalplane.planning.plan import RunKey
from evalplane.planning.protocol import ReplicaReport
from tests.support.builders import a_plan, a_run
from tests.support.decisions import PAIR, SERVER, T, after, asking, ended, pod, settings, shown, state, working

POOLED = {"source": "hf://org/model", "adapter": "pvc://sft/checkpoint-1", "pool": {}}
COMMIT = ModelIdentity(scope="s", weights="commit")
POOL = RunKey("team", "pool-1")


def plan(model=None, **spec):
    return a_plan(a_run(model=POOLED | (model or {}), **spec))


def test_runs_share_whatever_their_adapters_names_and_benchmarks():
    other = plan(
        {"adapter": "pvc://sft/checkpoint-2", "name": "two"}, name="b", uid="u2", benchmarks="bc", deadline="1h"
    )
    assert pool_of(other, COMMIT) == pool_of(plan(), COMMIT)
    assert other.served_name != plan().served_name
    assert pool_of(plan(), ModelIdentity(scope="s", weights="a later commit")) != pool_of(plan(), COMMIT)


@pytest.mark.parametrize(
    "other",
    [
        {"model": {"source": "hf://org/other"}},
        {"model": {"adapter": "pvc://another-claim/checkpoint-1"}},
        {"model": {"gpus": 2}},
        {"model": {"server": {"args": ["--dtype", "float16"]}}},
        {"model": {"pool": {"maxLoraRank": 128}}},
        {"model": {"credentialsRef": "secret:hub/token"}},
        {"pods": {"server": {"nodeSelector": {"gpu": "h100"}}}},
        {"queue": "spot"},
        {"namespace": "another-team"},
    ],
    ids=str,
)
def test_runs_whose_server_pods_would_differ_do_not_share(other):
    assert group_of(plan(**other)) not in (None, group_of(plan()))


@pytest.mark.parametrize(
    "model",
    [
        {"pool": None},
        {"adapter": None},
        {"server": {"image": "other"}},
        {"server": {"args": ["-dp=2"]}},
        {"server": {"args": ["--config", "own.yaml"]}},
    ],
    ids=str,
)
def test_only_an_adapter_on_one_vllm_that_opts_in_can_share(model):
    assert group_of(plan(model)) is None


def test_every_run_of_a_pool_would_make_the_same_job_and_its_sidecar_asks_for_little():
    server = {"resources": {"requests": {"memory": "64Gi"}}, "env": [{"name": "PYTHONPATH", "value": "/opt/own"}]}
    one = plan(pods={"server": server})
    two = plan({"adapter": "pvc://sft/checkpoint-2"}, name="b", uid="u2", deadline="1m", pods={"server": server})
    job, same = (
        PoolJobBuilder(each, settings(), "t", "k", pool=POOL.uid, serial=0).job(
            JobRequest(Role.SERVER, ("0",), 0), COMMIT
        )
        for each in (one, two)
    )
    assert job == same
    assert not job["metadata"]["ownerReferences"]
    spec = job["spec"]["template"]["spec"]
    (_, sidecar), (vllm,) = spec["initContainers"], spec["containers"]
    assert (sidecar["restartPolicy"], sidecar["resources"]["requests"]["memory"]) == ("Always", "512Mi")
    assert {"name": "EVALPLANE_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}} in sidecar["env"]
    assert "--middleware" in vllm["args"] and "--lora-modules" not in vllm["args"]
    assert {"name": "PYTHONPATH", "value": "/scratch/guard:/opt/own"} in vllm["env"]


def test_each_replicas_job_has_a_name_and_a_secret_of_its_own():
    """A Secret goes with the Job that owns it, so a shared one would leave with the first replica that is lost."""
    builders = [PoolJobBuilder(plan(), settings(), "t", "k", pool=POOL.uid, serial=0, replica=each) for each in "01"]
    jobs = [each.job(JobRequest(Role.SERVER, (each.replica,), 0), COMMIT) for each in builders]
    assert len({each["metadata"]["name"] for each in (*jobs, *(each.secret() for each in builders))}) == 4
    orders = [JobRequest(Role.SERVER, (each,), 0) for each in "01"]
    assert decide(joined(model={"replicas": 2}), T).create == orders
    # Whatever else a run finds missing, it agrees with the others on this Job.
    assert decide(joined([SERVER], [working(SERVER)], model={"replicas": 2}), T).create == orders[1:]


def joined(jobs=(), pods=(), loaded=(), model=None):
    reports = {each.uid: ReplicaReport(loaded=["u1"]) for each in loaded}
    seen = asking(model=POOLED | (model or {}), pool=PoolObservation(POOL, jobs, pods, reports))
    joining = decide(seen, T)
    assert (joining.status.pool, joining.create, joining.servers) == (POOL.uid, [], [])
    return after(seen, joining)


def test_a_run_makes_the_job_only_once_its_status_names_the_pool():
    assert decide(joined(), T).create == [JobRequest(Role.SERVER, ("0",), 0)]


def test_a_run_gets_only_the_replicas_that_have_its_adapter_and_waits_no_longer_than_the_load_timeout():
    pods = [working(PAIR), working(PAIR, 1)]
    assert decide(joined([PAIR], pods, pods[1:], {"replicas": 2}), T).servers == ["http://10.0.0.1:8000/v1"]
    seen = joined([PAIR], pods, (), {"replicas": 2})
    waiting = decide(seen, T)
    assert (waiting.servers, shown(waiting)) == ([], ("Running", "ModelLoading"))
    late = decide(after(seen, waiting), T + 1800)
    assert (shown(late), late.status.pool) == (("Failed", "ModelLoadTimeout"), None)


def test_a_run_that_is_scoring_or_suspended_leaves_the_pool_and_deletes_nothing_of_it():
    seen = joined([SERVER], [working(SERVER)], [working(SERVER)])
    for leaving in replace(seen, state=state(a="Scoring")), after(seen, decide(seen, T), suspend=True):
        decision = decide(leaving, T)
        assert (decision.status.pool, decision.servers, SERVER in decision.delete) == (None, [], False)


@pytest.mark.parametrize(("at", "phase"), [(T - 1, "Running"), (T + 1, "Failed")])
def test_a_crash_counts_only_for_the_runs_that_had_started(at, phase):
    crashed = replace(ended(SERVER, was_ready=True), exit=ContainerExit(at, "server"))
    decision = decide(joined([SERVER], [crashed], model={"server": {"maxRestarts": 0}}), T + 5)
    assert (decision.status.phase, bool(decision.create)) == (phase, phase == "Running")


def test_a_warm_servers_ended_job_makes_room_under_a_quota_of_jobs():
    spent, amounts = replace(SERVER, spent=frozenset([0])), "count/jobs.batch="
    full = f"exceeded quota: q, requested: {amounts}1, used: {amounts}2, limited: {amounts}2"
    seen = replace(joined([spent]), obstacle=Wait(Reason.POD_REFUSED, full, T, refused_job=Role.SERVER))
    assert decide(seen, T).delete == [spent]


def test_shares_of_a_server_add_up_to_what_it_held():
    pods = [pod(SERVER, gpus=2, placed=T)]
    shares = {0: (1, 0, 0), 10: (0.5, 0.5, 0), 30: (0, 1, 0), 60: (0, 0, 1), 100: (0, 0, 1)}
    meters = [GpuMeter(EvalRunStatus()) for _ in ("first run", "second run", "idle")]
    for second, now in shares.items():
        counted = [meter.read(pods, T + second, share) for meter, share in zip(meters, now, strict=True)]
    assert counted == [40, 80, 80]
    assert [meter.running for meter in meters] == [False, False, True]

"""What a run decides beside Kueue, a service mesh, quotas and a registry. Kueue and Istio are only rules here."""

from dataclasses import replace
from decimal import Decimal

import pytest

from evalplane.api.errors import Reason
from evalplane.controller import names
from evalplane.controller.names import Role
from evalplane.controller.observed import CachedPod, PendingReason
from evalplane.controller.quota import QuotaRefusal, taken_by
from evalplane.controller.runs.decide import decide
from evalplane.controller.runs.job_builder import JobRequest
from evalplane.controller.runs.quota_line import Lack, QuotaLine
from evalplane.controller.runs.status_writer import dated
from evalplane.controller.runs.waits import Wait
from evalplane.planning.plan import RunKey
from evalplane.planning.race_entry import RaceDirection
from tests.support.builders import NOON, a_run
from tests.support.decisions import PAIR, RUNNER, SERVER, T, after, asking, ended, job, pod, see, shown, state, working

SECOND = job(Role.SERVER, "1")
TAKES = taken_by({"resources": {"requests": {"cpu": "200m", "memory": "512Mi"}}})


def then(seen, now=T, **changes):
    """What is seen next, after a decision on `seen`."""
    return replace(after(seen, decide(seen, now)), **changes)


def with_servers(seen, jobs, pods):
    return then(seen, jobs=[RUNNER, *jobs], pods=[working(RUNNER), *pods])


def suspended_while(seen, owner, held, times, others=()):
    """Kueue admits a Job, and suspends it again, so many times."""
    jobs, pods = [each for each, _ in others], [each for _, each in others]
    for _ in range(times):
        seen = with_servers(seen, [*jobs, owner], [*pods, held])
        seen = with_servers(seen, [*jobs, replace(owner, suspended=True)], pods)
        seen = then(seen)  # A second look is no second suspension.
    return seen


def loading(owner):
    return working(owner, placed=T, ready=False, was_ready=False)


def test_a_server_that_a_queue_never_lets_load_fails_the_run_and_names_the_setting():
    twice = suspended_while(asking(), SERVER, loading(SERVER), 2)
    assert shown(decide(twice, T)) == ("Queued", "Queued")
    failure = decide(suspended_while(twice, SERVER, pod(SERVER, placed=T), 1), T).status.failure
    assert failure.reason == "ModelLoadTimeout" and "waitForPodsReady.timeout" in failure.message


def test_suspensions_count_only_in_a_row_and_only_once_the_pod_has_a_node():
    seen = suspended_while(asking(), SERVER, loading(SERVER), 2)
    seen = suspended_while(seen, SERVER, pod(SERVER), 5)
    seen = suspended_while(seen, SERVER, working(SERVER, placed=T), 5)
    assert shown(decide(suspended_while(seen, SERVER, loading(SERVER), 2), T)) == ("Queued", "Queued")


def test_such_a_replica_is_dropped_for_good_while_another_serves():
    serving = [(SERVER, working(SERVER))]
    seen = suspended_while(asking(model={"replicas": 2}), SECOND, loading(SECOND), 3, serving)
    assert [each.uid for each in decide(seen, T).delete] == [SECOND.uid]
    later = decide(with_servers(seen, [SERVER], [working(SERVER)]), T + 600)
    assert (shown(later), later.create) == (("Running", "Asking"), [])


def test_a_shared_job_of_the_last_release_is_kept_until_a_queue_suspends_it_with_a_replica_lost():
    model, lamed = {"replicas": 2}, replace(PAIR, spent=frozenset({1}))
    whole = decide(asking([PAIR], [working(PAIR), working(PAIR, 1)], model), T)
    assert (whole.create, whole.delete, len(whole.servers)) == ([], [], 2)
    lost = decide(asking([lamed], [working(PAIR)], model), T)
    assert (lost.create, lost.delete) == ([JobRequest(Role.SERVER, ("1",), 1)], [])
    assert decide(asking([replace(PAIR, suspended=True)], [], model), T).delete == []
    evicted = replace(lamed, suspended=True)
    assert decide(asking([evicted], [], model), T).delete == [evicted]


def test_the_first_replica_does_not_take_the_name_that_the_last_release_gave_to_anothers_replacement():
    lamed = replace(PAIR, spent=frozenset({0, 1}))
    second = replace(SECOND, serial=1, name=names.child_name("run", "u1", "server", "server", 1))
    decision = decide(asking([lamed, second], [working(second)], {"replicas": 2}), T)
    assert decision.create == [JobRequest(Role.SERVER, ("0",), 2)]


def meshed(role, ours, proxy="running"):
    """A pod that has Istio's proxy as an ordinary container."""
    labels = {names.COMPONENT: role, names.RUN_UID: "u1", "batch.kubernetes.io/controller-uid": "job"}
    metadata = {"namespace": "team", "uid": "p", "name": "p", "labels": labels, "creationTimestamp": NOON.isoformat()}
    states = {role: ours} | ({"istio-proxy": {proxy: {}}} if proxy else {})
    status = {"phase": "Running", "containerStatuses": [{"name": n, "state": s} for n, s in states.items()]}
    spec = {"containers": [{"name": name, "image": name} for name in states]}
    return CachedPod.of({"metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize("role", ["runner", "server"])
def test_an_exit_beside_a_live_proxy_is_a_crash(role):
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
    crashed = meshed(role, killed)
    assert crashed.crashed and crashed.lingering and crashed.exit.out_of_memory
    assert meshed(role, {"running": {}}).alive
    # These reach a final phase, which may yet tell of a disruption.
    assert meshed(role, killed, proxy=None).alive and meshed(role, killed, proxy="terminated").alive


def test_such_a_pod_loses_its_job_and_its_crash_still_counts():
    seen, phases = asking(model={"server": {"maxRestarts": 2}}), []
    for attempt in range(3):
        crashed = replace(ended(SERVER, was_ready=True, lingering=True), uid=f"pod-{attempt}")
        seen = with_servers(seen, [SERVER], [crashed])
        phases.append((decision := decide(seen, T)).status.phase)
        assert decision.status.finished or decision.delete == [SERVER]
        seen = with_servers(seen, [], [])
    assert phases == ["Running", "Running", "Failed"] and decision.status.failure.reason == "ModelCrashed"


def refusal(name, requested, used, limited):
    amounts = f"requested: {name}={requested}, used: {name}={used}, limited: {name}={limited}"
    return PendingReason(Reason.POD_REFUSED, f'Error creating: pods "p" is forbidden: exceeded quota: q, {amounts}')


def three_runners(trouble, **stages):
    runners = [job(Role.RUNNER, name) for name in "abc"]
    return see(
        a_run(model={"source": "hf://org/model"}, benchmarks="abc"),
        state=state(**dict.fromkeys("abc", "Asking") | stages),
        jobs=[*runners, SERVER],
        pods=[working(each, quota=TAKES) for each in runners],
        troubles={SERVER.uid: trouble},
        waiting_since=T,
    )


@pytest.mark.parametrize(
    "short", [("requests.cpu", "200m", "600m", "700m"), ("cpu", "1", "1", "1200m"), ("pods", 1, 3, 3)]
)
def test_waiting_runners_but_one_stop_until_the_server_has_its_quota(short):
    seen = three_runners(refusal(*short), c="Scoring")
    first, second, third, _ = seen.jobs
    decision = decide(seen, T + 86400)
    assert (shown(decision), decision.delete, decision.short_of_quota) == (("Queued", "Queued"), [second], True)

    seen = then(seen, jobs=[first, third, SERVER], pods=[seen.pods[0], seen.pods[2]])
    assert (decide(seen, T).create, decide(seen, T).delete) == ([], [])
    started = decide(then(seen, pods=[*seen.pods, pod(SERVER)]), T)
    assert (started.create, started.short_of_quota) == ([JobRequest(Role.RUNNER, ("b",), 0)], False)


def test_a_run_queues_for_a_gpu_that_another_has_and_keeps_its_runners():
    decision = decide(three_runners(refusal("requests.nvidia.com/gpu", 1, 1, 1)), T + 86400)
    assert (shown(decision), decision.delete, decision.short_of_quota) == (("Queued", "Queued"), [], False)
    assert "requests.nvidia.com/gpu in the ResourceQuota q" in decision.status.ready.message


@pytest.mark.parametrize(
    ("short", "words"),
    [(("requests.nvidia.com/gpu", 2, 0, 1), "for it."), (("requests.memory", "1Gi", "1536Mi", "1500Mi"), "one runner")],
)
def test_a_quota_that_could_never_hold_the_run_is_no_queue(short, words):
    seen = three_runners(refusal(*short))
    assert (shown(decide(seen, T)), decide(seen, T).short_of_quota) == (("Running", "PodRefused"), False)
    message = decide(seen, T + 3600).status.failure.message
    assert words in message and "spec.pods.server.resources" in message


def test_a_runner_queues_for_quota_and_is_not_shown_while_another_works():
    other, run = job(Role.RUNNER, "b"), a_run(benchmarks="ab")
    troubles = dict.fromkeys((RUNNER.uid, other.uid), refusal("pods", 1, 2, 2))
    seen = see(run, jobs=[RUNNER, other], troubles=troubles, waiting_since=T)
    assert shown(decide(seen, T + 86400)) == ("Queued", "Queued")
    assert shown(decide(replace(seen, pods=[working(RUNNER)], state=state(a="Asking")), T + 86400))[0] == "Running"


@pytest.mark.parametrize(("limit", "reason"), [(3, "Queued"), (1, "PodRefused")])
def test_a_quota_of_jobs_that_refuses_a_server_is_a_queue_if_it_holds_a_runner_too(limit, reason):
    seen = three_runners(None)
    refused = Wait(*refusal("count/jobs.batch", 1, 3, limit), None, refused_job=Role.SERVER)
    decision = decide(replace(seen, jobs=seen.jobs[:3], obstacle=refused), T)
    assert (shown(decision)[1], decision.delete) == (reason, seen.jobs[1:3] if limit > 1 else [])


def test_only_a_server_that_lacks_more_than_gpus_asks_others_for_their_other_room():
    def lacks(name):
        return decide(three_runners(refusal(name, 1, 4, 4)), T).lacks

    assert (lacks("requests.nvidia.com/gpu"), lacks("pods")) == ({Lack.GPUS}, {Lack.SERVER})


def test_a_run_keeps_no_ended_job_between_its_turns_in_a_race_and_no_crash_is_forgotten_in_a_queue():
    spent = replace(RUNNER, spent=frozenset([0]))
    seen = see(jobs=[spent], pods=[ended(spent)])
    assert decide(seen, T).delete == []
    assert decide(replace(seen, state=replace(state(), direction=RaceDirection(stand_by=True))), T).delete == [spent]
    behind = then(seen, jobs=[], pods=[], behind_for_quota=True)
    assert decide(behind, T).history[Role.RUNNER, "a"].crashes == (ended(spent),)


def test_a_deadline_that_passes_in_a_wait_names_it():
    def failure(**seen):
        return decide(then(asking(spec={"deadline": "1m"}, **seen)), T + 60).status.failure

    queued = failure(jobs=[SERVER], troubles={SERVER.uid: refusal("requests.nvidia.com/gpu", 1, 1, 1)})
    assert (queued.reason, queued.waiting_for) == ("DeadlineExceeded", "Queued") and "Quota q" in queued.message
    assert failure(jobs=[SERVER], pods=[working(SERVER)]).waiting_for is None

    other = job(Role.RUNNER, "b")
    pods = [working(RUNNER), pod(other, trouble=PendingReason(Reason.UNSCHEDULABLE, "No node has room."))]
    run = a_run(model={"endpoint": {"url": "http://llm.test/v1", "model": "m"}}, benchmarks="ab", deadline="1m")
    hanging = see(run, state=state(a="Asking"), jobs=[RUNNER, other], pods=pods)
    assert decide(then(hanging), T + 60).status.failure.waiting_for is None


def test_of_the_runs_that_lack_quota_the_oldest_of_each_namespace_goes_first():
    woken, (old, young, elsewhere) = [], (RunKey("a", "1"), RunKey("a", "2"), RunKey("b", "3"))
    line = QuotaLine(woken.append)
    for key in young, elsewhere, old:
        line.join(key, int(key.uid), "run")
    assert [line.is_behind(key) for key in (old, young, elsewhere)] == [False, True, False] and young in woken
    woken.clear()
    line.leave(old)
    assert (woken, line.is_behind(young)) == ([young], False)

    seen = replace(three_runners(refusal("pods", 1, 3, 3)), behind_for_quota=True)
    decision = decide(seen, T + 86400)
    assert (shown(decision), decision.delete, decision.short_of_quota) == (("Queued", "Queued"), seen.jobs, True)


def test_a_run_that_waits_for_gpus_gives_way_to_one_that_has_them_and_lacks_quota():
    woken, (holder, first, second) = [], (RunKey("a", uid) for uid in "312")
    line = QuotaLine(woken.append)
    assert not line.give_way(first, "first") and not line.has(first)
    line.join(holder, 3, "holder")
    assert line.give_way(first, "first") and line.give_way(second, "second") and {first, second} <= set(woken)
    line.join(first, 1, "first")  # As each look at a run that is behind does.
    assert [line.is_behind(key) for key in (holder, first, second)] == [False, True, True]

    line.leave(holder)
    assert woken[-1] == first and not line.is_behind(first) and not line.give_way(first, "first")


def test_amounts_are_read_in_every_unit_and_a_message_that_only_looks_alike_is_not():
    found = QuotaRefusal.parse("exceeded quota: q, requested: cpu=1500m,memory=1Gi, used: cpu=2k, limited: cpu=1e3")
    assert found.requested == {"requests.cpu": Decimal("1.5"), "requests.memory": 2**30}
    assert (found.used, found.limited) == ({"requests.cpu": 2000}, {"requests.cpu": 1000})
    assert QuotaRefusal.parse("exceeded quota: q, requested: lots, used: a=b, limited: c") is None


def not_pulled(message):
    return PendingReason(Reason.IMAGE_NOT_PULLED, message)


@pytest.mark.parametrize(
    ("message", "phase"),
    [
        ('rpc error: code = NotFound desc = failed to resolve reference "r.test/x:1": r.test/x:1: not found', "Failed"),
        ("reading manifest 1 in r.test/x: manifest unknown", "Failed"),
        ("pull access denied, repository does not exist or may require authorization", "Failed"),
        ("dial tcp: lookup r.test: no such host", "Running"),
        ("429 Too Many Requests", "Running"),
    ],
)
def test_a_server_image_that_the_registry_lacks_frees_the_gpus_at_once(message, phase):
    stuck = pod(SERVER, placed=T, container="prepare", trouble=not_pulled("Back-off pulling image"))
    seen = asking([SERVER], [stuck], troubles={stuck.uid: not_pulled(message)})
    assert shown(decide(seen, T)) == (phase, "ImageNotPulled")
    runner = see(jobs=[RUNNER], pods=[pod(RUNNER, trouble=not_pulled(message))])
    assert shown(decide(runner, T)) == ("Pending", "ImageNotPulled")


def test_a_restart_does_not_start_the_clock_of_a_server_that_holds_gpus_again(monkeypatch):
    monkeypatch.setattr("evalplane.controller.runs.status_writer.now", lambda: NOON)
    seen = asking([SERVER], [pod(SERVER, placed=T, trouble=not_pulled("403 Forbidden"))])
    written = dated(seen.run.status, decide(seen, T).status)
    restarted = replace(seen, run=seen.run.model_copy(update={"status": written}))
    assert decide(restarted, T + 3000).again_at == T + 3600


@pytest.mark.parametrize(("placed", "reason"), [(None, "Unschedulable"), (T, "ImageNotPulled")])
def test_a_pod_that_has_a_node_is_not_called_unschedulable(placed, reason):
    seen = see(jobs=[RUNNER], pods=[pod(RUNNER, placed=placed)], waiting_since=T)
    assert (shown(decide(seen, T)), shown(decide(seen, T + 3600))) == (("Pending", "Starting"), ("Failed", reason))


def test_a_missing_claim_is_said_to_be_missing_once():
    trouble = PendingReason(Reason.VOLUME_NOT_READY, 'persistentvolumeclaim "data" not found. not found')
    message = decide(see(jobs=[RUNNER], pods=[pod(RUNNER, trouble=trouble)]), T).status.ready.message
    assert message.count("not found") == 1 and "data mirror" in message

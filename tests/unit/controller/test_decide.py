"""The operator's decision, with the clock as an argument."""

import pytest

from evalplane.api.errors import Reason
from evalplane.api.status import EvalRunStatus, Failure, Progress
from evalplane.controller.names import Role
from evalplane.controller.observed import ContainerExit, PendingReason, WarningEvent
from evalplane.controller.runs.decide import RunObservation, decide
from evalplane.controller.runs.gpu_seconds import GpuMeter
from evalplane.controller.runs.job_builder import JobRequest
from evalplane.controller.runs.status_writer import pause_before
from evalplane.controller.runs.waits import Wait
from tests.support.builders import a_run
from tests.support.decisions import (
    PAIR,
    RUNNER,
    SERVER,
    T,
    after,
    asking,
    ended,
    job,
    pod,
    see,
    shown,
    state,
    working,
)

NO_ROOM = PendingReason(Reason.UNSCHEDULABLE, "0/1 nodes are available: 1 Insufficient nvidia.com/gpu.")


def test_a_new_run_gets_a_runner_for_each_benchmark_and_no_gpu():
    decision = decide(see(a_run(benchmarks="ab")), T)
    assert decision.create == [JobRequest(Role.RUNNER, ("a",), 0), JobRequest(Role.RUNNER, ("b",), 0)]
    assert shown(decision) == ("Pending", "Starting")


def test_a_second_look_changes_nothing():
    seen = see()
    first = decide(seen, T)
    again = decide(RunObservation(**vars(after(seen, first)) | {"jobs": [RUNNER], "pods": [pod(RUNNER)]}), T + 100)
    assert (again.create, again.delete, again.status) == ([], [], first.status)


def test_each_replica_has_a_job_and_work_starts_with_the_first_that_is_ready():
    assert decide(asking(model={"replicas": 3}), T).create == [JobRequest(Role.SERVER, (each,), 0) for each in "012"]
    servers = job(Role.SERVER, "0", "1", "2")
    pods = [working(servers, ip="fd00::1"), working(servers, 1, ready=False), pod(servers, 2, trouble=NO_ROOM)]
    decision = decide(asking([servers], pods, {"replicas": 3}), T + 7200)
    assert (decision.servers, shown(decision)) == (["http://[fd00::1]:8000/v1"], ("Running", "Asking"))


def test_the_gpu_job_goes_with_the_last_answer():
    seen = see(state=state(a="Scoring"), jobs=[RUNNER, SERVER], pods=[working(RUNNER), working(SERVER)])
    decision = decide(seen, T)
    assert (decision.delete, decision.servers, shown(decision)) == ([SERVER], [], ("Running", "Scoring"))


@pytest.mark.parametrize("code", [0, 1, 137])
def test_a_replica_that_exits_is_replaced_alone_after_a_pause(code):
    servers = job(Role.SERVER, "0", "1")
    seen = asking([servers], [working(servers), ended(servers, 1, code, was_ready=True)], {"replicas": 2})
    assert (decide(seen, T).create, decide(seen, T).again_at) == ([], T + 2)
    assert decide(seen, T + 2).create == [JobRequest(Role.SERVER, ("1",), 1)]


@pytest.mark.parametrize(("exits", "phase"), [(2, "Running"), (3, "Failed")])
def test_a_replica_is_replaced_at_most_max_restarts_times(exits, phase):
    jobs = [job(Role.SERVER, "0", serial=serial) for serial in range(exits)]
    pods = [ended(each, code=0, was_ready=True) for each in jobs]
    decision = decide(asking(jobs, pods, {"server": {"maxRestarts": 2}}), T + 60)
    assert (decision.status.phase, bool(decision.create)) == (phase, phase == "Running")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [(ended(PAIR, 1), "ModelLoadFailed"), (working(PAIR, 1, ready=False, was_ready=False), "ModelLoadTimeout")],
)
def test_a_replica_that_is_given_up_fails_the_run_only_once_no_other_serves(bad, reason):
    late, logs = T + 3600, {bad.uid: "RuntimeError: this node's driver is too old"}
    going_on = decide(asking([PAIR], [working(PAIR), bad], {"replicas": 2}, logs=logs), late)
    assert (shown(going_on), going_on.create, going_on.again_at) == (("Running", "Asking"), [], None)
    assert shown(decide(asking([PAIR], [pod(PAIR), bad], {"replicas": 2}, logs=logs), late)) == ("Failed", reason)


def test_disruptions_cost_no_retry_and_no_pause():
    jobs = [job(Role.SERVER, "0", serial=serial, spent=frozenset({0})) for serial in range(9)]
    pods = [ended(each, code=137, disrupted=True) for each in jobs[1:]]
    assert decide(asking(jobs, pods, {"server": {"maxRestarts": 0}}), T).create == [JobRequest(Role.SERVER, ("0",), 9)]


def test_weights_that_fill_every_node_are_not_fetched_for_ever():
    jobs = [job(Role.SERVER, "0", serial=serial) for serial in range(4)]
    pods = [pod(each, exit=ContainerExit(T, message="Evicted"), disrupted=True, outgrew_node=True) for each in jobs]
    assert decide(asking(jobs[:3], pods[:3]), T + 60).create
    failure = decide(asking(jobs, pods), T + 60).status.failure
    assert failure.reason == "ModelLoadFailed" and "modelCache" in failure.message


def test_a_failed_job_is_not_replaced_before_its_pod_says_why():
    spent = job(Role.SERVER, "0", spent=frozenset({0}))
    assert decide(asking([spent], [working(spent)]), T).create == []


@pytest.mark.parametrize(
    ("log", "end", "reason"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory", {}, "OutOfMemory"),
        ("vllm: error: unrecognized arguments: --fast", {"code": 2}, "InvalidSpec"),
        ("ValueError: no config.json", {}, "ModelLoadFailed"),
        ("loading", {"code": 137, "oom": True}, "OutOfMemory"),
    ],
)
def test_what_would_recur_fails_the_run_with_the_log_and_gets_no_second_gpu(log, end, reason):
    crashed = ended(SERVER, **end)
    decision = decide(asking([SERVER], [crashed], logs={crashed.uid: log}), T + 60)
    assert (shown(decision), decision.create) == (("Failed", reason), ())
    assert log in decision.status.failure.message


@pytest.mark.parametrize(("code", "expected"), [(2, ("Failed", "ModelNotFound")), (1, ("Running", "ModelLoading"))])
def test_preparation_says_by_its_exit_code_whether_to_try_again(code, expected):
    message = Failure(reason="ModelNotFound", message="No such path.").encode().decode()
    crashed = ended(SERVER, code=code, message=message, container="prepare")
    assert shown(decide(asking([SERVER], [crashed]), T + 60)) == expected


def test_a_server_that_does_not_load_in_time_fails_the_run():
    loading = working(SERVER, ready=False, was_ready=False)
    seen = asking([SERVER], [loading], {"server": {"loadTimeout": "1m"}}, logs={loading.uid: "shard 3 of 9"})
    assert decide(seen, T + 59).again_at == T + 60
    failure = decide(seen, T + 60).status.failure
    assert failure.reason == "ModelLoadTimeout" and "shard 3 of 9" in failure.message


@pytest.mark.parametrize(
    ("end", "reason", "words"),
    [({"code": 137, "oom": True}, "OutOfMemory", "OOMKilled"), ({"code": 0}, "RunnerCrashed", "no result")],
)
def test_a_runner_that_crashes_is_tried_four_times(end, reason, words):
    jobs = [job(Role.RUNNER, "a", serial=serial) for serial in range(4)]
    pods = [ended(each, **end) for each in jobs]
    assert decide(see(jobs=jobs[:3], pods=pods[:3]), T + 60).create == [JobRequest(Role.RUNNER, ("a",), 3)]
    failure = decide(see(jobs=jobs, pods=pods), T + 60).status.failure
    assert failure.reason == reason and words in failure.message


def test_a_failure_in_the_termination_log_is_not_retried():
    message = Failure(reason="StoreFailed", message="The disk is full.").encode().decode()
    failure = decide(see(jobs=[RUNNER], pods=[ended(RUNNER, code=3, message=message)]), T).status.failure
    assert (failure.reason, failure.message) == ("StoreFailed", "a: The disk is full.")


def test_a_benchmark_with_an_outcome_gets_no_other_runner():
    decision = decide(see(a_run(benchmarks="ab"), state=state(outcomes="a")), T)
    assert decision.create == [JobRequest(Role.RUNNER, ("b",), 0)]


def test_a_missing_gpu_is_shown_at_once_and_fails_the_run_after_the_wait_timeout():
    seen = asking([SERVER], [pod(SERVER, trouble=NO_ROOM)], spec={"waitTimeout": "10m"})
    early = decide(seen, T)
    assert (shown(early), early.again_at) == (("Running", "Unschedulable"), T + 600)
    assert "Insufficient nvidia.com/gpu" in early.status.ready.message
    later = decide(after(seen, early), T + 599)
    assert shown(decide(after(seen, later), T + 600)) == ("Failed", "Unschedulable")


@pytest.mark.parametrize(
    ("jobs", "before", "then"),
    [
        ([SERVER], [working(SERVER)], [working(SERVER, disrupted=True)]),
        ([SERVER], [working(SERVER)], []),
        ([SERVER], [working(SERVER)], [pod(SERVER, container="server", was_ready=True)]),
        ([PAIR], [working(PAIR), pod(PAIR, 1, trouble=NO_ROOM)], [pod(PAIR, 1, trouble=NO_ROOM)]),
    ],
    ids=["evicted", "gone before its Job says so", "stopped before its phase says so", "the other never had room"],
)
def test_the_hours_that_a_replica_served_do_not_count_as_waiting(jobs, before, then):
    model, late = {"replicas": len(jobs[0].slots)}, T + 9000
    serving = decide(asking(jobs, before, model, waiting_since=T), late - 1)
    decision = decide(after(asking(jobs, then, model), serving), late)
    assert (decision.status.phase, decision.again_at) == ("Running", late + 3600)


def test_the_hours_in_a_queue_do_not_count_once_the_job_is_admitted():
    queued = decide(asking([job(Role.SERVER, "0", suspended=True)], waiting_since=T), T + 8999)
    decision = decide(after(asking([SERVER]), queued), T + 9000)
    assert (decision.status.phase, decision.again_at) == ("Running", T + 9000 + 3600)


def test_time_in_a_queue_is_no_timeout():
    decision = decide(asking([job(Role.SERVER, "0", suspended=True, queue="gpus")]), T + 86400)
    assert (shown(decision), decision.create, decision.delete) == (("Queued", "Queued"), [], [])


def test_a_runner_that_waits_for_another_ones_room_is_timed_from_when_that_one_ends():
    run, second = a_run(benchmarks="ab"), job(Role.RUNNER, "b")
    jobs, waiting, late = [RUNNER, second], pod(second, trouble=NO_ROOM), T + 9000
    seen = see(run, jobs=jobs, pods=[working(RUNNER), waiting], waiting_since=T)
    crowded = decide(seen, late)
    assert crowded.status.phase == "Running"
    # The outcome is stored before the pod exits.
    scored_one = RunObservation(**vars(after(seen, crowded)) | {"state": state(outcomes="a")})
    assert decide(scored_one, late).again_at == late + 3600


def test_an_obstacle_with_its_own_patience_fails_the_run_sooner():
    seen = see(plan=None, obstacle=Wait(Reason.STORE_FAILED, "Full.", T, 120), waiting_since=T)
    assert shown(decide(seen, T + 119)) == ("Pending", "StoreFailed")
    assert shown(decide(seen, T + 120)) == ("Failed", "StoreFailed")


def test_a_run_over_the_cap_has_no_jobs_and_no_clock():
    decision = decide(see(a_run(deadline="1m"), admitted=False), T)
    assert (shown(decision), decision.create, decision.again_at) == (("Queued", "TooManyRuns"), [], None)


def test_suspend_deletes_every_job_and_the_deadline_starts_again_on_resume():
    seen = asking([SERVER], [working(SERVER)], spec={"deadline": "1h"})
    started = decide(seen, T)
    assert shown(decide(after(seen, started), T + 3600)) == ("Failed", "DeadlineExceeded")
    suspended = decide(after(seen, started, suspend=True), T + 1800)
    assert (shown(suspended), suspended.delete) == (("Suspended", "Suspended"), [RUNNER, SERVER])
    resumed = decide(after(seen, suspended), T + 9000)
    assert decide(after(seen, resumed), T + 9001).again_at == T + 9000 + 3600


def test_after_a_restart_status_and_servers_stay_until_the_runners_can_be_heard():
    seen = asking([SERVER], [working(SERVER)], {"server": {"idleTimeout": "1s"}})
    before = decide(seen, T)
    deaf = RunObservation(**vars(after(seen, before)) | {"state": state(), "deaf_until": T + 20})
    assert (decide(deaf, T + 19).status, decide(deaf, T + 19).servers) == (before.status, before.servers)
    assert decide(deaf, T + 20).delete == [SERVER]


def test_gpu_seconds_are_neither_lost_nor_counted_twice_by_a_restart():
    held, unplaced = working(SERVER, gpus=2, placed=T), pod(SERVER, 1, gpus=2)
    first = GpuMeter(EvalRunStatus()).read([held, unplaced], T + 10)
    status = decide(asking([SERVER], [held], gpu_seconds=first), T + 10).status
    meter = GpuMeter(status)
    assert (status.gpu_seconds, meter.read([held], T + 100)) == (20, 200)
    assert (meter.read([], T + 101), meter.read([], T + 500), meter.running) == (202, 202, False)


@pytest.mark.parametrize(
    ("change", "pause"),
    [({}, None), ({"phase": "Running"}, 0), ({"progress": Progress(done=1)}, 3), ({"gpu_seconds": 9}, 30)],
)
def test_status_is_written_only_on_change_and_counters_seldom(change, pause):
    assert pause_before(EvalRunStatus(), EvalRunStatus(**change), holding_gpus=True) == pause


def test_a_server_image_that_cannot_be_pulled_is_shown_from_its_event_once_preparation_is_over():
    subject = {"uid": "p", "fieldPath": "spec.containers{server}"}
    complaint = WarningEvent.of(
        {"reason": "Failed", "message": 'Failed to pull image "x:1"', "involvedObject": subject}
    )
    prepared = pod(SERVER, container="prepare")
    for trouble, reason in (
        (complaint.trouble, "ImageNotPulled"),
        (PendingReason(Reason.VOLUME_NOT_READY, ""), "ModelLoading"),
    ):
        assert shown(decide(asking([SERVER], [prepared], troubles={prepared.uid: trouble}), T)) == ("Running", reason)

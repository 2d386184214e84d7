"""Things die while a run is half answered. It must end as an undisturbed run does, and ask for nothing twice."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster.lab import HALF, SUMS, Lab, ended, jobs, ready, secret
from tests.support.cluster.waiting import wait_until
from tests.support.command import primary
from tests.support.s3 import S3Server

OUTAGE_SECONDS = 60


@pytest.fixture(scope="module")
def cluster(node):
    """One namespace for all these tests, so that runs can be under way at once."""
    with node.new_namespace() as view:
        yield view


@pytest.fixture(scope="module")
def lab(release, image_values, cluster):
    with Lab(cluster, image_values) as opened:
        yield opened


@pytest.fixture(scope="module")
def undisturbed(lab):
    """A finished run, of a checkpoint whose revision is known."""
    lab.start("undisturbed", model={"revision": "step-1"})
    run = ended(lab.cluster, "undisturbed")
    assert primary(run)["value"] == 0.75, run["status"]
    return run


def name_of(resource):
    return resource["metadata"]["name"]


def scores(run):
    """A run's result, without its latency and the warnings about that, which differ from run to run."""
    [result] = run["status"]["results"]
    return {field: value for field, value in result.items() if field not in ("usage", "warnings")}


def assert_as_undisturbed(lab, name, undisturbed):
    run = ended(lab.cluster, name)
    assert run["status"]["phase"] == "Succeeded", run["status"]
    assert scores(run) | {"cached": 0} == scores(undisturbed)
    assert [sample["id"] for sample in lab.evalplane("samples", name)] == [f"sums/{n}" for n in range(SUMS)]
    assert [lab.models[name].answered[number] for number in range(HALF)] == [1] * HALF
    lab.wait_for_no_gpu(name)
    return run


def replaced(lab, run, pods, count):
    """The run's server pods, once `count` are running and none of `pods` is among them."""

    def fresh():
        now = lab.pods(run, gpu=True)
        return len(now) == count and not {*map(name_of, now)} & {*map(name_of, pods)} and now

    return wait_until(fresh, "replicas to be replaced")


def lose_the_runner(lab):
    run = lab.halfway(name_of(lab.start("lost-runner", hold=True)))
    [runner] = lab.pods(run, gpu=False)
    lab.cluster.delete("pod", name_of(runner))


def lose_replicas(lab):
    run = lab.start("lost-replicas", hold=True, model={"replicas": 2}, server={"maxRestarts": 0})
    lab.halfway("lost-replicas")
    first, _ = replaced(lab, run, [], 2)
    lab.cluster.delete("pod", name_of(first))
    both = replaced(lab, run, [first], 2)
    lab.cluster.delete("pod", *map(name_of, both))


def exit_with_zero(lab):
    run = lab.halfway(name_of(lab.start("exits-zero", hold=True)))
    before = lab.pods(run, gpu=True)
    lab.models["exits-zero"].exits = 1
    replaced(lab, run, before, 1)


def evict_everything(lab):
    run = lab.halfway(name_of(lab.start("evicted", hold=True, server={"maxRestarts": 0})))
    for pod in lab.pods(run, gpu=True) + lab.pods(run, gpu=False):
        lab.cluster.evict(name_of(pod))


def run_the_runner_twice(lab):
    run = lab.halfway(name_of(lab.start("twice", hold=True)))
    [runner] = lab.pods(run, gpu=False)
    lab.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twin"}, "spec": runner["spec"]})
    wait_until(lambda: lab.models["twice"].waiting[HALF] == 2, "both runners to ask the same question")


def suspend_and_resume(lab):
    run = lab.halfway(name_of(lab.start("suspended", hold=True, server={"maxRestarts": 0})))
    lab.cluster.patch("evalrun", "suspended", {"spec": {"suspend": True}})
    lab.cluster.wait("evalrun", "suspended", lambda run: run["status"]["phase"] == "Suspended")
    lab.wait_for_no_gpu("suspended")
    assert not jobs(lab.cluster, run, gpu=False)
    lab.cluster.patch("evalrun", "suspended", {"spec": {"suspend": False}})


DISRUPTIONS = {
    "lost-runner": lose_the_runner,
    "lost-replicas": lose_replicas,
    "exits-zero": exit_with_zero,
    "evicted": evict_everything,
    "twice": run_the_runner_twice,
    "suspended": suspend_and_resume,
}


@pytest.fixture(scope="module")
def disruptions(request, lab):
    """The chosen disruptions, all under way at once, since each is mostly spent waiting for pods."""
    chosen = [item.callspec.params["name"] for item in request.session.items if "disruptions" in item.fixturenames]

    def disrupt(name):
        DISRUPTIONS[name](lab)
        lab.release(name)

    with ThreadPoolExecutor(len(chosen)) as pool:
        yield {name: pool.submit(disrupt, name) for name in chosen}


@pytest.mark.parametrize("name", DISRUPTIONS)
def test_a_disrupted_run_ends_as_an_undisturbed_one(lab, disruptions, undisturbed, name):
    disruptions[name].result()
    assert_as_undisturbed(lab, name, undisturbed)


def test_a_server_that_fails_hangs_and_cuts_replies_short_changes_no_score(lab, undisturbed):
    faults = {"fail_share": 0.2, "hang_share": 0.05, "cut_share": 0.05}
    lab.start("flaky", model={"requestTimeout": "2s"}, server={"args": [json.dumps(faults)]})
    assert scores(ended(lab.cluster, "flaky")) == scores(undisturbed)


def test_an_unchanged_run_of_a_known_revision_makes_no_model_call_and_no_gpu_job(lab, undisturbed):
    lab.start("again", checkpoint="undisturbed", model={"revision": "step-1"})
    result = scores(ended(lab.cluster, "again"))

    assert result == scores(undisturbed) | {"cached": SUMS}
    assert lab.models["undisturbed"].answered.total() == SUMS
    # Kubernetes' own Job controller leaves an event for each Job, also one that has been deleted since.
    made = {e["involvedObject"]["name"] for e in lab.cluster.list("events") if e["involvedObject"]["kind"] == "Job"}
    assert len([job for job in made if job.startswith("undisturbed-")]) == 2
    assert len([job for job in made if job.startswith("again-")]) == 1


@pytest.mark.slow
def test_a_run_made_again_under_its_name_on_an_overwritten_checkpoint_inherits_nothing(lab):
    first = lab.halfway(name_of(lab.start("reborn", hold=True)))
    lab.cluster.delete("evalrun", "reborn")
    lab.wait_for_no_gpu("reborn")
    lab.write("reborn", weights="2")
    lab.start("reborn")
    second = ended(lab.cluster, "reborn")

    assert (primary(second)["value"], second["status"]["results"][0]["cached"]) == (0.5, 0)
    assert [lab.models["reborn"].answered[number] for number in range(SUMS)] == [2] * HALF + [1] * HALF
    history = lab.evalplane("get", first["metadata"]["uid"])["status"]
    assert (history["phase"], history["failure"]["reason"], history["results"]) == ("Failed", "Terminated", [])


@pytest.mark.slow
def test_runs_that_are_cut_off_fail_with_no_score_and_leave_no_gpu_job(lab):
    lab.start("keeps-exiting", hold=True, server={"maxRestarts": 1})
    lab.start("too-slow", hold=True, deadline="15s")
    lab.halfway("keeps-exiting")
    lab.models["keeps-exiting"].exits = 10_000

    for name, reason in ("keeps-exiting", "ModelCrashed"), ("too-slow", "DeadlineExceeded"):
        run = ended(lab.cluster, name)
        assert (run["status"]["phase"], ready(run)["reason"]) == ("Failed", reason)
        assert not run["status"].get("results") and "score" not in run["status"]
        lab.wait_for_no_gpu(name)


@pytest.mark.slow
def test_runs_outlast_a_minute_with_no_operator_and_a_restart_of_the_api_server(lab, release, undisturbed):
    cluster, survivors = lab.cluster, ["answered-meanwhile", "lost-meanwhile", "answered-later"]
    runs = {name: lab.start(name, hold=True) for name in [*survivors, "deleted-meanwhile"]}
    for name in runs:
        lab.halfway(name)

    with release.operator_down():
        killed = time.monotonic()
        lab.release("answered-meanwhile")
        for gpu in True, False:
            cluster.delete("pod", name_of(*lab.pods(runs["lost-meanwhile"], gpu=gpu)), "--wait=false")
        cluster.delete("evalrun", "deleted-meanwhile", "--timeout=10s")
        lab.wait_for_no_gpu("deleted-meanwhile")
        lab.start("applied-meanwhile")
        time.sleep(max(0, killed + OUTAGE_SECONDS - time.monotonic()))  # The length of the outage is what is tested.
        assert cluster.get("evalrun", "answered-meanwhile")["status"]["phase"] == "Running"

    lab.release("lost-meanwhile")
    for name in "answered-meanwhile", "lost-meanwhile", "applied-meanwhile":
        assert_as_undisturbed(lab, name, undisturbed)
    assert lab.models["answered-meanwhile"].answered.total() == SUMS
    assert lab.evalplane("get", "deleted-meanwhile")["status"]["phase"] == "Failed"

    with cluster.api_server_down():
        lab.release("answered-later")
        wait_until(lambda: lab.models["answered-later"].answered.total() == SUMS, "the answers")
    assert_as_undisturbed(lab, "answered-later", undisturbed)


@pytest.mark.slow
def test_on_s3_a_run_resumes_from_the_bucket_and_fails_clearly_without_it(lab, release, undisturbed, tmp_path):
    with lab.cluster.network(), S3Server(tmp_path, lab.cluster.host_address) as s3:
        bucket = s3.bucket()
        release.cluster.apply(secret("s3", **{name: value for name, value in bucket.env.items() if "KEY" in name}))
        place = {"url": bucket.url, "endpoint": s3.endpoint, "credentialsSecret": "s3"}
        with release.configured({"store": {"s3": place, "patience": "2s"}}):
            run = lab.start("on-s3", hold=True)
            lab.start("store-lost", hold=True)
            lab.halfway("on-s3")
            lab.cluster.delete("pod", name_of(*lab.pods(run, gpu=False)))
            lab.release("on-s3")
            run = assert_as_undisturbed(lab, "on-s3", undisturbed)
            assert run["status"]["results"][0]["cached"] == HALF
            entry = bucket.store().get(f"ledger/{lab.cluster.namespace}/{run['metadata']['uid']}.json")
            assert json.loads(bytes(entry.bytes()))["status"]["score"] == run["status"]["score"]

            lab.halfway("store-lost")
            s3.stop()
            lab.release("store-lost")
            status = ended(lab.cluster, "store-lost")["status"]
            assert (status["failure"]["reason"], status.get("results", [])) == ("StoreFailed", [])
            lab.wait_for_no_gpu("store-lost")
            assert bucket.secret_key not in release.logs() + json.dumps(status)

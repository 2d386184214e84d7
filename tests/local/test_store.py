"""The store, in a folder and on a real S3 server."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from evalplane.api.answers import Answer
from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import Fault, InputError
from evalplane.api.samples import Sample
from evalplane.api.status import ModelIdentity
from evalplane.planning.plan import RunKey
from evalplane.planning.protocol import WeightsFingerprint
from evalplane.store.copying import copyable
from evalplane.store.health import MonitoredObjects
from evalplane.store.runs import Store
from evalplane.testing import ScriptedServer
from tests.support.builders import NOON, a_plan, a_run, scored
from tests.support.command import adds, primary
from tests.support.s3 import Bucket


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return Store(str(tmp_path / "store"))
    bucket = request.getfixturevalue("bucket")
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    return Store(f"{bucket.url}/prefix")


def texts(answers):
    return {key: answer.text for key, answer in answers.items()}


def chunk(*ids):
    return gzip.compress(b"".join(Sample(id=each).encode() + b"\n" for each in ids))


def test_the_first_answer_wins_also_after_a_restart_and_a_compaction(store):
    cache, rival = store.answers("team", "m"), store.answers("team", "m")
    assert rival.look_up(["k"]) == {}
    assert cache.add({"k": Answer(text="first\n\ttab", latency_ms=5)}) == {}
    assert texts(cache.add({"k": Answer(text="second"), "j": Answer(text="new")})) == {"k": "first\n\ttab"}
    rival.add({"k": Answer(text="from another process")})
    cache.compact()
    assert len(store.objects.sizes("answers/team/m")) == 1
    found = Store(store.location).answers("team", "m").look_up(["k", "j", "absent"])
    assert texts(found) == {"k": "first\n\ttab", "j": "new"}
    assert found["k"].latency_ms is None


def test_answers_stay_within_their_namespace_and_scope(store):
    store.answers("team", "m").add({"k": Answer(text="x")})
    assert store.answers("team-2", "m").look_up(["k"]) == store.answers("team", "m2").look_up(["k"]) == {}
    store.answers("team", "m2").add({"j": Answer(text="x")})
    assert store.answers("team", "m").look_up(["j"]) == {}


def test_a_damaged_segment_costs_only_its_own_answers(store):
    cache = store.answers("team", "m")
    cache.add({"lost": Answer(text="x")})
    (segment,) = store.objects.sizes("answers")
    cache.add({"kept": Answer(text="y")})
    store.objects.put(segment, store.objects.get(segment)[:-5])
    cache.compact()
    assert texts(store.answers("team", "m").look_up(["lost", "kept"])) == {"kept": "y"}


def test_of_attempts_that_finish_at_once_one_stands_with_its_samples(store):
    key, attempts = RunKey("team", "u1"), [letter * 8 for letter in "abcd"]
    for attempt in attempts:
        store.put_samples(key, "a", attempt, 0, chunk(f"{attempt}/0"))
        store.put_samples(key, "a", attempt, 1, chunk(f"{attempt}/1"))
    with ThreadPoolExecutor(4) as pool:
        (winner,) = set(pool.map(lambda attempt: store.finish(key, "a", scored(attempt=attempt)).attempt, attempts))
    assert [sample.id for sample in store.samples(key, "a")] == [f"{winner}/0", f"{winner}/1"]


def test_resuming_tries_a_benchmark_with_errors_again_and_keeps_a_clean_one(store):
    plan, with_errors = a_plan(a_run(benchmarks=["a", "b"])), scored("b")
    with_errors.result.errors = 1
    store.finish(plan.key, "a", scored("a"))
    store.finish(plan.key, "b", with_errors)
    store.reopen(plan)
    assert list(store.outcomes(plan)) == ["a"]


def test_a_frozen_plan_does_not_change(store):
    plan = store.create_plan(a_plan(limit=1))
    assert store.create_plan(a_plan(limit=2)) == plan == store.plan(plan.key)


def test_other_weights_at_one_path_are_refused_also_for_a_run_that_names_the_first(store):
    identity = ModelIdentity(scope="run-u1")
    store.confirm_weights(a_plan(), identity, WeightsFingerprint(fingerprint="one"))
    store.confirm_weights(a_plan(), identity, WeightsFingerprint(fingerprint="one"))
    with pytest.raises(Fault, match="not those that gave the stored answers"):
        store.confirm_weights(a_plan(a_run(uid="u2")), identity, WeightsFingerprint(fingerprint="two"))


def test_pruning_keeps_the_answers_that_a_remaining_run_uses(store):
    for uid, scope, days in (("old", "shared", 0), ("older", "alone", 0), ("new", "shared", 10)):
        run = a_run(uid, uid)
        run.status.finished_at = NOON + timedelta(days=days)
        store.record(run)
        store.put_identity(RunKey.of(run), ModelIdentity(scope=scope))
        store.answers("team", scope).add({"k": Answer(text=scope)})
    assert {run.metadata.name for run in store.prune(NOON + timedelta(days=1))} == {"old", "older"}
    assert [run.metadata.name for run in store.ledger()] == ["new"]
    assert {"/".join(name.split("/")[:3]) for name in store.objects.sizes("answers") | store.objects.sizes("runs")} == {
        "answers/team/shared",
        "runs/team/new",
    }


def test_one_damaged_ledger_entry_does_not_hide_the_others(store):
    store.record(a_run())
    store.objects.put("ledger/team/broken.json", b"{")
    assert [run.metadata.uid for run in store.ledger("team")] == ["u1"]


def test_one_damaged_benchmark_does_not_hide_the_catalogue(store):
    store.publish(Benchmark(metadata={"name": "acme.a"}, spec={"runner": "sums", "suites": ["a"]}))
    store.objects.put("catalogue/acme.broken.json", b"{")
    assert [benchmark.metadata.name for benchmark in store.published()] == ["acme.a"]


def test_a_store_of_a_later_format_is_refused(store):
    store.objects.put("format.json", b'{"format": 99}')
    with pytest.raises(InputError, match="needs a newer evalplane"):
        Store(store.location)


def test_a_whole_run_is_kept_and_reused_on_s3(evalplane, bucket):
    evalplane.env |= bucket.env | {"EVALPLANE_STORE": bucket.url}
    with ScriptedServer(adds) as server:
        arguments = ("run", evalplane.pack(), "-m", "m", "--endpoint", server.url, "--revision", "r1")
        assert primary(evalplane.json(*arguments, "--name", "one"))["value"] == 0.75
        assert primary(evalplane.json(*arguments))["value"] == 0.75
        assert len(server.log) == 20
    assert len(evalplane.json("samples", "one")) == 20


def test_wrong_s3_credentials_give_one_message_without_them(evalplane, bucket):
    evalplane.env |= bucket.env | {"EVALPLANE_STORE": bucket.url, "AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    stderr = evalplane("ls", status=3).stderr
    assert f"Cannot read the store at {bucket.url}" in stderr
    assert "not-the-secret" not in stderr


class LaxBucket(BaseHTTPRequestHandler):
    """An S3 server that overwrites an object in spite of If-None-Match."""

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self._reply(200, b"")

    def do_GET(self):
        self._reply(200 if self.path in self.server.objects else 404, self.server.objects.get(self.path, b""))

    def _reply(self, status, body):
        self.send_response(status)
        for name, value in ("Content-Length", len(body)), ("ETag", '"1"'), ("Last-Modified", self.date_time_string()):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def lax_bucket(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), LaxBucket) as server:
        server.objects = {}
        Thread(target=server.serve_forever, args=[0.01]).start()
        for name, value in Bucket("lax", f"http://127.0.0.1:{server.server_port}", "secret").env.items():
            monkeypatch.setenv(name, value)
        yield "s3://lax"
        server.shutdown()


def test_a_bucket_that_ignores_conditional_writes_is_refused_for_writing(lax_bucket):
    for _ in ("empty", "marked as a store"):
        store = Store(lax_bucket)
        with pytest.raises(Fault, match=r"ignores If-None-Match.*AWS_CONDITIONAL_PUT=disabled"):
            store.create_plan(a_plan())
        assert store.plan(a_plan().key) is None


def test_a_single_writer_can_use_such_a_bucket_and_other_weights_are_still_refused(lax_bucket, monkeypatch):
    monkeypatch.setenv("AWS_CONDITIONAL_PUT", "disabled")
    store, identity = Store(lax_bucket), ModelIdentity(scope="m")
    plan = store.create_plan(a_plan())
    store.confirm_weights(plan, identity, WeightsFingerprint(fingerprint="one"))
    with pytest.raises(Fault, match="not those that gave the stored answers"):
        store.confirm_weights(plan, identity, WeightsFingerprint(fingerprint="two"))


def test_a_trial_write_leaves_nothing_to_back_up_and_only_a_volume_has_a_size(store):
    store.prepare_to_write()
    health = MonitoredObjects(store.objects).check()
    assert health.problem is None and bool(health.capacity) != store.location.startswith("s3://")
    assert list(store.objects.sizes("")) == list(copyable(store.objects)) == ["format.json"]

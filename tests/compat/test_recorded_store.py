"""A store that a release wrote, and what its runners said to its collector."""

import base64
import importlib
import json
from datetime import UTC, datetime

import jsonschema
import pytest
from aiohttp.test_utils import TestClient as Client
from aiohttp.test_utils import TestServer as Server

from evalplane.api.errors import InputError
from evalplane.collector import live
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.planning.plan import Plan, RunKey
from evalplane.sdk.backend import open_backend
from evalplane.store.runs import Store
from tests.compat import recorded_runs
from tests.compat.recording import each_release, known_part
from tests.support.in_process import invoke, invoke_json


@pytest.fixture
def store(release, tmp_path):
    return Store(str(release.copy_store(tmp_path / "recorded")))


@each_release
def test_the_command_shows_all_that_the_release_showed(release, store, monkeypatch):
    monkeypatch.setenv("EVALPLANE_STORE", store.location)
    shown = release.read("shown")
    assert {run["metadata"]["name"] for run in invoke_json("ls")} == shown.keys()
    for name, recorded in shown.items():
        samples = {benchmark: invoke_json("samples", name, "-b", benchmark) for benchmark in recorded["samples"]}
        assert known_part({"get": invoke_json("get", name), "samples": samples}, recorded) == recorded


@each_release
def test_every_record_is_read_whole(store):
    def stored(name):
        return json.loads(store.objects.get(name))

    assert len(store.ledger()) == len(store.recorded()) > 0
    for key in store.recorded():
        folder, plan = "runs/{}/{}".format(*key), store.plan(key)
        assert store.run(key).document() == stored("ledger/{}/{}.json".format(*key))
        assert plan.document() == stored(f"{folder}/plan.json")
        for name, outcome in store.outcomes(plan).items():
            assert outcome.document() == stored(f"{folder}/benchmarks/{name}/outcome.json")


@each_release
def test_a_run_can_be_gated_for_as_long_as_its_baseline_is_there(store, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALPLANE_STORE", store.location)
    recorded_runs.lay_out(tmp_path, serving=False)
    gate = ("gate", "gated", "--gate", tmp_path / "gate.yaml")
    before = invoke_json(*gate, status=4)

    pruned = store.prune(datetime.max.replace(tzinfo=UTC), keep=[RunKey.of(store.latest("default", "gated"))])
    assert "failed" in {run.metadata.name for run in pruned}
    assert invoke_json(*gate, status=4) == before

    store.objects.delete(["ledger/{}/{}.json".format(*RunKey.of(store.latest("default", "first")))])
    with pytest.raises(InputError, match="'first', the baseline of 'gated', is no longer in the store"):
        invoke(*gate)


@each_release
async def test_the_releases_runners_get_the_replies_that_they_got(release, store, tmp_path, monkeypatch):
    """Each plan is read back from the store, as it is after a restart of the operator."""
    monkeypatch.setattr(live, "HEARTBEAT_SECONDS", 0)
    collector = Collector(Store(str(tmp_path / "new")), b"secret", wake=lambda *_: None)
    strict_plan = jsonschema.Draft202012Validator({"$ref": "#/$defs/Plan", "$defs": release.read("schemas")})
    async with Client(Server(make_app(collector))) as client:
        for exchange in release.read("collector").values():
            key, path, sent = RunKey("default", exchange["uid"]), exchange["path"], exchange["request"]
            await collector.open(store.plan(key))
            collector.get(key).settle(store.identity(key))
            body = base64.b64decode(sent) if isinstance(sent, str) else sent and json.dumps(sent)
            headers = {"Authorization": f"Bearer {collector.token(key)}"}
            response = await client.request(exchange["method"], path, data=body, headers=headers)
            assert response.status == exchange["status"], path
            content, recorded = await response.read(), exchange["reply"]
            if path.endswith("/plan"):
                strict_plan.validate(json.loads(content))
                assert Plan.decode(content).document() == Plan.model_validate(recorded).document()
            elif path.endswith("/report"):  # It tells of servers, and here there are none.
                assert json.loads(content).keys() >= recorded.keys()
            elif isinstance(recorded, dict):
                assert known_part(json.loads(content), recorded) == recorded, path
            else:
                assert content == base64.b64decode(recorded or ""), path
    for key in {RunKey("default", each["uid"]) for each in release.read("collector").values()}:
        assert collector.store.outcomes(store.plan(key)) == store.outcomes(store.plan(key))
        collector.close(key)
    await collector.drain()


@each_release
def test_a_report_can_be_made_as_the_release_made_it(release, store):
    library = importlib.import_module("evalplane.web.library").Library(open_backend(store.location, False, None))
    row = library.matrix.models[0]
    report_page = importlib.import_module("evalplane.web.report").report_page
    page = report_page(library, {row.runs[0].uid: "named"}, {"baseline": row.name, "language": None})
    assert f"/{row.runs[0].uid}" in page

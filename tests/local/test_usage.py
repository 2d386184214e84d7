"""`evalplane usage` on a laptop."""

from datetime import UTC, datetime, timedelta

import pytest

from evalplane import InputError
from evalplane.api.base import now
from evalplane.api.errors import Fault, Reason
from evalplane.store.runs import Store
from evalplane.testing import ScriptedServer
from tests.support.command import adds
from tests.support.ended import ended, full_outcome
from tests.support.in_process import invoke, invoke_json

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)
JUDGE = {"model": "j", "endpoint": "http://judge.test/v1"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Each run held a GPU for 30 seconds, and each result cost 960 of the judge's tokens."""
    monkeypatch.setenv("EVALPLANE_STORE", str(tmp_path))
    store = Store(str(tmp_path))
    for index, (namespace, seconds) in enumerate([("a", -1), ("a", 0), ("a", 60), ("b", 0)]):
        run = ended(full_outcome(cached=2).result, minute=index, at=NEW_YEAR + timedelta(seconds=seconds))
        run.metadata.namespace = namespace
        store.record(run)
    return store


def figures(*flags):
    names = "gpuSeconds", "judgePromptTokens", "judgeCompletionTokens", "cachedAnswers", "cachedVerdicts"
    return {(row["namespace"], row["month"]): [row[name] for name in names] for row in invoke_json("usage", *flags)}


def test_runs_add_up_by_namespace_and_the_month_in_which_they_ended(store):
    one, two = [30, 900, 60, 2, 1], [60, 1800, 120, 4, 2]
    assert figures() == {("a", "2024-12"): one, ("a", "2025-01"): two, ("b", "2025-01"): one}
    assert figures("-n", "a", "--month", "2025-01") == {("a", "2025-01"): two}
    assert invoke("usage").splitlines()[2].split() == ["a", "2025-01", "2", "0.02", "0.00", "1,920", "4", "2", "0", "0"]
    with pytest.raises(InputError, match="--month: write a year and a month"):
        invoke("usage", "--month", "2025-13")


def test_pruning_changes_no_figure_even_if_it_is_cut_short_and_repeated(store, monkeypatch):
    before, delete = figures(), store.objects.delete

    def delete_no_entry(names):
        if any(name.startswith("ledger/") for name in list(names)):
            raise Fault(Reason.STORE_FAILED, "It is away.")

    monkeypatch.setattr(store.objects, "delete", delete_no_entry)
    with pytest.raises(Fault):
        store.prune(now())
    assert figures() == before
    monkeypatch.setattr(store.objects, "delete", delete)
    for limit in NEW_YEAR + timedelta(seconds=30), now():
        assert store.prune(limit) and figures() == before
    assert not store.recorded()


def test_a_damaged_month_is_named_and_is_never_written_over(store):
    store.objects.put("usage/b/2025-01/pruned.json", b"{")
    for attempt in lambda: invoke("usage"), lambda: store.prune(now(), namespace="b"):
        with pytest.raises(Fault, match=r"usage/b/2025-01/pruned\.json is damaged"):
            attempt()
    assert store.recorded("b")


def test_idle_servers_are_billed_a_baseline_from_elsewhere_is_not_and_a_failed_judged_run_is_pointed_out(store):
    for _ in range(2):
        store.usage.add_idle("c", 900)
    store.usage.disown(store.ledger("b")[0])
    store.prune(now(), namespace="b")
    failed = ended(failure="BudgetExceeded", at=now(), uid="failed", judge=JUDGE)
    failed.metadata.namespace, failed.status.started_at, failed.status.gpu_seconds = "c", now(), 3600
    store.record(failed)
    (row,) = (row for row in invoke_json("usage") if row["namespace"] != "a")
    assert (row["gpuHours"], row["idleGpuSeconds"], row["runs"], row["unmeteredRuns"]) == (1.5, 1800, 1, 1)


def test_the_savings_are_the_requests_that_the_server_never_got(evalplane, as_the_command):
    (gate := evalplane.folder / "gate.yaml").write_text("{required: [{threshold: 0.99}], earlyStop: true}")
    with ScriptedServer(adds, latency=0.01) as server:
        model = "--endpoint", server.url, "--set", "model.revision=1", "--set", "model.maxConcurrency=2"
        invoke("run", evalplane.pack(limit=10), "-m", "m", *model)
        invoke("run", evalplane.pack(limit=25), "-m", "m", *model)
        (used,) = invoke_json("usage")
        assert (used["cachedAnswers"], len(server.log)) == (10, 25)

        long = evalplane.pack(limit=400, metrics=[{"key": "right"}])
        invoke("run", long, "-m", "other", *model, "--gate", gate, status=1)
        (used,) = invoke_json("usage")
    never_asked = 400 - (len(server.log) - 25)
    assert never_asked > 100 and used["skippedByEarlyStopping"] == pytest.approx(never_asked, abs=2)  # in flight

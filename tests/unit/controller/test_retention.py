"""Which runs the operator prunes, and when."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

from evalplane.api.errors import Fault, Reason
from evalplane.api.status import EvalRunStatus
from evalplane.controller import ledger_upkeep
from evalplane.controller.cache import ClusterCache
from evalplane.controller.metrics import MetricsExporter
from evalplane.planning.plan import RunKey
from evalplane.store.objects import open_objects
from evalplane.store.owners import Owners
from evalplane.store.runs import Store
from tests.support.decisions import settings
from tests.support.slos import ended
from tests.unit.controller.test_metrics import until
from tests.unit.store.test_owners import NEW, OLD

DAY = 86400


def store_of(folder, namespaces):
    store = Store(str(folder))
    for namespace in namespaces:
        for days in 1, 5, 20:
            store.record(ended(ago=days * DAY, namespace=namespace))
    return store


def kept(store):
    return Counter(each.namespace for each in store.recorded())


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


def upkeep(store, handled, unlabelled=(), **options):
    async def exists(namespace):
        return namespace in (*handled, *unlabelled)

    exporter = MetricsExporter(10)
    cache = ClusterCache(exporter.show)
    cache.limit_to(set(handled), "ops")
    return running(ledger_upkeep.LedgerUpkeep(store, cache, None, exporter, settings(**options), exists).run())


async def test_each_namespace_is_pruned_by_its_own_retention(tmp_path):
    store = store_of(tmp_path, "abc")
    limits = {"default": {"gpus": 2}, "namespaces": {"a": {"retention": "2d"}, "b": {"retention": "30d", "gpus": 0}}}
    assert [settings(limits=limits).limits_of(namespace).gpus for namespace in "abc"] == [2, 0, 2]
    async with upkeep(store, "abc", retention="10d", limits=limits):
        await until(lambda: kept(store)["c"] < 3)
    assert kept(store) == {"a": 1, "b": 3, "c": 2}


async def test_a_namespace_that_has_lost_its_label_keeps_its_runs_and_a_deleted_one_does_not(tmp_path):
    store = store_of(tmp_path, "abc")
    async with upkeep(store, handled="a", unlabelled="b", retention="10d"):
        await until(lambda: kept(store)["c"] < 3)
    assert kept(store) == {"a": 2, "b": 3, "c": 2}


async def test_a_store_that_is_too_full_to_record_a_runs_end_is_pruned_first(tmp_path, monkeypatch):
    store, run = store_of(tmp_path, "a"), ended(namespace="b")
    store.record(run.model_copy(update={"status": EvalRunStatus(phase="Running")}))

    def record(run, record=store.record):
        if kept(store)["a"] == 3:
            raise Fault(Reason.STORE_FAILED, "No space left on device")
        record(run)

    monkeypatch.setattr(store, "record", record)
    async with upkeep(store, "ab", retention="10d"):
        await until(lambda: store.run(RunKey.of(run)).status.finished)
    assert kept(store) == {"a": 2, "b": 1}


async def test_the_runs_of_an_earlier_namespace_of_a_name_are_pruned_by_that_names_retention(tmp_path, monkeypatch):
    owners = Owners(open_objects(str(tmp_path)))
    owners.start()
    store = Store(str(tmp_path), objects=owners.objects)
    for identity in OLD, NEW:
        owners.assign("team", identity)
        for days in 1, 20:
            store.record(ended(ago=days * DAY, namespace="team"))

    monkeypatch.setattr(ledger_upkeep, "PRUNE_SECONDS", 0.01)
    async with running(ledger_upkeep.prune_former_namespaces(owners, settings(retention="10d"))):
        await until(lambda: sum(each.runs for each in owners.folders()) < 4)
    assert {each.folder: each.runs for each in owners.folders()} == {"team": 1, f"team_{NEW.uid}": 2}

"""Pruning frees what is old, and loses nothing that is in use."""

import errno
import os
from datetime import timedelta

import pytest

from evalplane.api.answers import Answer
from evalplane.api.base import now
from evalplane.api.errors import Fault
from evalplane.api.status import ModelIdentity, Phase, RunRef
from evalplane.planning.plan import RunKey
from evalplane.store.runs import Store
from tests.support.builders import a_plan, a_run

OLD, NEW = -10, 10


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


def add(store, uid, days, scope=None, baseline=None, namespace="team"):
    """A finished run with one answer. It ended some days from now."""
    run, scope = a_run(uid, uid, namespace), scope or uid
    run.status.phase, run.status.finished_at = Phase.SUCCEEDED, now() + timedelta(days=days)
    store.create_plan(a_plan(run).model_copy(update={"baseline": baseline and RunRef(name=baseline, uid=baseline)}))
    store.put_identity(RunKey.of(run), ModelIdentity(scope=scope))
    store.answers(namespace, scope).add({"k": Answer(text=scope)})
    store.record(run)


def prune(store, days=-1, **options):
    return {run.metadata.name for run in store.prune(now() + timedelta(days=days), **options)}


def left(store, folder):
    return {name.split("/")[2].removesuffix(".json") for name in store.objects.sizes(folder)}


def test_a_run_whose_entry_cannot_be_read_keeps_its_answers_and_its_baseline(store):
    add(store, "old", OLD, "shared")
    add(store, "alone", OLD)
    add(store, "base", OLD)
    add(store, "new", NEW, "shared", baseline="base")
    store.objects.put("ledger/team/new.json", b"{")
    assert prune(store) == {"old", "alone"}
    assert left(store, "answers") == {"shared", "base"}
    assert left(store, "runs") == left(store, "ledger") == {"new", "base"}


@pytest.mark.parametrize("file", ["plan.json", "identity.json"])
def test_no_answers_go_while_a_run_that_stays_cannot_say_which_it_uses(store, file, caplog):
    add(store, "old", OLD, "shared")
    add(store, "alone", OLD)
    add(store, "new", NEW, "shared")
    add(store, "elsewhere", OLD, namespace="other")
    store.objects.put(f"runs/team/new/{file}", b"")
    assert prune(store) == {"old", "alone", "elsewhere"}
    assert left(store, "answers") == {"shared", "alone"}
    assert "No answers of team are removed: runs/team/new/ has a damaged file" in caplog.text

    assert prune(store, NEW + 1) == {"new"}
    assert left(store, "answers") == left(store, "runs") == left(store, "ledger") == set()


def test_an_old_run_with_a_damaged_plan_goes(store):
    add(store, "old", OLD)
    add(store, "new", NEW)
    store.objects.put("runs/team/old/plan.json", b"")
    assert prune(store) == {"old"}
    assert left(store, "answers") == left(store, "runs") == left(store, "ledger") == {"new"}


def test_the_recent_answers_of_a_run_that_is_not_in_the_ledger_yet_stay(store):
    add(store, "old", OLD)
    store.answers("team", "starting").add({"k": Answer(text="x")})
    assert prune(store) == {"old"}
    assert left(store, "answers") == {"starting"}


def test_a_run_that_begins_while_the_others_are_read_keeps_its_answers(store, monkeypatch):
    def begin_and_read(key):
        monkeypatch.undo()
        add(store, "begun", NEW, "shared")
        return store.plan(key)

    add(store, "old", OLD, "shared")
    monkeypatch.setattr(store, "plan", begin_and_read)
    assert prune(store) == {"old"}
    assert left(store, "answers") == {"shared"}


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_baseline_of_a_run_that_stays_is_kept_but_not_the_whole_chain(store, dry_run):
    add(store, "first", OLD)
    add(store, "second", OLD, baseline="first")
    add(store, "third", NEW, baseline="second")
    assert prune(store, dry_run=dry_run) == {"first"}
    assert left(store, "runs") == left(store, "answers") == {"second", "third", *["first"] * dry_run}


def test_a_run_that_is_under_way_keeps_its_baseline(store):
    add(store, "base", OLD)
    add(store, "live", OLD, baseline="base")
    assert prune(store, keep=[RunKey("team", "live")]) == set()
    assert prune(store) == {"base", "live"}


def limit_the_disk(store, monkeypatch, files):
    """A write fails while the store holds that many files."""
    sync = os.fsync

    def sync_if_there_is_room(descriptor):
        if len(store.objects.sizes("")) >= files:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_if_there_is_room)


def test_it_frees_a_full_disk(store, monkeypatch):
    add(store, "old", OLD)
    add(store, "new", NEW)
    limit_the_disk(store, monkeypatch, len(store.objects.sizes("")))
    with pytest.raises(Fault, match="No space left"):
        store.put_log(RunKey("team", "new"), "runner", "text")
    assert prune(Store(store.location)) == {"old"}
    assert left(store, "answers") == left(store, "runs") == left(store, "ledger") == {"new"}
    assert len(store.pruned("team").ends) == 1


def test_a_prune_that_was_cut_short_is_finished_by_the_next(store, monkeypatch):
    add(store, "old", OLD)
    with monkeypatch.context() as full, pytest.raises(Fault, match="No space left"):
        limit_the_disk(store, full, 0)
        prune(store)
    assert prune(store) == {"old"}
    kept = [name for name in store.objects.sizes("") if not name.startswith("usage/")]
    assert kept == ["format.json", "pruned/team.json"]

"""Which namespace sees which part of a cluster's store."""

from datetime import timedelta

import pytest

from evalplane.api.answers import Answer
from evalplane.api.base import now
from evalplane.api.errors import Fault, InputError
from evalplane.sdk.cluster.backup import folders_in_use
from evalplane.store.objects import open_objects
from evalplane.store.owners import NamespaceIdentity, Owners
from evalplane.store.runs import Store
from tests.support.slos import ended

DAY = timedelta(days=1)
OLD, NEW, NEWER = (NamespaceIdentity(f"uid-{n}", now() + n * DAY) for n in (-1, 1, 2))
KEYS = ["ledger/{}/u.json", "runs/{}/u/plan.json", "images/{}/files/a.png", "pruned/{}.json", "index/ledger/{}.json"]


@pytest.fixture
def start(tmp_path):
    """An operator that has just started, and sees these namespaces."""

    def start(**namespaces):
        owners = Owners(open_objects(str(tmp_path)))
        owners.start()
        for name, identity in namespaces.items():
            owners.assign(name, identity)
        return owners, Store(str(tmp_path), objects=owners.objects)

    return start


def names(store, namespace=None):
    return {run.status.model for run in store.entries(namespace)}


def test_a_store_of_0_2_0_stays_with_the_namespaces_that_there_were(start, tmp_path):
    for namespace in "kept", "reused":
        Store(str(tmp_path)).record(ended(namespace=namespace, model=namespace))
    start()
    _, store = start(kept=OLD, reused=NEW)
    assert (names(store, "kept"), names(store, "reused"), names(store)) == ({"kept"}, set(), {"kept"})


@pytest.mark.parametrize("key", [*KEYS, "added-later/{}/2026.json"])
def test_no_kind_of_file_passes_to_a_later_namespace(start, key):
    owners, _ = start(team=NEW, team2=NEW)
    for name in "team", "team2":
        owners.objects.put(key.format(name), b"first")
    owners.assign("team", NEWER)
    assert owners.objects.get(key.format("team")) is None
    assert key.format("team") not in owners.objects.sizes("")
    assert owners.objects.create(key.format("team"), b"second")
    assert start(team=NEWER)[0].objects.get(key.format("team")) == b"second"

    owners.remove("team")
    assert [(each.folder, each.size) for each in owners.folders()] == [("team2", len(b"first"))]


def test_answers_pass_on_only_by_adoption_which_can_be_undone(start):
    _, store = start(team=NEW)
    store.answers("team", "scope").add({"key": Answer(text="first")})
    owners, store = start(team=NEWER)
    assert store.answers("team", "scope").add({"key": Answer(text="second")}) == {}

    def answer():
        return start(team=NEWER)[1].answers("team", "scope").look_up(["key"])["key"].text

    owners.adopt("team", owners.adoptable("team"))
    assert (answer(), owners.adoptable("team")) == ("first", None)
    owners.adopt("team", owners.adoptable("team", "team_uid-2"))
    assert answer() == "second"


def test_another_names_folder_cannot_be_adopted(start):
    owners, store = start(a=NEW, b=NEW)
    store.record(ended(namespace="a"))
    with pytest.raises(InputError, match="no folder a of b"):
        owners.adoptable("b", "a")


def test_a_former_namespaces_runs_can_be_pruned_or_removed_alone(start, tmp_path):
    owners, store = start()
    for identity in OLD, NEW, NEWER:
        owners.assign("team", identity)
        store.record(ended(namespace="team", model=identity.uid, ago=60))
    owners.remove("team", "team")
    [(name, objects)] = owners.former()
    pruned = Store(str(tmp_path), objects=objects).prune(now(), namespace=name)
    assert [run.status.model for run in pruned] == [NEW.uid]
    assert names(store, "team") == names(Store(str(tmp_path))) == {NEWER.uid}


def test_reading_writes_nothing_and_a_damaged_record_shows_nothing(start, tmp_path):
    _, store = start(team=NEW)
    assert names(store, "team") == set() and not (tmp_path / "owners").exists()
    store.record(ended(namespace="team"))
    (tmp_path / "owners/team.json").write_text("{")
    with pytest.raises(Fault, match=r"owners/team\.json is damaged"):
        names(start(team=NEWER)[1], "team")


def test_a_restored_namespace_keeps_the_usage_of_runs_that_were_all_pruned(start):
    owners, store = start(team=NEW)
    store.record(ended(namespace="team", ago=60))
    assert store.prune(now(), namespace="team")
    [(name, folder)] = folders_in_use(owners.folders()).items()

    owners, store = start(team=NEWER)
    assert store.monthly_usage("team") == []
    owners.adopt(name, owners.adoptable(name, folder))
    assert [month.runs for month in store.monthly_usage("team")] == [1]

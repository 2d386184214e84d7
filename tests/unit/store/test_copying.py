import pytest
from pydantic import ValidationError

from evalplane.planning.store_api import ObjectKeys, StoredObject
from evalplane.store.copying import BATCH_BYTES, batches, copyable
from evalplane.store.objects import FileStore


@pytest.mark.parametrize("key", ["", "/a", "../a", "a/../../b", "a//b", "a/", ".probe", "a\0"])
def test_a_key_names_only_a_file_of_the_store(key):
    with pytest.raises(ValidationError):
        ObjectKeys(keys=[key])


@pytest.mark.parametrize("content", [b"", bytes(range(256))])
def test_any_content_crosses_as_one_line(content):
    line = StoredObject.of("answers/team/a.tsv.gz", content).encode()
    assert b"\n" not in line and StoredObject.decode(line).content == content


def test_a_copy_leaves_out_what_is_disposable_and_a_large_file_goes_alone(tmp_path):
    objects = FileStore(tmp_path)
    for key in "format.json", "index/ledger.json", "leases/team/a/b.json", "ledger/team/a.json":
        objects.put(key, b"{}")
    assert copyable(objects) == {"format.json": 2, "ledger/team/a.json": 2}
    assert list(batches({"a": 1, "b": 2 * BATCH_BYTES, "c": 1, "d": 1})) == [["a"], ["b"], ["c", "d"]]

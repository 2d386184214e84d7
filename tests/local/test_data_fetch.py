"""`evalplane data fetch`, from a loopback server."""

import dataclasses
import http.server
import shutil
import tarfile
import threading
import zipfile

import pytest

from evalplane.api.packs import built_in_packs
from evalplane.data import mirror
from evalplane.data.download import checksum
from evalplane.data.upstream import CEVAL, MATH, UpstreamReader, read_archive
from tests.support import needs, punkt
from tests.support.harness import workspace


@pytest.fixture
def served(tmp_path):
    """A server of the folder `.root`, with the paths that it was asked for in `.asked`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=server.root)

        def log_request(self, *_):
            server.asked.append(self.path)

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        server.root, server.asked, server.url = tmp_path / "served", [], f"http://127.0.0.1:{server.server_port}"
        for name in "humaneval", "math":
            shutil.copytree(needs.data(name), server.root / name)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(evalplane, served, *names, status=0):
    return evalplane("data", "fetch", *names, "--data-dir", "new/mirror", "--from", served.url, status=status)


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_filled_mirror_serves_a_run_and_is_not_fetched_twice(evalplane, served, tmp_path):
    needs.module("lm_eval")
    for name in "gsm8k", "ifeval":
        shutil.copytree(needs.data(name), served.root / name)
    (served.root / "nltk").mkdir()
    shutil.copy(punkt.archive(), served.root / "nltk")
    with tarfile.open(needs.data("mmlu/data.tar.gz")) as archive:
        archive.extractall(served.root / "mmlu", filter="data")
    names = ["gsm8k", "humaneval", "ifeval", "math", "mmlu"]

    fetch(evalplane, served, *names)
    fetch(evalplane, served, *names)

    assert sorted(served.asked) == [f"/{name}" for name in files(tmp_path / "new/mirror")]
    assert len(served.asked) == 2 + 1 + 2 + 1 + 171
    (tmp_path / "answers.csv").write_text("answer\nNo commas here\n")
    run = evalplane.json("run", "ifeval", "--limit", 1, "--recorded", "answers.csv", "--data-dir", "new/mirror")
    assert run["status"]["results"][0]["samples"] == 1


def test_a_wrong_file_is_never_kept_and_does_not_stop_the_rest(evalplane, served, tmp_path):
    (served.root / "humaneval/HumanEval.jsonl.gz").write_text("<html>Sign in</html>")

    failed = fetch(evalplane, served, "gsm8k", "humaneval", "math", status=3)

    assert "the server answered 404" in failed.stderr
    assert "HumanEval.jsonl.gz: its sha256 is" in failed.stderr
    assert "lacks files of gsm8k, humaneval." in failed.stderr
    assert files(tmp_path / "new/mirror") == ["math/test.jsonl"]


def test_a_damaged_file_is_found_by_check_and_replaced_by_a_fetch(evalplane, served, tmp_path):
    (tmp_path / "new/mirror/math").mkdir(parents=True)
    (tmp_path / "new/mirror/math/test.jsonl").write_text("cut short")

    fetch(evalplane, served, "math", "--check", status=3)
    assert served.asked == []
    fetch(evalplane, served, "math")

    assert (tmp_path / "new/mirror/math/test.jsonl").read_bytes() == needs.data("math/test.jsonl").read_bytes()


def test_files_in_an_archive_count_as_present(evalplane):
    report = evalplane.json("data", "fetch", "mmlu", "--check", "--data-dir", needs.data())

    assert report == [{"data": "mmlu", "files": 171, "fetched": 0, "lacking": 0}]


def test_by_default_a_file_comes_from_its_upstream_address(served, tmp_path):
    source = dataclasses.replace(MATH, base_url=f"{served.url}/math")

    mirror.fetch(source, source.pins, tmp_path / "mirror")

    assert (served.asked, mirror.lacking(source, tmp_path / "mirror")) == (["/math/test.jsonl"], [])


def test_bad_arguments_are_named(evalplane, served, tmp_path):
    assert "Did you mean 'humaneval'?" in fetch(evalplane, served, "human-eval", status=2).stderr
    (tmp_path / "new").write_text("a file")
    assert "--data-dir: new/mirror/math: Not a directory" in fetch(evalplane, served, "math", status=2).stderr


def test_every_built_in_can_be_mirrored():
    assert set(mirror.BY_BENCHMARK) == set(built_in_packs())


def test_files_that_upstream_serves_as_one_zip_reach_a_mirror_and_a_run(served, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with zipfile.ZipFile(bundle := served.root / "ceval.zip", "w") as packed:
        for name, content in read_archive(needs.data("ceval/ceval-exam.tar.gz")).items():
            packed.writestr(name, content)
    source = dataclasses.replace(CEVAL, base_url=f"{served.url}/ceval.zip", bundle=checksum(bundle))

    mirror.fetch(source, source.pins, tmp_path / "mirror")
    reader = UpstreamReader(source, None, workspace(tmp_path))

    assert mirror.lacking(source, tmp_path / "mirror") == mirror.lacking(source, needs.data()) == []
    assert [len(reader.rows("logic", split)) for split in ("dev", "val")] == [5, 22]
    assert served.asked == ["/ceval.zip"] * 2

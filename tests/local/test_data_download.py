import hashlib
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evalplane.api.errors import Fault, Reason
from evalplane.data import download as downloads
from evalplane.data import mirror, upstream
from evalplane.data.download import download
from evalplane.net import guard
from evalplane.runners.lmeval import load
from evalplane.runners.rtl.pinned import read_pinned
from tests.support import needs
from tests.support.harness import capitals, knows_capitals, run, workspace


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if self.server.failures:
            failure = self.server.failures.pop()
            status, headers = failure if isinstance(failure, tuple) else (failure, {})
            self.send_response(status)
            for name, value in {"Content-Length": "0", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "RETRY_WAITS", (0, 0))
    folder = workspace(tmp_path, capitals() | {"folder/index.html": ""}).files
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.paths, server.failures, server.folder = [], [], folder
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.sha256 = hashlib.sha256((folder / "rows.jsonl").read_bytes()).hexdigest()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_teams_url_is_downloaded_once_with_its_signature_intact(site, tmp_path):
    needs.module("lm_eval")
    data = {"url": f"{site.url}/rows.jsonl?signature=a%2Fb%3D", "sha256": site.sha256}
    for _ in range(2):
        loaded = load(workspace(tmp_path, capitals() | {"rows.jsonl": ""}, data=data))
        assert run(loaded, knows_capitals)[1] == {"exact_match,none": 0.75}
    assert site.paths == ["/rows.jsonl?signature=a%2Fb%3D"]


def test_a_passing_failure_and_a_damaged_copy_are_fetched_again(site, tmp_path):
    site.failures += [503, 429]
    fetch = partial(download, f"{site.url}/rows.jsonl", site.sha256, workspace(tmp_path))
    fetch().write_text("damaged")
    assert fetch().read_bytes() == (site.folder / "rows.jsonl").read_bytes()


def test_scratch_is_used_where_no_cache_can_be_written(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "rows.jsonl"))
    place = workspace(tmp_path)
    assert download(f"{site.url}/rows.jsonl", site.sha256, place).parent == place.scratch


@pytest.mark.parametrize(
    ("path", "failures", "reason", "message"),
    [
        ("task.yaml", [], Reason.INVALID_DATA, "its sha256 is"),
        ("gone.jsonl", [], Reason.DATA_UNAVAILABLE, "answered 404"),
        ("rows.jsonl", [500] * 3, Reason.DATA_UNAVAILABLE, "answered 500. With no network, use a data mirror"),
        ("rows.jsonl", [(429, {"Retry-After": "3600"})], Reason.DATA_UNAVAILABLE, "asks for a wait of 3,600 s"),
        ("rows.jsonl", [(302, {"Location": "/rows.jsonl"})] * 6, Reason.ADDRESS_REFUSED, "more than 5 times"),
        ("rows.jsonl", [(302, {"Location": "file:///rows.jsonl"})], Reason.ADDRESS_REFUSED, "is not HTTP"),
    ],
)
def test_a_failed_download_says_why_and_keeps_nothing(site, tmp_path, path, failures, reason, message):
    site.failures += failures
    with pytest.raises(Fault, match=message) as raised:
        download(f"{site.url}/{path}?token=hunter2", site.sha256, workspace(tmp_path))
    assert (raised.value.reason, "hunter2" in str(raised.value)) == (reason, False)
    assert not list((tmp_path / "cache/evalplane/data").iterdir())


def test_with_no_mirror_a_built_in_fetches_its_pinned_files(site, tmp_path, monkeypatch):
    needs.module("lm_eval")
    (site.folder / "gsm8k").symlink_to(needs.data("gsm8k"))
    monkeypatch.setitem(upstream.BY_HUB_NAME, "openai/gsm8k", replace(upstream.GSM8K, base_url=f"{site.url}/gsm8k"))
    fetched = load(workspace(tmp_path, suites=["gsm8k"], limit=1)).description
    assert fetched == load(workspace(tmp_path, suites=["gsm8k"], limit=1, data_dir=needs.data())).description
    assert sorted(site.paths) == ["/gsm8k/test.jsonl", "/gsm8k/train.jsonl"]


def test_five_redirects_are_followed_with_the_signature_intact(site, tmp_path):
    site.failures += [(302, {"Location": "/rows.jsonl?signature=a%2Fb%3D"})] * 5
    assert download(f"{site.url}/moved", site.sha256, workspace(tmp_path)).read_text().startswith("{")
    assert site.paths[-1] == "/rows.jsonl?signature=a%2Fb%3D"


def test_the_guard_checks_where_a_redirect_leads(site, tmp_path, monkeypatch):
    """The refused name is this very server's, so nothing else can be dialled if the guard fails."""
    monkeypatch.setattr(guard, "_REFUSED_NAMES", {"localhost"})
    site.failures.append((302, {"Location": f"http://localhost:{site.server_port}/rows.jsonl"}))
    with pytest.raises(Fault, match="is never called"):
        download(f"{site.url}/moved", site.sha256, workspace(tmp_path))
    assert site.paths == ["/moved"]


def test_the_wait_that_a_server_asks_for_is_kept(site, tmp_path, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(downloads.asyncio, "sleep", sleep)
    site.failures.append((429, {"Retry-After": "60"}))
    assert download(f"{site.url}/rows.jsonl", site.sha256, workspace(tmp_path)).exists()
    assert 60 in waits


@pytest.fixture
def designs(site):
    """RTLLM's files, on the site one by one and as an archive."""
    archive = needs.data("rtllm/designs.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(site.folder / "raw", filter="data")
    (site.folder / "commit.tar.gz").symlink_to(archive)
    return replace(upstream.RTLLM, base_url=f"{site.url}/raw", commit_archive=f"{site.url}/commit.tar.gz")


def test_a_suite_of_many_files_is_one_download(site, designs, tmp_path):
    mirrored = read_pinned(designs, workspace(tmp_path, data_dir=needs.data()))
    assert [read_pinned(designs, workspace(tmp_path)) for _ in range(2)] == [mirrored] * 2
    assert site.paths == ["/commit.tar.gz"]
    mirror.fetch(designs, designs.files, tmp_path / "mirror")
    assert site.paths == ["/commit.tar.gz"] * 2 and mirror.lacking(designs, tmp_path / "mirror") == []


@pytest.mark.parametrize("archive", ["gone.tar.gz", "rows.jsonl"])
def test_what_no_archive_gives_is_downloaded_by_itself(site, designs, tmp_path, archive):
    name = next(iter(designs.files))
    mirror.fetch(replace(designs, commit_archive=f"{site.url}/{archive}"), [name], tmp_path / "mirror")
    assert name not in mirror.lacking(designs, tmp_path / "mirror") and len(site.paths) == 2

"""A model hub on loopback, for what the real one cannot be made to do: move a branch, gate a model, go away."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "hub-token-of-the-tests"
_ROUTE = re.compile(
    r"/(?P<api>api/models/)?(?P<name>[^/]+/[^/?]+)(/(?P<verb>revision|tree|resolve)/(?P<revision>[^/?]+))?"
    r"/?(?P<file>[^?]*)"
)


@dataclass
class Repository:
    access: str
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.down = False

    def push(self, name, files, branch="main", access="public"):
        """Returns the new commit. `access` is public, gated or private."""
        repository = self.repositories.setdefault(name, Repository(access))
        commit = repository.refs[branch] = _sha1(json.dumps([name, files]))
        repository.commits[commit] = files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.answer(**_ROUTE.match(self.path).groupdict())
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def answer(self, api, name, verb, revision, file):
        repository = self.server.repositories.get(name)
        allowed = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.server.down:
            return 503, {}, ""
        if repository is None or (repository.access == "private" and not allowed):
            return 401, {"X-Error-Code": "RepoNotFound"}, ""
        commit = repository.refs.get(revision or "main", revision)
        if (files := repository.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, ""
        if verb == "tree":
            tree = [{"type": "file", "path": p, "size": len(text), "oid": _oid(text)} for p, text in files.items()]
            return 200, {}, json.dumps(tree)
        if api:
            gated = "manual" if repository.access == "gated" else False
            siblings = [{"rfilename": path} for path in files]
            return 200, {}, json.dumps({"id": name, "sha": commit, "gated": gated, "siblings": siblings})
        if repository.access == "gated" and not allowed and file != "README.md":
            return 401, {"X-Error-Code": "GatedRepo"}, ""
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{_oid(files[file])}"'}, files[file]

    def log_message(self, *_):
        pass


def _sha1(text):
    return hashlib.sha1(text.encode()).hexdigest()


def _oid(text):
    return _sha1(f"blob {len(text.encode())}\0{text}")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The hub that this process now uses, with an empty cache and no saved token."""
    from huggingface_hub import constants

    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        yield server
        server.shutdown()

"""An empty OCI registry on loopback."""

import json
import re
import subprocess

import pytest

from tests.support import needs
from tests.support.cluster.waiting import wait_until


@pytest.fixture
def registry(tmp_path):
    """Its host and port."""
    log, storage = tmp_path / "registry.log", {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}
    (tmp_path / "registry.json").write_text(json.dumps(settings))
    command = [needs.tool("docker-registry"), "serve", tmp_path / "registry.json"]
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as server:
        try:
            wait_until(lambda: "listening on" in log.read_text(), "the registry", timeout=30, interval=0.05)
            yield re.search(r"listening on ([\d.:]+)", log.read_text())[1]
        finally:
            server.kill()

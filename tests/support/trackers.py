"""Experiment trackers to export to: a real MLflow server on loopback, and W&B's own library offline.

Each has `log_to`, for --log-to, and `curves(name)`, which gives by tracker run the (step, value) points of a metric.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager

import pytest

from tests.support import needs
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class MlflowServer:
    def __init__(self, url):
        self.url = url
        self.log_to = f"mlflow:{url}"

    def call(self, method, route, **fields):
        url, arguments = f"{self.url}/api/2.0/mlflow/{route}", {"params" if method == "GET" else "json": fields}
        return HTTP.request(method, url, timeout=60, **arguments).raise_for_status().json()

    def runs(self, experiment="evalplane"):
        found = self.call("GET", "experiments/get-by-name", experiment_name=experiment)["experiment"]
        return self.call("POST", "runs/search", experiment_ids=[found["experiment_id"]]).get("runs", [])

    def curves(self, name, experiment="evalplane"):
        """A list of (run name, points), so that two runs of one name show."""
        found = []
        for info in (run["info"] for run in self.runs(experiment)):
            history = self.call("GET", "metrics/get-history", run_id=info["run_id"], metric_key=name, max_results=1000)
            if points := sorted((each.get("step", 0), each["value"]) for each in history.get("metrics", ())):
                found.append((info["run_name"], points))
        return sorted(found)


@contextmanager
def serving_mlflow(folder, host="127.0.0.1"):
    """It takes about ten CPU seconds to start, and only the slow tier installs it."""
    program = needs.TOOLS / "mlflow" / "bin" / "mlflow"
    if not program.exists():
        needs.missing("MLflow is not installed: run scripts/test full")
    command = [program, "server", "--host", host, "--port", "0", "--workers", "1", "--allowed-hosts", f"{host}:*"]
    with (log := folder / "mlflow.log").open("w") as output:
        process = subprocess.Popen(
            [*command, "--backend-store-uri", "sqlite:///mlflow.db"],
            cwd=folder,
            env={"PATH": f"{program.parent}:{os.defpath}", "HOME": str(folder)} | QUIET_MLFLOW,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"running on (http://[\d.]+:[1-9]\d*)", log.read_text())

    try:
        yield MlflowServer(wait_until(address, "MLflow to start", timeout=400)[1])
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    with serving_mlflow(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


class OfflineWandb:
    log_to = "wandb"

    def __init__(self, folder):
        self.folder = folder

    def records(self):
        """By run id, the records of all its folders in the order that they were written."""
        from wandb.proto.wandb_internal_pb2 import Record

        found = defaultdict(list)
        for path in sorted(self.folder.glob("wandb/offline-run-*/*.wandb"), key=lambda each: each.stat().st_mtime_ns):
            found[path.stem.removeprefix("run-")] += map(Record.FromString, _payloads(path.read_bytes()))
        return found

    def curves(self, name):
        """A list of (run name, points), with the points in the order that they arrived."""
        found = []
        for records in self.records().values():
            history = (record.history.item for record in records if record.HasField("history"))
            rows = [{i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items} for items in history]
            if points := [(row["evalplane/step"], row[name]) for row in rows if name in row]:
                found.append((next(r.run.display_name for r in records if r.HasField("run")), points))
        return sorted(found)


def _payloads(content):
    """LevelDB's log format, after a header of 7 bytes: blocks of 32 KiB, in which a record may come in parts."""
    position, payload = 7, b""
    while position + 7 <= len(content):
        if (left := -position % 32768) and left < 7:
            position += left
            continue
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        payload += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # A whole record, or its last part.
            yield payload
            payload = b""


@pytest.fixture
def offline_wandb(tmp_path, monkeypatch):
    """Sets the environment of this process, and so of the commands that it starts."""
    needs.module("wandb")
    (folder := tmp_path / "tracker").mkdir()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "X_DISABLE_STATS": "true", "X_DISABLE_META": "true"}
    settings |= dict.fromkeys(("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"), str(folder))
    for name, value in settings.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    yield OfflineWandb(folder)
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()  # It would keep these settings.

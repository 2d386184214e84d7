"""A real S3 server on loopback: SeaweedFS, with signed requests required."""

import contextlib
import json
import secrets
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support import needs
from tests.support.polling import HTTP

ACCESS_KEY = "evalplane-tests"
SERVICES = ("master", "volume", "filer", "s3")


@dataclass(frozen=True)
class Bucket:
    name: str
    endpoint: str
    secret_key: str

    @property
    def url(self):
        return f"s3://{self.name}"

    @property
    def env(self):
        """What a user would export to reach the bucket."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def store(self):
        return S3Store(
            self.name,
            access_key_id=ACCESS_KEY,
            secret_access_key=self.secret_key,
            endpoint=self.endpoint,
            region="us-east-1",
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )


class S3Server:
    """`with S3Server(folder) as s3: s3.bucket()`. After `stop()`, `start()` brings back the same address and data."""

    def __init__(self, folder, host="127.0.0.1"):
        self._host = host
        self._folder = folder
        self._secret_key = secrets.token_hex(16)
        flags = [f"{service}.{kind}" for service in SERVICES for kind in ("port", "port.grpc")]
        self._ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
        self.endpoint = f"http://{host}:{self._ports['s3.port']}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        weed = needs.tool("weed")
        self._folder.mkdir(parents=True, exist_ok=True)
        keys = [{"accessKey": ACCESS_KEY, "secretKey": self._secret_key}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", "-dir=.", f"-ip={self._host}", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=512"),
            *("-volume.max=1000", "-volume.minFreeSpace=10MiB"),
            *(f"-{service}.localSocket={service}.sock" for service in ("filer", "s3")),
            *(f"-{flag}={port}" for flag, port in self._ports.items()),
        ]
        with (self._folder / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, env={})
        try:
            self._wait_until_writable()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()
        for service in SERVICES:
            Path(f"/tmp/seaweedfs-{service}-grpc-{self._ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)

    def bucket(self):
        """A new, empty bucket."""
        name = f"bucket-{secrets.token_hex(4)}"
        # Writes stall for the first 15 seconds once a volume exists. Making one here has start() wait that out.
        for service, path in (("filer", f"buckets/{name}/"), ("master", f"vol/grow?collection={name}&count=1")):
            HTTP.post(f"http://{self._host}:{self._ports[f'{service}.port']}/{path}").raise_for_status()
        return Bucket(name, self.endpoint, self._secret_key)

    def _wait_until_writable(self):
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.HTTPError, BaseError):
                HTTP.get(self.endpoint)
                self.bucket().store().put("ready", b"yes")
                return
            time.sleep(0.1)
        pytest.fail(f"SeaweedFS did not start:\n{(self._folder / 'weed.log').read_text()[-3000:]}")


def _free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    return s3_server.bucket()

"""Debian's Prometheus, Alertmanager and promtool, and the chart's alert rules."""

import json
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from tests.support import needs
from tests.support.cluster.waiting import wait_until

# The cluster's network is the tests' own, so these ports are free.
_PROMETHEUS, _ALERTMANAGER = "127.0.0.1:19090", "127.0.0.1:19093"


def promtool(*arguments, **options):
    done = subprocess.run([needs.tool("promtool"), *arguments], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def check_exposition(text):
    promtool("check", "metrics", input=text)


def render_rules(*flags, values=None, check=True):
    """Run scripts/render-alerts."""
    needs.tool("helm")
    return subprocess.run(
        [needs.ROOT / "scripts/render-alerts", "--values=-", *flags],
        input=json.dumps(values or {}),
        env=os.environ | {"PATH": needs.search_path()},
        capture_output=True,
        text=True,
        check=check,
    )


class Prometheus:
    """It scrapes one target each second, as the chart's ServiceMonitor would, and sends alerts to `alertmanager()`."""

    def __init__(self, cluster, target, folder, rules=""):
        self._cluster, self._folder = cluster, folder
        self._running = ExitStack()
        scraped = {"targets": [target], "labels": {"namespace": "monitored"}}
        configuration = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "evalplane", "honor_labels": True, "static_configs": [scraped]}],
            "rule_files": ["rules.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [_ALERTMANAGER]}]}]},
        }
        (folder / "prometheus.yaml").write_text(json.dumps(configuration))
        (folder / "rules.yaml").write_text(rules)

    def __enter__(self):
        flags = "--config.file=prometheus.yaml", "--storage.tsdb.path=series", f"--web.listen-address={_PROMETHEUS}"
        flags += ("--rules.alert.resend-delay=1s",)
        self._running.enter_context(_serving(self._cluster, self._folder, _PROMETHEUS, "prometheus", *flags))
        return self

    def __exit__(self, *_):
        self._running.close()

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def ask(self, route, **parameters):
        reply = httpx.get(f"http://{_PROMETHEUS}/api/v1/{route}", params=parameters, trust_env=False, timeout=30)
        assert reply.is_success, f"{parameters}: {reply.text}"
        return reply.json()["data"]


@contextmanager
def alertmanager(cluster, folder):
    """Yields a list, to which each alert is added as it reaches a webhook receiver."""
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        webhook = {"url": f"http://127.0.0.1:{server.server_port}", "send_resolved": True}
        configuration = {
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [webhook]}],
        }
        (folder / "alertmanager.yaml").write_text(json.dumps(configuration))
        flags = "--config.file=alertmanager.yaml", "--storage.path=alerts", f"--web.listen-address={_ALERTMANAGER}"
        with _serving(cluster, folder, _ALERTMANAGER, "prometheus-alertmanager", *flags, "--cluster.listen-address="):
            yield received


@contextmanager
def _serving(cluster, folder, address, program, *flags):
    def is_ready():
        assert process.poll() is None, f"{program} has exited"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

    with cluster.spawn(needs.tool(program), *flags, "--log.level=warn", cwd=folder) as process:
        wait_until(is_ready, f"{program} to be ready")
        yield

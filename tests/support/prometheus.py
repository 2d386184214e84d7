"""Debian's Prometheus, Alertmanager and promtool, and the chart's alert rules."""

import json
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx

from tests.support import needs
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP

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


@contextmanager
def prometheus(cluster, target, folder):
    """One that has scraped a target, as the chart's ServiceMonitor would. Its alerts go to `alertmanager()`."""
    scraped = {"targets": [target], "labels": {"namespace": "of-the-operator"}}
    configuration = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "scrape_configs": [{"job_name": "evalplane", "honor_labels": True, "static_configs": [scraped]}],
        "rule_files": ["rules*.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [_ALERTMANAGER]}]}]},
    }
    (folder / "prometheus.yaml").write_text(json.dumps(configuration))
    flags = "--config.file=prometheus.yaml", "--storage.tsdb.path=series", "--web.enable-lifecycle"
    with _serving(cluster, folder, _PROMETHEUS, needs.tool("prometheus"), *flags):
        running = Prometheus(folder)
        wait_until(lambda: running.query("up == 1"), f"a scrape of {target}")
        yield running


class Prometheus:
    def __init__(self, folder):
        self._folder = folder

    def query(self, expression):
        return self._ask("query", query=expression)["result"]

    def rules(self):
        return [rule for group in self._ask("rules")["groups"] for rule in group["rules"]]

    def load(self, rules):
        """Replace the rules. Their alerts carry over."""
        (self._folder / "rules.yaml").write_text(rules)
        HTTP.post(f"http://{_PROMETHEUS}/-/reload", timeout=30).raise_for_status()
        # A reload forgets Alertmanager for some seconds, and what fires meanwhile is sent only a minute later.
        wait_until(lambda: self._ask("alertmanagers")["activeAlertmanagers"], "Prometheus to find Alertmanager")

    def wait_for_evaluation(self):
        """Until each rule has seen what has been scraped so far."""
        asked = datetime.now(UTC)
        wait_until(
            lambda: all(datetime.fromisoformat(rule["lastEvaluation"]) > asked for rule in self.rules()),
            "the rules to be evaluated",
        )

    def _ask(self, route, **parameters):
        reply = HTTP.get(f"http://{_PROMETHEUS}/api/v1/{route}", params=parameters, timeout=30)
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
        flags = "--config.file=alertmanager.yaml", "--storage.path=alerts", "--cluster.listen-address="
        # Debian's build reads its templates from /usr/share, and the package is only unpacked.
        program = Path(needs.tool("prometheus-alertmanager")).resolve()
        own_share = 'mount --bind "${0%/*}/../share" /usr/share && exec "$0" "$@"'
        with _serving(cluster, folder, _ALERTMANAGER, "unshare", "--mount", "sh", "-c", own_share, program, *flags):
            yield received


@contextmanager
def _serving(cluster, folder, address, *command):
    def is_ready():
        assert process.poll() is None, f"exited: {process.args}"
        with suppress(httpx.TransportError):
            return HTTP.get(f"http://{address}/-/ready").is_success

    with cluster.spawn(*command, f"--web.listen-address={address}", "--log.level=warn", cwd=folder) as process:
        wait_until(is_ready, f"{address} to be ready")
        yield

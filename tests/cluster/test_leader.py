"""Two operator processes on one Lease, beside a real API server."""

import asyncio
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from evalplane.collector.client import CollectorClient
from evalplane.net.keepalive import SILENCE_SECONDS
from tests.support import needs
from tests.support.cluster.operator import evalrun
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP


@pytest.fixture
def second(operator):
    process = operator.replica()
    yield process
    process.stop()
    print(text := process.log.read_text())
    assert not [line for line in map(json.loads, text.splitlines()) if "exception" in line]


def test_a_second_pod_stands_by_and_leads_as_soon_as_the_first_stops(api, operator, second):
    operator.start_in_pod("first", leaseDuration="40s")
    second.start_in_pod("second", "standby")
    api.apply(evalrun())
    operator.runner().report("Asking")
    operator.wait("run", "Asking")
    (job,) = operator.jobs()
    wait_until(lambda: operator.served_ports() == [operator.collector_port], "the Service to select the leader", 30)
    assert (operator.samples("evalplane_leader"), second.samples("evalplane_leader")) == ([({}, 1)], [({}, 0)])
    assert not second.samples("evalplane_runs") and "Starting" not in second.log.read_text()

    operator.stop()
    assert operator.process.returncode == 0
    wait_until(lambda: operator.served_ports() == [second.collector_port], "the Service to select the standby", 30)
    assert [each["metadata"]["uid"] for each in second.jobs()] == [job["metadata"]["uid"]]
    second.runner().finish()
    second.wait("run", "Succeeded")


@pytest.mark.slow
def test_a_pod_that_waits_for_the_lease_of_a_leader_that_is_gone_is_not_ready(operator, second):
    operator.start(leaseDuration="5s").kill()
    with ThreadPoolExecutor() as pool:
        starting, replies = pool.submit(second.start), set()
        while not starting.done():
            with suppress(httpx.TransportError):
                replies.add(second.get("/readyz").text)
            time.sleep(0.1)
    assert starting.result() and "Standing by" in second.log.read_text() and "standby" not in replies


@pytest.mark.slow
@pytest.mark.parametrize("single_node", [True, False])
def test_a_leader_that_cannot_renew_stores_answers_only_if_no_other_node_could_lead(api, operator, single_node):
    operator.start(leaseDuration="5s", singleNodeStore=single_node)
    api.apply(evalrun())
    runner = operator.runner()
    runner.report("Asking")
    with api.api_server_down():
        time.sleep(6)
        reply = HTTP.get(f"{operator.collector_url}/v1/plan", headers={"Authorization": "Bearer none"})
        assert reply.status_code == (401 if single_node else 503)
        assert operator.get("/healthz").is_success
    runner.finish()
    operator.wait("run", "Succeeded")
    assert operator.process.poll() is None


@pytest.mark.slow
def test_a_sole_leader_that_slept_past_its_lease_stops_when_it_wakes(api, operator, second):
    operator.start(leaseDuration="5s", singleNodeStore=True)
    second.start("standby", singleNodeStore=True)
    operator.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(second.is_ready, "the standby to lead", 30)
        api.apply(evalrun())
        second.wait("run", "Starting")
    finally:
        operator.process.send_signal(signal.SIGCONT)
    assert operator.process.wait(30) != 0
    assert "Another operator has taken the Lease" in (text := operator.log.read_text()) and "Starting" not in text


@pytest.mark.slow
def test_a_runner_calls_again_when_the_leaders_node_is_lost_in_mid_request(api):
    """In the cluster's own network, where the first connection's packets can be dropped."""
    rules, called_again = [], asyncio.Event()

    async def identity(request):
        if not rules:
            port = request.transport.get_extra_info("peername")[1]
            rules.append(("INPUT", "-p", "tcp", "--sport", port, "-j", "DROP"))
            api.run(needs.tool("iptables"), "--append", *rules[0])
            await called_again.wait()
        called_again.set()
        return web.json_response({"scope": "weights"})

    async def call():
        app = web.Application()
        app.router.add_get("/v1/identity", identity)
        async with TestServer(app) as server, CollectorClient(str(server.make_url("")), "token") as client:
            return await asyncio.wait_for(client.identity(), 3 * SILENCE_SECONDS)

    try:
        assert asyncio.run(call()).scope == "weights"
    finally:
        for rule in rules:
            api.run(needs.tool("iptables"), "--delete", *rule)

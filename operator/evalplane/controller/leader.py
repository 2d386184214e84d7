"""Electing the one operator that may write, on a Kubernetes Lease, and keeping every other from writing.

The `kubernetes` package has an election too, but it is large, goes by the wall clock and never gives a lease back.
"""

import asyncio
import json
import logging
import os
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web
from aiohttp.typedefs import Handler

from evalplane.api.base import GROUP, seconds
from evalplane.api.errors import Fault, Reason
from evalplane.controller.kube_client import PODS, ApiError, AsyncKubeClient, Body, ResourceKind
from evalplane.controller.settings import OperatorSettings
from evalplane.store.objects import ObjectStore

log = logging.getLogger(__name__)

LEASES = ResourceKind("coordination.k8s.io", "v1", "leases")
LEADER_LABEL = f"{GROUP}/leader"
"""The operator's Service selects the pod on which this is "true"."""
LABEL_SECONDS = 10
_NOT_LEADING = "This operator does not hold the Lease."


class LeaderElection:
    """No two clocks are compared. A standby waits a whole period from when it saw the Lease change, and the leader
    stops writing two thirds of a period after it sent that change."""

    def __init__(self, cluster: AsyncKubeClient, settings: OperatorSettings) -> None:
        self._host = os.environ.get("HOSTNAME") or socket.gethostname()
        # Only one process can have this port. So if the Lease names this one at its start, that holder has ended.
        self.identity = f"{self._host}:{settings.metrics_port}"
        self.standing_by = False
        self.sees_leader = False
        """Whether it has seen the Lease renewed. One whose holder was uninstalled is held, but nobody leads."""
        self.elected = asyncio.Event()
        self._cluster = cluster
        self._settings = settings
        self._period = seconds(settings.lease_duration)
        self._until = 0.0
        self._ended = False

    @property
    def leading(self) -> bool:
        return not self._ended and time.monotonic() < self._until

    async def run(self) -> None:
        """Until cancelled. Raises a Fault once another operator has led, as what this one remembers is then stale."""
        await self._acquire()
        self.elected.set()
        await self._renew()

    async def release(self) -> None:
        """Stop writing, and spare the next operator its wait."""
        was_leader, self._ended = self.elected.is_set() and not self._ended, True
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                if was_leader and _holder(lease := await self._read()) == self.identity:
                    await self._write(lease, "")

    async def label_pod(self) -> None:
        """Until cancelled, have the Service lead to this pod alone. An earlier leader cannot be relied on to do so."""
        namespace, selector = self._settings.namespace, self._settings.pod_selector
        headers = {"Content-Type": "application/merge-patch+json"}
        while selector:
            try:
                page = await self._cluster.call("GET", PODS.path(namespace), params={"labelSelector": selector})
                for pod in (each["metadata"] for each in json.loads(page)["items"]):
                    is_this = pod["name"] == self._host
                    if is_this != (pod["labels"].get(LEADER_LABEL) == "true"):
                        patch = {"metadata": {"labels": {LEADER_LABEL: "true" if is_this else None}}}
                        await self._cluster.call(
                            "PATCH", PODS.path(namespace, pod["name"]), json=patch, headers=headers
                        )
                await asyncio.sleep(LABEL_SECONDS)
            except ApiError as error:
                log.warning("Cannot label the leader's pod, which the Service selects: %s", error)
                await asyncio.sleep(1)

    def require(self) -> None:
        """Before a write to the API server. What was decided meanwhile is dropped, and decided again."""
        if not self.leading:
            raise ApiError(0, _NOT_LEADING)

    def wait(self) -> None:
        """Before a write to the store, in a thread. To fail instead would count against a run's patience."""
        while not self.leading:
            if self._ended:
                raise Fault(Reason.STORE_FAILED, _NOT_LEADING)
            time.sleep(0.05)

    def guard(self, app: web.Application) -> web.Application:
        """Turn callers away while this is not the leader. Runners try again, on a new connection."""

        @web.middleware
        async def only_the_leader(request: web.Request, handler: Handler) -> web.StreamResponse:
            if self.leading:
                return await handler(request)
            reply = web.Response(status=503, text=_NOT_LEADING)
            reply.force_close()
            return reply

        app.middlewares.append(only_the_leader)
        return app

    async def _acquire(self) -> None:
        version, since = None, time.monotonic()
        while True:
            try:
                async with asyncio.timeout(self._period / 3):
                    lease = await self._read()
                    if lease and lease["metadata"]["resourceVersion"] != version:
                        self.sees_leader = version is not None
                        version, since = lease["metadata"]["resourceVersion"], time.monotonic()
                    holder, period = _holder(lease), lease and lease["spec"].get("leaseDurationSeconds")
                    # The holder of a Lease that was deleted still leads, and will make it again.
                    free = holder in ("", self.identity) if lease else not self.standing_by
                    if free or time.monotonic() - since > (period or self._period):
                        await self._write(lease, self.identity)
                        break
                if not self.standing_by:
                    log.info("Standing by, while %s leads.", holder)
                self.standing_by = True
            except (ApiError, TimeoutError) as error:
                log.warning("Cannot take the Lease %s: %s", self._settings.lease, str(error) or "no answer")
                # The leader may have been kept from renewing it too.
                since = time.monotonic()
            await asyncio.sleep(self._period / 15)
        self.standing_by = False
        log.info("Leading, as %s.", self.identity)

    async def _renew(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(self._period / (15 if failing else 5))
            try:
                async with asyncio.timeout(self._period / 3):
                    lease = await self._read()
                    if not (_holder(lease) == self.identity if lease else self.leading):
                        self._ended = True
                        raise Fault(Reason.TERMINATED, "Another operator has taken the Lease, so this one stops.")
                    await self._write(lease, self.identity)
                failing = False
            except (ApiError, TimeoutError) as error:
                if not failing:
                    log.warning("Cannot renew the Lease %s: %s", self._settings.lease, str(error) or "no answer")
                failing = True
                # Any second pod is on this node, and is as cut off. So answers are stored through the outage.
                if self._settings.single_node_store and self.leading:
                    self._until = time.monotonic() + self._period * 2 / 3

    async def _read(self) -> Body | None:
        return await self._cluster.get(LEASES, self._settings.namespace, self._settings.lease)

    async def _write(self, lease: Body | None, holder: str) -> None:
        """It is refused if the Lease has changed since it was read."""
        sent, now = time.monotonic(), datetime.now(UTC).isoformat(timespec="microseconds")
        namespace, name = self._settings.namespace, self._settings.lease
        spec: Body = dict(lease["spec"]) if lease else {}
        spec |= {"leaseDurationSeconds": int(self._period), "renewTime": now}
        if holder and holder != _holder(lease):
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        body = (lease or {"metadata": {"name": name}}) | {"spec": spec | {"holderIdentity": holder}}
        method, path = ("PUT", LEASES.path(namespace, name)) if lease else ("POST", LEASES.path(namespace))
        await self._cluster.call(method, path, json=body, guarded=False)
        self._until = sent + self._period * 2 / 3


class LeadersObjects:
    """The objects of a store, which only the leader changes."""

    def __init__(self, objects: ObjectStore, election: LeaderElection) -> None:
        self.inner = objects
        self._election = election

    def get(self, key: str) -> bytes | None:
        return self.inner.get(key)

    def sizes(self, prefix: str) -> dict[str, int]:
        return self.inner.sizes(prefix)

    def put(self, key: str, content: bytes) -> None:
        self._election.wait()
        self.inner.put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        self._election.wait()
        return self.inner.create(key, content)

    def delete(self, keys: Iterable[str]) -> None:
        self._election.wait()
        self.inner.delete(keys)


def _holder(lease: Body | None) -> str:
    return (lease and lease["spec"].get("holderIdentity")) or ""

"""The operator's process, assembled: the watches, the reconciler, the collector, and the probes and metrics."""

import asyncio
import base64
import logging
import secrets
import signal
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from evalplane.api.base import seconds
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.collector import audit, store_routes
from evalplane.collector.access import AccessChecker
from evalplane.collector.runner_routes import make_app
from evalplane.collector.service import Collector
from evalplane.collector.task_routes import TaskRoutes
from evalplane.collector.usage_routes import add_usage_routes
from evalplane.controller import names
from evalplane.controller.admin_routes import AdminRoutes
from evalplane.controller.built_ins import BuiltIns
from evalplane.controller.cache import ClusterCache
from evalplane.controller.certificates import Certificates
from evalplane.controller.exports import ExportReconciler
from evalplane.controller.kube_client import SECRETS, ApiError, AsyncKubeClient
from evalplane.controller.leader import LeaderElection, LeadersObjects
from evalplane.controller.ledger_upkeep import LedgerUpkeep, prune_former_namespaces
from evalplane.controller.metrics import MetricsExporter, keep_reading
from evalplane.controller.metrics.replica import ReplicaSeries
from evalplane.controller.metrics.store import StoreSeries
from evalplane.controller.namespace_routes import NamespaceAccess, NamespaceRoutes
from evalplane.controller.observed import CachedBenchmark
from evalplane.controller.rotation import StaleJobs
from evalplane.controller.runs.planner import RunPlanner
from evalplane.controller.runs.reconciler import RunReconciler
from evalplane.controller.runs.status_writer import PROGRESS_SECONDS, StatusWriter
from evalplane.controller.settings import OperatorSettings
from evalplane.controller.slos.reconciler import SloReconciler
from evalplane.controller.slos.series import SloSeries
from evalplane.controller.suites.reconciler import SuiteReconciler
from evalplane.controller.task_jobs import TaskJobs
from evalplane.controller.watches import RETRY_SECONDS, Watches
from evalplane.controller.work_queue import WorkQueue
from evalplane.planning.plan import RunKey
from evalplane.store.health import MonitoredObjects
from evalplane.store.objects import open_objects
from evalplane.store.owners import Owners
from evalplane.store.runs import Store

log = logging.getLogger(__name__)

WORKERS = 16
STORE_THREADS = 2 * WORKERS
"""More than the workers, so that those that wait for the store leave threads for the collector."""


class Operator:
    def __init__(self, settings: OperatorSettings, cluster: AsyncKubeClient) -> None:
        self.settings = settings
        self.cluster = cluster
        self.election = LeaderElection(cluster, settings)
        cluster.before_write = self.election.require
        monitored = MonitoredObjects(open_objects(settings.store))
        self.all_objects = LeadersObjects(monitored, self.election)
        """With the folders of namespaces whose names have been used again, which `store` does not show."""
        self.owners = Owners(self.all_objects)
        self.store = Store(settings.store, check=False, objects=self.owners.objects)
        self.exporter = MetricsExporter(settings.max_score_series, settings.max_series, settings.namespace)
        self._store_series = StoreSeries(monitored)
        self.exporter.register(self._store_series)
        self.cache = ClusterCache(self.exporter.show)
        self.exporter.register(SloSeries(self.cache.slos))
        self.watches = Watches(cluster, self.cache, settings)
        self.namespaces = self.watches.namespaces
        self.namespaces.on_join.append(self.owners.assign)
        self.namespaces.on_leave.append(self._forget)
        self._replica_series = ReplicaSeries(self.election, self.watches)
        self.exporter.register(self._replica_series)
        self.queue: WorkQueue[RunKey] = WorkQueue("runs")
        self._access = AccessChecker(cluster.server, cluster.anonymous_tls())
        self._certificates: Certificates | None = None
        self._ready = False

    def collector_app(self, collector: Collector) -> web.Application:
        """What runners and servers are served on the collector's port."""
        return make_app(collector)

    def reading_app(self, collector: Collector) -> web.Application:
        access = NamespaceAccess(
            self.cluster.server, self.cluster.anonymous_tls(), self.namespaces, self.settings.namespace
        )
        planner = RunPlanner(self.cache, self.store, self.settings)
        app = store_routes.make_app(
            collector, access, self.cache.in_use, self.cache.valid_slos, planner.preview, self.settings.page_account
        )
        NamespaceRoutes(access, self.namespaces, self.cache, self.owners).add_to(app)
        whole_store = self.all_objects, self.owners, self._store_series
        AdminRoutes(self.settings, self.cache, self.watches, *whole_store).add_to(app, access)
        add_usage_routes(app, self.store, access)
        app.middlewares.append(audit.of_store(self._access))
        return app

    def metrics_app(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/healthz", self._liveness)
        app.router.add_get("/readyz", self._readiness)
        return app

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. Jobs go on meanwhile, and their runners wait for the next operator."""
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(STORE_THREADS))

        def take_signals() -> None:
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, stop.set)

        take_signals()
        async with AsyncExitStack() as stack:
            renewal = []
            if tls := self.settings.tls:
                # With a client that may write before there is a leader, since the probes' port needs the certificate.
                self._certificates = Certificates(
                    await stack.enter_async_context(AsyncKubeClient()), self.settings, tls
                )
                if not await self._certificates.load(stop):
                    return
                renewal.append(self._certificates.follow())
            await stack.enter_async_context(self._serving(self.metrics_app(), self.settings.metrics_port))
            parts = self.watches.run(take_signals), self._campaign(), self._work(), stop.wait(), *renewal
            tasks = [asyncio.create_task(part) for part in parts]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.election.release()
            for task in done:
                task.result()

    async def _campaign(self) -> None:
        """A standby only watches, so that it can lead at once."""
        await self.watches.listed.wait()
        self.exporter.follow(self.cache)
        await self.election.run()

    async def _work(self) -> None:
        settings, cache = self.settings, self.cache
        await self.election.elected.wait()
        key, key_made = await self._signing_key()
        collector = Collector(
            self.store,
            key,
            wake=lambda run, urgent: self.queue.add(run, 0 if urgent else PROGRESS_SECONDS),
            has_ended=self._has_ended,
            store_patience=seconds(settings.store_patience),
        )
        stale = StaleJobs(self.cluster, cache, collector, key_made)
        if self._certificates:
            self._certificates.listeners.append(stale.trust)
            stale.trust(self._certificates.authority)
        await stale.start()
        built_ins, upkeep = BuiltIns(self.cluster, cache), WorkQueue[str]("benchmarks")

        def restore(benchmark: CachedBenchmark) -> None:
            if benchmark.namespace == settings.namespace:
                upkeep.add(settings.namespace)

        cache.benchmarks.listeners.append(restore)
        upkeep.add(settings.namespace)
        # Before any run is planned, so that none takes an old version's pack. The queue reports trouble.
        with suppress(ApiError):
            await built_ins.reconcile(settings.namespace)
        tasks = TaskJobs(self.cluster, cache, collector, settings)
        suites = SuiteReconciler(self.cluster, cache, settings.namespace, tasks, collector)
        exports = ExportReconciler(self.cluster, cache, tasks)
        TaskRoutes(collector, suites.listers, exports.exporting).add_to(for_pods := self.collector_app(collector))
        slos = SloReconciler(self.cluster, cache, self.store)
        reconciler = RunReconciler(self.cluster, cache, collector, self.exporter, self.queue, settings, slos)
        reconciler.start()
        statuses = StatusWriter(self.cluster, cache)
        history = LedgerUpkeep(self.store, cache, statuses, self.exporter, settings, self.namespaces.exists)
        joined = WorkQueue[str]("ledger")

        async def let_go(namespace: str) -> None:
            await collector.drain()
            slos.forget(namespace)

        self.namespaces.on_leave.append(let_go)
        self.namespaces.on_join.append(lambda namespace, _: self.exporter.await_ledger(namespace))
        self.namespaces.on_join.append(lambda namespace, _: joined.add(namespace))
        async with (
            self._serving(self.election.guard(for_pods), (settings.tls or settings).collector_port) as to_pods,
            self._serving(self.election.guard(self.reading_app(collector)), settings.reading_port),
        ):
            self._ready = True
            log.info("The operator is ready.")
            await asyncio.gather(
                self.queue.work(reconciler.reconcile, WORKERS),
                upkeep.work(built_ins.reconcile, 1),
                stale.run(),
                self._serve_jobs_without_tls(to_pods, stale),
                suites.run(),
                exports.run(),
                slos.run(),
                history.run(),
                joined.work(history.catch_up, 1),
                self.election.label_pod(),
                prune_former_namespaces(self.owners, settings),
                keep_reading(self.exporter, self.store),
                self._check_store(),
            )

    async def _serve_jobs_without_tls(self, runner: web.AppRunner, stale: StaleJobs) -> None:
        """For as long as there are Jobs from before TLS was turned on, so is the port that they call."""
        while self.settings.tls:
            if stale.any_without_tls():
                await (site := web.TCPSite(runner, self.settings.listen_address, self.settings.collector_port)).start()
                log.info("The collector's plain port is open, for the Jobs from before TLS.")
                while stale.any_without_tls():
                    await asyncio.sleep(RETRY_SECONDS)
                await site.stop()
                log.info("The collector's plain port is closed.")
            await asyncio.sleep(RETRY_SECONDS)

    async def _forget(self, namespace: str) -> None:
        """The last records of a namespace's runs are written before its name can stand for another folder."""
        while any(key.namespace == namespace for key in self.queue.pending()):
            await asyncio.sleep(0.05)
        self.exporter.forget(namespace)

    async def _check_store(self) -> None:
        """A store that is away may come back, and runs say so meanwhile. One of another format stops the operator."""
        try:
            await asyncio.to_thread(self.store.check)
            await asyncio.to_thread(self.owners.start)
        except Fault as fault:
            if fault.reason != Reason.STORE_FAILED:
                raise
            log.warning("%s", fault.message)
        await self._store_series.follow()

    async def _signing_key(self) -> tuple[bytes, float]:
        """The key behind run tokens, and when it was made. It is in a Secret, since runners outlive the operator."""
        namespace, name = self.settings.namespace, self.settings.key_secret
        metadata = {"name": name, "namespace": namespace, "labels": {names.MANAGED_BY: names.MANAGER}}
        fresh = {"metadata": metadata, "immutable": True, "stringData": {"key": secrets.token_hex(32)}}
        while True:
            try:
                if secret := await self.cluster.get(SECRETS, namespace, name) or await self.cluster.create(
                    SECRETS, fresh
                ):
                    if key := base64.b64decode(secret.get("data", {}).get("key", "")):
                        return key, datetime.fromisoformat(secret["metadata"]["creationTimestamp"]).timestamp()
                    raise InputError(f"The Secret {namespace}/{name} has no `key`. Delete it, and a new one is made.")
            except ApiError as error:
                log.warning("Cannot get the Secret %s/%s: %s", namespace, name, error)
            await asyncio.sleep(RETRY_SECONDS)

    def _has_ended(self, key: RunKey) -> bool:
        run = self.cache.run(key)
        return run is None or run.whole is None or run.whole.spec.suspend

    @asynccontextmanager
    async def _serving(self, app: web.Application, port: int) -> AsyncIterator[web.AppRunner]:
        tls = self._certificates.server.context if self._certificates else None
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.3)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, self.settings.listen_address, port, ssl_context=tls).start()
            except OSError as error:
                raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from None
            yield runner
        finally:
            await runner.cleanup()

    async def _metrics(self, request: web.Request) -> web.Response:
        if self.settings.metrics_login:
            await self._access.require_url(request.headers.get("Authorization", "").removeprefix("Bearer "), "/metrics")
        if self.election.standing_by:  # Only the leader has the results, so that none is counted twice.
            body = generate_latest(self._replica_series)
        elif self._ready:
            body = await asyncio.to_thread(self.exporter.snapshot(self.cache.runs).render)
        else:  # Half a page would resolve alerts that still hold.
            return web.Response(status=503, text="starting")
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _liveness(self, _: web.Request) -> web.Response:
        dead = self.watches.dead()
        return (
            web.Response(status=503, text="\n".join(["These watches are dead:", *dead]))
            if dead
            else web.Response(text="ok")
        )

    async def _readiness(self, _: web.Request) -> web.Response:
        if self.election.standing_by and self.election.sees_leader:
            return web.Response(text="standby")
        return web.Response(text="ok") if self._ready else web.Response(status=503, text="starting")

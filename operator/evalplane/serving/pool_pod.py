"""The two steps of a warm server's pod: preparing the base, and the sidecar that gives vLLM each run's adapter.

The pod's token tells it the tokens of the runs that use the server. With these it does for each run what a server of
the run's own would do before it starts.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import sys
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import yaml
from yarl import URL

from evalplane.api.base import Record
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.model import WeightsSource
from evalplane.api.status import Failure, ModelIdentity
from evalplane.collector.client import CollectorClient
from evalplane.planning import environment, restarts
from evalplane.planning.plan import Plan
from evalplane.planning.protocol import ReplicaReport
from evalplane.serving import adapters, launch, prepare, sharing
from evalplane.serving.identity import ADAPTER
from evalplane.serving.launch import ServerPaths
from evalplane.serving.replica_api import UNREACHABLE, ReplicaApi

log = logging.getLogger(__name__)

PREPARE_BASE = ["python", "-m", "evalplane.serving.pool_pod", "base"]
LOAD_ADAPTERS = ["python", "-m", "evalplane.serving.pool_pod", "adapters"]
KEEP_SECONDS = 60
"""How long an adapter stays after its run has left. Its last requests may be on their way, or it may be resumed."""
_POLL_SECONDS = 0.25
_FACTS_FILE = "server.json"


class UnfitError(Exception):
    """Its text completes "The run has a server of its own, because"."""


class _ServerFacts(Record):
    """What a server was started with."""

    base: str
    """A fingerprint."""
    room: adapters.LoraAdapter


async def prepare_base(pool: CollectorClient, site: ServerPaths) -> None:
    """The runs all name the same base. vLLM gets room for the first adapter that can be read."""
    failures: Counter[str] = Counter()
    while True:
        for token in (await pool.report_replica(os.environ[environment.REPLICA], ReplicaReport())).runs.values():
            async with pool.with_token(token) as link:
                try:
                    plan, identity = await _plan_and_identity(link)
                    base = await _prepare(sharing.without_adapter(plan), identity, site)
                    lora = _read(await _copy_adapter(plan, identity, link, site, site.scratch / "first"))
                except Fault as fault:
                    if fault.reason != Reason.TERMINATED:
                        failures[token] += 1
                        await _report_failure(link, fault, failures[token])
                    continue
            room = lora._replace(rank=max(lora.rank, (plan.model.pool and plan.model.pool.max_lora_rank) or 1))
            parsers = yaml.safe_load(site.settings_file.read_bytes()) if launch.needs_parsers(plan) else {}
            site.settings_file.write_text(yaml.safe_dump(parsers | sharing.adapter_settings(plan, room)))
            (site.scratch / _FACTS_FILE).write_bytes(_ServerFacts(base=base, room=room).encode())
            sharing.install_guard(site)
            return
        await asyncio.sleep(restarts.pause_after(min(failures.values(), default=0)))


@dataclass
class _RunAdapter:
    folder: Path
    last_wanted: float = 0
    loading: asyncio.Task[None] = field(init=False)
    name: str | None = None
    """Set once vLLM may have it."""
    loaded: bool = False
    unfit: str | None = None


class AdapterLoader:
    def __init__(self, pool: CollectorClient, site: ServerPaths, replica: str, vllm: ReplicaApi) -> None:
        self._pool = pool
        self._site = site
        self._replica = replica
        self._vllm = vllm
        self._adapters: dict[str, _RunAdapter] = {}
        """By run UID."""

    async def run(self) -> None:
        """Until cancelled. Only adapters that are wanted are reported, so none that is reported is about to go."""
        wanted: dict[str, _RunAdapter] = {}
        while True:
            report = ReplicaReport(
                loaded=[run for run, each in wanted.items() if each.loaded],
                unfit={run: each.unfit for run, each in wanted.items() if each.unfit},
            )
            runs = (await self._pool.report_replica(self._replica, report)).runs
            unchanged = runs.keys() == wanted.keys()
            wanted = {run: self._want(run, token) for run, token in sorted(runs.items())}
            for run in [run for run, each in self._adapters.items() if time.time() > each.last_wanted + KEEP_SECONDS]:
                await self._remove(self._adapters.pop(run))
            if unchanged and len(report.loaded) < len(wanted):  # The collector did not hold that reply back.
                await asyncio.sleep(_POLL_SECONDS)

    def _want(self, run: str, token: str) -> _RunAdapter:
        if (adapter := self._adapters.get(run)) is None:
            adapter = self._adapters[run] = _RunAdapter(self._site.scratch / "adapters" / uuid.uuid4().hex)
            adapter.loading = asyncio.create_task(self._keep_trying(adapter, token))
        adapter.last_wanted = time.time()
        return adapter

    async def _keep_trying(self, adapter: _RunAdapter, token: str) -> None:
        """It goes on after failing the run too: the run may have been suspended, or the operator have lost the news."""
        failures = 0
        async with self._pool.with_token(token) as link:
            while not (adapter.loaded or adapter.unfit):
                try:
                    await self._load(adapter, link)
                except UnfitError as why:
                    adapter.unfit = str(why)
                except (Fault, OSError) as error:
                    unforeseen = Fault(Reason.MODEL_LOAD_FAILED, f"{ADAPTER}: {error}")
                    fault = error if isinstance(error, Fault) else unforeseen
                    if fault.reason != Reason.TERMINATED:
                        failures += 1
                        await _report_failure(link, fault, failures)
                    await asyncio.sleep(restarts.pause_after(failures))

    async def _load(self, adapter: _RunAdapter, link: CollectorClient) -> None:
        plan, identity = await _plan_and_identity(link)
        copy = await _copy_adapter(plan, identity, link, self._site, adapter.folder)
        lora, server = _read(copy), _ServerFacts.decode((self._site.scratch / _FACTS_FILE).read_bytes())
        if not lora._replace(rank=1).fits(server.room):
            raise UnfitError("its adapter changes other layers than the one that the warm server was started for")
        if not lora.fits(server.room):
            raise UnfitError(f"the warm server has no room for rank {lora.rank}. Set spec.model.pool.maxLoraRank")

        await _once_reachable(self._vllm.adapters)
        if await _prepare(sharing.without_adapter(plan), identity, self._site) != server.base:
            raise UnfitError(f"{plan.model.source} has changed since the warm server started")
        adapter.name = plan.served_name
        try:
            await _once_reachable(partial(self._vllm.load_adapter, adapter.name, str(copy)))
        except Fault as refusal:
            raise InputError(refusal.message, refusal.reason) from None  # Another try would end in the same way.
        adapter.loaded = True
        log.info("Loaded the adapter of %s.", plan.name)

    async def _remove(self, adapter: _RunAdapter) -> None:
        adapter.loading.cancel()
        with contextlib.suppress(*UNREACHABLE):  # Then vLLM may still read the files.
            if adapter.name:
                await self._vllm.unload_adapter(adapter.name)
            shutil.rmtree(adapter.folder, ignore_errors=True)


async def load_adapters(pool: CollectorClient, site: ServerPaths) -> None:
    url = URL.build(scheme="http", host=os.environ[environment.POD_IP], port=launch.PORT, path="/v1")
    vllm = ReplicaApi(str(url), os.environ[environment.SERVER_KEY])
    await AdapterLoader(pool, site, os.environ[environment.REPLICA], vllm).run()


async def _report_failure(link: CollectorClient, fault: Fault, failures: int) -> None:
    log.warning("%s", Failure.of(fault).message)
    with contextlib.suppress(Fault):  # The run has ended, or is suspended.
        last = restarts.ExitDiagnosis(fault, prepare.would_recur(fault))
        if final := restarts.give_up(last, failures, (await link.plan()).model.serving.max_restarts):
            await link.fail(Failure.of(final))


async def _copy_adapter(
    plan: Plan, identity: ModelIdentity, link: CollectorClient, site: ServerPaths, folder: Path
) -> Path:
    """Returns the copy, which is in `folder` with all that was fetched for it."""
    assert plan.model.adapter is not None
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    site = replace(site, scratch=folder, cache=folder)
    await link.confirm_weights(await _prepare(plan, identity, site))
    origin = launch.local_path(WeightsSource.parse(plan.model.adapter), "adapter", site)
    await asyncio.to_thread(sharing.copy_adapter, origin, folder / "copy")
    await link.confirm_weights(await _prepare(plan, identity, site))  # It did not change while it was copied.
    return folder / "copy"


def _read(folder: Path) -> adapters.LoraAdapter:
    lora = adapters.read_adapter(folder)
    if not (lora.layers or (folder / "adapter_model.bin").exists()):
        raise InputError(f"{ADAPTER}: adapter_model.safetensors is missing or damaged.", Reason.MODEL_LOAD_FAILED)
    return lora


async def _plan_and_identity(link: CollectorClient) -> tuple[Plan, ModelIdentity]:
    plan, identity = await link.plan(), await link.identity()
    assert identity is not None  # A run joins a pool only once a runner has settled it.
    return plan, identity


async def _prepare(plan: Plan, identity: ModelIdentity, site: ServerPaths) -> str:
    token = os.environ.get(environment.MODEL_CREDENTIAL)
    return await asyncio.to_thread(prepare.prepare, plan, identity, site, token, os.environ)


async def _once_reachable(call: Callable[[], Awaitable[object]]) -> None:
    """vLLM is still loading the base, or is dying. The operator sees to one that takes too long over either."""
    while True:
        with contextlib.suppress(*UNREACHABLE):
            await call()
            return
        await asyncio.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    sys.exit(asyncio.run(prepare.main(step={"base": prepare_base, "adapters": load_adapters}[sys.argv[1]])))

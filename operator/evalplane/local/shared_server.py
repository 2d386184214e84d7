"""A pool's server: replicas that outlast a run, and that are given each run's adapter or weights."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalplane.local.children import cancel
from evalplane.local.server_needs import ServerNeed
from evalplane.serving import launch, sharing, swapping
from evalplane.serving.adapters import LoraAdapter
from evalplane.serving.replica_api import UNREACHABLE, ReplicaApi

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5


class NewServerNeededError(Exception):
    """This server cannot go on with the run, and another might."""


@dataclass
class SwapTrial:
    """The first swap between weights of one layout is followed by a cold start, and the two must answer alike."""

    weights: str | None = None
    after_swap: list[float] = field(default_factory=list)
    passed: bool | None = None


class SharedServer:
    def __init__(
        self, first: ServerNeed, room: LoraAdapter | None, trial: SwapTrial, log: Callable[[int], Path]
    ) -> None:
        """`room` is for the adapters that it is to take."""
        self.needs: list[ServerNeed] = []
        """Those of the runs that use it now."""
        self.is_open = True
        """False once it can take no more runs."""
        self.idle_gpu_seconds = 0.0
        self._key, self._weights, self._swaps = first.key, first.weights, first.swaps
        self._room, self._trial = room, trial
        self._urls: list[str] = []
        self._changed = asyncio.Event()
        self._failure: Exception | None = None
        self._has_loaded = False
        self._runs: set[str] = set()
        self._counted = 0.0
        self._replicas = replace(
            first.own,
            plan=sharing.without_adapter(first.own.plan) if room else first.own.plan,
            log=log,
            on_change=self._note_replicas,
            confirm_weights=None,
            fingerprint=first.weights,
            command=self._command if room or first.swaps else None,
        )

    @property
    def is_reusable(self) -> bool:
        """Whether it could serve another model than it does now."""
        return self._room is not None or (self._swaps and self._trial.passed is not False)

    def takes(self, need: ServerNeed) -> bool:
        if not self.is_open or need.key != self._key:
            return False
        if need.adapter and self._room:
            return need.adapter.fits(self._room)
        is_whole = len(self._urls) == need.own.plan.model.replicas
        return need.weights == self._weights or (self.is_reusable and is_whole and not self.needs)

    async def run(self, machine: asyncio.Lock) -> None:
        """Keep the replicas running until this is cancelled or they fail. They start once the last ones are gone."""
        async with machine:
            serving = asyncio.create_task(self._replicas.serve())
            try:
                while not serving.done():
                    await asyncio.wait([serving], timeout=_TICK_SECONDS)
                    self.share_out()
                serving.result()
            except Exception as error:
                self._failure, self.is_open = error, False
                self._changed.set()
            finally:
                await cancel(serving)
                self.share_out()

    def share_out(self) -> None:
        """Divide the GPU seconds since the last call evenly. Call it before `needs` changes."""
        total = self._replicas.gpu_seconds
        spent, self._counted = total - self._counted, total
        for need in self.needs:
            need.gpu_seconds += spent / len(self.needs)
        if not self.needs:
            self.idle_gpu_seconds += spent

    async def serve(self, need: ServerNeed, announce: Callable[[list[str]], object]) -> None:
        """Announce each replica once it has the run's model, also after a restart, until this is cancelled."""
        self._runs.add(need.own.plan.uid)
        if need.weights != self._weights:
            await self._swap(need)
        ready: list[str] = []
        while not self._failure:
            changed = self._changed
            announce(ready := [url for url in ready if url in self._urls])
            for url in [url for url in self._urls if url not in ready]:
                with suppress(*UNREACHABLE):  # It is being replaced, or else is tried again.
                    await self._make_ready(need, self._api(url))
                    announce(ready := [*ready, url])
            with suppress(TimeoutError):
                async with asyncio.timeout(None if set(ready) == set(self._urls) else _TICK_SECONDS):
                    await changed.wait()
        if self._has_loaded and len(self._runs) > 1:  # Another run's model may have been the cause.
            need.key = need.own.plan.uid
            raise NewServerNeededError
        raise self._failure

    def is_only_for(self, need: ServerNeed) -> bool:
        return need.key == self._key and not self.is_reusable

    async def unload(self, need: ServerNeed) -> None:
        for url in self._urls if need.adapter and need.key == self._key else ():
            with suppress(*UNREACHABLE):
                await self._api(url, timeout=5).unload_adapter(need.own.plan.served_name)

    async def _make_ready(self, need: ServerNeed, replica: ReplicaApi) -> None:
        if need.adapter:
            await replica.load_adapter(need.own.plan.served_name, str(need.adapter_copy))
        elif self._trial.passed is None and self._trial.weights == need.weights:
            self._trial.passed = await replica.probe() == self._trial.after_swap
            if not self._trial.passed:
                log.warning("Swapped weights did not answer as a new server does, so each checkpoint gets a new one.")

    async def _swap(self, need: ServerNeed) -> None:
        """The server stays closed unless every step succeeds, since it may then hold parts of two checkpoints."""
        self.is_open, urls, own = False, list(self._urls), need.own
        self._replicas.switch_to(own)
        try:
            before = None if self._trial.passed else await self._api(urls[0]).probe()
            await asyncio.gather(*(self._api(url).swap_weights(str(own.plan.model.source)) for url in urls))
            after = await self._api(urls[0]).probe()
        except UNREACHABLE as error:
            log.warning("The weights of %s get a new server, because the swap failed.", own.plan.model.display_name)
            raise NewServerNeededError from error
        await self._replicas.prepare(need.site)  # They did not change while they were read.
        if not self._trial.passed:
            if after != before:  # or the trial would pass if the swap did nothing
                self._trial.weights, self._trial.after_swap = need.weights, after
            raise NewServerNeededError
        self._weights, self.is_open = need.weights, True

    def _command(self, site: launch.ServerPaths, port: int) -> launch.ServerCommand:
        plan, identity = self._replicas.plan, self._replicas.identity
        if self._room:
            command = sharing.adapter_server(plan, identity, self._room, site, port)
        else:
            command = swapping.with_swap_routes(launch.launch(plan, identity, site, port))
        sharing.install_guard(site)
        return sharing.guarded(command, site, self._replicas.environment.get("PYTHONPATH"))

    def _api(self, url: str, timeout: float = 600) -> ReplicaApi:
        return ReplicaApi(url, self._replicas.key, timeout)

    def _note_replicas(self, urls: list[str]) -> None:
        self._urls, self._has_loaded = urls, self._has_loaded or bool(urls)
        self._changed.set()
        self._changed = asyncio.Event()

"""What a run asks of a pool's server, found from its model's files."""

import asyncio
import logging
from dataclasses import dataclass, replace
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.model import WeightsSource
from evalplane.local.servers import LocalServers
from evalplane.serving import launch, sharing, swapping
from evalplane.serving.adapters import LoraAdapter, read_adapter

log = logging.getLogger(__name__)


@dataclass(eq=False)
class ServerNeed:
    own: LocalServers
    """The servers that the run would have by itself. They are never started."""
    site: launch.ServerPaths
    key: str
    """Only runs with the same one can use one server."""
    weights: str
    """A fingerprint of the full weights."""
    adapter: LoraAdapter | None = None
    """One to load from `adapter_copy` into a running server."""
    swaps: bool = False
    """Whether the weights may take the place of others in a running server."""
    gpu_seconds: float = 0.0
    """The run's share so far."""

    @property
    def adapter_copy(self) -> Path:
        return self.site.scratch / "adapter-copy"


async def find_need(own: LocalServers, site: launch.ServerPaths) -> ServerNeed:
    plan, model = own.plan, own.plan.model
    found, base = await own.prepare(site), sharing.sharing_key(plan, own.identity)
    need = ServerNeed(own, site, key=digest([base, found, plan.served_name]), weights=found)
    if model.pool and model.adapter and sharing.can_change_while_running(plan):
        origin = launch.local_path(WeightsSource.parse(model.adapter), "adapter", site)
        await asyncio.to_thread(sharing.copy_adapter, origin, need.adapter_copy)
        await own.prepare(site)  # It did not change while it was copied.
        alone = replace(own, plan=sharing.without_adapter(plan), confirm_weights=None, fingerprint=None)
        weights = await alone.prepare(site)
        return replace(need, key=digest([base, weights]), weights=weights, adapter=read_adapter(need.adapter_copy))
    if model.pool and model.pool.swap_weights and not model.adapter:
        try:
            layout = await asyncio.to_thread(swapping.layout, plan)
            return replace(need, key=digest([sharing.server_settings(plan), layout]), swaps=True)
        except swapping.NotSwappableError as why:
            log.warning("The weights of %s get a new server, because %s.", model.display_name, why)
    return need

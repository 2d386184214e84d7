"""A run's lease on a pool, with no runner: the test asks the model itself."""

import asyncio
import tempfile
from pathlib import Path

import httpx

from evalplane.local.children import cancel
from evalplane.local.lease import ServerLease
from evalplane.local.servers import LocalServers
from evalplane.serving.engines import choose_engine
from evalplane.serving.identity import identify
from evalplane.serving.sharing import with_pool
from tests.support.model_plans import plan_for


class PooledRun:
    """Entering it asks for a server, and leaving it ends the run."""

    def __init__(self, pool, folder, /, **model):
        plan = plan_for(**model)
        self.plan = with_pool(plan.model_copy(update={"engine": choose_engine(plan.model)}))
        self.urls, self.key, self.in_use = [], pool.key, False
        self.logs = Path(tempfile.mkdtemp(dir=folder))
        own = LocalServers(
            self.plan,
            identify(self.plan),
            key=pool.key,
            credential=None,
            log=lambda index: self.logs / str(index),
            on_change=lambda urls: setattr(self, "urls", urls),
        )
        self.lease = ServerLease(pool, own, is_in_use=lambda: self.in_use, is_done=lambda: False)

    async def __aenter__(self):
        self.resume()
        return self

    async def __aexit__(self, *_):
        await self.pause()
        await self.lease.close()

    def resume(self):
        self._serving = asyncio.create_task(self.lease.serve())

    async def pause(self):
        await cancel(self._serving)

    async def ready(self, count=1, other_than=None):
        """The URLs, once there are so many. Raises what ends the run."""
        while len(self.urls) != count or other_than in self.urls:
            await asyncio.wait([self._serving], timeout=0.01)
            if self._serving.done():
                await self._serving
        return self.urls

    async def complete(self, url=None, **body):
        url = url or (await self.ready())[0]
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=300) as client:
            body = {"model": self.plan.served_name, "temperature": 0, "logprobs": 1, "max_tokens": 1} | body
            return await client.post(f"{url}/completions", json=body, headers={"Authorization": f"Bearer {self.key}"})

    async def logprobs(self, url=None, prompt="Hello", **body):
        reply = (await self.complete(url, prompt=prompt, **body)).raise_for_status()
        return reply.json()["choices"][0]["logprobs"]["token_logprobs"]

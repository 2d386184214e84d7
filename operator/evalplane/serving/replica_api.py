"""The calls that change what a running vLLM serves."""

import asyncio
from typing import Any

import aiohttp

from evalplane.api.errors import Fault, Reason
from evalplane.api.redaction import redact
from evalplane.serving.identity import ADAPTER

UNREACHABLE = (aiohttp.ClientError, TimeoutError)
"""What a call raises when the replica is at fault, and not what it was asked to load."""
_PROBE = {"prompt": "Seven checkpoints were scored, and 3 of them tied.", "echo": True, "logprobs": 1, "max_tokens": 3}
_DRAIN_SECONDS = 30


class ReplicaApi:
    """One replica, by its URL that ends in /v1."""

    def __init__(self, url: str, key: str, timeout: float = 600) -> None:
        self._root = url.removesuffix("/v1")
        self._key = key
        self._timeout = timeout

    async def adapters(self) -> dict[str, str]:
        """The path of each loaded adapter, by its name."""
        cards = (await self._json("GET", "/v1/models"))["data"]
        return {card["id"]: card["root"] for card in cards if card.get("parent")}

    async def load_adapter(self, name: str, path: str) -> None:
        """Return once the replica lists the adapter, which it may do already. Raises Fault if it refuses the files."""
        if (loaded := (await self.adapters()).get(name)) == path:
            return
        if loaded:  # from files that may be gone
            await self.unload_adapter(name)
        reply = await self._call("POST", "/v1/load_lora_adapter", {"lora_name": name, "lora_path": path})
        if (await self.adapters()).get(name) == path:  # also when another run loaded it meanwhile
            return
        await self._check_health()  # A dead engine refuses every adapter.
        said = redact(await reply.text(errors="replace"), [self._key])[:1000]
        raise Fault(Reason.MODEL_LOAD_FAILED, f"{ADAPTER}: vLLM did not load it (HTTP {reply.status}). It said: {said}")

    async def unload_adapter(self, name: str) -> None:
        await self._call("POST", "/v1/unload_lora_adapter", {"lora_name": name})

    async def swap_weights(self, folder: str) -> None:
        """After an error the replica may hold parts of two checkpoints, and must be stopped."""
        await self._clear_prefix_cache()  # It succeeds only once the last model's requests have left.
        await self._json("POST", "/collective_rpc", {"method": "reload_weights", "kwargs": {"weights_path": folder}})
        await self._clear_prefix_cache()  # A swap leaves it as it was.

    async def probe(self) -> list[float]:
        """The log-probabilities of a fixed text and its continuation. An idle server repeats them exactly."""
        reply = await self._json("POST", "/v1/completions", _PROBE | {"temperature": 0})
        return list(reply["choices"][0]["logprobs"]["token_logprobs"][1:])

    async def _clear_prefix_cache(self) -> None:
        async with asyncio.timeout(_DRAIN_SECONDS):
            while not (await self._json("POST", "/reset_prefix_cache"))["success"]:
                await asyncio.sleep(0.05)

    async def _check_health(self) -> None:
        (await self._call("GET", "/health")).raise_for_status()

    async def _json(self, method: str, route: str, body: object = None) -> Any:
        reply = await self._call(method, route, body)
        reply.raise_for_status()
        return await reply.json()

    async def _call(self, method: str, route: str, body: object = None) -> aiohttp.ClientResponse:
        """The reply, with its body read."""
        headers, timeout = {"Authorization": f"Bearer {self._key}"}, aiohttp.ClientTimeout(total=self._timeout)
        async with aiohttp.request(
            method, self._root + route, json=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as reply:
            await reply.read()
        return reply

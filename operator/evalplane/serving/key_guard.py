"""Middleware that makes vLLM ask for its key on every route that computes or changes anything.

vLLM asks only under /v1 and a few other prefixes. Loading adapters at run time adds POST /adapters, and swapping
weights adds /collective_rpc. This file is copied to where vLLM's own Python finds it, so it imports nothing of ours.
"""

import hmac
import os
from collections.abc import Awaitable, Callable
from typing import Any

_OPEN = {("GET", "/health"), ("GET", "/metrics")}


class RequireKey:
    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app
        self._expected = f"Bearer {os.environ['VLLM_API_KEY']}".encode()

    async def __call__(self, scope: dict[str, Any], receive: object, send: Callable[..., Awaitable[None]]) -> None:
        if scope["type"] == "lifespan" or self._allows(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body", "body": b'{"error": "Unauthorized"}'})

    def _allows(self, scope: dict[str, Any]) -> bool:
        given = dict(scope["headers"]).get(b"authorization", b"")
        return (scope.get("method"), scope["path"]) in _OPEN or hmac.compare_digest(given, self._expected)

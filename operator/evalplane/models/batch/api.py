"""What a service's batch routes must offer."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import aiohttp

from evalplane.models.client import failures
from evalplane.models.client.load_balancer import ServerState
from evalplane.models.providers.translating import Json
from evalplane.planning.protocol import SubmittedBatch

CLOCK_SKEW_SECONDS = 900
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=300)


class BatchLine(NamedTuple):
    """What the service would have replied to one request alone."""

    status: int
    body: Any


class EndedBatch(NamedTuple):
    lines: dict[str, BatchLine]
    """By the request's id. One that expired, or was never run, has none."""
    problem: str | None = None
    """Why the rest should not simply be submitted again."""


class BatchApi(ABC):
    """Each method makes one attempt, and raises RetryableError or RejectedError."""

    def __init__(self, session: aiohttp.ClientSession, server: ServerState) -> None:
        self._session = session
        self._server = server

    @abstractmethod
    def line(self, request_id: str, route: str, body: Json) -> Json:
        """One request of a batch."""

    @abstractmethod
    async def submit(self, batch: SubmittedBatch, route: str, lines: list[bytes]) -> str:
        """The service's id for the new batch."""

    @abstractmethod
    async def find(self, batch: SubmittedBatch) -> list[str]:
        """The ids that a batch may have got, if the reply to its submission was lost."""

    @abstractmethod
    async def results(self, batch_id: str) -> EndedBatch | None:
        """None while the service is at work."""

    async def _send(self, route: str, data: aiohttp.Payload | aiohttp.FormData | None = None, **query: str) -> bytes:
        method, url = "GET" if data is None else "POST", self._server.url(route).extend_query(query)
        try:
            async with self._session.request(method, url, data=data, timeout=_TIMEOUT) as response:
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.from_error(error) from None
        if response.status != 200:
            raise failures.from_status(response, content)
        return content

    async def _get(self, route: str, **query: str) -> Any:
        return json.loads(await self._send(route, None, **query))

    async def _post(self, route: str, body: bytes) -> Any:
        return json.loads(await self._send(route, aiohttp.BytesPayload(body, content_type="application/json")))

    async def _rows(self, route: str) -> list[Any]:
        return [json.loads(row) for row in (await self._send(route)).splitlines() if row.strip()]

    async def _newest_first(self, route: str, cursor: str) -> AsyncIterator[Any]:
        query = {"limit": "100"}
        while True:
            page = await self._get(route, **query)
            for item in page["data"]:
                yield item
            if not page.get("has_more"):
                return
            query[cursor] = page["data"][-1]["id"]

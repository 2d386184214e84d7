"""One HTTP exchange, on aiohttp's connections and parser but without its session.

A session builds each request's headers anew and writes its body from another task, which adds a third to what a
request costs the client. Here the headers are built once for each server.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.http import HttpProcessingError
from yarl import URL

from evalplane.net.guard import TIMEOUT, AddressGuard, refuse_redirect

_INTERIM = {100, *range(102, 200)}
# A reply may hold this many bytes, and more for each byte of its request: an echo has a record for every token.
REPLY_BYTES = 16 * 2**20
_REPLY_BYTES_A_BYTE = 64


class ReplyTooLargeError(aiohttp.ClientPayloadError):
    pass


class HttpResponse(NamedTuple):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes


class _Route:
    """The way to one server."""

    def __init__(self, request: aiohttp.ClientRequest) -> None:
        self.request = request  # It tells the connector where to go, and is never sent.
        self._relayed = request.proxy is not None and not request.is_ssl()
        self._headers = ""
        self._type = "" if "Content-Type" in request.headers else "Content-Type: application/json\r\n"

    def compose(self, method: str, url: URL, data: bytes | None, headers: Mapping[str, str] | None) -> bytes:
        """Call it once connected, since the connector adds a proxy's password to the headers."""
        if not self._headers:
            self._headers = _header_lines(self.request.headers)
        target = url.with_fragment(None) if self._relayed else url.raw_path_qs
        content = "" if data is None else f"{self._type}Content-Length: {len(data)}\r\n"
        own = _header_lines(headers) if headers else ""
        return f"{method} {target} HTTP/1.1\r\n{self._headers}{own}{content}\r\n".encode() + (data or b"")


def _header_lines(headers: Mapping[str, str]) -> str:
    if not "".join([*headers, *headers.values()]).isprintable():
        raise ValueError("A header holds a line break, or another control character.")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


class HttpTransport:
    """It keeps the rules of `guarded_session`. A body goes as JSON, unless `headers` name another type."""

    def __init__(
        self, headers: Mapping[str, str], *, use_proxy: bool = True, resolver: AbstractResolver | None = None
    ) -> None:
        _header_lines(headers)
        self.reached = False
        """Whether any server has begun a reply."""
        self._headers = headers
        self._guard = AddressGuard(use_proxy=use_proxy, resolver=resolver)
        self._routes: dict[tuple[str, str], _Route] = {}

    async def close(self) -> None:
        await self._guard.connector.close()

    async def exchange(
        self,
        method: str,
        url: URL,
        data: bytes | None,
        on_leaving: Callable[[], None],
        headers: Mapping[str, str] | None = None,
    ) -> HttpResponse:
        """`headers` are this request's own. Raises aiohttp.ClientError, or Fault for what the guard refuses."""
        proxy = await self._guard.proxy_for(url)
        if (route := self._routes.get(server := (url.scheme, url.raw_authority))) is None:
            route = self._routes[server] = _Route(aiohttp.ClientRequest("GET", url, headers=self._headers, proxy=proxy))
        try:
            connection = await self._guard.connector.connect(route.request, [], TIMEOUT)
        except aiohttp.ClientError:
            raise
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        except OSError as error:
            raise aiohttp.ClientOSError(*error.args) from error
        try:
            protocol, transport = connection.protocol, connection.transport
            if protocol is None or transport is None:
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True)
            on_leaving()
            transport.write(route.compose(method, url, data, headers))
            message, content = await protocol.read()
            while message.code in _INTERIM:
                message, content = await protocol.read()
            refuse_redirect(url, message.code, message.headers)
            self.reached = True
            body = await _read(content, data)
            if not transport.get_write_buffer_size():  # Otherwise the server replied without reading it all.
                connection.release()
        except HttpProcessingError as error:
            raise aiohttp.ClientPayloadError from error
        finally:
            connection.close()  # This does nothing to one that was released.
        return HttpResponse(url, message.code, message.headers, body)


class SessionTransport:
    """The same exchange, for a caller that brings a session of its own."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.reached = False
        self._session = session

    async def exchange(
        self,
        method: str,
        url: URL,
        data: bytes | None,
        on_leaving: Callable[[], None],
        headers: Mapping[str, str] | None = None,
    ) -> HttpResponse:
        on_leaving()
        payload = None if data is None else aiohttp.BytesPayload(data, content_type="application/json")
        async with self._session.request(method, url, data=payload, headers=headers) as response:
            self.reached = True
            return HttpResponse(url, response.status, response.headers, await _read(response.content, data))


async def _read(content: aiohttp.StreamReader, request: bytes | None) -> bytes:
    most, size, chunks = REPLY_BYTES + _REPLY_BYTES_A_BYTE * len(request or b""), 0, []
    while chunk := await content.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > most:
            raise ReplyTooLargeError(f"the reply went on past {most / 2**20:.0f} MiB")
    return b"".join(chunks)

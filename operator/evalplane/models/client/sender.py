"""Getting one request answered, through as many attempts and servers as it takes."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import aiohttp
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json
from yarl import URL

from evalplane.api.errors import Fault, Reason
from evalplane.models.client import failures
from evalplane.models.client.config import ClientConfig
from evalplane.models.client.failures import (
    FailureKind,
    RejectedError,
    RejectionCause,
    RequestFailedError,
    RetryableError,
)
from evalplane.models.client.load_balancer import DOWN_AFTER, LoadBalancer, RequestAttempt, RequestState
from evalplane.models.client.replies import ResponseBody
from evalplane.net.event_stream import MEDIA_TYPE, EventStream
from evalplane.net.transport import HttpTransport, ReplyTooLargeError, SessionTransport

R = TypeVar("R", bound=ResponseBody)
Body = Mapping[str, Any]

_PROBE_ATTEMPTS = 6


class OwnRoute(NamedTuple):
    """For a service, whose address and headers may differ from one request to the next."""

    url: URL
    headers: Mapping[str, str]


Route = str | OwnRoute


@dataclass(slots=True)
class _Spent:
    tries: int = 0
    attempts: int = 0
    losses: int = 0
    seconds: float = 0


def encode_body(body: Body) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError as error:  # a lone surrogate in the data, for one
        raise RequestFailedError(Reason.INVALID_DATA, f"The prompt cannot be sent as JSON. {error}") from None


class RetryingSender:
    def __init__(
        self, target: ClientConfig, pool: LoadBalancer, session: HttpTransport | aiohttp.ClientSession
    ) -> None:
        self.target = target
        self.pool = pool
        self.has_answered = False
        self.sign: Callable[[URL, bytes | None], Awaitable[Mapping[str, str]]] | None = None
        """Gives the headers that differ from one attempt to the next."""
        self._wire = SessionTransport(session) if isinstance(session, aiohttp.ClientSession) else session
        self._failing_since: float | None = None

    async def infer(
        self, route: str, body: Body, shape: type[R], check: Callable[[R], None] | None = None
    ) -> tuple[R, float]:
        """A reply from the model, and the seconds that all attempts took. `check` may raise RetryableError."""
        claim = RequestState(body.get("max_tokens") or body["max_completion_tokens"])
        if self.target.options.extra_body:
            body = self.target.with_extra_body(body)
        return await self._send(claim, route, body, shape, self.target.retries.attempts, check)

    async def exchange(
        self,
        route: Route,
        data: bytes | None,
        max_tokens: int,
        shape: type[R],
        check: Callable[[R], None] | None = None,
    ) -> tuple[R, float]:
        """As `infer`, for a request that is ready to go."""
        return await self._send(RequestState(max_tokens), route, data, shape, self.target.retries.attempts, check)

    async def call(self, route: str, body: Body | None, shape: type[R], attempts: int | None = None) -> R:
        """A reply from a route that takes none of the model's slots."""
        with self.pool.away():
            return (await self._send(RequestState(None), route, body, shape, attempts or self.target.retries.attempts))[
                0
            ]

    async def probe(self, route: str, body: Body | None, shape: type[R]) -> R | None:
        """A reply from a route that the server may not have."""
        try:
            with suppress(RejectedError, RequestFailedError):
                return (await self._send(RequestState(None), route, body, shape, _PROBE_ATTEMPTS))[0]
        except Fault as fault:
            if fault.reason is not Reason.ADDRESS_REFUSED:  # gateways redirect the paths that they do not know
                raise
        return None

    async def _send(
        self,
        claim: RequestState,
        route: Route,
        body: Body | bytes | None,
        shape: type[R],
        attempts: int,
        check: Callable[[R], None] | None = None,
    ) -> tuple[R, float]:
        data = body if body is None or isinstance(body, bytes) else encode_body({"model": self.target.model, **body})
        spent = _Spent()
        while True:
            flight = await self.pool.take(claim)
            try:
                reply = await self._attempt(flight, route, data, shape)
                if check:
                    check(reply)
            except RetryableError as setback:
                delay = self._after_failure(flight, setback, spent)
                if spent.attempts >= attempts or spent.losses >= self.target.retries.losses:
                    message = f"A request failed {spent.tries} times. The last time: {setback}"
                    raise RequestFailedError(Reason.REQUEST_FAILED, message) from None
            except BaseException:
                self.pool.release(flight)
                raise
            else:
                if flight.ticket is not None:
                    self.has_answered, self._failing_since = True, None
                return reply, spent.seconds + self.pool.answered(flight, reply.tokens_written)
            with self.pool.away():
                await asyncio.sleep(delay)

    async def _attempt(self, flight: RequestAttempt, route: Route, data: bytes | None, shape: type[R]) -> R:
        url, headers = route if isinstance(route, OwnRoute) else (flight.server.url(route), None)
        service = self.target.service
        method = service.method if service else "POST" if data else "GET"
        headers = await self.sign(url, data) if self.sign else headers
        try:
            async with asyncio.timeout(None) as flight.timeout:
                response = await self._wire.exchange(method, url, data, flight.leave, headers)
        except ReplyTooLargeError as error:
            message = f"A request was given up: {error}. Check that the server obeys the token limit."
            raise RequestFailedError(Reason.REQUEST_FAILED, message) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, aiohttp.ClientSSLError) and not self._wire.reached:
                fix = "Check the URL's scheme, and name a private authority's certificate in SSL_CERT_FILE."
                raise Fault(Reason.ENDPOINT_UNREACHABLE, f"TLS failed: {failures.from_error(error)}. {fix}") from None
            raise failures.from_error(error) from None
        finally:
            flight.timeout = None
        if response.status != 200 and not (service and response.status == 201):
            raise failures.from_status(response, response.body)
        if service and response.headers.get("Content-Type", "").lower().startswith(MEDIA_TYPE):
            return shape.model_validate(EventStream(response.body))
        try:
            return shape.model_validate_json(response.body)
        except ValidationError:
            if response.headers.get("Content-Type", "").lower().startswith("text/html") and not self.has_answered:
                said = "a web page, such as one to sign in, and not an API's JSON"
                raise RejectedError(response.status, str(url.with_query(None)), said, RejectionCause.WEB_PAGE) from None
            raise RetryableError(
                FailureKind.FAILED, f"the reply holds no answer: {failures.excerpt(response.body)}"
            ) from None

    def _after_failure(self, flight: RequestAttempt, setback: RetryableError, spent: _Spent) -> float:
        """Book a failed attempt against the server and the request, and give the delay before the next."""
        server, kind, retries = flight.server, setback.kind, self.target.retries
        # A 503 at a load that the server has taken before is no sign of too much load.
        overloaded = kind is FailureKind.THROTTLED or (
            kind is FailureKind.BUSY and flight.load > server.highest_accepted
        )
        server_away = kind in (FailureKind.DROPPED, FailureKind.BUSY)
        if kind is FailureKind.UNREACHABLE:
            server.failures = DOWN_AFTER
        elif server_away or (kind is not FailureKind.THROTTLED and not spent.tries):
            server.failures += 1  # other failures count once a request, so that a bad one does not condemn a server
        if setback.retry_after:
            server.paused_until = max(server.paused_until, time.monotonic() + setback.retry_after)
        self.pool.release(flight, overloaded=overloaded)
        self._check_outage(flight, setback)
        self._note_outage(flight, setback)

        flight.claim.failed_on = server
        spent.tries += 1
        spent.seconds += time.monotonic() - flight.sent
        longest = retries.probe_interval if self.target.managed else retries.longest_delay
        if server.gone or (server_away and (self.target.managed or server.down or overloaded)):
            spent.losses += 1
        elif kind not in (FailureKind.UNREACHABLE, FailureKind.THROTTLED):
            spent.attempts += 1
            flight.claim.timeouts += kind is FailureKind.HUNG
            longest = retries.longest_delay
        return min(retries.first_delay * (1 << min(spent.tries - 1, 16)), longest) * random.uniform(0.5, 1)

    def _note_outage(self, flight: RequestAttempt, setback: RetryableError) -> None:
        problem = "asks for fewer requests" if setback.kind is FailureKind.THROTTLED else "is not answering"
        message = f"{flight.server} {problem}: {str(setback).rstrip('.')}. Requests are tried again."
        since = flight.sent if setback.kind in (FailureKind.UNREACHABLE, FailureKind.HUNG) else time.monotonic()
        self.pool.outage.failed(message, since, setback.retry_after or 0)

    def _check_outage(self, flight: RequestAttempt, setback: RetryableError) -> None:
        """Raise Fault once it is plain that no request will get through."""
        server, kind, retries = flight.server, setback.kind, self.target.retries
        if self.target.managed and kind is FailureKind.UNREACHABLE and not (server.gone or self._wire.reached):
            self._check_first_contact(flight, setback)
        if server.gone or (self.target.managed and kind in (FailureKind.UNREACHABLE, FailureKind.DROPPED)):
            self._failing_since = None  # whoever runs the replicas decides when to stop replacing them
            return
        now = time.monotonic()
        self._failing_since = self._failing_since or (flight.sent if kind is FailureKind.UNREACHABLE else now)
        lasted = now - self._failing_since
        if (wait := setback.retry_after or 0) > retries.throttled or (
            kind is FailureKind.THROTTLED and lasted > retries.throttled
        ):
            field = "service" if self.target.service else "endpoint"
            fix = f"Check the key's quota, or set {field}.requestsPerMinute, and run again."
            asked = f" and asks for a pause of {wait:.0f} s" if wait else ""
            raise Fault(Reason.REQUEST_FAILED, f"{server} refuses more requests{asked} ({setback}). {fix}")
        if kind is FailureKind.THROTTLED or not all(other.down for other in self.pool.servers):
            return
        if not self._wire.reached and lasted > retries.unreachable:
            fix = "Check the URL, that the server is running, and any proxy or network policy on the way."
            raise Fault(Reason.ENDPOINT_UNREACHABLE, f"{server} cannot be reached: {setback}. {fix}")
        if lasted > (retries.outage if self.has_answered else retries.first_outage):
            reason = Reason.ENDPOINT_UNREACHABLE if kind is FailureKind.UNREACHABLE else Reason.REQUEST_FAILED
            message = f"{server} has failed every request for {lasted:.0f} s. The last time: {setback}"
            raise Fault(reason, f"{message}. Check the server's log.")

    def _check_first_contact(self, flight: RequestAttempt, setback: RetryableError) -> None:
        """A replica that stays ready and is never reached is not replaced, and would hold its GPUs for ever."""
        server = flight.server
        server.first_missed = server.first_missed or flight.sent
        if time.monotonic() - server.first_missed > self.target.retries.outage:
            message = f"The model server is ready, but cannot be reached: {setback}."
            fix = "Check that the network policies let the run's pods reach each other."
            raise Fault(Reason.ENDPOINT_UNREACHABLE, f"{message} {fix}")

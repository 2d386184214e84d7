"""The servers, and which of them gets the next request, and when."""

import asyncio
import resource
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote

from yarl import URL

from evalplane.models.client.config import ClientConfig
from evalplane.models.client.limiter import MOST, AdaptiveLimiter, least_loaded
from evalplane.models.client.outage import OutageReporter
from evalplane.models.client.timeout import AdaptiveTimeout
from evalplane.net.guard import check_url

DOWN_AFTER = 8  # failures in a row
_WANTED_FILES = 65536


class ServerState:
    def __init__(self, base: URL, window: AdaptiveLimiter) -> None:
        self.base = base
        self.window = window
        self.gone = False
        self.paused_until = 0.0
        self.failures = 0
        self.first_missed: float | None = None  # when a connection to it first failed
        self.last_answer = 0.0
        self.newest_answered = -1
        self.highest_accepted = 0  # the most that was outstanding when a request went on to be answered
        self._urls: dict[str, URL] = {}

    def __str__(self) -> str:
        return str(self.base.with_query(None))

    @property
    def down(self) -> bool:
        return self.failures >= DOWN_AFTER

    def url(self, route: str) -> URL:
        """A route with a leading slash lies beside /v1, as /tokenize does; any other lies under it."""
        if route not in self._urls:
            if route[:1] in ("", "?"):  # A service has one address, to which a request may add its query.
                return self.base.extend_query(parse_qsl(route[1:], keep_blank_values=True)) if route else self.base
            path = self.base.raw_path.rstrip("/")
            path = path.removesuffix("/v1") + route if route.startswith("/") else f"{path}/{route}"
            escaped = quote(path, safe="/%:@!$&'()*+,;=")  # A route's own escapes stand, as a slash in a name needs.
            self._urls[route] = self.base.with_path(escaped, encoded=True).with_query(self.base.query)
        return self._urls[route]


@dataclass(slots=True)
class RequestState:
    """What one request needs of the pool, across its attempts."""

    max_tokens: int | None
    """None for a request that takes no slot, such as one to tokenize."""
    failed_on: ServerState | None = None
    timeouts: int = 0


@dataclass(slots=True, eq=False)
class RequestAttempt:
    """One attempt at a request."""

    claim: RequestState
    server: ServerState
    ticket: int | None
    load: int
    sent: float
    work_before: float
    timeout: asyncio.Timeout | None = None
    open: bool = True

    def leave(self) -> None:
        """Order and latency count from when the request is written, which a new connection delays."""
        if self.open and self.ticket is not None:
            self.ticket, self.sent = self.server.window.delayed(self.ticket), time.monotonic()


class LoadBalancer:
    def __init__(self, target: ClientConfig, work_clock: Callable[[], float]) -> None:
        self._work_clock = work_clock
        self.servers: list[ServerState] = []
        self.outage = OutageReporter(target.retries.grace)
        self._target = target
        self._patience = AdaptiveTimeout(target.retries.least_patience, target.timeout)
        self._sharers = 1
        self._flights: set[RequestAttempt] = set()
        self._most_flights = _usable_sockets()
        self._waiting: deque[tuple[RequestState, asyncio.Future[RequestAttempt]]] = deque()
        self._next_send = 0.0
        self._alarm: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._questions = 0
        self._away = 0

    def set_servers(self, urls: Sequence[str]) -> None:
        bases = dict.fromkeys(check_url(url) for url in urls)
        known = {server.base: server for server in self.servers}
        for server in self.servers:
            server.gone = server.base not in bases
        if self.servers and self._questions and not bases:
            self.outage.announce("The model has lost its last replica. Requests wait for a new one.")
        self.servers = [known.get(base) or ServerState(base, self._new_window()) for base in bases]
        self._dispatch()

    def _new_window(self) -> AdaptiveLimiter:
        """Probes would idle the run's own GPUs, and disturb a load that the user has chosen."""
        target = self._target
        return AdaptiveLimiter(
            target.max_concurrency or MOST, self._sharers, ceiling=not (target.managed or target.max_concurrency)
        )

    def agree_on_ceiling(self, followed: int | None) -> int | None:
        if len(self.servers) != 1:
            return None
        window = self.servers[0].window
        window.follow(followed)
        self._dispatch()
        return window.ceiling.for_all if window.ceiling else None

    def set_sharers(self, sharers: int) -> None:
        self._sharers = max(1, sharers)
        for server in self.servers:
            server.window.share(self._sharers)
        self._dispatch()

    async def room(self) -> None:
        """Wait until one more question could be sent. With no server there is room for one, which then waits."""
        while True:
            limit = max(1, sum([server.window.limit for server in self.servers]))
            if not self._waiting and self._questions < limit + min(self._away, limit):
                return
            self._changed.clear()
            await self._changed.wait()

    def count_questions(self, change: int) -> None:
        self._questions += change
        if not self._questions:
            self.outage.end()
        self._changed.set()

    @contextmanager
    def away(self) -> Iterator[None]:
        """While a question waits for something other than a slot, another may use its place."""
        self._away += 1
        self._changed.set()
        try:
            yield
        finally:
            self._away -= 1

    async def take(self, claim: RequestState) -> RequestAttempt:
        if not self._waiting and (flight := self._start(claim)):
            return flight
        turn: asyncio.Future[RequestAttempt] = asyncio.get_running_loop().create_future()
        self._waiting.append((claim, turn))
        self._dispatch()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(turn.result())
            self._dispatch()
            raise

    def answered(self, flight: RequestAttempt, tokens: int | None) -> float:
        """End a flight that went well, and give its latency."""
        server, now = flight.server, time.monotonic()
        if flight.ticket is not None:
            server.window.answered(flight.ticket, now - flight.sent, now, self._work_clock() - flight.work_before)
            server.failures, server.last_answer = 0, now
            server.newest_answered = max(server.newest_answered, flight.ticket)
            server.highest_accepted = max(server.highest_accepted, flight.load)
            self._patience.saw(now - flight.sent, tokens)
            self.outage.answered(server, now)
        self._end(flight)
        return now - flight.sent

    def release(self, flight: RequestAttempt, *, overloaded: bool = False) -> None:
        if flight.ticket is not None:
            window = flight.server.window
            (window.refused if overloaded else window.dropped)(flight.ticket)
        self._end(flight)

    def _end(self, flight: RequestAttempt) -> None:
        flight.open = False
        self._flights.remove(flight)
        self._dispatch()

    async def watch(self) -> None:
        """Give up the flights that hang, and those to a server that was taken away. Tell of a long silence."""
        while True:
            await asyncio.sleep(self._target.retries.probe_interval)
            now = time.monotonic()
            for flight in self._flights:
                if flight.timeout and (flight.server.gone or self._is_hung(flight, now)):
                    flight.timeout.reschedule(0)
                    flight.timeout = None
            self._check_silence(now)

    def _check_silence(self, now: float) -> None:
        if oldest := min(self._flights, key=lambda flight: flight.sent, default=None):
            silence = now - max([oldest.sent, *(server.last_answer for server in self.servers)])
            if silence > max(self._target.retries.silence, self._patience.slow):
                self.outage.announce(f"{oldest.server} has sent no answer for {silence:.0f} s. Requests are waiting.")

    def _is_hung(self, flight: RequestAttempt, now: float) -> bool:
        server, claim = flight.server, flight.claim
        # While earlier requests are being answered and no later one has been, this one may still be in the queue.
        queued = flight.ticket is not None and flight.ticket > server.newest_answered
        since = max(flight.sent, server.last_answer) if queued else flight.sent
        return now - since > self._patience.seconds(claim.max_tokens or 1, claim.timeouts)

    def _dispatch(self) -> None:
        while self._waiting:
            claim, turn = self._waiting[0]
            if not turn.cancelled():
                if not (flight := self._start(claim)):
                    return
                turn.set_result(flight)
            self._waiting.popleft()
        self._changed.set()

    def _start(self, claim: RequestState) -> RequestAttempt | None:
        now, servers = time.monotonic(), self.servers
        if claim.failed_on:  # new requests find out whether a failing server is back; a retry takes no such risk
            sound = [server for server in servers if not server.down]
            servers = [server for server in sound if server is not claim.failed_on] or sound or servers
        pauses = [pause for server in servers if (pause := max(server.paused_until, self._next_send)) > now]
        if pauses:
            self._wake_in(min(pauses) - now)
            servers = [server for server in servers if max(server.paused_until, self._next_send) <= now]
        if not servers or len(self._flights) >= self._most_flights:
            return None
        takes_slot = claim.max_tokens is not None
        server = least_loaded(servers) or (None if takes_slot else servers[0])
        if server is None:
            return None
        if server.down:
            server.paused_until = now + self._target.retries.probe_interval
        if rate := self._target.requests_per_minute:
            # Timers fire a little late. Counting from when the send was due keeps that from lowering the rate.
            self._next_send = max(self._next_send, now - 0.005) + 60 * self._sharers / rate
        ticket = server.window.sent() if takes_slot else None
        flight = RequestAttempt(claim, server, ticket, server.window.outstanding, now, self._work_clock())
        self._flights.add(flight)
        return flight

    def _wake_in(self, seconds: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm = asyncio.get_running_loop().call_later(seconds, self._dispatch)


def _usable_sockets() -> int:
    """Raise the open-file limit as far as allowed, and leave half of it to idle connections and the harness."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED_FILES:
        wanted = min(hard, _WANTED_FILES) if hard >= 0 else _WANTED_FILES
        with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return (soft if soft >= 0 else _WANTED_FILES) // 2

"""A process's connection to the collector."""

import asyncio
import gzip
import logging
import os
import time
from collections.abc import Mapping, Sequence
from typing import Self

import aiohttp

from evalplane.api.answers import Answer
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.images import Image
from evalplane.api.samples import Outcome
from evalplane.api.status import Failure, ModelIdentity
from evalplane.net.keepalive import probing_socket
from evalplane.net.tls import trusting
from evalplane.planning import environment, protocol
from evalplane.planning.plan import Plan, features
from evalplane.planning.protocol import (
    AnswerBatch,
    AnswerKeys,
    HeartbeatRequest,
    HeartbeatResponse,
    ReplicaDirections,
    ReplicaReport,
    WeightsFingerprint,
)
from evalplane.planning.spending import BudgetGrant, BudgetRequest

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1800
_REASON_OF_STATUS = {
    401: Reason.NOT_ALLOWED,
    403: Reason.NOT_ALLOWED,
    409: Reason.WEIGHTS_CHANGED,
    410: Reason.TERMINATED,
    413: Reason.INVALID_DATA,
}


class CollectorClient:
    """Every call is safe to repeat, and is repeated while the collector is away."""

    def __init__(self, url: str, token: str, patience: float = PATIENCE_SECONDS, authority: str | None = None) -> None:
        self._url = url.rstrip("/") + protocol.PREFIX
        self._token = token
        self._patience = patience
        self._refused: set[object] = set()
        """The calls that wait since the store has refused them."""
        self._authority = authority

    @classmethod
    def from_environment(cls) -> Self:
        if environment.COLLECTOR_URL not in os.environ or environment.RUN_TOKEN not in os.environ:
            raise InputError("This process is started by the operator, or by `evalplane run`.")
        authority = os.environ.get(environment.COLLECTOR_CA)
        return cls(os.environ[environment.COLLECTOR_URL], os.environ[environment.RUN_TOKEN], authority=authority)

    def with_token(self, token: str) -> "CollectorClient":
        return CollectorClient(self._url.removesuffix(protocol.PREFIX), token, self._patience, self._authority)

    async def __aenter__(self) -> Self:
        tls = trusting(self._authority) if self._authority else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, socket_factory=probing_socket),
            headers={"Authorization": f"Bearer {self._token}", protocol.FEATURES_HEADER: ",".join(sorted(features()))},
            timeout=aiohttp.ClientTimeout(total=300, sock_connect=5),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def plan(self) -> Plan:
        return Plan.decode(await self._call("GET", "/plan"))

    async def identity(self) -> ModelIdentity | None:
        body = await self._call("GET", "/identity")
        return ModelIdentity.decode(body) if body else None

    async def settle(self, identity: ModelIdentity) -> ModelIdentity:
        """Propose the model's identity. The first proposal wins, and is returned."""
        return ModelIdentity.decode(await self._call("POST", "/identity", identity.encode()))

    async def confirm_weights(self, fingerprint: str) -> None:
        """Say which weights a replica found. If they are not those that the first found, the run fails."""
        await self._call("POST", "/weights", WeightsFingerprint(fingerprint=fingerprint).encode())

    async def fail(self, failure: Failure) -> None:
        """Fail the whole run."""
        await self._call("POST", "/failure", failure.encode())

    async def report(self, benchmark: str, report: HeartbeatRequest) -> HeartbeatResponse:
        body = await self._call("POST", f"/benchmarks/{benchmark}/report", report.encode())
        return HeartbeatResponse.decode(body)

    async def report_replica(self, replica: str, report: ReplicaReport) -> ReplicaDirections:
        """This call takes a warm server's token."""
        return ReplicaDirections.decode(await self._call("POST", f"/replicas/{replica}/report", report.encode()))

    async def wait_for_store(self) -> None:
        """Call it before paying for an answer. A run soon fails for a store in trouble, and loses what is buffered."""
        while self._refused:
            await asyncio.sleep(0.1)

    async def look_up(self, keys: list[str]) -> dict[str, Answer]:
        return await self._answers("/answers/lookup", AnswerKeys(keys=keys))

    async def store(self, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        """Make answers durable. Where a key already had another answer, that one stands, and is returned."""
        return await self._answers("/answers", AnswerBatch(answers=dict(answers)))

    async def look_up_verdicts(self, benchmark: str, keys: list[str]) -> dict[str, Answer]:
        return await self._answers(f"/benchmarks/{benchmark}/verdicts/lookup", AnswerKeys(keys=keys))

    async def store_verdicts(self, benchmark: str, verdicts: Mapping[str, Answer]) -> dict[str, Answer]:
        """As `store`, for a judge's replies."""
        return await self._answers(f"/benchmarks/{benchmark}/verdicts", AnswerBatch(answers=dict(verdicts)))

    async def batches(self) -> list[protocol.SubmittedBatch]:
        """Those that were ever submitted for the model's answers."""
        return protocol.SubmittedBatches.decode(await self._call("GET", "/batches")).batches

    async def put_batch(self, batch: protocol.SubmittedBatch) -> None:
        await self._call("PUT", "/batches", batch.encode())

    async def claim(self, attempt: str, claim: BudgetRequest) -> BudgetGrant:
        """Ask for a part of the run's budget."""
        return BudgetGrant.decode(await self._call("PUT", f"/claims/{attempt}", claim.encode()))

    async def put_samples(self, benchmark: str, attempt: str, index: int, rows: Sequence[bytes]) -> None:
        chunk = await asyncio.to_thread(gzip.compress, b"\n".join(rows) + b"\n", 1)
        await self._call("PUT", f"/benchmarks/{benchmark}/samples/{attempt}/{index}", chunk)

    async def put_image(self, image: Image) -> None:
        await self._call("PUT", "/images", image.content)

    async def finish(self, benchmark: str, outcome: Outcome) -> None:
        await self._call("PUT", f"/benchmarks/{benchmark}/outcome", outcome.encode())

    async def next_round(self, done: int) -> int | None:
        """Wait until the race lets the runner go beyond `done` problems. Returns how far, or None for to the end."""
        while not (body := await self._call("GET", f"/race/rounds/{done}")):
            pass  # The collector has held the reply back for a while.
        return protocol.RaceRound.decode(body).up_to

    async def stand(self, standing: protocol.RaceStanding) -> None:
        await self._call("PUT", "/race/standing", standing.encode())

    async def baseline(self, benchmark: str) -> Outcome | None:
        body = await self._call("GET", f"/benchmarks/{benchmark}/baseline")
        return Outcome.decode(body) if body else None

    async def baseline_samples(self, benchmark: str, attempt: str, index: int) -> list[bytes]:
        """One chunk's rows. There are none past the last."""
        chunk = await self._call("GET", f"/benchmarks/{benchmark}/baseline/{attempt}/{index}")
        return gzip.decompress(chunk).splitlines()

    async def evaluation_outcome(self, benchmark: str) -> Outcome | None:
        """That of one benchmark of the plan's evaluation set."""
        body = await self._call("GET", f"/evaluation-set/{benchmark}")
        return Outcome.decode(body) if body else None

    async def evaluation_samples(self, benchmark: str, attempt: str, index: int) -> list[bytes]:
        return gzip.decompress(await self._call("GET", f"/evaluation-set/{benchmark}/{attempt}/{index}")).splitlines()

    async def _answers(self, path: str, body: AnswerKeys | AnswerBatch) -> dict[str, Answer]:
        return AnswerBatch.decode(await self._call("POST", path, body.encode())).answers

    async def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        call = object()
        try:
            return await self._repeat(call, method, path, body)
        finally:
            self._refused.discard(call)

    async def _repeat(self, call: object, method: str, path: str, body: bytes | None) -> bytes:
        started, pause = time.monotonic(), 0.05
        while True:
            try:
                async with self._session.request(method, self._url + path, data=body) as response:
                    content = await response.read()
                if response.status < 300:
                    return content
                if response.status < 500:
                    raise _refusal(response.status, response.headers.get(protocol.REASON_HEADER), content)
                if response.headers.get(protocol.REASON_HEADER) == Reason.STORE_FAILED:
                    self._refused.add(call)
                problem = content.decode(errors="replace")[:500]
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = str(error) or type(error).__name__
            if time.monotonic() - started > self._patience:
                raise Fault(Reason.STORE_FAILED, f"The collector was away for {self._patience:.0f} s: {problem}")
            if pause == 0.4:
                log.warning("Waiting for the collector: %s", problem)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1.0)


def _refusal(status: int, named: str | None, content: bytes) -> Fault:
    """Where no known reason is named, the status tells. A 400 or a 404 means that the two sides do not fit together."""
    reason = next((each for each in Reason if each == named), _REASON_OF_STATUS.get(status, Reason.RUNNER_UNAVAILABLE))
    return Fault(reason, content.decode(errors="replace")[:1000])

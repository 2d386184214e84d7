"""The collector: it holds the runs that are under way, their tokens, and their answer caches."""

import asyncio
import hmac
import logging
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from evalplane.api.base import digest
from evalplane.api.errors import Fault, Reason
from evalplane.api.samples import Outcome
from evalplane.api.status import Failure, ModelIdentity
from evalplane.collector.live import LiveRun
from evalplane.collector.live_pool import LivePool
from evalplane.planning.plan import Plan, RunKey
from evalplane.planning.protocol import RaceStanding
from evalplane.planning.race_entry import RaceDirection
from evalplane.planning.spending import BudgetGrant, BudgetRequest
from evalplane.store.answers import AnswerCache
from evalplane.store.runs import Store

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


class Collector:
    def __init__(
        self,
        store: Store,
        secret: bytes,
        *,
        wake: Callable[[RunKey, bool], None],
        has_ended: Callable[[RunKey], bool] = lambda _: True,
        store_patience: float = 120,
    ) -> None:
        """`wake(key, urgent)` is called when a run's state changes; progress alone is not urgent.

        `has_ended` is asked about a run that is not open. Its runners are turned away if so, and else wait.
        A run fails once the store has refused it for `store_patience` seconds.
        """
        self.store = store
        self.has_ended = has_ended
        self.pools: dict[RunKey, LivePool] = {}
        """On a cluster, the warm servers. Each has a key and a token, as a run does."""
        self.race_listeners: list[Callable[[RunKey], object]] = []
        """Told when a run that is in a race is opened, and when it has ended a round."""
        self.authority: str | None = None
        """With TLS, the certificate that new pods are told to trust."""
        self._secret = secret
        self._wake = wake
        self._store_patience = store_patience
        self._runs: dict[RunKey, LiveRun] = {}
        self._caches: dict[tuple[str, str], AnswerCache] = {}
        self._tidying: set[asyncio.Task[None]] = set()

    @property
    def key_id(self) -> str:
        """Tells one signing key from another, and gives nothing of it away."""
        return self._sign("id", RunKey("", ""))[:16]

    @property
    def authority_id(self) -> str | None:
        return self.authority and digest(self.authority, 16)

    def token(self, key: RunKey) -> str:
        return f"{key.namespace}/{key.uid}/{self._sign('token', key)}"

    def server_key(self, key: RunKey) -> str:
        """The API key of the run's model servers."""
        return self._sign("server", key)

    def owner_of(self, token: str) -> RunKey | None:
        namespace, _, rest = token.partition("/")
        key = RunKey(namespace, rest.partition("/")[0])
        return key if token.isascii() and hmac.compare_digest(token, self.token(key)) else None

    def get(self, key: RunKey) -> LiveRun | None:
        return self._runs.get(key)

    def pool(self, key: RunKey) -> LivePool:
        return self.pools.setdefault(key, LivePool(partial(self._wake, key, True)))

    async def open(self, plan: Plan) -> LiveRun:
        """Start taking a run's answers, with all that the store already has of it. Safe to repeat."""
        if plan.key not in self._runs:
            identity, outcomes = await asyncio.to_thread(self._recall, plan)
            run = LiveRun(plan, identity, outcomes, partial(self._wake, plan.key))
            if plan.race:
                run.standing = await asyncio.to_thread(self.store.standing, plan.key)
            if self._runs.setdefault(plan.key, run) is run and plan.race:
                self._tell_race(plan.key)
        return self._runs[plan.key]

    async def stand(self, run: LiveRun, standing: RaceStanding) -> None:
        """Take the end of a round. Scores that were reported stand, also where a later runner has mended an error."""
        earlier = run.standing.scores if run.standing else []
        if len(standing.scores) >= len(earlier) and standing.benchmark not in run.outcomes:
            standing.scores[: len(earlier)] = earlier
            await self.storing(run, self.store.put_standing, run.plan.key, standing)
            run.stand(standing)
            self._tell_race(run.plan.key)

    async def direct(self, run: LiveRun, direction: RaceDirection) -> None:
        """Say how far a run in a race may go. Safe to repeat."""
        run.direct(direction)
        if run.direction.drop and (last := run.standing) and last.benchmark not in run.outcomes:
            outcome = await self.storing(run, self.store.finish, run.plan.key, last.benchmark, last.outcome)
            run.finish(last.benchmark, outcome)

    def announce(self, key: RunKey, benchmark: str, outcome: Outcome) -> None:
        """Take note of an outcome that was stored by another way. A run that is not open finds it when it opens."""
        if run := self._runs.get(key):
            run.finish(benchmark, outcome)

    def close(self, key: RunKey) -> None:
        """Stop taking a run's answers."""
        if run := self._runs.pop(key, None):
            run.close()
            for scope in self._caches.keys() - {scope for other in self._runs.values() for scope in _scopes(other)}:
                task = asyncio.create_task(asyncio.to_thread(_tidy, self._caches.pop(scope)))
                self._tidying.add(task)
                task.add_done_callback(self._tidying.discard)

    async def drain(self) -> None:
        """Wait for the tidying that closing a run starts."""
        await asyncio.gather(*self._tidying)

    def answers(self, run: LiveRun) -> AnswerCache | None:
        """The run's cache, once its model's identity is settled."""
        return self._cache(run.plan.namespace, run.identity.scope) if run.identity else None

    def verdicts(self, run: LiveRun, benchmark: str) -> AnswerCache | None:
        """The stored verdicts of a benchmark that has a judge."""
        scope = run.plan.verdict_scopes.get(benchmark)
        return self._cache(run.plan.namespace, scope) if scope else None

    async def grant(self, run: LiveRun, attempt: str, claim: BudgetRequest) -> BudgetGrant:
        """What an attempt may spend in all, out of the run's budget. It is durable before it is granted."""
        if (budget := run.plan.spec.budget) is None:
            return BudgetGrant(total=claim.most)

        async with run.granting:
            before = await self.storing(run, self.store.spending, run.plan.key)
            if (after := before.granting(attempt, claim, budget)) != before:
                await self.storing(run, self.store.put_spending, run.plan.key, after)
            run.spending[attempt] = claim.keeps_spending(after.grants[attempt])
            contested = any(run.spending.get(other) for other in run.attempts if other != attempt)
        return BudgetGrant(total=after.grants[attempt], contested=contested)

    async def storing(self, run: LiveRun, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Use the store on a run's behalf. The run fails if the store refuses the work, or stays in trouble."""
        try:
            result = await asyncio.to_thread(work, *args, **kwargs)
        except Fault as fault:
            failure = Failure.of(fault)
            if fault.reason != Reason.STORE_FAILED or run.note_refusal(work, failure.message) >= self._store_patience:
                run.fail(failure)
            raise
        run.note_success(work)
        return result

    def _tell_race(self, key: RunKey) -> None:
        for listener in self.race_listeners:
            listener(key)

    def _cache(self, namespace: str, scope: str) -> AnswerCache:
        if (namespace, scope) not in self._caches:
            self._caches[namespace, scope] = self.store.answers(namespace, scope)
        return self._caches[namespace, scope]

    def _recall(self, plan: Plan) -> tuple[ModelIdentity | None, dict[str, Outcome]]:
        identity = self.store.put_identity(plan.key, plan.identity) if plan.identity else self.store.identity(plan.key)
        return identity, self.store.outcomes(plan)

    def _sign(self, purpose: str, key: RunKey) -> str:
        text = f"{purpose}/{key.namespace}/{key.uid}"
        return hmac.new(self._secret, text.encode(errors="replace"), "sha256").hexdigest()


def _scopes(run: LiveRun) -> list[tuple[str, str]]:
    scopes = [*([run.identity.scope] if run.identity else ()), *run.plan.verdict_scopes.values()]
    return [(run.plan.namespace, scope) for scope in scopes]


def _tidy(cache: AnswerCache) -> None:
    try:
        cache.compact()
    except Fault as fault:
        log.warning("The answers were left in small segments: %s", fault.message)
    finally:
        cache.close()

"""The latest that is known of each model. It grows with models and benchmarks, and not with runs."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, Self, TypeVar

from evalplane.api.base import SUITE_LABEL, SUITE_MODEL_LABEL
from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import Reason
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome
from evalplane.api.status import BenchmarkResult, Failure, MetricResult, Phase
from evalplane.api.verdict import Health, Verdict
from evalplane.controller.cache import ClusterCache
from evalplane.controller.suites.observed import CachedSuite
from evalplane.planning.plan import RunKey
from evalplane.planning.slo_events import PruningRecord

MAX_FAILURES = 100


def limit_label(*results: BenchmarkResult) -> str:
    """The smallest limit, or else the smallest sample. Only full results have an empty one."""
    if limits := [result.limit for result in results if result.limit]:
        return str(min(limits))
    samples = [result.sample for result in results if result.sample]
    return f"sample {min(samples)}" if samples else ""


class SuiteModelKey(NamedTuple):
    """One model's place in a suite. It stays the same when the model's name changes."""

    namespace: str
    suite: str
    listed: str


class RunOrder(NamedTuple):
    """The run that a record comes from. A later run sorts higher."""

    finished: float
    created: float
    key: RunKey
    seat: SuiteModelKey
    model: str

    @classmethod
    def of(cls, run: EvalRun) -> Self:
        key, labels = RunKey.of(run), run.metadata.labels or {}
        times = (run.status.finished_at, run.metadata.creation_timestamp)
        finished, created = (time.timestamp() if time else 0 for time in times)
        suite_model = SuiteModelKey(key.namespace, labels.get(SUITE_LABEL, ""), labels.get(SUITE_MODEL_LABEL, ""))
        return cls(finished, created, key, suite_model, run.status.model or "")

    @property
    def labels(self) -> tuple[str, str, str]:
        return self.key.namespace, self.seat.suite, self.model


@dataclass(frozen=True, slots=True)
class EndedResult:
    origin: RunOrder
    benchmark: str
    encoded: bytes
    """The BenchmarkResult, as JSON, which takes far less memory than the model."""
    scores: int
    whole_run: bool
    """False if the run was stopped early, and so may lack other benchmarks."""
    census: bytes | None = None
    read: bool = False
    """Whether the store has been asked for what status leaves out."""
    deleted: bool = False


@dataclass(frozen=True, slots=True)
class SucceededRun:
    """A run that succeeded, and what its gate found."""

    origin: RunOrder
    limit: str
    verdict: Verdict | None = None
    blocked: bool = False
    health: Health | None = None
    deciding: tuple[tuple[str, MetricResult], ...] = ()
    """The benchmark and metric of each rule that did not pass or, if all did, of every rule."""
    slos: tuple[str, ...] = ()
    """The EvalSLOs among those rules."""
    decided: RunOrder | None = None
    """The last run of the model whose verdict was not Inconclusive."""
    inconclusive: tuple[RunOrder, ...] = ()
    """Those since `decided`, oldest first."""

    @classmethod
    def of(cls, run: EvalRun, origin: RunOrder) -> Self:
        status = run.status
        limit = limit_label(*status.results)
        if (gate := status.gate) is None:
            return cls(origin, limit)
        rules = [rule for rule in gate.rules if rule.verdict != Verdict.PASSED] or gate.rules
        deciding = tuple(
            (result.benchmark, metric)
            for rule in rules
            for result in status.results
            if result.benchmark == rule.benchmark and (metric := result.metric(rule.metric))
        )
        slos = tuple(rule.slo for rule in rules if rule.slo)
        return cls(origin, limit, status.verdict, gate.blocked, gate.health, deciding, slos)

    def judged_after(self, known: "SucceededRun | None") -> "SucceededRun":
        """The later of this run and the one that is known, with the inconclusive verdicts that lead up to it."""
        last = known if known and known.origin >= self.origin else self
        own = {self.origin} if self.verdict == Verdict.INCONCLUSIVE else set()
        decided = max(filter(None, (known.decided if known else None, None if own else self.origin)), default=None)
        since = sorted(each for each in own.union(known.inconclusive if known else ()) if not decided or each > decided)
        del since[MAX_FAILURES:-MAX_FAILURES]
        return replace(last, decided=decided, inconclusive=tuple(since))


@dataclass(frozen=True, slots=True)
class FailureStreak:
    """How a model's runs have ended of late."""

    origin: RunOrder
    reason: str | None
    gpu_seconds: int | None
    success: RunOrder | None
    failures: tuple[RunOrder, ...]
    """Those since `success`."""

    @classmethod
    def of(cls, run: EvalRun, origin: RunOrder) -> Self:
        status = run.status
        if status.phase == Phase.FAILED:
            return cls(origin, status.failure.reason if status.failure else None, status.gpu_seconds, None, (origin,))
        return cls(origin, None, status.gpu_seconds, origin, ())

    def joined(self, other: "FailureStreak") -> "FailureStreak":
        last = max(self, other, key=lambda streak: streak.origin)
        success = max(filter(None, (self.success, other.success)), default=None)
        failures = sorted(each for each in {*self.failures, *other.failures} if success is None or each > success)
        return FailureStreak(last.origin, last.reason, last.gpu_seconds, success, tuple(failures[-MAX_FAILURES:]))


class CurrentSpecs(NamedTuple):
    """The Benchmarks and EvalSLOs as they are now, by namespace and name."""

    specs: Mapping[tuple[str, str], BenchmarkSpec]
    slos: Mapping[tuple[str, str], tuple[str, str]]
    """Each one's owner and severity."""
    home: str
    """The operator's namespace."""

    def find(self, namespace: str, name: str) -> BenchmarkSpec | None:
        return self.specs.get((namespace, name)) or self.specs.get((self.home, name))


R = TypeVar("R", EndedResult, SucceededRun, FailureStreak)


class LatestResults:
    def __init__(self) -> None:
        self.results: dict[Hashable, EndedResult] = {}
        self.successes: dict[Hashable, SucceededRun] = {}
        self.streaks: dict[Hashable, FailureStreak] = {}
        self.changes = 0
        self._withdrawn: dict[Hashable, RunOrder] = {}
        """Verdicts that went with their deleted run. An older one does not come back in their place."""

    def __len__(self) -> int:
        return len(self.results) + len(self.successes) + len(self.streaks)

    def add(self, run: EvalRun) -> None:
        """Take in a run that has ended. Safe to repeat, in any order."""
        status, origin = run.status, RunOrder.of(run)
        if not run.spec.export or (status.failure and status.failure.reason == Reason.TERMINATED):
            return
        streak = FailureStreak.of(run, origin)
        self._put(self.streaks, origin.labels, streak.joined(self.streaks.get(origin.labels, streak)))
        if status.phase != Phase.SUCCEEDED:
            return
        # Outside a suite, a run that has no verdict or no health score says nothing of the last one.
        success = SucceededRun.of(run, origin)
        if success.verdict or origin.seat.suite:
            key = origin.labels, success.limit, "verdict"
            if origin >= self._withdrawn.get(key, origin):
                self._put(self.successes, key, replace(success, health=None).judged_after(self.successes.get(key)))
        if success.health or origin.seat.suite:
            self._offer(self.successes, (origin.labels, success.limit, "health"), replace(success, verdict=None))
        whole = [result for result in status.results if not result.partial]
        whole_run = len(whole) == len(status.results)
        for each in whole:
            result = EndedResult(origin, each.benchmark, each.encode(), len(each.metrics), whole_run)
            self._offer(self.results, (origin.labels, each.benchmark, each.subset), result)

    def unread(self) -> dict[Hashable, EndedResult]:
        return {key: result for key, result in self.results.items() if not (result.read or result.deleted)}

    def complete(self, key: Hashable, origin: RunOrder, outcome: Outcome | None) -> None:
        """Add what only the store has, unless a later run has come meanwhile."""
        if (result := self.results.get(key)) is None or result.origin != origin:
            return
        if outcome and outcome.result:
            census = outcome.census.encode() if outcome.census else None
            result = replace(result, encoded=outcome.result.encode(), scores=len(outcome.result.metrics), census=census)
        self._put(self.results, key, replace(result, read=True))

    def follow(self, cache: ClusterCache) -> None:
        """Let go of what is deleted, and of what a suite's later run has replaced."""
        listed = {key: suite.created for suite in cache.suites for key in suite_model_keys(suite)}

        def stands(origin: RunOrder, newest: Mapping[SuiteModelKey, RunOrder]) -> bool:
            if origin.seat in listed:
                return origin >= newest.get(origin.seat, origin)
            run = cache.run(origin.key)
            return run is not None and run.member is None

        def may_alert(origin: RunOrder, newest: Mapping[SuiteModelKey, RunOrder]) -> bool:
            """The ledger also has the runs of an earlier suite of the same name."""
            is_inherited = origin.finished < listed.get(origin.seat, 0) and cache.run(origin.key) is None
            return stands(origin, newest) and not is_inherited

        newest = newest_by_key(self.successes.values())
        gone = {
            key: each.origin
            for key, each in self.successes.items()
            if not (may_alert if each.verdict else stands)(each.origin, newest)
        }
        self._withdrawn |= {key: origin for key, origin in gone.items() if not origin.seat.suite}
        self._drop(self.successes, list(gone))
        newest = newest_by_key(self.streaks.values())
        self._drop(self.streaks, [key for key, each in self.streaks.items() if not may_alert(each.origin, newest)])
        newest = newest_by_key(result for result in self.results.values() if result.whole_run)
        for key, result in [(k, r) for k, r in self.results.items() if not (r.deleted or stands(r.origin, newest))]:
            if result.origin.seat.suite:
                self._drop(self.results, [key])
            else:
                self._put(self.results, key, replace(result, deleted=True, census=None))

    def withdraw_replaced(self, namespace: str, pruned: PruningRecord) -> None:
        """An EvalRun can outlast the pruned run that came after it."""
        ends = {(namespace, origin.suite or "", origin.model): at for origin, at in pruned.ends}  # The newest are last.
        verdicts = ((key, each.origin) for key, each in self.successes.items() if each.verdict)
        self._drop(self.successes, [key for key, origin in verdicts if origin.finished < ends.get(origin.labels, 0)])

    def forget(self, namespace: str) -> None:
        def own(table: Mapping[Hashable, R]) -> list[Hashable]:
            return [key for key, record in table.items() if record.origin.key.namespace == namespace]

        self._drop(self.results, own(self.results))
        self._drop(self.successes, own(self.successes))
        self._drop(self.streaks, own(self.streaks))
        self._withdrawn = {key: each for key, each in self._withdrawn.items() if each.key.namespace != namespace}

    def keep_stored(self, stored: Collection[RunKey]) -> None:
        """A deleted run's scores last as long as the store has the run."""
        self._drop(self.results, [k for k, r in self.results.items() if r.deleted and r.origin.key not in stored])
        self._withdrawn = {key: origin for key, origin in self._withdrawn.items() if origin.key in stored}

    def trim(self, cap: int) -> int:
        """Drop results until at most `cap` scores are left. Returns how many scores went."""
        excess, dropped = sum(result.scores for result in self.results.values()) - cap, 0
        for key in reversed(in_turn(self.results, lambda result: result.scores)) if excess > 0 else ():
            if dropped >= excess:
                break
            dropped += self.results[key].scores
            self._drop(self.results, [key])
        return dropped

    def _offer(self, table: dict[Hashable, R], key: Hashable, record: R) -> None:
        if key not in table or table[key].origin < record.origin:
            self._put(table, key, record)

    def _put(self, table: dict[Hashable, R], key: Hashable, record: R) -> None:
        self.changes += table.get(key) != record
        table[key] = record

    def _drop(self, table: dict[Hashable, R], keys: list[Hashable]) -> None:
        self.changes += len(keys)
        for key in keys:
            del table[key]


def in_turn(records: Mapping[Hashable, R], size: Callable[[R], int] = lambda _: 1) -> list[Hashable]:
    """Their keys, in the order of their right to a place under a cap: last, the oldest of the namespace with most."""
    held, ranked = Counter[str](), []
    for key, record in sorted(records.items(), key=lambda item: item[1].origin, reverse=True):
        held[record.origin.key.namespace] += size(record)
        ranked.append((held[record.origin.key.namespace], key))
    return [key for _, key in sorted(ranked, key=itemgetter(0))]


def suite_model_keys(suite: CachedSuite) -> list[SuiteModelKey]:
    """Those that have results to export. A spec that cannot be read changes none of them."""
    if isinstance(suite.spec, Failure):
        listed = [run.model for run in suite.status.runs]
    else:
        listed = ([model.label for model in suite.spec.models or ()] or [""]) if suite.spec.template.export else []
    return [SuiteModelKey(suite.namespace, suite.name, each) for each in listed]


def newest_by_key(records: Iterable[EndedResult | SucceededRun | FailureStreak]) -> dict[SuiteModelKey, RunOrder]:
    newest: dict[SuiteModelKey, RunOrder] = {}
    for origin in (record.origin for record in records):
        newest[origin.seat] = max(origin, newest.get(origin.seat, origin))
    return newest

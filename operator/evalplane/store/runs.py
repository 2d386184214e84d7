"""The store: each run's plan, samples, results and logs, the ledger, and the answer caches.

docs/concepts/store.md gives the layout. Every method blocks, and raises a Fault when the store is in trouble.
"""

import gzip
import json
import logging
import math
import re
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from pydantic import ValidationError

from evalplane.api.base import FILE_ANNOTATION, Record
from evalplane.api.benchmark import Benchmark
from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.api.slo import EvalSLO
from evalplane.api.status import ModelIdentity, Provenance
from evalplane.api.suite import EvalSuite
from evalplane.planning.plan import Plan, ReferencedRun, RunKey
from evalplane.planning.protocol import RaceStanding, SubmittedBatch, WeightsFingerprint
from evalplane.planning.retention import expired
from evalplane.planning.slo_events import EventCount, PruningRecord
from evalplane.planning.spending import Spending
from evalplane.planning.usage import MonthlyUsage
from evalplane.store.answers import AnswerCache
from evalplane.store.images import ImageStore
from evalplane.store.labels import LabelStore
from evalplane.store.leases import Leases
from evalplane.store.name_index import created, index_ledger
from evalplane.store.objects import ObjectStore, open_objects
from evalplane.store.usage import UsageBook

log = logging.getLogger(__name__)

FORMAT = 1
MAX_LOG_CHARACTERS = 2**20

R = TypeVar("R", bound=Record)


class DamagedError(Fault):
    """The store answers, but with something that cannot be read."""


@dataclass
class _Uses:
    """What a run needs of the store, beside its own files."""

    scopes: set[str]
    baseline: RunKey | None = None
    complete: bool = True
    """False if a file that would tell is damaged."""


class Store:
    def __init__(self, location: str, *, check: bool = True, objects: ObjectStore | None = None) -> None:
        """Open a folder or s3://bucket/prefix. Nothing is written until a run is, nor without `check` read.

        `objects` are the location's, as the operator lets its namespaces see them.
        """
        self.location = location
        self.objects = objects or open_objects(location)
        self.leases = Leases(self.objects)
        self.images = ImageStore(self.objects)
        self.usage = UsageBook(self.objects)
        self.labels = LabelStore(self.objects)
        self.listeners: list[Callable[[EvalRun], object]] = []
        """Told of each run that this process records, in the thread that recorded it."""
        self._writable = False
        if check:
            self.check()

    def check(self) -> None:
        """Refuse what is not a store of a format that this version knows."""
        if marker := self.objects.get("format.json"):
            try:
                version = int(json.loads(marker)["format"])
            except (ValueError, KeyError, TypeError):
                problem = "format.json is not an evalplane store's. Choose another place."
                raise InputError(f"{self.location}: {problem}") from None
            if version > FORMAT:
                raise InputError(f"{self.location}: the store has format {version}, and needs a newer evalplane.")

    def prepare_to_write(self) -> None:
        """Mark the store as one, and make sure that a first write stands, as plans, weights and outcomes rely on."""
        if self._writable:
            return
        self.check()
        marker = json.dumps({"format": FORMAT}).encode()
        if all(self.objects.create("format.json", marker) for _ in range(2)):
            raise Fault(
                Reason.STORE_FAILED,
                f"The server of {self.location} ignores If-None-Match, so one writer could overwrite another. Choose "
                "another or, if only one command or operator writes at a time, set AWS_CONDITIONAL_PUT=disabled.",
            )
        self._writable = True

    def record(self, run: EvalRun) -> None:
        """Put a run, with its status, in the ledger. It stays there when the resource is deleted."""
        self.prepare_to_write()
        # kubectl's copy of the manifest is among the annotations, and adds nothing.
        kept = {key: text for key, text in (run.metadata.annotations or {}).items() if key == FILE_ANNOTATION}
        plain = run.model_copy(update={"metadata": run.metadata.model_copy(update={"annotations": kept or None})})
        name = _entry(RunKey.of(run))
        self.objects.put(name, plain.encode_over(self.objects.get(name)))
        for listener in self.listeners:
            listener(plain)

    def run(self, key: RunKey) -> EvalRun | None:
        return self._read(EvalRun, _entry(key))

    def ledger(self, namespace: str | None = None) -> list[EvalRun]:
        """The runs of one namespace, or of all, oldest first."""
        return sorted(self.entries(namespace), key=created)

    def entries(self, namespace: str | None = None) -> Iterator[EvalRun]:
        """The ledger in no order, one run at a time. A damaged entry is reported and passed over."""
        return self._readable(EvalRun, f"ledger/{namespace}" if namespace else "ledger")

    def recorded(self, namespace: str | None = None) -> set[RunKey]:
        """The runs that the ledger has. None of them is read."""
        names = self.objects.sizes(f"ledger/{namespace}" if namespace else "ledger")
        return {RunKey(*name.removesuffix(".json").split("/")[-2:]) for name in names}

    def namespaces(self) -> list[str]:
        """Those that have runs, or have had."""
        return sorted({key.namespace for key in self.recorded()} | self.usage.namespaces())

    def monthly_usage(self, namespace: str) -> list[MonthlyUsage]:
        return self.usage.by_month(namespace, self.entries(namespace))

    def latest(self, namespace: str | None, name: str, *, or_uid: bool = False) -> EvalRun | None:
        """The newest run with a name. Of the others, only those that the index of names lacks are read."""
        for key, entry in reversed(index_ledger(self.objects, namespace, self._read_entry).items()):
            if (name == entry.name or (or_uid and name == entry.uid)) and (run := self._read_entry(key)):
                return run
        return None

    def names(self, namespace: str | None) -> list[str]:
        """Of the runs, oldest first."""
        return [entry.name for entry in index_ledger(self.objects, namespace, self._read_entry).values()]

    def create_plan(self, plan: Plan) -> Plan:
        """Store a run's plan, unless it has one. Returns the plan that stands."""
        self.prepare_to_write()
        return self._first(plan, _file(plan.key, "plan.json"))

    def plan(self, key: RunKey) -> Plan | None:
        return self._read(Plan, _file(key, "plan.json"))

    def put_identity(self, key: RunKey, identity: ModelIdentity) -> ModelIdentity:
        return self._first(identity, _file(key, "identity.json"))

    def identity(self, key: RunKey) -> ModelIdentity | None:
        return self._read(ModelIdentity, _file(key, "identity.json"))

    def referenced_run(self, key: RunKey) -> ReferencedRun | None:
        """What a later run needs in order to use this one's model."""
        plan, identity = self.plan(key), self.identity(key)
        return ReferencedRun(plan, identity) if plan and identity else None

    def confirm_weights(self, plan: Plan, identity: ModelIdentity, found: WeightsFingerprint) -> None:
        """Refuse weights other than those first found for a run or, when only a path names them, for its answers."""
        by_path = identity.scope.startswith("run-")
        folder = f"{_scope(plan.namespace, identity.scope)}/" if by_path else _file(plan.key, "")
        if self._first(found, f"{folder}weights.json") != found:
            raise Fault(
                Reason.WEIGHTS_CHANGED,
                f"The weights at {plan.model.source} are not those that gave the stored answers. "
                "Write each checkpoint to a path of its own, and start a new run.",
            )

    def answers(self, namespace: str, scope: str) -> AnswerCache:
        return AnswerCache(self.objects, f"{_scope(namespace, scope)}/segments")

    def batches(self, namespace: str, scope: str) -> list[SubmittedBatch]:
        """They lie beside the answers, so that any run which may use those waits for them."""
        return list(self._readable(SubmittedBatch, f"{_scope(namespace, scope)}/batches"))

    def put_batch(self, namespace: str, scope: str, batch: SubmittedBatch) -> None:
        self.objects.put(f"{_scope(namespace, scope)}/batches/{batch.name}.json", batch.encode())

    def spending(self, key: RunKey) -> Spending:
        return self._read(Spending, _file(key, "spending.json")) or Spending()

    def put_spending(self, key: RunKey, spending: Spending) -> None:
        self.objects.put(_file(key, "spending.json"), spending.encode())

    def standing(self, key: RunKey) -> RaceStanding | None:
        return self._read(RaceStanding, _file(key, "race.json"))

    def put_standing(self, key: RunKey, standing: RaceStanding) -> None:
        self.objects.put(_file(key, "race.json"), standing.encode())

    def put_samples(self, key: RunKey, benchmark: str, attempt: str, index: int, chunk: bytes) -> None:
        self.objects.put(_chunk(key, benchmark, attempt, index), chunk)

    def chunk(self, key: RunKey, benchmark: str, attempt: str, index: int) -> bytes | None:
        return self.objects.get(_chunk(key, benchmark, attempt, index))

    def finish(self, key: RunKey, benchmark: str, outcome: Outcome) -> Outcome:
        """Store a benchmark's outcome. The first one stands, and only its attempt's samples are kept."""
        outcome = self._first(outcome, _file(key, f"benchmarks/{benchmark}/outcome.json"))
        if outcome.result:
            self.objects.delete(name for name in self._chunks(key, benchmark) if _attempt(name) != outcome.attempt)
        return outcome

    def outcome(self, key: RunKey, benchmark: str) -> Outcome | None:
        return self._read(Outcome, _file(key, f"benchmarks/{benchmark}/outcome.json"))

    def outcomes(self, plan: Plan) -> dict[str, Outcome]:
        return {each.name: outcome for each in plan.benchmarks if (outcome := self.outcome(plan.key, each.name))}

    def reopen(self, plan: Plan) -> None:
        """Go on with a run under a plan that measures the same, and forget the outcomes that may no longer hold."""
        self.objects.put(_file(plan.key, "plan.json"), plan.encode())
        standing = self.standing(plan.key)
        for name, outcome in self.outcomes(plan).items():
            result, dropped = outcome.result, standing is not None and outcome == standing.outcome
            # A file of answers may have been written anew, and maxErrorRate may now allow fewer errors.
            if result is None or plan.model.recorded or (result.errors and not result.external) or dropped:
                self.objects.delete([_file(plan.key, f"benchmarks/{name}/outcome.json")])

    def samples(self, key: RunKey, benchmark: str) -> Iterator[Sample]:
        """Each sample once: from the attempt that ended the benchmark, or else the one that got furthest."""
        chunks = self._chunks(key, benchmark)
        outcome = self.outcome(key, benchmark)
        sizes: Counter[str] = Counter()
        for name, size in chunks.items():
            sizes[_attempt(name)] += size
        attempt = outcome.attempt if outcome else max(sizes, key=sizes.__getitem__, default=None)
        for name in (name for name in chunks if _attempt(name) == attempt):
            try:
                yield from map(Sample.decode, gzip.decompress(self.objects.get(name) or b"").splitlines())
            except (OSError, EOFError, zlib.error, ValidationError):
                raise self._damaged(name) from None

    def count(self, key: RunKey, benchmark: str, name: str) -> EventCount | None:
        """How many of a benchmark's samples an EvalSLO found good, if that was stored."""
        return self._read(EventCount, _file(key, f"benchmarks/{benchmark}/counts/{name}.json"))

    def put_count(self, key: RunKey, benchmark: str, name: str, count: EventCount) -> None:
        self.objects.put(_file(key, f"benchmarks/{benchmark}/counts/{name}.json"), count.encode())

    def publish(self, benchmark: Benchmark) -> None:
        """Add a benchmark to a laptop's catalogue, or replace the one of its name."""
        self.prepare_to_write()
        # With its defaults written out, a metric's direction would read as the author's word.
        document = benchmark.document() | {"spec": benchmark.as_written()["spec"]}
        self.objects.put(f"catalogue/{benchmark.metadata.name}.json", json.dumps(document).encode())

    def published(self) -> list[Benchmark]:
        return list(self._readable(Benchmark, "catalogue"))

    def record_sweep(self, suite: EvalSuite) -> None:
        """A laptop's sweep, with the status that a cluster would keep in its EvalSuite."""
        self.prepare_to_write()
        self.objects.put(_sweep(suite), suite.encode())

    def sweeps(self, namespace: str | None) -> list[EvalSuite]:
        return list(self._readable(EvalSuite, f"sweeps/{namespace}" if namespace else "sweeps"))

    def submit(self, key: RunKey, benchmark: str, outcome: Outcome, samples: Sequence[Sample]) -> None:
        """Store scores that were made elsewhere. The first that are given stand."""
        if samples:
            rows = (self.images.take_from(key, sample).encode() + b"\n" for sample in samples)
            self.put_samples(key, benchmark, outcome.attempt, 0, gzip.compress(b"".join(rows), 1))
        if self.finish(key, benchmark, outcome).attempt != outcome.attempt:
            raise InputError(f"{benchmark} already has its scores. Make another run with `evalplane external create`.")

    def put_log(self, key: RunKey, name: str, text: str) -> None:
        """Keep the end of a log, such as runner-gsm8k or server-0."""
        self.objects.put(_file(key, f"logs/{name}.log"), redact(text)[-MAX_LOG_CHARACTERS:].encode(errors="replace"))

    def logs(self, key: RunKey) -> dict[str, str]:
        return {
            name.rpartition("/")[2].removesuffix(".log"): (self.objects.get(name) or b"").decode(errors="replace")
            for name in self.objects.sizes(_file(key, "logs"))
        }

    def prune(
        self,
        before: datetime,
        *,
        namespace: str | None = None,
        keep: Collection[RunKey] = (),
        slos: Collection[EvalSLO] = (),
        dry_run: bool = False,
    ) -> list[EvalRun]:
        """Remove the runs that ended, or if unfinished began, before a time, and the answers that only they used.

        A suite's baseline stays, a run whose name is leased, a run in the window of one of the `slos`, and the baseline
        of any run that stays for such a reason or for its age. Whatever cannot be read is taken to be in use, unless
        its run is removed.
        """
        ledger = {RunKey.of(run): run for run in self.ledger(namespace)}
        leased = {(lease.namespace, lease.name) for lease in self.leases.live(*filter(None, [namespace]))}
        keep = [*keep, *(key for key, run in ledger.items() if (key.namespace, run.metadata.name) in leased)]
        old = expired(list(ledger.values()), before, keep, slos, time.time())
        places = {key.namespace for key in old}
        # From the entries' names, so that one which cannot be read counts too.
        known = {key for key in {*keep, *self.recorded(namespace)} if key.namespace in places}
        uses = {key: self._uses(key, ledger.get(key)) for key in known | old.keys()}
        baselines = {used.baseline for key, used in uses.items() if key not in old}
        old = {key: run for key, run in old.items() if key not in baselines}
        if not dry_run:
            for place in {key.namespace for key in old}:
                gone = {key: run for key, run in old.items() if key.namespace == place}
                uses |= {begun: self._uses(begun, None) for begun in self.recorded(place) - uses.keys()}
                self._prune_answers(place, uses, gone, before)
                self.images.prune(place, {key.uid for key in gone})
                self.leases.remove_stale(place)
                for key in gone:
                    self.objects.delete(self.objects.sizes(_file(key, "").rstrip("/")))
                # The only writes come once there is room. The entries go last, so that a prune can be repeated.
                self.objects.put(f"pruned/{place}.json", self.pruned(place).including(gone.values()).encode())
                left = {run.metadata.name for key, run in ledger.items() if key.namespace == place and key not in gone}
                self.objects.delete(
                    _sweep(each) for each in self.sweeps(place) if left.isdisjoint(each.status.run_names)
                )
                self.usage.keep(gone.values())
                self.objects.delete(map(_entry, gone))
        return list(old.values())

    def pruned(self, namespace: str) -> PruningRecord:
        return self._unless_damaged(PruningRecord, f"pruned/{namespace}.json") or PruningRecord()

    def _uses(self, key: RunKey, run: EvalRun | None) -> _Uses:
        provenance = (run and run.status.provenance) or Provenance()
        used = _Uses({provenance.model.scope} if provenance.model else set())
        baseline = provenance.baseline
        try:
            if identity := self.identity(key):
                used.scopes.add(identity.scope)
            if plan := self.plan(key):
                used.scopes |= {*plan.verdict_scopes.values(), *([plan.identity.scope] if plan.identity else ())}
                baseline = plan.baseline
        except DamagedError:
            used.complete = False
        used.baseline = RunKey(key.namespace, baseline.uid) if baseline else None
        return used

    def _prune_answers(
        self, namespace: str, uses: Mapping[RunKey, _Uses], gone: Collection[RunKey], before: datetime
    ) -> None:
        kept = {key: used for key, used in uses.items() if key.namespace == namespace and key not in gone}
        if damaged := next((key for key, used in kept.items() if not used.complete), None):
            log.warning(
                "No answers of %s are removed: %s has a damaged file, and may use any.", namespace, _file(damaged, "")
            )
            return
        in_use = {scope for used in kept.values() for scope in used.scopes}
        freed = {scope for key in gone for scope in uses[key].scopes}
        files = defaultdict(list)
        for name in self.objects.sizes(f"answers/{namespace}"):
            files[name.split("/")[2]].append(name)
        for scope in files.keys() - in_use:
            # A scope that no run names was left by a damaged run or, if recent, belongs to one that is starting.
            if scope in freed or _last_written(files[scope]) < before.timestamp():
                self.objects.delete(files[scope])

    def _chunks(self, key: RunKey, benchmark: str) -> dict[str, int]:
        return self.objects.sizes(_file(key, f"benchmarks/{benchmark}/samples"))

    def _first(self, record: R, name: str) -> R:
        return record if self.objects.create(name, record.encode()) else self._read(type(record), name) or record

    def _read(self, kind: type[R], name: str) -> R | None:
        content = self.objects.get(name)
        try:
            return None if content is None else kind.decode(content)
        except ValidationError:
            raise self._damaged(name) from None

    def _readable(self, kind: type[R], prefix: str) -> Iterator[R]:
        return (record for name in self.objects.sizes(prefix) if (record := self._unless_damaged(kind, name)))

    def _read_entry(self, name: str) -> EvalRun | None:
        return self._unless_damaged(EvalRun, name)

    def _unless_damaged(self, kind: type[R], name: str) -> R | None:
        try:
            return self._read(kind, name)
        except DamagedError:
            log.warning("%s is damaged, and is left out.", name)
            return None

    def _damaged(self, name: str) -> Fault:
        return DamagedError(Reason.STORE_FAILED, f"{self.location}/{name} is damaged. Restore it, or prune the run.")


def _entry(key: RunKey) -> str:
    return f"ledger/{key.namespace}/{key.uid}.json"


def _sweep(suite: EvalSuite) -> str:
    return f"sweeps/{suite.metadata.namespace or 'default'}/{suite.metadata.name}.json"


def _file(key: RunKey, name: str) -> str:
    return f"runs/{key.namespace}/{key.uid}/{name}"


def _chunk(key: RunKey, benchmark: str, attempt: str, index: int) -> str:
    return _file(key, f"benchmarks/{benchmark}/samples/{attempt}/{index:08d}.jsonl.gz")


def _scope(namespace: str, scope: str) -> str:
    return f"answers/{namespace}/{scope}"


def _attempt(chunk: str) -> str:
    return chunk.split("/")[-2]


def _last_written(files: Sequence[str]) -> float:
    """When a scope's newest segment was begun. One that has none yet counts as new."""
    times = (re.search(r"/segments/(\d{20})-", name) for name in files)
    return max((int(found[1]) / 1e9 for found in times if found), default=math.inf)

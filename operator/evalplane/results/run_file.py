"""A run with its samples in one file, which another machine can take as its baseline."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from evalplane.api.base import SUITE_LABEL, Record, user_path
from evalplane.api.documents import decode, read_bytes
from evalplane.api.errors import InputError, Reason
from evalplane.api.run import EvalRun
from evalplane.api.samples import Outcome, Sample
from evalplane.planning.plan import CatalogEntry, Plan, RunKey
from evalplane.results.reader import ResultsSource
from evalplane.store.runs import Store

FORMAT = 1
MAX_BYTES = 512 * 2**20
_AGAIN = "Write it with `evalplane export RUN --file FILE`."


class RunFile(Record):
    evalplane_run_file: int
    """The format. A reader refuses a higher one."""
    run: EvalRun
    plan: Plan
    outcomes: dict[str, Outcome]
    samples: dict[str, list[Sample]]

    @classmethod
    def of(cls, run: EvalRun, source: ResultsSource) -> Self:
        names = [result.benchmark for result in run.status.results]
        outcomes = {name: outcome for name in names if (outcome := source.outcome(run, name))}
        if not (plan := source.frozen_plan(run)) or len(outcomes) < len(names):
            raise InputError(f"The samples of {run.metadata.name} are no longer in the store.")
        samples = {name: sorted(source.samples(run, name), key=lambda s: (s.id, s.repeat)) for name in names}
        # Where it was sent says nothing of its scores, and would make a second export differ from the first.
        status = run.status.model_copy(update={"destinations": None})
        metadata = run.metadata.model_copy(update={"annotations": None})
        run = run.model_copy(update={"metadata": metadata, "status": status})
        return cls(evalplane_run_file=FORMAT, run=run, plan=plan, outcomes=outcomes, samples=samples)

    @classmethod
    def read(cls, path: Path) -> Self:
        raw = read_bytes(path, MAX_BYTES)
        try:
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1) if path.suffix == ".gz" else raw
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{path}: it is cut short, or is not compressed with gzip. {_AGAIN}") from None
        if len(raw) > MAX_BYTES:
            raise InputError(f"{path}: it unpacks to more than the limit of {MAX_BYTES:,} bytes.")
        text = decode(raw, str(path))
        if not (marker := re.search(r'"evalplaneRunFile"\s*:\s*(\d{1,9})', text)):
            raise InputError(f"{path}: this is not a run with its samples. {_AGAIN}")
        if int(marker[1]) > FORMAT:
            raise InputError(f"{path}: it has format {marker[1]}, and needs a newer evalplane.")
        try:
            found = cls.decode(text)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "its JSON"
            raise InputError(f"{path}: it is damaged at {where}: {problem['msg']}. {_AGAIN}") from None
        if flaw := next(found._flaws(), None):
            raise InputError(f"{path}: it is damaged: {flaw}. {_AGAIN}")
        return found

    def content(self, *, compressed: bool) -> bytes:
        """JSON with a sample on each line, so that a diff shows which have changed."""
        head = self.model_dump_json(exclude={"samples"}, exclude_none=True, indent=1).removesuffix("\n}")
        lists = (
            f"{json.dumps(name)}: [\n" + ",\n".join(each.encode().decode() for each in samples) + "\n]"
            for name, samples in self.samples.items()
        )
        text = f'{head},\n "samples": {{\n' + ",\n".join(lists) + "\n}}\n"
        return gzip.compress(text.encode(), 6, mtime=0) if compressed else text.encode()

    def placed_in(self, store: Store, namespace: str) -> Self:
        """As a run of that namespace, which displaces no run of its name and is no suite's."""
        metadata, uid = self.run.metadata, self.plan.uid
        namesake = store.latest(namespace, metadata.name)
        name = f"{metadata.name[:240]}-{uid[:8]}" if namesake and namesake.metadata.uid != uid else metadata.name
        labels = {key: value for key, value in (metadata.labels or {}).items() if not key.startswith(SUITE_LABEL)}
        place = {"name": name, "namespace": namespace}
        metadata = metadata.model_copy(update=place | {"labels": labels or None})
        # Its destinations were the other machine's, and are not to be sent this machine's credentials.
        spec = self.run.spec.model_copy(update={"destinations": None})
        run = self.run.model_copy(update={"metadata": metadata, "spec": spec})
        return self.model_copy(update={"run": run, "plan": self.plan.model_copy(update=place)})

    def add_to(self, store: Store) -> None:
        """The ledger's entry comes last, so that an addition which is cut short can be repeated."""
        store.create_plan(self.plan)
        for name, outcome in self.outcomes.items():
            store.submit(self.plan.key, name, outcome, self.samples[name])
        store.usage.disown(self.run)
        store.record(self.run)

    def _flaws(self) -> Iterator[str]:
        """The UID and the benchmarks' names become paths in a store."""
        if self.plan.uid != self.run.metadata.uid or not re.fullmatch("[a-z0-9][-a-z0-9]{7,62}", self.plan.uid):
            yield "its plan and its run do not have one UID"
        names = {result.benchmark for result in self.run.status.results}
        if not (names == self.outcomes.keys() == self.samples.keys() <= {b.name for b in self.run.spec.benchmarks}):
            yield "its scores and its samples are of different benchmarks"
        for result in self.run.status.results:
            found, wanted = len(self.samples[result.benchmark]), result.samples + result.errors
            if found != wanted and (found or not result.external):
                yield f"{result.benchmark} has {found:,} of its {wanted:,} samples"


def named_file(source: ResultsSource, text: str) -> RunFile | None:
    """The file that an argument names in place of a run. A run that has this very name comes first."""
    path = user_path(text)
    if not (path.is_file() or "/" in text or text.endswith((".json", ".gz"))):
        return None
    try:
        source.get(text)
    except InputError as error:
        if error.reason != Reason.RUN_NOT_FOUND:
            raise
        if path.exists() or "/" in text:
            return RunFile.read(path)
        raise InputError(f"There is no run and no file named {text!r}. {_AGAIN}", error.reason) from None
    return None


class SourceWithFiles:
    """A ResultsSource that also has the runs of the files among some names. Nothing is stored."""

    def __init__(self, source: ResultsSource, *names: str | None) -> None:
        self._source = source
        self._by_name = {name: file for name in names if name and (file := named_file(source, name))}
        self._by_uid = {file.plan.uid: file for file in self._by_name.values()}

    def runs(self) -> list[EvalRun]:
        return self._source.runs()

    def catalogue(self) -> dict[str, CatalogEntry]:
        return self._source.catalogue()

    def get(self, name: str) -> EvalRun:
        file = self._by_name.get(name) or self._by_uid.get(name)
        return file.run if file else self._source.get(name)

    def samples(self, run: EvalRun, benchmark: str) -> Iterator[Sample]:
        file = self._by_uid.get(RunKey.of(run).uid)
        return iter(file.samples.get(benchmark, ())) if file else self._source.samples(run, benchmark)

    def outcome(self, run: EvalRun, benchmark: str) -> Outcome | None:
        file = self._by_uid.get(RunKey.of(run).uid)
        return file.outcomes.get(benchmark) if file else self._source.outcome(run, benchmark)

    def frozen_plan(self, run: EvalRun) -> Plan | None:
        file = self._by_uid.get(RunKey.of(run).uid)
        return file.plan if file else self._source.frozen_plan(run)

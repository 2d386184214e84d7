"""Usage that the ledger does not show: that of pruned runs and of idle warm servers. Every function blocks."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from pydantic import ValidationError

from evalplane.api.base import Record, now
from evalplane.api.errors import Fault, Reason
from evalplane.api.run import EvalRun
from evalplane.planning.plan import RunKey
from evalplane.planning.usage import MonthlyUsage, UsageCounts, billing_month, month_of
from evalplane.store.objects import ObjectStore

_IMPORTED = "imported.json"
_writing = threading.Lock()


class _Entries(Record):
    entries: dict[str, UsageCounts] = {}
    """By a run's UID, so that a prune which is repeated counts no run twice."""


class UsageBook:
    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    def keep(self, runs: Iterable[EvalRun]) -> None:
        """Before their entries leave the ledger."""
        files: dict[str, dict[str, UsageCounts]] = defaultdict(dict)
        for run in runs:
            key = RunKey.of(run)
            files[f"usage/{key.namespace}/{billing_month(run)}/pruned.json"][key.uid] = UsageCounts.of(run)
        for name, entries in files.items():
            with _writing:
                self._write(name, self._read(name) | entries)

    def add_idle(self, namespace: str, gpu_seconds: int) -> None:
        month = month_of(now())
        name, entry = f"usage/{namespace}/{month}/idle.json", f"idle-{month}"
        with _writing:
            before = self._read(name).get(entry, UsageCounts()).idle_gpu_seconds
            self._write(name, {entry: UsageCounts(idle_gpu_seconds=before + gpu_seconds)})

    def disown(self, run: EvalRun) -> None:
        """For a run that was made elsewhere, and is only kept here as a baseline."""
        key = RunKey.of(run)
        name = f"usage/{key.namespace}/{billing_month(run)}/{_IMPORTED}"
        with _writing:
            self._write(name, self._read(name) | {key.uid: UsageCounts()})

    def namespaces(self) -> set[str]:
        return {name.split("/")[1] for name in self._objects.sizes("usage")}

    def by_month(self, namespace: str, ledger: Iterable[EvalRun]) -> list[MonthlyUsage]:
        """The ledger is read first, so that a run which is pruned meanwhile is found in one place or the other."""
        found = {RunKey.of(run).uid: (billing_month(run), UsageCounts.of(run)) for run in ledger}
        imported: set[str] = set()
        for name in self._objects.sizes(f"usage/{namespace}"):
            entries, (*_, month, kind) = self._read(name), name.split("/")
            imported |= entries.keys() if kind == _IMPORTED else set()
            found = {uid: (month, counts) for uid, counts in entries.items()} | found
        months = defaultdict(list)
        for uid in found.keys() - imported:
            months[found[uid][0]].append(found[uid][1])
        return [MonthlyUsage.total(namespace, month, months[month]) for month in sorted(months)]

    def _read(self, name: str) -> dict[str, UsageCounts]:
        try:
            return _Entries.decode(self._objects.get(name) or b"{}").entries
        except ValidationError:
            message = f"The store's {name} is damaged. Restore it, or delete it and lose the usage that it recorded."
            raise Fault(Reason.STORE_FAILED, message) from None

    def _write(self, name: str, entries: dict[str, UsageCounts]) -> None:
        self._objects.put(name, _Entries(entries=entries).model_dump_json(exclude_defaults=True).encode())

"""What a laptop and a cluster can both do, and the choice between them."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from evalplane.api.errors import InputError
from evalplane.api.user_folders import data_folder

if TYPE_CHECKING:
    from evalplane.api.benchmark import Benchmark
    from evalplane.api.destination import DestinationStatus
    from evalplane.api.images import Image
    from evalplane.api.labels import Label
    from evalplane.api.manifests import ManifestSet
    from evalplane.api.run import EvalRun
    from evalplane.api.samples import Outcome, Sample
    from evalplane.api.slo import EvalSLO
    from evalplane.api.suite import EvalSuite
    from evalplane.planning.plan import CatalogEntry, Plan
    from evalplane.planning.usage import MonthlyUsage
    from evalplane.results.run_file import RunFile

OnStop = Callable[[Callable[[], object]], AbstractContextManager[None]]
"""A backend enters this, with a function that suspends the run, for as long as that function may be called.

Any thread may call it, and so may a signal's handler.
"""


def never_stop(_stop: Callable[[], object]) -> AbstractContextManager[None]:
    return nullcontext()


class Backend(Protocol):
    def runs(self) -> "list[EvalRun]":
        """Oldest first."""

    def get(self, name: str) -> "EvalRun": ...

    def samples(self, run: "EvalRun", benchmark: str) -> "Iterator[Sample]": ...

    def image(self, run: "EvalRun", name: str) -> "Image | None":
        """One that a sample of the run shows as `sha256:NAME`."""

    def labels(self, run: "EvalRun", benchmark: str) -> "list[Label]": ...

    def put_label(self, run: "EvalRun", benchmark: str, label: "Label") -> None:
        """It replaces that person's label of that sample. One with no verdict removes it."""

    def outcome(self, run: "EvalRun", benchmark: str) -> "Outcome | None": ...

    def logs(self, run: "EvalRun") -> dict[str, str]:
        """By name, such as runner-gsm8k or server-0."""

    def prune(self, before: datetime, *, dry_run: bool, slos: "Sequence[EvalSLO]" = ()) -> "list[EvalRun]":
        """The runs in the window of one of these EvalSLOs, or of a cluster's own, stay."""

    def suites(self) -> "list[EvalSuite]":
        """A cluster's. A laptop has those of its sweeps."""

    def slos(self) -> "list[EvalSLO]":
        """A cluster's, as the operator last saw them. A laptop keeps none."""

    def budgets(self, slos: "Sequence[EvalSLO]") -> "list[EvalSLO]":
        """Each with the status that the ledger gives it now. Nothing is changed."""

    def usage(self, *, everywhere: bool = False) -> "list[MonthlyUsage]":
        """By namespace and then month. `everywhere` adds the other namespaces that the user may read."""

    def catalogue(self) -> "dict[str, CatalogEntry]":
        """The benchmarks that a run can name."""

    def publish(self, benchmark: "Benchmark") -> None: ...

    def frozen_plan(self, run: "EvalRun") -> "Plan | None": ...

    def submit(self, run: "EvalRun", benchmark: str, outcome: "Outcome", samples: "Sequence[Sample]") -> "EvalRun":
        """Give an external run the scores of one benchmark, and return it with them."""

    def offer_baseline(self, file: "RunFile") -> None:
        """Let runs name a file's run as their baseline, by its UID. It is stored when the first of them starts."""

    def record_exports(self, run: "EvalRun", statuses: "Sequence[DestinationStatus]") -> None:
        """Note that some of a run's own destinations were tried again."""

    def plan(self, run: "EvalRun", given: "ManifestSet") -> "Plan":
        """What a run would do. Nothing is changed."""

    def run(
        self, run: "EvalRun", given: "ManifestSet", on_status: "Callable[[EvalRun], None]", on_stop: OnStop = never_stop
    ) -> "EvalRun":
        """Return the run once it has ended, waits for outside scores or is suspended."""


def open_backend(store: str | None, cluster: bool, namespace: str | None, data_dir: Path | None = None) -> Backend:
    if cluster:
        from evalplane.sdk.cluster.backend import ClusterBackend

        if store:
            raise InputError("--store: with --cluster, runs are in the operator's store. Leave one of them out.")
        if data_dir:
            logging.getLogger(__name__).info("%s is not used: a cluster has its own data mirror.", data_dir)
        return ClusterBackend(namespace)

    from evalplane.sdk.laptop import LocalBackend

    if data_dir and not data_dir.is_dir():
        raise InputError(f"--data-dir: {data_dir} is not a folder.")
    data_dir = data_dir and data_dir.resolve()
    return LocalBackend(store or os.environ.get("EVALPLANE_STORE") or str(data_folder()), namespace, data_dir)

"""All runs, suites and error budgets."""

from collections.abc import Callable
from typing import TypeVar

from evalplane.api.base import Record
from evalplane.api.errors import Fault
from evalplane.api.redaction import redact
from evalplane.api.slo import EvalSLO, EvalSLOStatus
from evalplane.results.formatting import budget_notes
from evalplane.results.index import ResultsIndex
from evalplane.results.overview.groups import GroupSummary, group_summary, groups_of
from evalplane.results.overview.source import source_of
from evalplane.results.overview.summaries import RunSummary, summary_of

T = TypeVar("T")


class BudgetSummary(Record):
    name: str
    events: str
    objective: float
    window: str
    status: EvalSLOStatus
    notes: list[str]


class RunListing(Record):
    runs: list[RunSummary]
    """Newest first."""
    groups: list[GroupSummary]
    budgets: list[BudgetSummary]
    unread: list[str]
    """Why suites or budgets are missing. Reading runs takes no right to list those."""


def list_runs(index: ResultsIndex) -> RunListing:
    source, unread = source_of(index), []

    def if_allowed(read: Callable[[], list[T]]) -> list[T]:
        try:
            return read()
        except Fault as fault:
            unread.append(redact(fault.message))
            return []

    groups = map(group_summary, groups_of(index.runs, if_allowed(source.suites)))
    slos = if_allowed(lambda: source.budgets(index.slos) if index.slos else source.slos())
    return RunListing(
        runs=[summary_of(run) for run in reversed(index.runs)],
        groups=sorted(groups, key=lambda each: -each.last_run.timestamp() if each.last_run else 0),
        budgets=list(map(_budget, slos)),
        unread=unread,
    )


def _budget(slo: EvalSLO) -> BudgetSummary:
    about = slo.spec.model_dump(include={"events", "objective", "window"})
    return BudgetSummary(name=slo.metadata.name, status=slo.status, notes=budget_notes(slo), **about)

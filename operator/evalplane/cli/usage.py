"""`evalplane usage`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, out, plain, print_result, table

if TYPE_CHECKING:
    from evalplane.planning.usage import MonthlyUsage

_USED = ("RUNS", "GPU HOURS", "IDLE", "JUDGE TOKENS")
_SAVED = ("CACHED ANSWERS", "CACHED VERDICTS", "STOPPED EARLY", "RACED OUT")


def usage(
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Only this month, in UTC.")] = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Every namespace whose runs you may read.")
    ] = False,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show GPU hours and judge tokens by namespace and month, and what the cache, early stopping and racing saved."""
    if month is not None and not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
        raise InputError("--month: write a year and a month, such as 2026-03.")
    if everywhere and namespace:
        raise InputError("--all-namespaces: it includes the one that --namespace names. Leave one of them out.")
    months = open_backend(store, cluster, namespace).usage(everywhere=everywhere)
    print_result([each for each in months if month in (None, each.month)], _show, output)


def _show(months: "list[MonthlyUsage]") -> None:
    if not months:
        err.print("No usage is recorded.")
        return
    rows = table("NAMESPACE", "MONTH", *_USED, *_SAVED, right=(*_USED, *_SAVED))
    for each in months:
        hours = f"{each.gpu_hours:,.2f}", f"{each.idle_gpu_seconds / 3600:,.2f}"
        counts = (each.judge_prompt_tokens + each.judge_completion_tokens, each.cached_answers, each.cached_verdicts)
        skipped = each.skipped_by_early_stopping, each.skipped_by_racing
        rows.add_row(each.namespace, each.month, f"{each.runs:,}", *hours, *(f"{n:,}" for n in (*counts, *skipped)))
    out.print(rows)
    err.print("IDLE is the part of the GPU hours that no run used. The last four columns count what was not asked.")
    if unmetered := sum(each.unmetered_runs for each in months):
        note = f"Judged runs with a benchmark that gave no result, whose tokens are not counted: {unmetered:,}."
        err.print(plain(note, "yellow"))

"""Comparisons and verdicts, for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evalplane.api.status import EvalRunStatus
from evalplane.api.verdict import Delta, Verdict
from evalplane.results.formatting import delta_cells, number
from evalplane.scoring.comparison import Comparison
from evalplane.scoring.expectations import Expectation, Movement, TradeOff
from evalplane.scoring.usage import is_latency
from evalplane.scoring.verdicts import explain
from evalplane.views.console import out, plain, table

if TYPE_CHECKING:
    from evalplane.results.compare import RunComparison

_COLOURS = {Verdict.PASSED: "green", Verdict.FAILED: "red", Verdict.INCONCLUSIVE: "yellow"}
_FLIPS_SHOWN = 10
_DELTA_COLUMNS = ("Change", "95% interval", "p", "Better", "Worse", "Detectable")
_HAPPENED = {
    "up": "it went up",
    "down": "it went down",
    "same": "it did not move significantly",
    None: "it has no interval to test",
}


def show_gate(status: EvalRunStatus) -> None:
    if status.gate is None:
        return
    if status.verdict:
        warned = status.verdict == Verdict.INCONCLUSIVE and not status.gate.blocked
        out.print(
            plain(f"Gate: {status.verdict}{' (only a warning)' if warned else ''}", f"bold {_COLOURS[status.verdict]}")
        )
    for rule in status.gate.rules:
        out.print(plain(f"  {explain(rule)}", _COLOURS[rule.verdict]))
    if health := status.gate.health:
        out.print(plain(f"Health: {health.score:g}, grade {health.grade}. The weakest is {health.weakest}."))


def show_warnings(status: EvalRunStatus) -> None:
    for warning in status.warnings or ():
        out.print(plain(f"warning: {warning}", "yellow"))


def show_run_comparison(found: "RunComparison") -> None:
    for comparison in found.benchmarks:
        show_comparison(found.base, found.candidate, comparison)
    show_intent(found.expectations or (), found.trade_off)


def show_comparison(base: str, candidate: str, comparison: Comparison) -> None:
    out.print(
        plain(comparison.benchmark, "bold"),
        plain(f"(what differs: {', '.join(comparison.changed) or 'nothing known'})\n"),
    )
    metrics = table("Metric", "Base", "Candidate", *_DELTA_COLUMNS, right=("Base", "Candidate", "Change"))
    for each in comparison.metrics:
        scores = (number(each.base, each.ratio), number(each.candidate, each.ratio))
        delta = Delta(value=each.delta.value) if is_latency(each.name) else each.delta
        metrics.add_row(each.name, *scores, *delta_cells(delta, each.ratio), style="bold" * each.primary)
    out.print(metrics)
    if any(is_latency(each.name) for each in comparison.metrics):
        out.print(plain("Latency is not tested: it also follows the load and the network at the time of a run.", "dim"))
    if comparison.slices:
        ratio = next(each.ratio for each in comparison.metrics if each.name == comparison.focus)
        slices = table("Category", "Problems", *_DELTA_COLUMNS, right=("Problems", "Change"))
        for part in sorted(comparison.slices, key=lambda part: part.delta.value):
            slices.add_row(part.category, part.delta.pairs, *delta_cells(part.delta, ratio))
        out.print("", slices, sep="\n")
    out.print()
    for run, ids in ((candidate, comparison.improved), (base, comparison.regressed)):
        if ids:
            more = f", and {len(ids) - _FLIPS_SHOWN:,} more" if len(ids) > _FLIPS_SHOWN else ""
            out.print(plain(f"Better in {run}: {', '.join(ids[:_FLIPS_SHOWN])}{more}"))
    for warning in comparison.warnings:
        out.print(plain(f"warning: {warning}", "yellow"))


def show_intent(expectations: Sequence[Expectation], trade_off: TradeOff | None) -> None:
    for each in expectations:
        verdict = plain("As intended:", "green") if each.met else plain("Not as intended:", "red")
        meant = "stay the same" if each.expected == "same" else f"go {each.expected}"
        change = number(each.change, each.ratio, "+")
        out.print(verdict, plain(f"{_name(each)} was to {meant}, and {_HAPPENED[each.moved]} ({change})."))
    if trade_off:
        better, worse = (
            ", ".join(f"{_name(each)} ({number(each.change, each.ratio, '+')})" for each in side)
            for side in (trade_off.better, trade_off.worse)
        )
        out.print(plain("Trade-off:", "bold yellow"), plain(f"better on {better}, but worse on {worse}."))


def _name(movement: Movement) -> str:
    return f"{movement.benchmark} {movement.metric}"

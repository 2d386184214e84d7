"""Drift and users' feedback, for people."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalplane.api.production import Drift, Feedback, HardCases, MetricAgreement
from evalplane.api.status import BenchmarkResult
from evalplane.views.console import out, plain, table

if TYPE_CHECKING:
    from evalplane.results.production import DriftReport, FeedbackReport

_VERDICTS = {
    "Drifted": ("{} no longer looks like production", "yellow"),
    "NoDriftFound": ("no drift from {} was found", "green"),
    "TooFewSamples": ("there is too little to tell whether {} looks like production", "yellow"),
}
_FOUND = {True: "drifted", False: "none found", None: "not tested"}


def show_drift(report: "DriftReport") -> None:
    for drift in report.benchmarks:
        out.print(plain(f"{drift.benchmark}:", "bold"), plain(_verdict(drift), _VERDICTS[drift.verdict][1]))
        checks = table("Aspect", "Drift", "p", "Clearest difference", right=("p",))
        for check in drift.checks:
            p_value = "" if check.p_value is None else "<0.001" if check.p_value < 0.001 else f"{check.p_value:.3f}"
            checks.add_row(
                check.aspect, _FOUND[check.drifted], p_value, check.message, style="bold" * bool(check.drifted)
            )
        out.print()
        out.print(checks)
        if drift.gaps:
            out.print(plain("\nWhat production has that the set lacks", "bold"))
        for gap in drift.gaps:
            shares = f"{gap.production:.1%} of production, {gap.evaluation:.1%} of the set"
            out.print(plain(f"{gap.aspect}: {gap.name} ({shares})"))
            for example in gap.examples:
                out.print(plain(f"  {example.id}", "dim"), plain(" ".join((example.text or "").split())))
        out.print()


def show_feedback(report: "FeedbackReport") -> None:
    for feedback in report.benchmarks:
        out.print(plain(f"{feedback.benchmark}:", "bold"), plain(_rated(feedback)))
        rows = table("Metric", "Agreement", "95% interval", "Conversations", "", right=("Agreement", "Conversations"))
        for each in feedback.metrics:
            interval = f"{each.low:.2f} to {each.high:.2f}"
            rows.add_row(each.metric, f"{each.value:.2f}", interval, f"{each.conversations:,}", _reading(each))
        out.print()
        out.print(
            rows if feedback.metrics else plain("Agreement needs scores of answers that users rated differently.")
        )
        if feedback.hard_cases:
            out.print(plain(f"\n{_hard_cases(feedback.hard_cases)}"))
        out.print()


def production_notes(result: BenchmarkResult) -> Iterator[str]:
    """A line for each thing that a run's `drift` and `feedback` found."""
    if drift := result.drift:
        aspects = ", ".join(check.aspect for check in drift.checks if check.drifted)
        yield _verdict(drift) + (f" It differs in {aspects}. `evalplane drift` has examples." if aspects else "")
    if feedback := result.feedback:
        primary = (each for each in feedback.metrics if result.headline and each.metric == result.headline.name)
        agreement = (f" {m.metric} agrees {m.value:.2f} ({m.low:.2f} to {m.high:.2f})." for m in primary)
        yield _rated(feedback) + "".join(agreement)
    if result.hard_cases:
        yield _hard_cases(result.hard_cases)


def _verdict(drift: Drift) -> str:
    sizes = f"{drift.evaluation_conversations:,} conversations against {drift.production_conversations:,}"
    return f"{_VERDICTS[drift.verdict][0].format(drift.evaluation_run)} ({sizes})."


def _rated(feedback: Feedback) -> str:
    disliked = "" if feedback.disliked is None else f", and disliked {feedback.disliked:,}"
    return f"users rated {feedback.rated:,} of {feedback.conversations:,} conversations in {feedback.column}{disliked}."


def _hard_cases(cases: HardCases) -> str:
    return f"Hard cases: {cases.failed:,} failed, {cases.disliked:,} were disliked, and {cases.both:,} more were both."


def _reading(agreement: MetricAgreement) -> str:
    if agreement.low > 0.5:
        return "better than chance"
    return "opposite to users" if agreement.high < 0.5 else "may be chance"

"""Runs as Markdown, for a pull request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote

from evalplane.api.errors import Fault, InputError
from evalplane.api.redaction import redact
from evalplane.api.run import EvalRun
from evalplane.api.samples import Sample
from evalplane.api.service import as_text
from evalplane.api.status import EvalRunStatus, Phase
from evalplane.api.verdict import Verdict
from evalplane.results.confidential import WITHHELD
from evalplane.results.exporters.files import ReportExporter
from evalplane.results.exporters.summary import SCORE_COLUMNS, all_warnings, printable, score_rows
from evalplane.results.exporters.worse_samples import WorseSample, worse_samples
from evalplane.results.formatting import number
from evalplane.results.reader import ResultsReader, ResultsSource

_MARKS = {Verdict.PASSED: "✅", Verdict.FAILED: "❌", Verdict.INCONCLUSIVE: "⚠️"}
_SAMPLES_SHOWN = 10
_CHARACTERS_SHOWN = 200


class MarkdownExporter(ReportExporter):
    option_names = ("path", "samples")
    default_path = "{run}.md"

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        super().__init__(options, credential)
        if not options.get("samples", "0").isdecimal():
            raise InputError("the option samples of markdown is a number: how many that got worse to show.")

    def render(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> str:
        return markdown(runs, source, int(self.options.get("samples", _SAMPLES_SHOWN)))


def markdown(runs: Sequence[EvalRun], source: ResultsSource | None = None, samples: int = _SAMPLES_SHOWN) -> str:
    """With a `source`, each benchmark shows so many of the samples that got worse."""
    blocks: list[str] = []
    for run in runs:
        blocks += _blocks(run)
        if source and samples:
            blocks += _got_worse(ResultsReader(source), run, samples)
    return "\n\n".join(blocks) + "\n"


def _blocks(run: EvalRun) -> Iterator[str]:
    status, gate = run.status, run.status.gate
    yield f"### {escape(status.model or run.spec.model.display_name)}: {_headline(status)}"
    baseline = status.provenance and status.provenance.baseline
    name = f"[`{run.metadata.name}`]({quote(status.url, safe=':/#&=')})" if status.url else f"`{run.metadata.name}`"
    yield f"Run {name}" + (f", compared with `{baseline.name}`." if baseline else ".")
    if status.phase != Phase.SUCCEEDED and status.ready:
        yield f"> {escape(status.ready.reason)}: {escape(status.ready.message)}"
    if gate and gate.rules:
        rows = [
            (
                f"{_MARKS[rule.verdict]} {rule.verdict}",
                rule.message
                + (f" About {rule.samples_needed:,} problems would settle it." if rule.samples_needed else ""),
                rule.reason or "",
            )
            for rule in gate.rules
        ]
        yield _table(("Verdict", "Rule", "Reason"), rows)
    if gate and gate.rules_omitted:
        yield f"{gate.rules_omitted} more rules are not shown."
    if status.results:
        yield _table(SCORE_COLUMNS, [row for result in status.results for row in score_rows(result)])
    if health := gate and gate.health:
        yield f"Health: {health.score:g}, grade {health.grade}. The weakest is {escape(health.weakest)}."
    if warnings := all_warnings(status):
        yield "\n".join(f"- ⚠️ {escape(warning)}" for warning in warnings)


def _got_worse(reader: ResultsReader, run: EvalRun, most: int) -> Iterator[str]:
    try:
        for benchmark, metric, worse in worse_samples(reader, run):
            yield f"#### {escape(benchmark)}: {len(worse):,} got worse on {escape(metric.name)}"
            yield "\n".join(line for each in worse[:most] for line in _sample_lines(each))
            if len(worse) > most:
                yield f"{len(worse) - most:,} more are not shown. `evalplane compare` lists them all with `-o json`."
    except Fault as fault:  # The verdict above matters more than this.
        yield f"The samples that got worse cannot be shown. {escape(redact(fault.message))}"


def _sample_lines(worse: WorseSample) -> Iterator[str]:
    scores = (number(each, ratio=False) for each in (worse.score_before, worse.score_after))
    yield f"- {_quoted(worse.after.id)}: {' → '.join(scores)}"
    if str(worse.after.prompt).startswith(WITHHELD):
        return
    texts = {
        "Prompt": _question(worse.after),
        "Expected": worse.after.target,
        "Before": None if worse.before.answer is None else worse.before.final_text,
        "Now": None if worse.after.answer is None else worse.after.final_text,
    }
    yield from (f"  - {name}: {_quoted(text)}" for name, text in texts.items() if text is not None)


def _question(sample: Sample) -> str | None:
    """The end of the prompt, since solved examples and instructions come first."""
    text = sample.prompt if isinstance(sample.prompt, str) else as_text(sample.prompt[-1].get("content") or "")
    text = " ".join(redact(text).split())
    return f"…{text[1 - _CHARACTERS_SHOWN :]}" if len(text) > _CHARACTERS_SHOWN else text or None


def _quoted(text: str) -> str:
    """A sample's text as a code span, in which nothing is markup, a link or a mention."""
    line, half = " ".join(printable(redact(text)).split()), _CHARACTERS_SHOWN // 2
    if len(line) > _CHARACTERS_SHOWN:
        line = f"{line[:half]} … {line[-half:]}"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`" if line else "(empty)"


def _headline(status: EvalRunStatus) -> str:
    if status.verdict:
        warned = status.verdict == Verdict.INCONCLUSIVE and status.gate and not status.gate.blocked
        return f"{_MARKS[status.verdict]} gate {status.verdict.lower()}" + (" (only a warning)" if warned else "")
    if status.failure:
        return f"{_MARKS[Verdict.FAILED]} the run failed"
    return "scored" if status.finished else "not finished"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def escape(text: str) -> str:
    """Text that a manifest or a server wrote, which must not add markup or mention anyone."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&#$]", r"\\\g<0>", " ".join(printable(text).split()))
    return re.sub(r"(?<![A-Za-z0-9])@", "@\u2060", escaped)

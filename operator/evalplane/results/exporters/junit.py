"""Runs as JUnit XML, for a CI system's test report."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Phase
from evalplane.api.verdict import Verdict
from evalplane.results.exporters.files import ReportExporter
from evalplane.results.exporters.summary import all_warnings, printable, score_rows
from evalplane.results.reader import ResultsSource
from evalplane.scoring.verdicts import explain


class JunitExporter(ReportExporter):
    default_path = "{run}.xml"

    def render(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> str:
        return junit_xml(runs)


def junit_xml(runs: Sequence[EvalRun]) -> str:
    """A test suite for each run, with a case for the run itself and one for each rule."""
    root = ElementTree.Element("testsuites", name="evalplane")
    for run in runs:
        status = run.status
        model = printable(status.model or run.spec.model.display_name)
        suite = ElementTree.SubElement(root, "testsuite", name=run.metadata.name)
        if status.started_at and status.finished_at:
            suite.set("time", f"{(status.finished_at - status.started_at).total_seconds():.0f}")
        for name, problem, text in _cases(status):
            case = ElementTree.SubElement(suite, "testcase", classname=model, name=printable(name))
            message = {"message": printable(text).partition("\n")[0]} if problem else {}
            ElementTree.SubElement(case, problem or "system-out", message).text = printable(text)
    for element in (root, *root):
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(count, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(status: EvalRunStatus) -> Iterator[tuple[str, str | None, str]]:
    """Each case's name, its JUnit element if it did not pass, and its text."""
    warnings = "".join(f"\nwarning: {each}" for each in all_warnings(status))
    if status.phase == Phase.SUCCEEDED:
        rows = (row for result in status.results for row in score_rows(result))
        yield "run", None, "\n".join("  ".join(filter(None, row)) for row in rows) + warnings
        for result in status.results:
            yield from ((f"{result.benchmark} {each.name}", "skipped", each.reason) for each in result.skipped or ())
    else:
        problem = f"{status.ready.reason}: {status.ready.message}" if status.ready else "It has not started."
        yield "run", "error", problem + warnings
    if status.gate:
        undecided = "failure" if status.gate.blocked else "skipped"
        problems = {Verdict.FAILED: "failure", Verdict.INCONCLUSIVE: undecided}
        for rule in status.gate.rules:
            name = " ".join(filter(None, (f"required[{rule.rule}]", rule.benchmark, rule.metric)))
            name = f"SLO {rule.slo}" if rule.slo else name
            yield name, problems.get(rule.verdict), explain(rule)

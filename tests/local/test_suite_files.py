"""A suite's file on a laptop, and the reports that CI takes from a run."""

from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from evalplane.api.status import Condition, EvalRunStatus
from evalplane.api.verdict import GateStatus, RuleResult
from evalplane.results.exporters.junit import junit_xml
from evalplane.results.exporters.markdown import markdown
from evalplane.testing import ScriptedServer
from tests.support.builders import NOON, a_result, a_run
from tests.support.cluster.gitops import evalsuite
from tests.support.command import adds, primary

MARKUP = "a | b <img src=x> [c](d) `e` **f** @team\n# g \x1b[31m"


def rendered(text):
    return MarkdownIt().enable("table").render(text)


def counts(text):
    root = ElementTree.fromstring(text)
    return [int(root.get(count)) for count in ("tests", "failures", "errors", "skipped")]


@pytest.mark.slow
def test_each_model_of_a_suite_is_compared_with_its_own_last_pass_and_ci_gets_reports(evalplane, tmp_path):
    gate = {"required": [{"threshold": 0.5, "reason": "the launch bar"}]}
    template = {"benchmarks": [{"name": "sums"}], "baseline": {"lastPassed": True}, "gate": gate}

    with ScriptedServer(lambda prompt, body: "0" if body["model"] == "broken" else adds(prompt)) as server:

        def run(served, *flags, status):
            models = [{"name": name, "endpoint": {"url": server.url, "model": served[name]}} for name in served]
            (tmp_path / "suite.yaml").write_text(yaml.safe_dump(evalsuite("release", template, models=models)))
            return evalplane.json("run", "-f", "suite.yaml", "-f", evalplane.pack(), *flags, status=status)

        first = run({"small": "sound", "large": "sound"}, status=0)
        second = run({"small": "sound", "large": "broken"}, "--summary=out/pr.md", "--junit=out/junit.xml", status=1)

    assert [each["status"]["verdict"] for each in second] == ["Passed", "Failed"]
    baselines = [each["status"]["provenance"]["baseline"]["uid"] for each in second]
    assert baselines == [each["metadata"]["uid"] for each in first]
    assert primary(second[1])["delta"]["value"] == pytest.approx(-0.7)
    summary = (tmp_path / "out/pr.md").read_text()
    for text in ("small: ✅ gate passed", "large: ❌ gate failed", "the launch bar", first[1]["metadata"]["name"]):
        assert text in summary
    assert counts((tmp_path / "out/junit.xml").read_text()) == [4, 1, 0, 0]
    evalplane("get", second[1]["metadata"]["name"], "--summary=again.md")
    assert summary.endswith((tmp_path / "again.md").read_text())


def test_a_live_suite_needs_a_cluster(evalplane):
    assert "Add --cluster" in evalplane("run", "--suite=release", status=2).stderr


@pytest.mark.parametrize(("blocked", "expected"), [(True, [2, 1, 0, 0]), (False, [2, 0, 0, 1])])
def test_an_inconclusive_rule_fails_junit_only_if_it_blocks_and_its_text_adds_no_markup(blocked, expected):
    rule = RuleResult(rule=0, verdict="Inconclusive", message=MARKUP, reason=MARKUP, samples_needed=1200)
    gate = GateStatus(blocked=blocked, rules=[rule])
    status = EvalRunStatus(phase="Succeeded", verdict="Inconclusive", model=MARKUP, gate=gate, results=[a_result()])
    run = a_run().model_copy(update={"status": status})

    assert counts(junit_xml([run])) == expected
    page = rendered(markdown([run]))
    assert page.count("a | b &lt;img src=x&gt; [c](d) `e` **f**") == 3 and page.count("<td>") == 3 + 6
    assert "@team" not in page and "\x1b" not in page and "About 1,200 problems" in page


@pytest.mark.parametrize("phase", ["Failed", "Suspended"])
def test_a_run_without_scores_is_an_error_in_both_reports(phase):
    ready = Condition(type="Ready", status="False", reason="Cause", message=MARKUP, last_transition_time=NOON)
    run = a_run().model_copy(update={"status": EvalRunStatus(phase=phase, conditions=[ready])})
    assert counts(junit_xml([run])) == [1, 0, 1, 0]
    assert "Cause: a | b &lt;img" in rendered(markdown([run]))

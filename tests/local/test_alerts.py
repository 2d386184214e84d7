"""The alert rules, under promtool. A real Prometheus loads them in tests/cluster/test_alerts.py."""

import json
import re
from collections import defaultdict

import pytest
import yaml

from tests.local.test_chart import Rendered
from tests.support import needs
from tests.support.alert_cases import CASES
from tests.support.cluster.release import CHART
from tests.support.prometheus import promtool, render_rules

PLAIN_FILE = CHART / "files/alerts.yaml"
RUNBOOKS = needs.ROOT / "docs/operate/alerts.md"
MINUTES_PENDING = {
    "EvalplaneRunsFailing": 15,
    "EvalplaneReconcileErrors": 15,
    "EvalplaneStoreFilling": 5,
    "EvalplaneStoreFailing": 2,
    "EvalplaneWatchRefused": 5,
    "EvalplaneOperatorDown": 5,
}
MINUTES_KEPT = 15
# From which minute each pod reports what. The gaps are two restarts and a spell of failed scrapes.
START, SECOND_GAP, FIX, END = 190, 242, 260, 280
STORY = {
    0: ("first", "well"),
    30: None,
    34: ("second", "well"),
    START: ("second", "during"),
    220: None,
    230: ("third", "during"),
    SECOND_GAP: None,
    252: ("third", "during"),
    FIX: ("third", "well"),
}


def by_name(text):
    [group] = yaml.safe_load(text)["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


RULES = by_name(PLAIN_FILE.read_text())


def input_series(case):
    """A value for each minute. Prometheus marks a series as stale in the first scrape that lacks it."""
    values = defaultdict(lambda: ["_"] * (END + 2))
    scrape = None
    for minute in range(END + 1):
        if scrape := STORY.get(minute, scrape):
            pod, state = scrape
            for series, value in getattr(case, state).items():
                number = 60 * minute - value if "timestamp" in series else value
                values[series.replace("{", f"{{pod='{pod}',")][minute : minute + 2] = str(number), "stale"
    return [{"series": series, "values": " ".join(minutes)} for series, minutes in values.items()]


def unit_test(rule, case):
    """An alert must fire in each minute from the incident's start until after its fix, and in no other."""
    name, alerts, spells = rule["alert"], [], []
    if case.description:
        annotations = rule["annotations"] | {"description": case.description}
        alerts = [{"exp_labels": case.labels, "exp_annotations": annotations}]
        spells = [{"labels": "{}", "value": FIX + MINUTES_KEPT - START - MINUTES_PENDING.get(name, 0)}]
    moments = {START - 1: [], SECOND_GAP + 5: alerts, END: []}
    minutes_firing = f"count_over_time(ALERTS{{alertstate='firing'}}[{END}m])"
    return {
        "name": case.name,
        "interval": "1m",
        "input_series": input_series(case),
        "alert_rule_test": [{"alertname": name, "eval_time": f"{at}m", "exp_alerts": e} for at, e in moments.items()],
        "promql_expr_test": [{"expr": f"sum({minutes_firing})", "eval_time": f"{END}m", "exp_samples": spells}],
    }


@pytest.mark.parametrize("name", RULES)
def test_a_rule_fires_once_for_an_incident_across_gaps_and_restarts_and_is_otherwise_quiet(name, tmp_path):
    cases = CASES[name.removeprefix("Evalplane")]
    assert any(case.description for case in cases)
    (tmp_path / "rule.yaml").write_text(json.dumps({"groups": [{"name": "alone", "rules": [RULES[name]]}]}))
    tests = [unit_test(RULES[name], case) for case in cases]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rule.yaml"], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_every_rule_has_unit_tests_a_runbook_and_values():
    values = yaml.safe_load((CHART / "values.yaml").read_text())["alerts"]["rules"]
    assert list(RULES) == [f"Evalplane{name}" for name in CASES] == [f"Evalplane{name}" for name in values]
    assert list(RULES) == re.findall(r"^### (\w+)\n\n[^#\s]", RUNBOOKS.read_text(), re.MULTILINE)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook_url"] == f"docs/operate/alerts.md#{name.lower()}"


def test_the_plain_file_is_current():
    assert PLAIN_FILE.read_text() == render_rules().stdout, f"run scripts/render-alerts >{PLAIN_FILE}"


def test_the_prometheus_rule_is_optional_and_holds_the_plain_files_rules():
    assert not Rendered().of("PrometheusRule")
    [rule] = Rendered(alerts={"prometheusRule": {"enabled": True, "labels": {"release": "kps"}}}).of("PrometheusRule")
    assert rule["metadata"]["labels"]["release"] == "kps"
    assert rule["spec"] == yaml.safe_load(PLAIN_FILE.read_text())


def test_values_reach_the_rules(tmp_path):
    rules = {
        "SlowBurn": {"enabled": False},
        "GateFailed": {"owner": 'release\'s "owners"', "severity": "critical", "for": "2m"},
        "ResultsStale": {"after": "12d1h30m5s"},
    }
    alerts = {"owner": "ml", "labels": {"tier": "1"}, "scrapeLabels": {"job": "evals"}, "rules": rules}
    alerts |= {"runbookUrl": "https://wiki.test/alerts", "keepFiringFor": "1h"}
    text = render_rules("--set=alerts.rules.JudgeDrift.change=0.25", values={"alerts": alerts}).stdout
    (tmp_path / "rules.yaml").write_text(text)
    promtool("check", "rules", tmp_path / "rules.yaml")

    found = by_name(text)
    assert RULES.keys() - found.keys() == {"EvalplaneSlowBurn"}
    gate = found["EvalplaneGateFailed"]
    assert (gate["for"], gate["keep_firing_for"]) == ("2m", "1h")
    assert gate["annotations"]["runbook_url"] == "https://wiki.test/alerts#evalplanegatefailed"
    assert gate["labels"] == {
        "owner": '{{ or $labels.owner "release\'s \\"owners\\"" }}',
        "severity": '{{ or $labels.severity "critical" }}',
        "tier": "1",
    }
    assert found["EvalplaneFastBurn"]["labels"]["owner"] == '{{ or $labels.owner "ml" }}'
    assert "> 1042205)" in found["EvalplaneResultsStale"]["expr"]
    assert found["EvalplaneJudgeDrift"]["expr"].endswith("> 0.25")
    for rule in found.values():
        assert rule["expr"].count("evalplane_") == rule["expr"].count('job="evals"}')


def test_with_the_service_monitor_another_releases_operator_hides_no_outage():
    rules = by_name(render_rules("--namespace=ops", "--set=metrics.serviceMonitor.enabled=true").stdout)
    assert rules["EvalplaneOperatorDown"]["expr"] == 'absent(evalplane_build_info{job="evalplane", namespace="ops"})'
    assert 'job="evalplane"}' in rules["EvalplaneGateFailed"]["expr"]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("rules.FastBurns.enabled=false", "FastBurns"),
        ("rules.GateFailed.after=1h", "rules/GateFailed"),
        ("rules.GateFailed.severity=page", "severity"),
        ("rules.RunStuck.after=30m1h", "RunStuck/after"),
        ("rules.FastBurn.rate=0.5", "FastBurn/rate"),
        ("labels.owner=ml", "labels/owner"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_prints_no_rules(setting, named):
    done = render_rules(f"--set=alerts.{setting}", check=False)
    assert (done.returncode, done.stdout) == (1, "") and named in done.stderr

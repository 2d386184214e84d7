"""The exposition and the dashboards, as promtool and Helm take them."""

import json
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from evalplane.controller.metrics import MetricsExporter, read_outcomes
from evalplane.store.runs import Store
from tests.support import dashboards, needs
from tests.support.cluster.release import CHART
from tests.support.ended import ended, full_outcome, store_run
from tests.support.prometheus import check_exposition, promtool

AWKWARD = 'a"} 1\nevalplane_score{model="b\\n,{{x}} <i>=1+1\t数学 🙂\\'


async def test_labels_stay_text_and_promtool_passes_the_exposition(tmp_path):
    store, exporter = Store(str(tmp_path)), MetricsExporter(100)
    outcomes = full_outcome(category=AWKWARD), full_outcome("labels", calibration=True)
    exporter.show(store_run(store, *outcomes, model=AWKWARD, verdict="Failed"))
    exporter.show(ended(minute=1, model=AWKWARD, failure="HarnessFailed"))
    await read_outcomes(exporter, store)
    text = exporter.snapshot([]).render().decode()
    check_exposition(text)
    labels = [sample.labels for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {each["model"] for each in labels if "model" in each} == {AWKWARD}
    assert {each["category"] for each in labels if "category" in each} == {AWKWARD, "algebra", "geometry"}


def test_the_interval_band_breaks_where_the_version_changes_and_not_where_the_operator_restarts(tmp_path):
    query = dict(dashboards.queries("team", "1m"))["evalplane / Engineer: Score and its 95% interval B"]
    subject = f'namespace="team",model="{dashboards.MODEL}",benchmark="{dashboards.BENCHMARK}",metric="m0"'
    lines = ("v", "pod-1", "1 1 stale"), ("v", "pod-2", "_ _ 1 stale"), ("w", "pod-2", "_ _ _ 1 1")
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'{name}{{{subject},version="{version}",instance="{pod}"}}', "values": values}
            for name in ("evalplane_score", "evalplane_score_high")
            for version, pod, values in lines
        ],
        "promql_expr_test": [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": 1}] * drawn}
            for minute, drawn in enumerate((True, True, True, False, True))
        ],
    }
    (tmp_path / "test.yaml").write_text(json.dumps({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yaml")


def config_maps(**values):
    command = [needs.tool("helm"), "template", "evalplane", CHART, "--namespace=ops", "--values=-"]
    given = json.dumps({"dashboards": values, "crds": {"install": False}})
    text = subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout
    return [each for each in yaml.safe_load_all(text) if each and "-dashboard-" in each["metadata"]["name"]]


@pytest.mark.parametrize("values", [{}, {"labels": None}])
def test_the_chart_ships_each_dashboard_for_grafanas_sidecar(values):
    shipped = config_maps(**values)
    assert [json.loads(text) for each in shipped for text in each["data"].values()] == dashboards.boards()
    assert {(e["metadata"]["namespace"], e["metadata"]["labels"]["grafana_dashboard"]) for e in shipped} == {
        ("ops", "1")
    }


@pytest.mark.parametrize(("enabled", "count"), [(True, 5), (False, 0)])
def test_dashboards_can_go_elsewhere_or_be_left_out(enabled, count):
    shipped = config_maps(enabled=enabled, namespace="grafana", annotations={"grafana_folder": "Models"})
    places = [(each["metadata"]["namespace"], each["metadata"]["annotations"]) for each in shipped]
    assert places == [("grafana", {"grafana_folder": "Models"})] * count

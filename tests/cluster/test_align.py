"""`evalplane align` on a cluster's runs."""

import pytest
import yaml

from evalplane.api.base import API_VERSION
from tests.support.history import half_a_year


@pytest.mark.slow
def test_a_clusters_runs_are_aligned_without_the_metrics_that_its_benchmark_has_retired(api, evalplane, tmp_path):
    runs, text = half_a_year(api.namespace)
    metrics = [{"key": "resolved"}, {"key": "polite", "lifecycle": "retired"}]
    spec = {"runner": "external", "suites": ["support"], "metrics": metrics}
    api.apply({"apiVersion": API_VERSION, "kind": "Benchmark", "metadata": {"name": "support"}, "spec": spec})
    api.apply(*(run.as_written() for run in runs[:14]))
    provenance = {"benchmarks": [{"name": "support", "origin": f"{api.namespace}/support", "digest": "0"}]}
    scored = [run.as_written() | {"status": run.status.document() | {"provenance": provenance}} for run in runs[:14]]
    api.kubectl("apply", "--server-side", "--subresource=status", "-f", "-", input=yaml.safe_dump_all(scored))
    (tmp_path / "kpis.csv").write_text(text)
    churn, _ = evalplane.json("align", "--kpis", "kpis.csv", "--cluster", "-n", api.namespace)["figures"]
    assert [(pair["metric"], pair["points"], pair["verdict"]) for pair in churn["metrics"]] == [
        ("resolved", 13, "LoadBearing")
    ]

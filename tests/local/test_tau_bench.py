"""pass^k from τ-bench's recorded trials."""

import lzma

import pytest

from tests.support import needs


def test_gpt_4o_gets_the_published_figures_on_airline(evalplane, tmp_path):
    (tmp_path / "trials.json").write_bytes(lzma.decompress(needs.data("tau-bench/gpt-4o-airline.json.xz").read_bytes()))
    ks = "benchmarks[0].passAt=[1, 2, 3, 4]"
    evalplane("external", "create", "--name", "tau-airline", "-m", "gpt-4o", "--run", "trials", "--set", ks)

    (result,) = evalplane.json("external", "submit", "trials", "--scores", "trials.json")["status"]["results"]

    values = {metric["aggregate"]: metric["value"] for metric in result["metrics"]}
    assert [values[f"pass^{k}"] for k in range(1, 5)] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert [values[f"pass@{k}"] for k in range(1, 5)] == pytest.approx([0.420, 0.567, 0.660, 0.720], abs=5e-4)

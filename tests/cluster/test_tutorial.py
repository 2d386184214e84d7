"""The commands of the first cluster run work, and print what the page shows. `release` does the installing."""

import pytest

from tests.support import needs
from tests.support.cluster.lab import ended
from tests.support.tutorials import follow


def test_a_first_cluster_run(release, cluster, tmp_path):
    assert follow("docs/start/first-cluster-run.md", tmp_path) == 7
    assert cluster.get("evalrun", "first") is None


@pytest.mark.slow
def test_the_readmes_example_gives_a_score_with_no_gpu_and_no_model(release, cluster):
    cluster.apply(needs.ROOT / "examples/runs/first-score.yaml")
    status = ended(cluster, "first-score", timeout=240)["status"]
    assert (status["phase"], status["results"][0]["metrics"][0]["value"]) == ("Succeeded", 0.75)

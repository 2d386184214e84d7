"""An upgrade from the last release's chart, operator and runner, while a run is under way."""

import json

import pytest

from tests.support import released
from tests.support.cluster import images
from tests.support.cluster.lab import SUMS, ended, jobs
from tests.support.cluster.release import CHART, NAME
from tests.support.command import primary

pytestmark = pytest.mark.slow


@pytest.fixture
def install(release, image_values, tmp_path):
    """Installs a chart with the whole values file of the last release. That release is installed, on a new store."""
    chart = released.export(tmp_path, "charts") / "charts/evalplane"
    digest = images.publish_released_runner(image_values).partition("@")[2]
    old = {"registry": images.destination(), "repository": "released-runner", "digest": digest}

    def install(which, operator):
        values = json.dumps({"images": {"operator": operator, "sums": old}})
        release.cluster.helm("upgrade", "--install", NAME, which, "-f", chart / "values.yaml", "-f", "-", input=values)
        release.wait_ready()

    release.uninstall()
    release.cluster.kubectl("delete", "persistentvolumeclaims", "--all")
    try:
        install(chart, old)
        yield install
    finally:
        release.upgrade()


def test_an_upgrade_in_mid_run_loses_nothing(install, release, image_values, lab):
    cluster = lab.cluster
    lab.start("earlier")
    earlier = ended(cluster, "earlier")
    assert earlier["status"]["provenance"]["evalplane"] == released.VERSION
    run = lab.start("under-way", hold=True, baseline={"run": "earlier"})
    lab.halfway("under-way")

    def own_jobs():
        return {job["metadata"]["uid"] for gpu in (True, False) for job in jobs(cluster, run, gpu=gpu)}

    before = own_jobs()
    install(CHART, image_values["images"]["operator"])
    lab.start("later", baseline={"run": "earlier"})
    later = ended(cluster, "later")
    assert later["status"]["provenance"]["evalplane"] != released.VERSION
    assert own_jobs() == before and len(before) == 2
    lab.release("under-way")

    for name in "under-way", "later":
        score = primary(ended(cluster, name))
        assert (score["value"], score["delta"]["pairs"]) == (0.75, SUMS)
    assert cluster.get("evalrun", "earlier")["status"]["results"] == earlier["status"]["results"]
    for name in "earlier", "under-way":
        assert len(lab.evalplane("samples", name)) == SUMS
        assert list(lab.models[name].answered.values()) == [1] * SUMS

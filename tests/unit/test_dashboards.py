"""The dashboards' files, and the list of series in the docs. tests/cluster asks Prometheus every query."""

import re

from dashboards.__main__ import FOLDER, generate
from evalplane.controller.metrics import series
from tests.support import needs
from tests.support.dashboards import boards


def test_the_charts_dashboards_are_current():
    assert {path: path.read_text() for path in FOLDER.iterdir()} == generate(), "Run `python -m dashboards`."


def test_each_dashboard_is_one_screen_of_at_most_five_panels():
    places = {board["uid"]: [panel["gridPos"] for panel in board["panels"]] for board in boards()}
    assert set(places) == {
        f"evalplane-{name}" for name in ("executive", "product", "production", "engineer", "operator")
    }
    for each in places.values():
        assert len(each) <= 5
        assert sum(place["w"] * place["h"] for place in each) == 24 * max(place["y"] + place["h"] for place in each)


def test_the_docs_list_every_series():
    listed = set(re.findall(r"`(evalplane_\w+)`", (needs.ROOT / "docs/reference/metrics.md").read_text()))
    assert {each.name for each in vars(series).values() if isinstance(each, series.MetricFamily)} <= listed

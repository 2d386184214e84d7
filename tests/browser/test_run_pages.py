"""A run's page, the list, a sweep and a grid, in Chromium."""

import re

import pytest

from evalplane.cli.matrix import report
from evalplane.planning.status import SUSPENDED
from tests.support import release_story
from tests.support.browser import accessibility_faults, served
from tests.support.release_story import MARKUP, SLO
from tests.support.showcase import Shelf

VIEWS = {
    "view=run&id=u1": "#cost",
    "view=run&id=u-broken": "#logs pre",
    "view=run&id=u-waiting": "progress",
    "view=runs": "#budgets",
    "view=grid&id=team/prompts": ".reply",
    "view=sweep&id=team/sft": "#race",
}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return release_story.fill(Shelf(tmp_path_factory.mktemp("store")))


@pytest.fixture(scope="module")
def url(shelf):
    with served(shelf.backend, [SLO]) as address:
        yield address


@pytest.fixture(scope="module")
def file(shelf, tmp_path_factory):
    names = ["base", "tuned", "broken", *(f"prompts-{place}" for place in (1, 2, 3, 4))]
    report(written := tmp_path_factory.mktemp("report") / "report.html", names, store=shelf.store.location)
    return written.as_uri()


def tab_to(page, element):
    """With the Tab key alone."""
    element.wait_for()
    for _ in range(60):
        page.keyboard.press("Tab")
        if element.evaluate("(element) => element === document.activeElement"):
            return
    pytest.fail("Tab does not reach it.")


@pytest.mark.parametrize("where", [pytest.param("url", marks=pytest.mark.slow), "file"])
def test_two_clicks_lead_from_a_failed_gate_to_a_sample_that_broke(page, expect, request, where):
    page.goto(request.getfixturevalue(where))
    page.get_by_role("link", name="Gate Failed").click()
    expect(page.locator("#verdict h2")).to_have_text("tuned may not ship: it failed its gate.")
    first, _, unsure, *_ = page.locator(".rule").all()
    expect(first).to_contain_text(re.compile("at most 2 points.*Invoices must add up.*−15.0.*−20.6 to −10.7"))
    expect(unsure).to_contain_text(MARKUP)
    expect(unsure).to_contain_text("About 505 problems, if the scores stay as they are. This run had 200.")
    reach, limit = (first.locator(part).bounding_box() for part in (".reach", ".limit"))
    assert reach["x"] + reach["width"] < limit["x"]
    first.get_by_role("link", name="See the samples that got worse (30)").click()
    expect(page.locator("#samples .pane")).to_contain_text(re.compile(r"130 \+ 130 =.*260.*261", re.DOTALL))
    page.keyboard.press("Escape")
    tab_to(page, page.get_by_role("link", name="See the samples that got worse (15)"))
    page.keyboard.press("Enter")
    expect(page.locator("#samples .pane")).to_contain_text("131 + 131 =")


@pytest.mark.slow
def test_a_failed_run_shows_its_cause_and_log_as_text(page, expect, url, file):
    for address, endpoint in (url, release_story.ENDPOINT), (file, "[withheld]"):
        page.goto(f"{address}#view=run&id=u-broken")
        expect(page.locator("#verdict")).to_contain_text(f"has no verdict.{endpoint} did not answer")
        expect(page.locator("#logs pre")).to_contain_text(MARKUP)
        assert page.locator("#board img").count() == 0


def test_the_list_follows_the_store_and_is_filtered_by_keyboard(page, expect, shelf, url):
    page.goto(f"{url}#view=runs")
    expect(page.locator("#budgets")).to_contain_text(re.compile("Burning41.6%.*330 of 400 samples"))
    page.keyboard.press("/")
    page.keyboard.type("wait")
    rows = page.locator("#runs tbody tr")
    expect(rows).to_have_text([re.compile("waitingQueued120/200")])
    release_story.add_unscored(shelf, "waiting", held=SUSPENDED, done=150)
    page.clock.fast_forward(6000)
    expect(rows).to_have_text([re.compile("waitingSuspended150/200")])
    expect(page.get_by_role("searchbox")).to_be_focused()
    tab_to(page, rows.get_by_role("link"))
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text(re.compile("is suspended.*150 of 200 samples"))


@pytest.mark.parametrize("where", [pytest.param("url", marks=pytest.mark.slow), "file"])
def test_a_grids_answers_stand_side_by_side_and_lead_to_their_samples(page, expect, request, where):
    page.goto(f"{request.getfixturevalue(where)}#view=grid&id=team/prompts")
    expect(page.locator(".reply .said")).to_have_text(["121", "120", "120", MARKUP])
    tab_to(page, page.get_by_role("button", name="Next"))
    page.keyboard.press("Enter")
    expect(page.locator(".reply .said").first).to_have_text("123")
    page.keyboard.press("Enter")
    expect(page.locator(".reply .said").first).to_have_text("125")
    page.reload()
    expect(page.locator(".reply .said").first).to_have_text("125")
    expect(page.locator("#frontier figure").last.locator(".spot:not(.beaten) text")).to_have_text(["1", "3"])
    page.get_by_role("link", name="The whole sample").nth(1).click()
    expect(page.locator("#samples .pane")).to_contain_text("62 + 62 =")


def test_a_sweep_shows_its_pick_its_curve_and_its_race(page, expect, url):
    page.goto(f"{url}#view=runs")
    page.get_by_role("link", name="sft", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text(re.compile("best is checkpoint-2000, with 90.0%.*Tied.*-1500"))
    expect(page.locator("#sweep-curves .keys")).to_contain_text("Baseline 80.0%")
    assert len(page.locator("#sweep-curves polyline").get_attribute("points").split()) == 3
    expect(page.locator("#race")).to_contain_text("checkpoint-500Dropped after 50 problems, for checkpoint-2000")
    page.get_by_role("link", name="See its run").click()
    page.get_by_role("link", name="Sweep sft").click()
    expect(page.locator("#race")).to_be_visible()
    page.goto(f"{url}#view=run&id=gone")
    expect(page.get_by_role("alert")).to_contain_text("may have been pruned")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "choices"), [(1280, "lang=en&theme=light"), (390, "lang=zh&theme=dark"), (390, "lang=en&theme=light")]
)
def test_each_view_fits_and_axe_finds_nothing_serious(page, expect, url, width, choices):
    page.set_viewport_size({"width": width, "height": 800})
    for address, last in VIEWS.items():
        page.goto(f"{url}#{address}&{choices}")
        expect(page.locator(last).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == width, address
        assert accessibility_faults(page) == [], address

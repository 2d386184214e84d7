"""`evalplane ui` and `evalplane report`, in Chromium."""

import re
import signal

import httpx
import psutil
import pytest

from evalplane.cli.matrix import report
from evalplane.store.objects import FileStore
from tests.support.browser import accessibility_faults, served
from tests.support.showcase import Shelf, judged, marks, publish_helpfulness

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"><b>bold</b>'
TRACE = [{"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "refund"}}]}]


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("store"))
    publish_helpfulness(shelf)
    shelf.publish("harm", category="safety", title=MARKUP, metrics=[{"key": "harmful", "direction": "lower"}])
    asked = {"contexts": ["Refunds take five days."]}
    # The long prompts make a page of samples large enough to be compressed in a report.
    good = [judged(1, "Refunded.", "It is within policy.", prompt="Help me. " * 200, **asked)] * 60
    bad = [judged(0.25, MARKUP, f"It promises too much. {MARKUP}", trace=TRACE, **asked)] * 8

    def support(samples):
        return {"marks": samples, "reproducibility_class": "judge-based"}

    shelf.add("base", {"a": marks(50), "harm": marks(40), "support": support(good)})
    for step, right, fields in (1, 40, {"definition": 0}), (2, 45, {"definition": 0}), (3, 52, {}):
        shelf.add(f"sft-{step}", {"a": {"marks": marks(right)} | fields}, model={"series": "sft", "step": step})
    results = {"a": marks(58), "harm": marks(10), "support": support(good[8:] + bad)}
    shelf.add("tuned-first", {"a": marks(30)}, model={"name": "tuned"})
    shelf.add("tuned", results, model={"series": "sft", "step": 4}, baseline="base")
    shelf.add("odd", {"a": [*marks(80), None], "harm": {"marks": marks(1, 5), "limit": 5}}, model={"name": MARKUP})
    shelf.add("check", {"labels": {"marks": marks(9, 10), "calibration": True}})
    return shelf


@pytest.fixture(scope="module")
def url(shelf):
    with served(shelf.backend) as address:
        yield address


def cell(page, model, benchmark):
    return page.locator(f'[data-key="cell/{benchmark}/{model}"]')


def from_matrix_to_sample(page, expect):
    expect(cell(page, "tuned", "support")).to_have_text("90.0%J▼−10.0")
    expect(cell(page, "tuned", "harm")).to_have_class(re.compile("better"))
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    cell(page, "tuned", "support").click()
    expect(page.locator("#change")).to_contain_text(re.compile("Significantly worse.*paired test.*p = 0.0038"))
    expect(page.locator("#card")).to_contain_text(re.compile("no handover.*Minimum70.0%met.*support-quality"))
    expect(page.locator("#slices .row")).to_have_text(
        [re.compile(f"{each}n = 3090.0%−10.0") for each in ("even", "odd")]
    )
    expect(page.locator("#distribution .row")).to_have_text(["15260", "0.2580"])
    expect(page.locator(".problems button")).to_have_count(8)
    page.get_by_role("button", name="support/55").click()
    expect(page.locator(".pane h4")).to_have_text("support/55")
    expect(page.locator(".pane > .field")).to_contain_text(["Refunds take five days."])
    before, after = page.locator(".answer").all()
    expect(before).to_contain_text(re.compile("Refunded.*excellent.*It is within policy."))
    expect(after).to_contain_text(f"It promises too much. {MARKUP}")
    expect(after.locator(".call")).to_contain_text("refund")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert page.locator("img, b").count() == 0


def test_the_served_page_leads_from_the_matrix_to_a_sample(shelf, evalplane, page, expect):
    with evalplane.start("ui", "--port", 0, "--store", shelf.store.location) as server:
        try:
            page.goto(server.stdout.readline().strip())
            from_matrix_to_sample(page, expect)
            listening = [each for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
            assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
            page.reload()
            expect(page.locator(".pane h4")).to_have_text("support/55")
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0


def test_the_report_does_the_same_offline_and_holds_only_the_named_runs_samples(shelf, page, expect, tmp_path):
    report(file := tmp_path / "report.html", ["base", "tuned"], store=shelf.store.location, everything=True)
    requests = []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    from_matrix_to_sample(page, expect)
    page.get_by_role("button", name="Close").click()
    cell(page, "sft-3", "a").click()
    expect(page.locator("#sheet")).to_contain_text("This file has no samples of sft-3.")
    assert [each for each in requests if not each.startswith("data:")] == [file.as_uri()]
    assert 'type="application/gzip"' in file.read_text()

    report(file, store=shelf.store.location)
    assert "Refunded" not in file.read_text()


def test_an_opened_cell_has_the_paired_figures_and_lines_break_between_versions(url, page, expect):
    page.goto(url)
    expect(page.locator("#curves polyline")).to_have_count(2)
    page.locator('[data-key="sort/a"]').click()
    expect(page.locator("tbody .name .title")).to_have_text([MARKUP, "tuned", "sft-3", "sft-2", "sft-1"])
    assert accessibility_faults(page) == []
    expect(page.locator("#judges")).to_contain_text("0.90")
    expect(cell(page, "sft-3", "a")).to_have_attribute("data-test", "paired")
    cell(page, "sft-3", "a").click()
    expect(page.locator("#change")).to_contain_text(re.compile(r"No significant change.*\(2\)paired test.*p = 0.50"))
    page.go_back()
    cell(page, "tuned", "a").click()
    page.locator("#history").get_by_role("button", name="tuned-first").click()
    expect(page.locator("#score .big")).to_have_text("30.0%")
    expect(page.get_by_role("button", name="Got worse")).to_have_text("Got worse20")


def test_the_keyboard_is_enough_and_the_page_speaks_chinese_in_the_dark(url, page, expect):
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    page.get_by_role("button", name="中文").press("Enter")
    expect(page.locator(".titles")).to_contain_text("客服回复有用性")
    expect(page.locator("html")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.keyboard.press("/")
    page.keyboard.type("tun")
    expect(page.locator("tbody .name .title:visible")).to_have_text(["tuned"])
    for key in ("Tab", "Tab", "Enter", "Tab", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("html")).to_have_css("background-color", "rgb(245, 246, 249)")
    expect(page.get_by_role("dialog")).to_have_accessible_name("tuned / 客服回复")
    page.get_by_role("button", name="查看有变化的 8 道题").press("Enter")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".pane")).to_contain_text(re.compile("support/53.*裁判的理由"))
    page.keyboard.press("Escape")
    expect(cell(page, "tuned", "support")).to_be_focused()


def test_the_keyboard_returns_to_a_cell_whose_row_was_compared_while_it_was_open(url, page, expect):
    # The row's request goes unanswered until the block ends.
    with page.route("**/api/rows/**", lambda route: None):
        page.goto(f"{url}#filter=tuned")
        cell(page, "tuned", "support").press("Enter")
        expect(page.locator("#change")).to_contain_text("Significantly worse")
        expect(cell(page, "tuned", "support")).to_have_text("90.0%J…")
    expect(cell(page, "tuned", "support")).to_have_text("90.0%J▼−10.0")
    page.keyboard.press("Escape")
    expect(cell(page, "tuned", "support")).to_be_focused()


def test_an_empty_store_fills_by_itself_and_damaged_samples_are_said(page, expect, tmp_path):
    shelf = Shelf(tmp_path)
    with served(shelf.backend) as url:
        page.goto(url)
        expect(page.get_by_role("heading", name="No scores yet")).to_be_visible()
        shelf.add("m", {"a": marks(50)})
        next(tmp_path.rglob("*.jsonl.gz")).write_text("not samples")
        page.clock.fast_forward(30_000)
        cell(page, "m", "a").click()
        expect(page.locator("#sheet .notice.bad")).to_contain_text("is damaged")
        page.keyboard.press("Escape")
    page.clock.fast_forward(30_000)
    expect(page.get_by_role("alert")).to_contain_text("The scores may be out of date.")


def test_of_many_models_only_those_in_sight_have_their_samples_read(page, expect, tmp_path, monkeypatch):
    shelf = Shelf(tmp_path)
    first = shelf.add("m0", {"a": marks(5, 10), "b": marks(5, 10)})
    uids = [copy.metadata.uid for copy in shelf.copies(first, 99)]
    read, get = [], FileStore.get
    monkeypatch.setattr(FileStore, "get", lambda folder, key: read.append(key) or get(folder, key))
    with served(shelf.backend) as url:
        page.goto(f"{url}#baseline=m0")
        expect(page.locator(".cell")).to_have_count(200)
        expect(cell(page, "m10", "b")).to_have_text("50.0%±0.0")
        expect(cell(page, "m99", "b")).to_have_text("50.0%…")
        assert {key.split("/")[2] for key in read if "/samples/" in key} <= {first.metadata.uid, *uids[:25]}
        cell(page, "m99", "b").scroll_into_view_if_needed()
        expect(cell(page, "m99", "b")).to_have_text("50.0%±0.0")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("example.com", 403), ("localhost.example.com", 403), ("", 403)],
)
def test_only_loopback_names_are_served(url, host, status):
    with httpx.Client(trust_env=False, verify=False, headers={"Host": host}) as client:
        assert {client.get(url + path).status_code for path in ("", "api/matrix")} == {status}


def test_the_server_gives_only_the_matrixs_results_and_compares_only_like_with_like(shelf, url):
    uid = {name: run.metadata.uid for name, run in shelf.runs.items()}
    with httpx.Client(trust_env=False, verify=False, base_url=f"{url}api/results/") as client:
        assert client.get("a/..%2F..%2Fformat.json").status_code == 404
        assert client.get(f"labels/{uid['check']}").status_code == 404
        assert "measure different things" in client.get(f"a/{uid['sft-1']}/against/{uid['base']}").text

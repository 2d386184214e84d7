"""What a person relies on when the matrix decides a release, in Chromium."""

import re
from datetime import timedelta
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings

from evalplane.api.errors import Fault, Reason
from evalplane.api.judge import JudgeSpec
from evalplane.api.status import Phase
from evalplane.cli.matrix import report
from evalplane.local import locks
from evalplane.local.recorder import failed
from tests.support.browser import accessibility_faults, served, text_of
from tests.support.builders import NOON, a_run
from tests.support.random_stores import STORES, compared, stocked
from tests.support.showcase import Shelf, judged, marks

GATE = {"required": [{"maxRegression": "2%"}]}


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setattr("evalplane.planning.resolve.built_in_packs", dict)
    return Shelf(tmp_path / "store")


@pytest.fixture
def url(shelf):
    with served(shelf.backend) as address:
        yield address


def cell(page, model, benchmark="a"):
    return page.locator(f'[data-key="cell/{benchmark}/{model}"]')


def names(page):
    return page.locator(".matrix .name .title")


def test_rows_show_verdicts_and_states(shelf, url, page, expect):
    shelf.add("base", {"a": marks(80)})
    shelf.add("gated", {"a": marks(40)}, baseline="base", gate=GATE)
    half = shelf.add("crashed", {"a": marks(80)})
    half.status.phase = Phase.FAILED
    running = a_run("busy", "u-busy", model={"source": "hf://org/busy"})
    running.status.phase = Phase.RUNNING
    lost = failed(a_run("lost", "u-lost", model={"source": "hf://org/lost"}), Fault(Reason.RUN_NOT_FOUND, "Gone."))
    for run in half, running, lost:
        shelf.store.record(run)
    with locks.holding(shelf.store, running):
        page.goto(url)
        expect(names(page)).to_have_text(["base", "crashed", "gated", "org/busy", "org/lost"])
        expect(page.locator(".matrix .states")).to_have_text(["", "Failed", "Gate Failed", "Running", "Failed"])
    page.clock.fast_forward(30_000)
    expect(page.locator(".matrix .states").nth(3)).to_have_text("Suspended")


def test_a_baseline_that_is_chosen_later_gets_the_paired_test_and_namesakes_get_rows(shelf, url, page, expect):
    def add(name, folder, right):
        shelf.add(name, {"a": marks(right, 60)}, model={"name": None, "source": f"/runs/{folder}/checkpoint-500"})

    add("low", "lr-low", 40)
    add("high", "lr-high", 32)
    page.goto(url)
    page.locator("#baseline").select_option(label="checkpoint-500 (lr-low)")
    marked = cell(page, "checkpoint-500 (lr-high)")
    expect(marked).to_have_text("53.3%▼−13.3")
    expect(marked).to_have_accessible_name(re.compile("against low: Significantly worse · paired test.*p = 0.0078"))
    add("low-again", "lr-low", 40)
    page.reload()
    expect(marked).to_have_accessible_name(re.compile("against low-again: Significantly worse.*p = 0.0078"))


def test_a_link_keeps_its_runs_and_says_when_one_was_pruned(shelf, url, page, expect):
    shelf.add("base", {"a": marks(50)})
    shelf.add("new", {"a": marks(40)}, baseline="base")
    page.goto(url)
    expect(cell(page, "new")).to_have_text("40.0%▼−10.0")
    shelf.add("other", {"a": marks(10)})
    shelf.add("third", {"a": marks(20)}, baseline="other")
    page.clock.fast_forward(30_000)
    expect(cell(page, "third")).to_have_text("20.0%▼−30.0")
    cell(page, "new").click()
    page.locator("#samples").get_by_role("searchbox").fill('"3 ="')
    expect(page.get_by_role("button", name="a/93")).to_be_visible()  # The list before the search has ten as well.
    expect(page.locator(".problems button")).to_have_count(10)
    page.get_by_role("button", name="a/43").click()
    expect(page.locator(".pane h4")).to_have_text("a/43")
    address = page.url

    shelf.add("new-2", {"a": marks(90)}, model={"name": "new"}, baseline="other")
    shelf.add("base-2", {"a": marks(5)}, model={"name": "base"})
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("#change")).to_contain_text("▼−10.0Significantly worse")
    expect(page.locator(".pane h4")).to_have_text("a/43")
    expect(page.locator("#samples").get_by_role("searchbox")).to_have_value('"3 ="')
    expect(page.locator(".problems button")).to_have_count(10)
    expect(page.locator("#baseline option:checked")).to_have_text("base")

    shelf.store.objects.delete([f"ledger/team/{shelf.runs['base'].metadata.uid}.json"])
    page.reload()
    expect(page.locator("#sheet .notice.bad")).to_contain_text("That run, u0, may have been pruned")
    expect(page.locator("#change .change")).to_have_count(0)
    assert shelf.backend.prune(NOON + timedelta(days=9999), dry_run=False)
    page.reload()
    expect(page.locator("#sheet .notice.bad")).to_contain_text("Its run, u1, may have been pruned")
    expect(page.locator("#board .notice.bad")).to_contain_text("The link's baseline, u0, is not here")


def test_a_report_holds_the_named_run_and_its_baseline_and_tells_nothing_else(shelf, page, expect, tmp_path):
    judge = JudgeSpec(endpoint="http://judge.corp.example:81/v1/", model="grader")
    verdict = judged(1, "Yes.", "Right.")
    verdict["judgments"][0]["judge"] = judge.identity

    def add(name, right, model, **spec):
        result = {"marks": [verdict] * right + [0] * (50 - right), "judge": {"identity": judge.identity, "model": "g"}}
        shelf.add(name, {"a": result}, model={"name": model}, judge=judge.document(), **spec)

    add("unreleased-run", 45, "unreleased-model")
    add("base", 40, "base", baseline="unreleased-run", gate=GATE)
    add("rag-a", 30, "rag", baseline="base")
    add("rag-later", 10, "rag")
    report(file := tmp_path / "named.html", ["rag-a"], store=shelf.store.location)
    assert re.findall("unreleased|rag-later|corp.example", text_of(file)) == []
    page.goto(file.as_uri())
    expect(names(page)).to_have_text(["base", "rag"])
    expect(cell(page, "rag")).to_have_text("60.0%▼−20.0")
    cell(page, "rag").click()
    expect(page.locator(".pane")).to_contain_text("grader (openai-compatible:[withheld])")

    report(file := tmp_path / "all.html", ["rag-a"], store=shelf.store.location, everything=True)
    assert "corp.example" not in text_of(file)
    page.goto(file.as_uri())
    expect(names(page)).to_have_text(["base", "rag", "rag (rag-a)", "unreleased-model"])
    expect(cell(page, "rag (rag-a)")).to_have_text("60.0%▼−20.0")

    report(file := tmp_path / "both.html", ["rag-a", "rag-later"], store=shelf.store.location)
    page.goto(file.as_uri())
    expect(cell(page, "rag (rag-later)")).to_have_text("20.0%▼−40.0")


def test_a_reports_baseline_keeps_its_verdict_without_the_rules_that_tell_of_another_run(shelf, page, expect, tmp_path):
    shelf.add("unreleased", {"a": marks(80)})
    shelf.add("base", {"a": marks(79)}, baseline="unreleased", gate=GATE | {"onInconclusive": "warn"})
    shelf.add("new", {"a": marks(70)}, baseline="base")
    report(file := tmp_path / "report.html", ["new"], store=shelf.store.location)
    page.goto(f"{file.as_uri()}#view=run&id=u1")
    expect(page.locator("#verdict h2")).to_have_text("The gate could not decide on base, and is set to warn only.")
    expect(page.locator("#board")).to_contain_text("Its rules are left out")


def test_a_report_has_no_text_of_a_confidential_benchmark_from_a_run_or_its_baseline(shelf, tmp_path):
    asked = [{"mark": 1, "prompt": "Which enzyme?", "answer": "Ligase.", "target": "Kinase"}]
    shelf.add("base", {"a": asked})
    report(file := tmp_path / "report.html", ["base"], store=shelf.store.location)
    assert "Which enzyme?" in text_of(file)
    shelf.publish("a", confidential=True)
    shelf.add("new", {"a": asked}, baseline="base")
    report(file, ["new"], store=shelf.store.location)
    assert re.findall("enzyme|Ligase|Kinase", text_of(file)) == []


@pytest.mark.parametrize("form", ["served", "report"])
def test_a_loss_on_a_second_metric_is_marked_and_leads_to_its_samples(shelf, url, page, expect, tmp_path, form):
    shelf.publish("a", metrics=[{"key": "right"}, {"key": "faithful"}])
    shelf.add("base", {"a": marks(10, 10)})
    unfaithful = [{"mark": 1, "scores": {"right": 1, "faithful": each}} for each in marks(4, 10)]
    shelf.add("new", {"a": unfaithful}, baseline="base")
    report(file := tmp_path / "report.html", ["new"], store=shelf.store.location)
    page.goto(url if form == "served" else file.as_uri())
    expect(cell(page, "new")).to_have_text("100.0%±0.0▼−60.0faithful")
    expect(page.locator(".tally")).to_have_text("▼1")
    cell(page, "new").click()
    expect(page.locator("#change")).to_contain_text("▼−60.0Significantly worse")
    expect(page.locator(".problems button")).to_have_count(6)
    page.locator("#metrics").get_by_role("button", name="right").click()
    expect(page.locator("#change")).to_contain_text("No significant change")
    expect(page.locator("#others")).to_contain_text("faithful ▼−60.0")


@pytest.mark.parametrize("fields", [{"partial": True}, {"sample": 20}])
def test_a_result_that_is_not_whole_still_leads_to_what_broke_against_its_baseline(shelf, url, page, expect, fields):
    shelf.add("base", {"a": marks(50)})
    shelf.add("new", {"a": {"marks": marks(10, 20)} | fields}, baseline="base")
    page.goto(f"{url}#benchmark=a&run=u1")
    expect(page.locator("#change")).to_contain_text("▼−50.0Significantly worse")
    expect(page.locator(".pane h4")).to_have_text("a/10")


def test_a_runs_page_and_the_list_call_a_benchmark_as_the_matrix_does(shelf, url, page, expect):
    shelf.publish("a", title="Arithmetic", i18n={"zh": {"title": "算术"}})
    shelf.add("base", {"a": marks(80)})
    shelf.add("new", {"a": marks(40)}, baseline="base", gate=GATE)
    page.goto(f"{url}#view=runs&find=arithmetic")
    expect(page.locator("#runs tbody tr")).to_contain_text(["Arithmetic"] * 2)
    page.goto(f"{url}#view=run&id=u1&lang=zh")
    for part in "#verdict", ".rule h3", "#scores", "#differences":
        expect(page.locator(part)).to_contain_text("算术")


def test_limited_scores_sort_among_their_like_and_worst_first(shelf, url, page, expect):
    for name, right in ("p", 10), ("q", 15), ("r", 5):
        shelf.add(name, {"a": {"marks": marks(right, 20), "limit": 20}})
    shelf.add("whole", {"a": marks(1)})
    page.goto(url)
    for order in ["whole", "q", "p", "r"], ["whole", "r", "p", "q"], ["p", "q", "r", "whole"]:
        page.locator('[data-key="sort/a"]').click()
        expect(names(page)).to_have_text(order)


@pytest.mark.parametrize(("language", "theme", "width"), [("en", "light", 390), ("zh", "dark", 1280)])
def test_the_page_fits_a_phone_and_axe_finds_nothing(shelf, url, page, expect, language, theme, width):
    shelf.add("base", {"a": marks(20, 40), "b": marks(20, 40)})
    shelf.add("a-model-with-a-long-name", {"a": marks(5, 40), "b": marks(35, 40)}, baseline="base", gate=GATE)
    shelf.add("trial", {"a": {"marks": marks(5, 9), "limit": 9}})
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{url}#lang={language}&theme={theme}")
    expect(page.locator(".tally").first).to_have_text("▲1▼1")
    expect(page.locator(".tally").first).to_be_in_viewport(ratio=1)
    assert page.locator("#masthead").bounding_box()["height"] < 700 / 4.5
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert accessibility_faults(page) == []
    cell(page, "a-model-with-a-long-name").click()
    expect(page.locator(".answer")).to_have_count(2)
    assert page.locator("#sheet .body").evaluate("body => body.scrollWidth - body.clientWidth") == 0
    assert accessibility_faults(page) == []


def test_the_browser_lets_the_page_load_nothing_from_elsewhere(shelf, url, tab, tmp_path):
    report(file := tmp_path / "report.html", store=shelf.store.location)
    attempts = """async elsewhere => {
        const blocked = [];
        addEventListener("securitypolicyviolation", event => blocked.push(event.effectiveDirective));
        const added = (tag, fields) => new Promise(done =>
            document.head.append(Object.assign(document.createElement(tag), fields, {onload: done, onerror: done})));
        await fetch(elsewhere).catch(() => {});
        await added("img", {src: elsewhere});
        await added("script", {src: elsewhere});
        await added("link", {rel: "stylesheet", href: elsewhere});
        await new Promise(done => setTimeout(done, 200));
        return blocked.sort();
    }"""
    with served(shelf.backend) as elsewhere:
        for address in url, file.as_uri():
            tab.goto(address)
            assert tab.evaluate(attempts, elsewhere) == ["connect-src", "img-src", "script-src-elem", "style-src-elem"]
    tab.goto("about:blank")


@pytest.mark.slow
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(runs=STORES)
def test_every_mark_in_the_page_is_the_one_that_compare_gives(page, expect, tmp_path_factory, runs):
    with patch("evalplane.planning.resolve.built_in_packs", dict):
        shelf = stocked(tmp_path_factory.mktemp("store"), runs)
        with served(shelf.backend) as url:
            page.goto(f"{url}#baseline={runs[0]['model']}")
            expect(page.locator("tr.base")).to_be_visible()
            expect(page.locator("[aria-busy]")).to_have_count(0)
            drawn = page.locator(".cell[data-test]").evaluate_all(
                """cells => cells.map(cell => [cell.dataset.key, cell.title, ...[":scope >", ".also"].map(
                    within => cell.querySelector(`${within} .change`)?.className.match(/better|worse/)?.[0])])"""
            )
        shown = {f"cell/{b}/{row.name}": each.run for row in shelf.matrix().models for b, each in row.cells.items()}
        for key, title, *found in drawn:
            expected = compared(shelf, re.search(r"against (run-\d)", title)[1], shown[key], key.split("/")[1])
            (_, right), (_, harm) = expected["right"], expected["harm"]
            assert found == [right, harm] or (found == [right, None] and harm == right)
            assert re.findall(r"harm \S+ Significantly (\w+)", title) == [harm] * bool(harm)

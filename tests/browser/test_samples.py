"""Reading, searching and labelling samples, in Chromium."""

import base64
import getpass
import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from evalplane.cli.matrix import report
from evalplane.web.routes import samples as sample_routes
from tests.support import readable
from tests.support.browser import accessibility_faults, served
from tests.support.readable import MATH_ID, call
from tests.support.showcase import Shelf


@pytest.fixture
def shelf(tmp_path):
    readable.fill(shelf := Shelf(tmp_path / "store"))
    return shelf


@pytest.fixture
def url(shelf):
    with served(shelf.backend) as address:
        yield address


@pytest.fixture
def file(shelf, tmp_path):
    report(path := tmp_path / "report.html", ["tuned"], store=shelf.store.location)
    return path.as_uri()


@pytest.fixture(params=["url", "file"])
def either(request):
    return request.getfixturevalue(request.param)


def labels(shelf, benchmark):
    found = shelf.backend.labels(shelf.runs["tuned"], benchmark)
    return sorted((each.id, each.verdict, each.note, each.by) for each in found)


def report_text(path):
    """With its compressed blocks unpacked."""
    packed = re.findall(r'type="application/gzip"[^>]*>([^<]*)', text := path.read_text())
    return text + "".join(gzip.decompress(base64.b64decode(each)).decode() for each in packed)


def test_truncated_answers_have_a_list_and_a_search_reads_questions_and_answers(either, page, expect):
    page.goto(either)
    cell = page.locator('[data-key="cell/algebra/tuned"]')
    expect(cell.get_by_title("truncated: 12", exact=True)).to_have_text("T")
    cell.click()
    expect(page.locator("#score")).to_contain_text("truncated: 12")
    tabs, listed = page.locator(".tabs button"), page.locator(".problems .title")
    expect(tabs).to_have_text(["Got worse18", "Got better0", "Missed6", "Truncated12", "All60"])
    tabs.nth(3).click()
    expect(listed).to_have_text([f"{number}.json" for number in range(1906, 1918)])

    search = page.get_by_role("searchbox", name="Search questions and answers")
    for query, found in {
        "zebras": ["1955.json"],
        "nowhere": [],
        'ＯＫＡＰＩ 动物 "zebras are"': ["1955.json"],
        '"are zebras"': [],
        "quadratic": ["1900.json"],
    }.items():
        search.fill(query)
        search.press("Enter")
        expect(listed).to_have_text(found)
    expect(page.locator(".answer.own details mark")).to_be_visible()
    page.reload()
    expect(search).to_have_value("quadratic")
    expect(listed).to_have_text(["1900.json"])

    search.fill("")
    page.locator("#slices").get_by_role("button", name="odd").click()
    expect(tabs).to_have_text(["Got worse9", "Got better0", "Missed3", "Truncated6", "All30"])
    page.goto(f"{either}#benchmark=algebra&run=u1&against=u0&tab=missed&category=EVEN")
    expect(listed).to_have_text(["1900.json", "1902.json", "1904.json"])
    page.goto(f"{either}#benchmark=algebra&run=u1&against=u0&sample=gone")
    expect(page.locator(".pane")).to_have_text("These results have no sample gone.")


def test_mathematics_code_reasoning_differences_and_episodes_show_as_such(either, page, expect):
    page.goto(f"{either}#benchmark=algebra&run=u1")
    before, after = page.locator(".answer.other"), page.locator(".answer.own")
    expect(page.locator(".pane > .field mfrac")).to_have_text("34")
    expect(page.locator(".prompt strong")).to_have_text("four")
    expect(after.locator("pre code")).to_have_text("print(min(2, 3) / 4)")
    expect(before.locator("del")).to_have_text(["max", "max"])
    expect(after.locator("ins")).to_have_text(["min", "min"])
    expect(after.locator("mfrac .ins")).to_have_text("2")
    expect(after.get_by_text("no formula is needed")).to_be_hidden()
    after.get_by_text("The model's reasoning").click()
    expect(after.get_by_text("no formula is needed")).to_be_visible()
    page.get_by_label("Plain text").check()
    page.get_by_label("Differences").uncheck()
    expect(after.locator(".final")).to_contain_text(r"$\boxed{\frac{2}{4}}$")
    expect(page.locator("ins, math")).to_have_count(0)

    page.goto(f"{either}#benchmark=agent&run=u1")
    expect(after.locator(".call")).to_have_text(
        ['Callsfind_order{"id": 9007199254740993}Result{"charges": 2}', 'Callsrefund{"amount": 20}Resultrefused']
    )
    expect(after).to_contain_text("ended by the limit on steps")
    expect(after.get_by_text("Look it up first.")).to_be_hidden()
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 240)


def test_a_models_text_stays_text_and_nothing_is_loaded(shelf, url, page, expect):
    away = f"{url}elsewhere"
    markup = f'<img src="{away}" onerror="document.title=1"></script><script>document.title=1</script>'
    texts = [
        markup,
        f"![chart]({away}) and [here](javascript:alert(1)) and <{away}>",
        f"[ref]: {away}",
        rf"$\href{{{away}}}{{x}}$ $\includegraphics{{{away}}}$ $\style{{background:url({away})}}{{x}}$ $\ref{{a}}$",
        r"$\def\a{\a\a}\a$ and $\text{<b>x</b>}\nosuch$",
        "It costs $5 and $10, so 2*3*4 = <<2*12=24>> in __init__, ~5~ &amp; more",
        "| a |\n|---|\n| 1 | dropped |",
        "#### 24",
        f"```{markup}\n{markup}\n```",
    ]
    addresses = [away, "javascript:alert(1)", "data:image/svg+xml,<svg onload=alert(1)>", "sha256:../../format.json"]
    trace = [
        {"role": "assistant", "tool_calls": [call("a", markup, markup), markup]},
        {"role": "tool", "tool_call_id": "a", "content": f"{markup} ![x]({away})"},
        {"role": markup, "content": [{"type": "image_url", "image_url": {"url": each}} for each in addresses]},
    ]
    odd = [{"mark": 0, "answer": "\n\n".join(texts), "trace": trace}, {"mark": 0, "answer": ">" * 9000 + " deep"}]
    shelf.add("odd", {"odd": odd})
    requests = []
    page.on("request", note := lambda request: requests.append(request.url))
    page.goto(f"{url}#benchmark=odd&run=u2")
    for text in texts[:-1]:
        expect(page.locator(".final")).to_contain_text(text)
    expect(page.locator(".final pre code")).to_have_text(markup)
    expect(page.locator(".call").first).to_have_text(f"Calls{markup}{markup}Result{markup} ![x]({away})")
    expect(page.locator(".address code")).to_have_text(addresses[:3])
    expect(page.locator(".picture")).to_have_text("The store no longer has this image.")
    expect(page.locator(".pane :is(img, a, script, b, svg, [href], [src])")).to_have_count(0)
    page.get_by_role("button", name="odd/1").click()
    expect(page.locator(".final")).to_contain_text("deep")
    page.remove_listener("request", note)
    assert [each for each in requests if not each.startswith(("data:", f"{url}api/"))] == [url]
    assert page.title() != "1"


def test_labels_are_given_by_keyboard_and_change_no_score(shelf, url, page, expect):
    def stored():
        return {path: path.read_bytes() for path in Path(shelf.store.location).rglob("*") if path.is_file()}

    before, matrix, me = stored(), shelf.matrix(), getpass.getuser()
    page.goto(f"{url}#benchmark=algebra&run=u1")
    page.get_by_role("button", name="See the samples that changed").press("Enter")
    expect(page.locator(".problems [aria-current]")).to_be_focused()
    page.keyboard.type("2n")
    expect(page.get_by_role("textbox", name="Note")).to_be_focused()
    page.keyboard.type("It took 1 root, j <b>\n")
    # A second verdict replaces the first, and the same one again takes it back.
    for keys in "j21", "j11":
        page.keyboard.type(keys)
        expect(page.locator(".labeller [role=status]")).to_contain_text("Saved" if keys == "j21" else "removed")
    page.keyboard.press("j")
    expect(page.locator(".pane h4")).to_have_text(MATH_ID.format(1903))
    expect(page.locator(".problems .labels:not(:empty)")).to_have_text(["Wrong", "Right"])
    expected = [(MATH_ID.format(1900), "wrong", "It took 1 root, j <b>", me), (MATH_ID.format(1901), "right", None, me)]

    page.goto("about:blank")
    page.goto(f"{url}#benchmark=algebra&run=u1&tab=labelled")
    expect(page.locator(".problems button")).to_have_count(2)
    assert labels(shelf, "algebra") == expected
    expect(page.locator(".labeller [aria-pressed=true]")).to_have_text("2Wrong")
    expect(page.get_by_role("textbox", name="Note")).to_have_value("It took 1 root, j <b>")

    page.goto(f"{url}#benchmark=agent&run=u1")
    expect(page.locator(".verdict-choice")).to_have_text(["1polite", "2curt", "3rude"])
    page.locator(".problems button").first.press("2")
    expect(page.locator(".labeller")).to_contain_text(f"Saved as {me}.")
    assert labels(shelf, "agent") == [("agent/0", "curt", None, me)]
    assert {path: content for path, content in stored().items() if path.parent.name != "labels"} == before
    assert shelf.matrix() == matrix

    page.context.set_offline(True)
    page.keyboard.press("3")
    expect(page.locator("#samples [role=alert]")).to_contain_text("The label of agent/0 was not saved.")
    expect(page.locator(".labeller [aria-pressed=true]")).to_have_text("2curt")


@pytest.mark.slow
def test_another_site_cannot_write_a_label(shelf, url, page):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<form method=post enctype=text/plain><input></form>")

        def log_message(self, *_):
            pass

    route, choice = f"{url}api/results/agent/u1/labels", json.dumps({"id": "agent/0", "verdict": "right"})
    send = "([route, options]) => fetch(route, {method: 'POST', ...options}).then(r => r.status, () => 'refused')"
    as_json = {"body": choice, "headers": {"Content-Type": "application/json"}}
    # A tab of its own, since the browser reports each refusal as an error.
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other, page.context.browser.new_page() as tab:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            tab.goto(f"http://127.0.0.1:{other.server_port}/")
            for options in as_json, as_json | {"mode": "no-cors"}:
                assert tab.evaluate(send, [route, options]) in ("refused", 0)
            with tab.expect_response(route) as posted:
                tab.evaluate(
                    """([route, name]) => {
                        Object.assign(document.querySelector("input"), {name, value: '"}'});
                        Object.assign(document.forms[0], {action: route}).submit();
                    }""",
                    [route, choice[:-1] + ', "note": "'],
                )
            assert posted.value.status == 403
        finally:
            other.shutdown()
    assert labels(shelf, "agent") == []
    page.goto(url)
    assert page.evaluate(send, [route, as_json]) == 200
    assert len(labels(shelf, "agent")) == 1


def test_a_report_is_read_only_and_says_what_it_left_out(shelf, page, expect, tmp_path, monkeypatch, caplog):
    def answers(wrong):
        return [{"mark": int(n not in wrong), "answer": f"word{n}x {hash((n, 0.5)):x}" * 3} for n in range(1000)]

    shelf.publish("secret", confidential=True)
    secret = [{"mark": 1, "prompt": [{"role": "user", "content": [readable.chart().part]}], "answer": "canary"}]
    shelf.add("old", {"many": answers(()), "secret": secret})
    shelf.add("new", {"many": answers((500, 998)), "secret": secret}, baseline="old")
    monkeypatch.setattr(sample_routes, "REPORT_BYTES", 200_000)
    report(path := tmp_path / "report.html", ["new"], store=shelf.store.location)
    [held] = re.findall(r"new: the file has the text of (\d+) of the 1,000 problems of many", caplog.text)
    assert "word998x" in (text := report_text(path))
    assert "canary" not in text
    assert readable.chart().data not in text

    page.goto(f"{path.as_uri()}#benchmark=many&run=u3")
    expect(page.locator(".remarks").first).to_contain_text(f"the text of {held} of the 1,000 problems of new")
    page.get_by_role("button", name="many/998").press("Enter")
    expect(page.locator(".final")).to_contain_text(["word998x", "word998x"])
    expect(page.locator(".labeller")).to_have_count(0)
    page.goto(f"{path.as_uri()}#benchmark=many&run=u3&against=u2&sample=many/900")
    expect(page.locator(".answer.own")).to_contain_text("This file has the score of this sample, but not its text.")


@pytest.mark.parametrize(
    ("width", "keys"), [(1280, "benchmark=agent&lang=en&theme=light"), (390, "benchmark=algebra&lang=zh&theme=dark")]
)
def test_samples_fit_a_phone_and_are_accessible(url, page, expect, width, keys):
    page.set_viewport_size({"width": width, "height": 844})
    page.goto(f"{url}#run=u1&tab=worse&{keys}")
    page.locator(".verdict-choice").first.click()
    expect(page.locator(".problems .labels .pill")).to_have_text("正确" if "zh" in keys else "polite")
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.className)"
    assert page.locator(".body, #samples, .problems, .problem, .pane").evaluate_all(too_wide) == []
    assert accessibility_faults(page) == []

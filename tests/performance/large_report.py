"""A run of 150,000 samples: the size of its report, and searching it, served and as that file."""

import random
import time
from itertools import pairwise

from evalplane.cli.matrix import report
from tests.performance.figures import Figure, under
from tests.support.browser import chromium, served
from tests.support.showcase import Shelf

SAMPLES, WORDS_A_SAMPLE, VOCABULARY = 150_000, 150, 5000
_SOUGHT = SAMPLES - 1


def measure(bench):
    shelf = Shelf(bench.folder())
    shelf.add("large", {"many": _samples()})
    report(file := bench.folder() / "report.html", ["large"], store=shelf.store.location)
    with chromium() as browser, served(shelf.backend) as url:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(300_000)
        served_seconds, file_seconds = (_searches(page, address) for address in (url, file.as_uri()))
        held = page.locator(".remarks .notice").inner_text().partition("has ")[2].partition(" of large")[0]
    yield Figure(f"The report of {SAMPLES:,} samples", file.stat().st_size / 1e6, under(20), f"It has {held}", " MB")
    for where, (opened, first, later) in ("the served page", served_seconds), ("that report", file_seconds):
        detail = f"{opened:.1f} s to open the cell, and {first:.1f} s for the first search"
        yield Figure(f"A search of them in {where}", later, None, detail, " s")


def _samples():
    """Words in random order compress worse than prose. One answer is truncated, so a report holds it."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(2, 8))) for _ in range(VOCABULARY)]

    def text():
        return " ".join(draw.choices(words, k=WORDS_A_SAMPLE // 2))

    return [
        {"mark": int(n % 4 > 0), "prompt": text(), "answer": f"{text()} #{n}#", "truncated": n == _SOUGHT}
        for n in range(SAMPLES)
    ]


def _searches(page, address):
    times = [time.perf_counter()]
    page.goto(f"{address}#benchmark=many&run=u0")
    page.locator(".pane h4").wait_for()
    times.append(time.perf_counter())
    for number in _SOUGHT, 4:
        page.locator("#samples [type=search]").fill(f"#{number}#")
        page.keyboard.press("Enter")
        page.locator(".pane mark", has_text=f"#{number}#").wait_for()
        times.append(time.perf_counter())
    return [end - start for start, end in pairwise(times)]

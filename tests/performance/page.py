"""How long the page's first view takes as models pile up."""

import time
from statistics import median

from tests.performance.figures import Figure, at_most
from tests.support.browser import chromium, served
from tests.support.showcase import Shelf, marks

SMALL, LARGE, BENCHMARKS, SAMPLES, ROUNDS = 15, 150, 15, 200, 5
_IN_SIGHT_ARE_COMPARED = """() => document.querySelector("tbody tr") && [...document.querySelectorAll("tr[aria-busy]")]
    .every(row => row.getBoundingClientRect().top > innerHeight)"""


def measure(bench):
    shelves = [_filled(bench.folder(), models) for models in (SMALL, LARGE)]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        # In turn, so that other work on the machine slows both alike. The first round warms the browser.
        rounds = [[_seconds(page, shelf) for shelf in shelves] for _ in range(ROUNDS + 1)][1:]
    for index, what in enumerate(("The page's scores", "The page's marks")):
        small, large = (median(each[size][index] for each in rounds) for size in (0, 1))
        detail = f"{large:.2f} s against {small:.2f} s"
        yield Figure(f"{what} with {LARGE} models against {SMALL}", large / small, at_most(2), detail)


def _filled(folder, models):
    shelf = Shelf(folder)
    first = shelf.add("m0", {f"b{index}": marks(SAMPLES // 2, SAMPLES) for index in range(BENCHMARKS)})
    shelf.copies(first, models - 1)
    return shelf


def _seconds(page, shelf):
    """Until the scores show, and until the rows in sight have their marks. The server has compared nothing yet."""
    with served(shelf.backend) as url:
        started = time.perf_counter()
        page.goto(f"{url}#baseline=m0")
        page.wait_for_function("() => document.querySelector('tbody .cell')")
        scores = time.perf_counter() - started
        page.wait_for_function(_IN_SIGHT_ARE_COMPARED)
        compared = time.perf_counter() - started
        page.goto("about:blank")
    return scores, compared

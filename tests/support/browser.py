"""The machine's own Chromium, axe-core, and the page's server in a thread."""

import asyncio
import base64
import gzip
import re
import threading
from contextlib import contextmanager

import httpx

from evalplane.results.index import ResultsIndex
from evalplane.web.server import make_app, serving
from tests.support import needs


@contextmanager
def chromium(hosts=None):
    """`hosts` maps names to addresses in a test cluster's network."""
    needs.module("playwright")
    program = needs.tool("chromium")
    from playwright.sync_api import sync_playwright

    # No other name resolves, so neither a page nor the browser itself can leave this machine.
    rules = "".join(f"MAP {name} {address}, " for name, address in (hosts or {}).items())
    arguments = [
        f"--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--disable-gpu",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=arguments) as browser,
    ):
        yield browser


@contextmanager
def served(backend, slos=()):
    loop, server = asyncio.new_event_loop(), serving(make_app(backend, ResultsIndex(backend, slos=slos), {}), 0)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def page_data(backend, route):
    """What the served page is told."""
    with served(backend) as url:
        return httpx.get(f"{url}api/{route}").raise_for_status().json()


def text_of(file):
    """A report, with its compressed blocks unpacked."""
    packed = re.findall(r'type="application/gzip"[^>]*>([^<]*)', text := file.read_text())
    return text + "".join(gzip.decompress(base64.b64decode(each)).decode() for each in packed)


def accessibility_faults(page):
    """What axe-core finds serious or critical in the page as it is now."""
    needs.module("axe_playwright_python")
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    serious = (each for each in found if each["impact"] in ("serious", "critical"))
    return [(each["id"], node["html"], node["failureSummary"]) for each in serious for node in each["nodes"]]

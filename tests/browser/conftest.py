"""One Chromium and one tab for all tests here, since each new one costs seconds."""

import pytest

from tests.support.browser import chromium

DESKTOP = {"width": 1280, "height": 900}


@pytest.fixture(scope="package")
def tab():
    """Its clock runs, and can be put forward. While it is open, this thread cannot call `asyncio.run`."""
    with chromium() as browser:
        opened = browser.new_page(locale="en-US", viewport=DESKTOP)
        opened.set_default_timeout(30_000)
        opened.clock.install()
        yield opened


@pytest.fixture
def expect(tab):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def page(tab):
    """Fails the test on an error in a script, or on anything that the page's policy had to block."""
    errors = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    listeners = {"pageerror": lambda error: errors.append(error), "console": note}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.context.set_offline(False)
    tab.set_viewport_size(DESKTOP)
    tab.emulate_media(color_scheme="light")
    assert errors == []

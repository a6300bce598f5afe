"""A Chromium that can reach only loopback."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
VIEWPORT = ViewportSize(width=1280, height=760)
# No name resolves, so not even the browser's own services reach the network.
_FLAGS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"


@contextmanager
def closed_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def browser_page() -> Iterator[Page]:
    with closed_browser() as browser:
        yield browser.new_page(viewport=VIEWPORT)

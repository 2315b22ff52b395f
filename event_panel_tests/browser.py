from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from event_panel_tests.support import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def page_in_chromium(width=1500, height=950):
    """A page that can reach nothing but this machine."""
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser.new_page(viewport={"width": width, "height": height})

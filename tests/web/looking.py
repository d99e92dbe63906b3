"""What the browser tests do to any page."""

import os
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import expect

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
PATIENCE_MS = 60_000
DISMISS = "Dismiss from the inbox"
# Read now, since each test starts from a cleared environment.
_PICTURES = os.environ.get("TREADLE_PICTURES")


@contextmanager
def signed_in(browser, site):
    """A page, with addresses relative to the dashboard. A script error or an outside request fails it."""
    trouble = []
    with closing(browser.new_context(base_url=site.url, viewport=DESK)) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on(
            "request", lambda to: to.url.startswith(("http://127.0.0.1:", "file:")) or trouble.append(to)
        )
        context.request.get(site.printed, max_redirects=0)
        yield context.new_page()
    assert not trouble


def look(page, name):
    """Asserts that the page fits both widths. `TREADLE_PICTURES=DIR` saves it there, in light and dark."""
    before = page.viewport_size
    for width, size in {"desk": DESK, "phone": PHONE}.items():
        page.set_viewport_size(size)
        for scheme in ("dark", "light") if _PICTURES else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(_PICTURES, f"{name}-{width}-{scheme}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} on a {width}"
    page.set_viewport_size(before)


def press(within, name):
    """Presses a button of a page or a part of one, and waits until the page has its answer."""
    button = within.get_by_role("button", name=name, exact=True)
    with button.page.expect_response(lambda response: response.request.method == "POST"):
        button.click()
    expect(button.page.locator("button:disabled")).to_have_count(0)


def offers(page, *names):
    """Waits until these are all the run's controls."""
    expect(page.locator("#controls, #going-on").locator("button, summary").filter(visible=True)).to_have_text(
        names
    )

"""What the browser tests do to any page."""

import os
from pathlib import Path

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
# Read now, since each test starts from a cleared environment.
_PICTURES = os.environ.get("TREADLE_PICTURES")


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
    """Presses a button of a page or a part of one, and waits for the page that answers."""
    button = within.get_by_role("button", name=name, exact=True)
    with button.page.expect_navigation():
        button.click()

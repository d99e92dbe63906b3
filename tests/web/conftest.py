"""One dashboard and one browser for all tests of pages. A run that several tests read is a fixture here."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need
from tests.web.looking import DESK
from tests.web.site import Site

_PATIENCE_MS = 60_000


@pytest.fixture(scope="session")
def site(tmp_path_factory, shared_server, forks):
    with closing(Site(tmp_path_factory.mktemp("site"), shared_server, forks)) as site:
        yield site


@pytest.fixture(scope="package")
def browser():
    """Playwright holds this thread's event loop while it lives, so no test of this folder may start one."""
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser, site):
    """Signed in, with addresses relative to the dashboard. A script error or an outside request fails it."""
    trouble = []
    with closing(browser.new_context(base_url=site.url, viewport=DESK)) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on(
            "request", lambda to: to.url.startswith(("http://127.0.0.1:", "file:")) or trouble.append(to)
        )
        context.request.get(site.printed, max_redirects=0)
        yield context.new_page()
    assert not trouble

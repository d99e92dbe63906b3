"""One dashboard and one browser for all tests of pages. A run that several tests read is a fixture here."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import need
from tests.web.looking import PATIENCE_MS, signed_in
from tests.web.site import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory, shared_server, forks):
    with closing(Site(tmp_path_factory.mktemp("site"), shared_server, forks)) as site:
        yield site


@pytest.fixture(scope="package")
def browser():
    """Playwright holds this thread's event loop while it lives, so no test of this folder may start one."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=need("chromium-headless-shell"), args=["--disable-gpu"]
        )


@pytest.fixture
def page(browser, site):
    with signed_in(browser, site) as page:
        yield page

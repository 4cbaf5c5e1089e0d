"""Chromium fixtures. Import `browser` and `page` from this module, and request `page`."""

import shutil

import pytest

CHROMIUM_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome")
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    if executable is None:
        pytest.skip("Chromium is not on the PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Yield a new page of `browser`, and fail the test on an uncaught JavaScript error."""
    tab, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert not errors

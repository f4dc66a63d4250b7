"""Chromium under Playwright, and the steps that tests and benchmarks take on the page."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 90_000


def find_chromium():
    names = [os.environ.get("STANWARD_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="New fit")).to_be_visible()


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def wait_for_plot(within):
    """Decoding fails for an SVG that is not well formed."""
    within.locator(".frame:not([aria-busy]) > *").wait_for(timeout=PATIENCE_MS)
    assert within.locator(".frame").inner_text() == ""
    within.locator(".frame img").evaluate("image => image.decode()")

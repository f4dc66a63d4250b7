import os

import pytest

from tests.web.browser import chromium, find_chromium, sign_in


@pytest.fixture(scope="module")
def browser():
    if find_chromium() is None:
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("no Chromium on PATH or in STANWARD_CHROMIUM")
    with chromium() as launched:
        yield launched


@pytest.fixture
def key(stack, request):
    return stack.new_key(request.node.name)


@pytest.fixture
def visitor(browser, stack):
    """Not signed in. A script error, a policy violation or a foreign request fails the test."""
    faults = []

    def check_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith((stack.url, "blob:", "data:", "file:")):
            faults.append(request.url)

    with browser.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", check_message)
        context.on("request", check_request)
        yield context.new_page()
    assert faults == []


@pytest.fixture
def page(visitor, stack, key):
    sign_in(visitor, stack.url, key)
    return visitor

import shutil
import threading

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from corral.ops.audit import login
from corral.web import alone, dashboard
from tests.web import store
from tests.workflows.browser import OFF_THE_NETWORK

PATIENCE_MS = 30_000


@pytest.fixture
def kit(database, corral):
    store.mended.clear()
    kit = corral(store.app, store.Base.metadata, database=database)
    kit.add(*(store.Product(id=n, name=f"product {n}") for n in range(1, 7)))
    return kit


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", *OFF_THE_NETWORK]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture
def site(request, kit):
    """The dashboard's first address, and the name under which it knows the visitor."""
    with alone.listen(0) as listener:
        server = alone.server(kit.app, "secret", listener)
        address, person = alone.address(listener, "secret"), login()
        if getattr(request, "param", "alone") == "mounted":

            async def authorize(request, action, task):
                return "Ada"

            host = FastAPI()
            host.mount("/admin/back office", dashboard(kit.app, authorize=authorize))
            server = uvicorn.Server(uvicorn.Config(host, log_level="warning"))
            address, person = address.replace("?token=secret", "admin/back office"), "Ada"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield address, person
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, site):
    """It fails the test if a script fails, or anything breaks the content security policy."""
    page, faults = browser.new_page(timezone_id="Asia/Tokyo", locale="en-GB"), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("response", lambda got: got.status in (404, 500) and faults.append(got.url))
    page.goto(site[0])
    yield page
    page.context.close()
    assert not faults

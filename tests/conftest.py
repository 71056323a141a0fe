import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets, which are not part of the project."""
    directory = Path(os.environ.get("MINDCAST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not directory.is_dir():
        pytest.skip("no real data: set MINDCAST_DATA to its directory")
    return directory


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Open a file in the browser. The test fails on a console error or a network request."""
    problems = []
    context = browser.new_context()

    def open_file(path):
        page = context.new_page()
        address = Path(path).resolve().as_uri()
        page.on("console", lambda m: m.type == "error" and problems.append(m.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "request",
            lambda r: r.url.startswith((address, "data:", "blob:")) or problems.append(r.url),
        )
        page.goto(address)
        return page

    yield open_file
    context.close()
    assert problems == []

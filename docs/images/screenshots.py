"""Make the README's screenshots from the pages that `mindcast demo` wrote.

usage: mindcast demo -o demo && python docs/images/screenshots.py demo
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1020
HERE, DEMO = Path(__file__).parent, Path(sys.argv[1]).resolve()


def capture(page, name, down_to):
    box = page.locator(down_to).first.bounding_box()
    clip = {"x": 0, "y": 20, "width": WIDTH, "height": box["y"] + box["height"] - 19}
    page.screenshot(path=HERE / name, full_page=True, clip=clip)


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 2400})

    page.goto((DEMO / "report.html").as_uri())
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    capture(page, "report.png", "figure")

    page.goto((DEMO / "review.html").as_uri())
    page.locator("#list summary").first.click()
    page.wait_for_selector("[data-chart=concepts] svg")
    capture(page, "review.png", "#list .person:nth-of-type(4)")

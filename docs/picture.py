"""Take the README's picture, the opening of a run's report: `python docs/picture.py RUN`."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1280

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 900})
    page.goto(Path(sys.argv[1], "report.html").resolve().as_uri())
    # The picture ends with the report's first reason, or with its contents if they are longer.
    bottom = max(
        page.locator(last).first.evaluate("element => element.getBoundingClientRect().bottom")
        for last in ("main li", "nav ol")
    )
    page.add_style_tag(content="main li ~ li { visibility: hidden }")
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 16}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)

"""A page in the Chromium on PATH. `python -m tests.support.browser` retakes docs/report.png."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tenantry.cli.main import main

REPO = Path(__file__).resolve().parents[2]
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    assert program, "Chromium is not on PATH; install it, as with `apt-get install chromium`"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE.split())
        try:
            yield browser
        finally:
            browser.close()


def screenshot():
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        project = Path(scratch, "example")
        shutil.copytree(REPO / "stacks", project / "stacks")
        with contextlib.chdir(project):
            assert main(["report"]) == 0
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto((project / "report.html").as_uri())
        end = page.locator("#reach").bounding_box()
        area = {"x": 0, "y": 0, "width": 1280, "height": end["y"] + end["height"] + 12}
        page.screenshot(path=REPO / "docs" / "report.png", full_page=True, clip=area)


if __name__ == "__main__":
    screenshot()

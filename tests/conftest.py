import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["run_fixtures", "service_fixtures"]

REAL_RECORDS = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_records():
    if not REAL_RECORDS.is_dir():
        pytest.skip("the real records are not in ../shared/data")
    return REAL_RECORDS


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test fails, so that a missing browser or data set cannot pass unseen."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture
def riverlens(capsys):
    """Call the command line in this process: `status, out, err = riverlens("run", ...)`."""
    from riverlens.cli import main

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def open_page():
    """Open a file, or a local server's page, in Chromium. An error or another request fails."""
    from playwright.sync_api import Error, sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    faults = []
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=program)
        except Error:
            pytest.skip("Chromium is not installed")

        def open_file(path, width=1200):
            server = re.match(r"http://127.0.0.1:\d+", str(path))
            page = browser.new_page(offline=not server, viewport={"width": width, "height": 900})
            allowed = re.compile(f"{server[0]}/" if server else "(?!http)")
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda r: allowed.match(r.url) or faults.append(r.url))
            page.goto(path if server else Path(path).resolve().as_uri())
            return page

        yield open_file
        browser.close()
    assert faults == []

import os
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

pytest_plugins = ["quick_tier", "run_fixtures", "service_fixtures"]

REAL_RECORDS = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("usual", max_examples=30, deadline=None, derandomize=True, database=None)
settings.register_profile("quick", settings.get_profile("usual"), max_examples=5)


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("--quick") else "usual")


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """`made_once(name, make)` gives a copy of the folder that `make(folder)` has filled.

    The first of pytest-xdist's workers to ask makes it, and the others copy that.
    """
    base = tmp_path_factory.getbasetemp()
    shared = (base if worker_id == "master" else base.parent) / "made-once"
    shared.mkdir(exist_ok=True)

    def copy_of(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                draft = tmp_path_factory.mktemp("draft")
                make(draft)
                draft.rename(shared / name)
        return shutil.copytree(shared / name, tmp_path_factory.mktemp(name), dirs_exist_ok=True)

    return copy_of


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

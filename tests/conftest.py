import os
from pathlib import Path

import pytest
from hypothesis import settings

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

"""`pytest --quick`: the tests that take about a minute together, found by what they do.

A test is left out if it

- is marked `slow`, or is a second case of a parametrised test;
- uses a fixture that outlives it, which is how runs, the browser and real records are shared;
- goes on to fit a run, to start Python or to import PyTorch. It is then counted as "left out".

One that is marked `quick` is in whatever it does. Each package needs at least one that is in.
"""

import multiprocessing.process
import subprocess
import sys
from unittest.mock import patch

import pytest

LEFT_OUT = "left out of the quick tier"
# They make folders, and nothing that takes time.
_CHEAP_FIXTURES = {"tmp_path_factory"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick tier")


def pytest_configure(config):
    if config.getoption("--quick"):
        config.pluginmanager.register(QuickTier())


def leave_out(*_, **__):
    pytest.skip(LEFT_OUT, allow_module_level=True)


def shares_a_fixture(item):
    used = item._fixtureinfo.name2fixturedefs
    return any(
        definitions[-1].scope != "function" and not definitions[-1]._autouse
        for name, definitions in used.items()
        if name not in _CHEAP_FIXTURES
    )


class QuickTier:
    """A plugin of pytest, and a finder of modules that stands in PyTorch's way."""

    def __init__(self):
        sys.meta_path.insert(0, self)

    def find_spec(self, name, path, target=None):
        if name == "torch":
            leave_out()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        first_cases = {(item.parent, item.originalname): item for item in reversed(items)}
        quick = {
            item
            for item in first_cases.values()
            if item.get_closest_marker("quick")
            or not (item.get_closest_marker("slow") or shares_a_fixture(item))
        }
        config.hook.pytest_deselected(items=[item for item in items if item not in quick])
        items[:] = [item for item in items if item in quick]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        if item.get_closest_marker("quick"):
            return (yield)
        start = subprocess.Popen.__init__

        def start_all_but_python(process, arguments, *more, **options):
            if sys.executable in map(str, arguments):
                leave_out()
            start(process, arguments, *more, **options)

        with (
            patch("riverlens.api.run", leave_out),
            patch("riverlens.fitting.fit", leave_out),
            patch.object(multiprocessing.process.BaseProcess, "start", leave_out),
            patch.object(subprocess.Popen, "__init__", start_all_but_python),
        ):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        if report.skipped and LEFT_OUT in str(report.longrepr):
            return "left out", "", ""
        return None

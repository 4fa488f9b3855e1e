"""Fitted runs that the tests of several packages share."""

import pandas as pd
import pytest
from support import quick_run, simulated_records, write_study

import riverlens as rl

NAME = "Bend <script>alert(1)</script> & \x07 weir"


@pytest.fixture(scope="session")
def river():
    """The target has a long gap in the test period, on the way up to the last flood."""
    frame = simulated_records()[["flow", "flow_upstream", "rain_forest", "rain_valley"]]
    frame.loc["2024-11-10 12:00":"2024-11-11 06:00", "flow"] = float("nan")
    return frame


@pytest.fixture(scope="session")
def saved(river, made_once):
    tables = {
        "name": NAME,
        "timezone": "+10:00",
        "target": {"warnings": {"minor": 25, "major": "100000 l/s"}},
        "series": {"rain_valley": {"latency": "1h"}},
        "duty": {"cap": {"sender": "floods@agency.example", "status": "actual"}},
    }

    def fit(folder):
        study = write_study(folder, river.tz_localize(None), ("1h", "3h", "6h"), **tables)
        rl.run(study).save(folder / "run")

    return made_once("duty", fit) / "run"


@pytest.fixture(scope="session")
def run(saved):
    return rl.load(saved)


@pytest.fixture
def local(river):
    return river.tz_localize(None)


@pytest.fixture
def set_clock(monkeypatch):
    """Set the wall clock, in the study's zone."""

    def set_to(time):
        now = pd.Timestamp(time, tz="+10:00").tz_convert("UTC")
        monkeypatch.setattr(pd.Timestamp, "now", lambda zone=None: now.tz_convert(zone))

    return set_to


@pytest.fixture(scope="session")
def short_river():
    return simulated_records(0.25)[["flow", "rain_summit"]].rename(columns={"rain_summit": "rain"})


@pytest.fixture(scope="session")
def finished(short_river):
    return quick_run(short_river, ("3h", "6h"))


@pytest.fixture(scope="session")
def finished_folder(finished, tmp_path_factory):
    """A run folder that no test may change."""
    folder = tmp_path_factory.mktemp("saved") / "hybrid"
    finished.save(folder)
    return folder

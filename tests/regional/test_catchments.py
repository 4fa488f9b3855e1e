import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import quick_run, showers

import riverlens as rl
from riverlens.common.tasks import LocalTasks
from riverlens.models.kinds import kind_of
from riverlens.records.layouts import LAYOUTS
from riverlens.regional import pipeline as regional
from riverlens.regional.catchments import Region

AREA = 43.2  # So that 2 mm/d is 1 m3/s.
OWN = "=Mill & Co"


def daily(seed, days=500):
    rain = showers(days, seed)
    flow = (0.5 + np.convolve(rain, [0, 0.3, 0.2, 0.1, 0.05])[:days]).round(3)
    return pd.DataFrame(
        {"flow": flow, "rain": rain}, pd.date_range("2001", periods=days, name="date")
    )


def tables(**catchments):
    return {
        "catchments": {"folder": "rivers"} | catchments,
        "target": {"series": "flow", "leads": ["1d"]},
        "series": {
            "flow": {"kind": "flow", "unit": "mm/d"},
            "rain": {"kind": "rain", "unit": "mm"},
        },
        "split": {"folds": 2},
        "model": {"type": "hybrid", "n_estimators": 8},
        "explain": {"rows": 100},
    }


EXTRA = {
    "attributes": {"area": AREA},
    "series": {"flow": {"file": "own.csv", "unit": "m3/s"}, "rain": {"file": "own.csv"}},
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("region")
    (rivers := folder / "rivers").mkdir()
    daily(1).to_csv(rivers / "007.csv")
    daily(2)[:15].to_csv(rivers / "short.csv")
    (rivers / "broken.csv").write_text("nothing of use")
    (rivers / "attributes.csv").write_text("id,name,area\n007,<script>alert(1)</script>,12\n")
    daily(3).assign(flow=lambda table: table.flow / 2).to_csv(folder / "own.csv")
    study = rl.Study.from_dict(tables(attributes=["area"], extra={OWN: EXTRA}), folder)
    (folder / "study.toml").write_text(study.to_toml(folder))
    return folder


@pytest.fixture(scope="module")
def region(home):
    return rl.run(rl.Study.load(home / "study.toml"), out=home / "run")


def test_bad_catchments_are_reported_and_the_rest_are_fitted(region):
    assert list(region.runs) == ["007", OWN]
    assert list(region.failures) == ["broken", "short"]
    assert "too few usable rows" in region.failures["short"]
    assert "2 of 4 catchments could not be fitted: broken and short" in region.findings()[0]
    with pytest.raises(rl.InputError, match="too few usable rows"):
        region["short"]


def test_a_catchment_gets_what_a_study_of_its_own_gives(region):
    alone = quick_run(
        daily(1), ("1d",), series={"flow": {"unit": "mm/d"}}, model={"type": "hybrid"}
    )
    combined = region.hindcast[region.hindcast.catchment == "007"].drop(columns="catchment")
    assert_frame_equal(combined, alone.hindcast, check_exact=True, check_dtype=False)
    overview = region.tables["overview"].set_index(["catchment", "part"])
    ratio = alone.scores.query("part == 'test' and metric == 'rmse_ratio'").value.item()
    assert overview.rmse_ratio["007", "test"] == ratio < 0.7


def test_an_extra_catchment_is_brought_to_the_others_unit(region):
    assert region[OWN].feature_set.target_gauge.unit == "mm/d"
    assert region[OWN].tables["hydrograph"].observed.to_numpy() == pytest.approx(daily(3).flow)


def test_the_saved_study_is_the_same_study(region, home):
    first = rl.Study.load(home / "study.toml")
    first = kind_of(first).resolve(first)
    assert rl.Study.load(home / "run/study.toml").to_dict(home) == first.to_dict(home)


def test_a_catchment_forecasts_from_the_newest_rows(region, home, riverlens):
    status, _, err = riverlens("forecast", home / "run")
    assert status == 2
    assert str(Path("catchments", "007")) in err
    assert riverlens("explain", home / "run/catchments/007", "--at", "2002-04-01")[0] == 0
    path = home / "rivers/007.csv"
    before = path.read_text()
    path.write_text(before + "2002-05-16,0.5,30\n")
    _, out, _ = riverlens("forecast", home / "run/catchments/007", "--format", "json")
    path.write_text(before)
    assert json.loads(out)["issue_time"].startswith("2002-05-16")


def test_the_overview_leads_to_each_report(region, home, open_page):
    page = open_page(home / "run/report.html")
    assert "<script>alert(1)</script> (007)" in page.inner_text("#section-3")
    assert "too few usable rows" in page.inner_text("#section-4")
    page.get_by_role("link", name=OWN).click()
    assert page.inner_text("h1") == OWN


def test_a_stopped_region_resumes_and_a_simulation_works(home, tmp_path):
    settings = tables(ids=["short", "007"]) | {"target": {"series": "flow"}}
    study, jobs = rl.Study.from_dict(settings, home), []

    def watch(results, total, label):
        jobs.append(label)
        yield from results
        if jobs == ["Reading catchments", "Fitting catchments"]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rl.run(study, out=tmp_path / "run", tasks=LocalTasks(watch))
    result = rl.run(study, out=tmp_path / "run", tasks=LocalTasks(watch))
    assert jobs.count("Fitting catchments") == 1
    assert list(result.failures) == ["short"]
    assert "median NSE of 1 simulated" in result.findings()[1]
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]


def test_a_fault_in_riverlens_costs_only_its_own_catchment(region, home, tmp_path, monkeypatch):
    def fit(study, *_):
        return region["007"] if "007" in study.title else [].missing

    monkeypatch.setattr(regional, "run_on_records", fit)
    monkeypatch.setattr(rl.Run, "report", lambda run: 1 / 0)
    result = rl.run(rl.Study.from_dict(tables(ids=["short", "007"]), home), out=tmp_path / "run")
    assert "AttributeError" in result.failures["short"]
    assert "could not be drawn" in (tmp_path / "run/catchments/007/report.html").read_text()
    assert len(result["007"].hindcast)


@pytest.mark.parametrize(
    ("catchments", "message"),
    [
        ({"ids": ["../007"]}, "without a path"),
        ({"ids": [".."]}, "without a path"),
        ({"extra": {"a\\b": EXTRA}}, "without a path"),
        ({"ids": []}, "ids is empty"),
        ({"ids": [7]}, 'No catchment could be fitted.*no catchment "7"'),
        ({"folder": "lakes"}, "is not there"),
        ({"layout": "camels"}, "Did you mean"),
        ({"layout": "caravan"}, "Check the folder and its layout"),
        ({"attributes": ["aera"]}, 'Did you mean "area"'),
        ({"extra": {"007": EXTRA}}, "another id"),
        ({"extra": {"x": {"series": {"flow": {"file": "own.csv"}}}}}, 'no file for "rain"'),
        ({"extra": {"x": {"series": {"flwo": {}}}}}, 'Did you mean "flow"'),
    ],
)
def test_bad_settings_are_refused(home, catchments, message):
    with pytest.raises(rl.InputError, match=message):
        rl.run(rl.Study.from_dict(tables(**catchments), home))


def test_catchments_are_described_without_fitting(home):
    study = rl.Study.from_dict(tables(ids=["short", "broken"]), home)
    short, broken = Region(study, study.catchments).describe()
    assert short == "short: 2001-01-01 to 2001-01-15, 0 steps missing"
    assert broken.startswith("broken: cannot be read.")


def test_a_series_with_a_file_is_refused(home):
    settings = tables()
    settings["series"]["rain"]["file"] = "own.csv"
    with pytest.raises(rl.InputError, match="Remove its file"):
        rl.Study.from_dict(settings, home)


@pytest.mark.parametrize(
    ("layout", "folder", "catchment", "rain"),
    [
        ("plain", "daily/britain", "12001", "precipitation"),
        ("camels-us", "daily/camels-us", "02152100", "prcp(mm/day)"),
        ("camels-gb", "formats/camels-gb", None, "precipitation"),
        ("caravan", "daily/caravan", "camels_01022500", "total_precipitation_sum"),
    ],
)
def test_each_layout_gives_its_flow_and_rain(real_records, layout, folder, catchment, rain):
    settings = tables(folder=folder, layout=layout)
    settings["series"] = {
        "flow": {"kind": "flow", "column": "streamflow", "unit": "mm/d"},
        "rain": {"kind": "rain", "column": rain},
        "absent": {"kind": "other", "role": "probe"},
    }
    study = rl.Study.from_dict(settings, real_records)
    region = Region(study, study.catchments)
    read = region.read(catchment := catchment or region.ids[0])
    published = LAYOUTS[layout].daily_table(real_records / folder, catchment)
    assert list(read.records.values) == ["flow", "rain"]
    assert read.records.clock.dated
    assert read.records.values.flow.sum() == pytest.approx(published.streamflow.sum())
    assert read.records.values.rain.sum() == pytest.approx(published[rain].sum())


def test_the_example_finds_its_catchments(real_records):
    study = rl.Study.load(Path(__file__).parents[2] / "examples/britain.toml")
    region = Region(study, study.catchments)
    assert len(region.ids) == 53
    assert region.read("12001").study.title == "Dee at Woodend (12001)"

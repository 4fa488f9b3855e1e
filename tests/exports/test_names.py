"""Names that a browser, a spreadsheet or a file system would act on stay plain text."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from grid_support import grid_study, storm
from lstm_regions import QUICK, YIELDS, catchment
from scipy.signal import lfilter

import riverlens as rl
from riverlens.exports import FORMATS

TAG, FORMULA, PATH = "<script>alert(1)", "=1+1", "../x"
TURNS = [(TAG, FORMULA, PATH), (FORMULA, PATH, TAG)]
FIGURE = re.compile(r'<script type="application/json">(.*?)</script>', re.DOTALL)


def assert_inert_page(page):
    assert TAG not in page
    # Plotly reads tags in a figure's text.
    for figure in FIGURE.findall(page):
        assert TAG not in json.dumps(json.loads(figure))


def assert_inert_table(text):
    assert not [c for row in csv.reader(io.StringIO(text)) for c in row if c.startswith("=")]


def assert_inert_folder(folder):
    assert list(folder.parent.iterdir()) == [folder]
    pages = [path.read_text("utf-8") for path in folder.rglob("*.html")]
    assert any("&lt;script&gt;" in page for page in pages)
    for page in pages:
        assert_inert_page(page)
    for path in folder.rglob("*.csv"):
        assert_inert_table(path.read_text("utf-8"))


def assert_inert_forecast(forecast):
    assert_inert_page(FORMATS["html"](forecast))
    assert_inert_table(FORMATS["csv"](forecast))
    for format in ("fews", "cap"):
        root = ElementTree.fromstring(FORMATS[format](forecast).encode())
        assert root.find(".//{*}script") is None


@pytest.mark.parametrize(("radar", "target", "gauge"), TURNS)
def test_a_radar_and_its_gauges(tmp_path, radar, target, gauge):
    times = pd.date_range("2020-01-01 01:00", periods=600, freq="h")
    grids = storm(times)
    grids["rain"] *= (np.random.default_rng(0).random(600) < 0.08)[:, None, None]
    rain = grids.rain.mean(["y", "x"]).to_series().tz_localize("UTC")
    tables = grid_study(tmp_path, grids, times, features=["tracks", "pixels"]).to_dict(tmp_path)
    tables |= {
        "radar": {radar: tables["radar"]["r"] | {"bands": {"count": 2}, "lags": ["0h"]}},
        "series": {target: {"kind": "flow", "unit": "m3/s"}, gauge: {"kind": "rain"}},
        "target": {"series": target, "leads": ["2h"], "warnings": {FORMULA: 3, TAG: 5}},
        "split": {"folds": 2, "refit": False},
        "model": {"n_estimators": 4},
        "explain": {"rows": 50, "floods": 1, "moments": 3, "lime_samples": 200},
    }
    data = {target: 1 + 20 * rain.shift(3, fill_value=0).ewm(span=8).mean(), gauge: rain}
    rl.run(rl.Study.from_dict(tables, tmp_path), data=data, out=(out := tmp_path / "out/run"))
    assert_inert_folder(out)
    run = rl.load(out)
    assert {radar, target, gauge} <= set(run.importance.series)
    assert_inert_forecast(run.forecast())


@pytest.mark.parametrize("kind", ["lstm", "hybrid"])
@pytest.mark.parametrize(("probe", "gauge", "target"), TURNS)
def test_catchments_their_attributes_and_a_probe(tmp_path, kind, probe, gauge, target):
    (rivers := tmp_path / "rivers").mkdir()
    # The last three are also columns of the table of catchments.
    attributes = [TAG, FORMULA, PATH, "catchment", "status", "unit"]
    records = {}
    for key, like in {FORMULA: "b", "01013500": "c", "own": "d"}.items():
        table = catchment(like, YIELDS[like])[:800]
        records[key] = table.assign(soil=lfilter([1], [1, -0.9], table.rain))
        records[key].to_csv((tmp_path if key == "own" else rivers) / f"{key}.csv")
    described = pd.DataFrame({"id": [FORMULA, "01013500"], "name": [PATH, TAG]})
    described.assign(**dict.fromkeys(attributes, (1, 2))).to_csv(
        rivers / "attributes.csv", index=False
    )
    series = {
        target: {"kind": "flow", "column": "flow", "unit": "mm/d"},
        gauge: {"kind": "rain", "column": "rain"},
        probe: {"kind": "soil_moisture", "column": "soil", "role": "probe"},
    }
    own = {
        "attributes": dict.fromkeys(attributes, 3),
        "series": {name: {"file": "own.csv", "unit": s.get("unit")} for name, s in series.items()},
    }
    tables = {
        "catchments": {"folder": "rivers", "attributes": attributes, "extra": {TAG: own}},
        "target": {"series": target, "leads": ["1d"]},
        "series": series,
        "split": {"refit": False} | ({} if kind == "lstm" else {"folds": 2}),
        "model": QUICK if kind == "lstm" else {"n_estimators": 4},
        "explain": {"days": 12, "methods": ["saliency"]} if kind == "lstm" else {"rows": 50},
    }
    rl.run(rl.Study.from_dict(tables, tmp_path), out=(out := tmp_path / "out/run"))
    assert_inert_folder(out)
    region = rl.load(out)
    assert set(region.runs) == set(region.hindcast.catchment) == {TAG, FORMULA, "01013500"}
    assert "could not be drawn" not in (out / "catchments/01013500/report.html").read_text("utf-8")
    assert region.report().count("Skill against the attribute ") == 2 * len(attributes)
    assert_inert_forecast(region[TAG].forecast())
    assert_inert_page(rl.compare([region, out], catchment=TAG).report())

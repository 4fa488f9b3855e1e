"""A site without a gauge. The simulated gauge at Alder Brook is left out, and is the truth."""

import json
import tomllib

import numpy as np
import pytest

import riverlens as rl
from riverlens.basin.checking import BasinCheck
from riverlens.clock import HOUR
from riverlens.errors import InputError
from riverlens.exports.basin import BASIN_FORMATS, basin_table
from riverlens.exports.wording import word_warning
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch
from riverlens.simulator import simulate_basin
from riverlens.warning_state import Level

BASIN = simulate_basin(0.5)
FORD = {"area": 140, "inputs": ["rain_alderbrook"], "warnings": {"minor": 5}}


def study_of(folder, areas=(210, 120), **more):
    tables = tomllib.loads(BASIN.write(folder).read_text())
    tables |= {"model": {"n_estimators": 8}, "split": {"folds": 2}}
    tables["target"]["leads"] = ["3h", "12h"]
    gauged = zip(("highford", "stonecreek"), areas, strict=False)
    tables["sites"] = {key: tables["sites"][key] | {"area": area} for key, area in gauged} | more
    return rl.Study.from_dict(tables, folder)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ungauged")
    rl.run(study_of(folder, ford=FORD, half=FORD | {"area": 70}), out=folder / "run")
    return folder / "run"


def test_it_follows_the_true_flow_better_than_a_neighbour_and_its_band_holds_it(saved):
    rows = rl.load(saved)["ford"].hindcast.query("lead_hours == 3").set_index("valid_time")
    flows = BASIN.flows.set_axis(BASIN.flows.index.tz_localize(None)).tz_localize("UTC")
    flows = flows.reindex(rows.index).dropna()
    rows, truth = rows.loc[flows.index], flows.alderbrook
    scaled = flows.highford * 140 / 210
    assert ((rows.forecast - truth) ** 2).mean() < 0.7 * ((scaled - truth) ** 2).mean()
    assert truth.between(rows.q05, rows.q95).mean() > 0.85
    assert rows.observed.isna().all()


def test_the_forecast_scales_with_the_area_rises_with_rain_and_is_less_sure(saved):
    run = rl.load(saved)
    usual, wet = run.forecast(), run.forecast(rain="40mm in 6h")
    ford, half, gauged = (usual[key].forecasts[0] for key in ("ford", "half", "highford"))
    whole, part = (run[key].tables["estimate"].estimate.mean() for key in ("ford", "half"))
    assert part / whole == pytest.approx(0.5, abs=0.02)
    # On this rising limb, the smaller catchment is ahead.
    assert 0.5 < half.value / ford.value < 1
    assert wet["ford"].forecasts[1].value > 1.2 * usual["ford"].forecasts[1].value
    widths = [(one.quantiles[0.95] - one.quantiles[0.05]) / one.value for one in (ford, gauged)]
    assert widths[0] > 2 * widths[1]


def test_a_past_forecast_is_that_of_the_hindcast(saved):
    run = rl.load(saved)["ford"]
    row = run.hindcast.query("part == 'test' and lead_hours == 3").nlargest(1, "forecast").iloc[0]
    first = run.forecast(row.issue_time).forecasts[0]
    np.testing.assert_allclose([first.value, first.quantiles[0.95]], [row.forecast, row.q95], 1e-6)


def test_every_output_says_that_it_is_unverified(saved):
    run = rl.load(saved)
    forecast = run.forecast()
    sites = json.loads(BASIN_FORMATS["json"]("", forecast))["sites"]
    assert (sites["ford"]["model"], sites["ford"]["status"]) == ("unverified", "ok")
    assert "unverified" not in json.dumps(sites["highford"]).lower()
    ford = {"ford": forecast["ford"]}
    for write in (basin_table, *(BASIN_FORMATS[n] for n in ("table", "csv", "html", "fews"))):
        assert "unverified" in write("", ford).lower()
    minor = Level(5, "minor")
    warning = word_warning(forecast["ford"], minor)
    assert "unverified" in warning.texts[0].headline
    assert warning.certainty != "Observed"
    assert "unverified at ford and half" in (saved / "report.html").read_text()
    assert "Unverified" in (saved / "sites" / "ford" / "report.html").read_text()
    assert "borrows from" in str([*BasinCheck(run.study).paragraphs()])


def test_it_is_served_and_logged_but_never_verified_by_its_own_estimate(saved, tmp_path):
    watch = Watch(ServeOptions((saved,), log=tmp_path / "log.db"), tmp_path)
    watch.refresh()
    assert [getattr(one.notice, "reason", "") for one in watch.places.values()] == [""] * 4
    with pytest.raises(InputError, match="no gauge"):
        rl.load(saved)["ford"].verify(tmp_path / "log.db")


def test_a_neighbour_that_is_struck_out_no_longer_counts(saved):
    run, flow = rl.load(saved), BASIN.records.flow_highford

    def value(data, ignore=()):
        return run.forecast(data={"flow_highford": data}, ignore=ignore)["ford"].forecasts[0].value

    assert value(3 * flow) > 1.1 * value(flow)
    assert value(3 * flow, "highford") == pytest.approx(value(flow, "highford"))


@pytest.mark.parametrize("reading", [np.nan, 0])
def test_a_neighbour_that_drowns_on_the_rise_is_flagged_and_lowers_nothing(saved, reading):
    run, flow = rl.load(saved)["ford"], BASIN.records.flow_highford
    at = flow.diff(4).idxmax()
    drowned = flow.mask(flow.index > at - 4 * HOUR, reading)
    sound, doubted = (run.forecast(at, data={"flow_highford": one}) for one in (flow, drowned))
    words = "its neighbour High Ford has no sound reading"
    assert words not in str(sound.forecasts[0].flags)
    assert doubted.status == "degraded"
    assert words in str(doubted.forecasts[0].flags)
    assert words in str(doubted.unsettled)
    # Had its last reading been held, the estimate would be that of a neighbour that stays level.
    level = flow.mask(flow.index > at - 4 * HOUR, flow[at - 4 * HOUR] + flow / 1000)
    held = run.forecast(at, data={"flow_highford": level})
    assert doubted.forecasts[0].value > 1.1 * held.forecasts[0].value


def test_a_neighbours_flood_drains_after_its_gauge_is_lost_and_a_struck_one_is_flagged(saved):
    run, flow = rl.load(saved)["ford"], 3 * BASIN.records.flow_highford
    lost = flow.idxmax()
    flow = flow[:lost]
    before, after = (
        run.forecast(lost + hours * HOUR, data={"flow_highford": flow}).forecasts[0].persistence
        for hours in (6, 7)
    )
    assert after > 0.85 * before
    assert run.forecast(lost, ignore=["flow_highford"]).status == "degraded"


def test_it_passes_its_flow_down_to_a_gauge(tmp_path, caplog):
    town = {"series": "flow_millbridge", "inputs": ["flow_highford", "flow_ford"]}
    study = study_of(tmp_path, ford=FORD, town=town)
    assert "flow_ford" in str([*BasinCheck(study).paragraphs()])
    assert "cannot be run" not in caplog.text
    run = rl.run(study)
    row = run["town"].hindcast.query("part == 'test' and lead_hours == 12").nlargest(1, "forecast")
    at = row.issue_time.item()
    usual = run.forecast(at)["town"].forecasts[1]
    expected = [row.forecast.item(), row.q95.item()]
    np.testing.assert_allclose([usual.value, usual.quantiles[0.95]], expected, 1e-3)
    # No site but the ford has this gauge, and the town's own reading cannot show its rain yet.
    rain = BASIN.records.rain_alderbrook
    wetter = {"rain_alderbrook": rain.mask(rain.index > at - 3 * HOUR, 4 * rain)}
    assert run["town"].forecast(at).forecasts[1].value == usual.value
    assert run.forecast(at, data=wetter)["town"].forecasts[1].value > 1.05 * usual.value


def test_a_gauge_is_not_fed_by_an_estimate_from_itself(tmp_path):
    town = {"series": "flow_millbridge", "area": 500, "inputs": ["flow_ford", "rain_highford"]}
    with pytest.raises(InputError, match="cannot feed a site below"):
        study_of(tmp_path, (), ford=FORD, town=town)


def test_one_gauged_site_is_enough_and_its_test_period_teaches_nothing(tmp_path):
    study, flow = study_of(tmp_path, (210,), ford=FORD), BASIN.records.flow_highford
    later = flow * np.append(np.ones(len(flow) - 500), np.linspace(1, 2, 500))
    first, second = (rl.run(study, data={"flow_highford": own})["ford"] for own in (flow, later))
    assert "band is assumed" in first.cautions[1]
    at = flow.index[-600]
    np.testing.assert_array_equal(first.forecast(at).traces, second.forecast(at).traces)


@pytest.mark.parametrize(
    ("areas", "ford", "words"),
    [
        ((210,), {"inputs": ["rain_alderbrook"]}, "needs series or, if it has no gauge, area"),
        ((210,), {"area": 5}, "only rain as inputs"),
        ((210,), FORD | {"inputs": ["rain_highford", "flow_highford"]}, "only rain as inputs"),
        ((210,), FORD | {"area": -5}, "area"),
        ((None,), FORD, "no site to borrow from"),
    ],
)
def test_a_site_that_cannot_be_estimated_is_refused(tmp_path, areas, ford, words):
    with pytest.raises(InputError, match=words):
        study_of(tmp_path, areas, ford=ford)

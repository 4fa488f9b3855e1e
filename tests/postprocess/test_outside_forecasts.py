"""An agency's own forecasts: scored beside a run, and corrected and blended in."""

import numpy as np
import pandas as pd
import pytest
from support import hourly, quick_run, showers, simulated_records, study_tables

import riverlens as rl
from riverlens.clock import HOUR
from riverlens.records import Outlook

RIVER = simulated_records()[["flow", "flow_upstream", "rain_forest"]]
LEADS, SPLIT = ("3h", "6h"), {"test": "2024-10-01"}
IN_FLOOD = pd.Timestamp("2024-11-11 06:00Z")


def forecasts(flow, noise=0.03, hours=range(1, 9), unit=HOUR):
    """A quarter too low."""
    random = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"issue_time": flow.index, "valid_time": flow.index + n * unit}).assign(
            value=0.75 * flow.shift(-n).to_numpy() * random.lognormal(0, noise, len(flow))
        )
        for n in hours
    ).dropna()


AGENCY = forecasts(RIVER.flow)


def blended_run(folder, table):
    table.to_csv(folder / "agency.csv", index=False)
    agency = {"file": folder / "agency.csv", "issue_column": "issue_time", "forecast_of": "flow"}
    return quick_run(RIVER, LEADS, split=SPLIT, series={"agency": agency})


def as_fews(table, unit="m3/s"):
    def stamp(time):
        return f'date="{time + 10 * HOUR:%Y-%m-%d}" time="{time + 10 * HOUR:%H:%M:%S}"'

    series = "".join(
        f"<series><header><locationId>weir</locationId><parameterId>Q.fcst</parameterId>"
        f"<forecastDate {stamp(issued)}/><units>{unit}</units></header>"
        + "".join(f'<event {stamp(r.valid_time)} value="{r.value!r}"/>' for r in rows.itertuples())
        + "</series>"
        for issued, rows in table.groupby("issue_time")
    )
    root = '<TimeSeries xmlns="http://www.wldelft.nl/fews/PI">'
    return f"{root}<timeZone>10</timeZone>{series}</TimeSeries>"


def errors(compared):
    return compared.scores.query("part == 'test'").set_index(["run", "lead_hours"]).rmse


@pytest.fixture(scope="module")
def own():
    return quick_run(RIVER, LEADS, split=SPLIT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("agency")


@pytest.fixture(scope="module")
def blended(folder):
    return rl.load(blended_run(folder, AGENCY).save(folder / "run").parent)


def test_a_table_is_scored_on_the_rows_that_it_shares(own):
    midnights = AGENCY[AGENCY.issue_time.dt.hour == 0]
    compared = rl.compare({"agency": midnights, "ours": own})
    rows = own.hindcast.query("part == 'test' and lead_hours == 6").merge(midnights)
    assert len(rows) == 45
    for name, column in (("agency", "value"), ("ours", "forecast")):
        expected = np.sqrt(np.mean((rows[column] - rows.observed) ** 2))
        assert errors(compared)[name, 6] == pytest.approx(expected)
    assert "agency" in compared.report()


def test_csv_fews_and_an_ensemble_in_another_unit_agree(own, tmp_path, riverlens):
    some = AGENCY[AGENCY.issue_time.dt.hour == 6]
    litres = some.assign(value=1000 * some.value)
    some.to_csv(tmp_path / "a.csv", index=False)
    some.set_axis(["run", "for", "q"], axis="columns").to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "c.xml").write_text(as_fews(litres, "l/s"))
    members = [litres.assign(member=n, value=litres.value * n / 2, unit="l/s") for n in (1, 3)]
    given = {
        "csv": tmp_path / "a.csv",
        "other": {"file": tmp_path / "b.csv", "issue_column": "run", "time_column": "for"},
        "fews": tmp_path / "c.xml",
        "members": pd.concat(members),
    }
    found = errors(rl.compare({"ours": own, "table": some} | given))
    for name in given:
        np.testing.assert_allclose(found[name], found["table"])
    folder = own.save(tmp_path / "run").parent
    status, out, _ = riverlens("compare", folder, tmp_path / "c.xml")
    assert (status, "c.xml" in out) == (0, True)

    riverlens("forecast", folder, "--at", IN_FLOOD, "--format", "fews", "--out", tmp_path / "d.xml")
    found = errors(rl.compare({"ours": own, "exported": tmp_path / "d.xml"}))
    np.testing.assert_allclose(found["exported"], found["ours"])


def test_the_days_of_a_daily_run_are_its_labels():
    days = hourly("2001-01-01", "1D", flow=RIVER.flow.to_numpy()[:900])
    run = rl.fit(days, "flow", ["1d", "2d"], model="persistence")
    table = run.predict()
    dates = table.assign(issue_time=table.issue_time.dt.date, valid_time=table.valid_time.dt.date)
    found = errors(rl.compare({"ours": run, "labels": table, "dates": dates}))
    np.testing.assert_allclose([found["labels"], found["dates"]], [found["ours"]] * 2)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (AGENCY.drop(columns="issue_time"), 'agency has no column "issue_time"'),
        (forecasts(RIVER.flow, hours=(1, 2)), "at leads of 1 to 2 h, and the run"),
        (AGENCY[:0], "agency is empty"),
    ],
)
def test_a_table_that_cannot_be_scored_says_why(own, table, words):
    with pytest.raises(rl.InputError, match=words):
        rl.compare({"ours": own, "agency": table})


def test_a_value_lies_on_the_line_between_valid_times_and_nowhere_beyond():
    rows = {"issued": 0, "member": [0, 0, 1, 1], "valid": [10, 20] * 2, "span": 10}
    outlook = Outlook.from_rows(pd.DataFrame(rows | {"value": [1, 3, 3, 5.0]}), is_depth=False)
    found = outlook.at(np.zeros(7, int), np.array([-5, 0, 5, 10, 15, 20, 21]))
    np.testing.assert_array_equal(found, [np.nan, np.nan, np.nan, 2, 3, 4, np.nan])


def test_a_forecast_that_is_a_quarter_low_does_as_well_as_rescaled(own, blended):
    rescaled = AGENCY.assign(value=AGENCY.value / 0.75)
    found = errors(rl.compare({"blended": blended, "own": own, "rescaled": rescaled}))
    assert (found["blended"] < 1.01 * found["rescaled"]).all()
    assert (found["blended"] < 0.5 * found["own"]).all()
    np.testing.assert_allclose(blended.tables["outside_forecasts"].slope, 4 / 3, 0.01)
    assert "Present miss kept" in blended.report()


def test_a_worthless_forecast_does_no_harm(own, tmp_path):
    shuffled = AGENCY.assign(value=np.random.default_rng(0).permutation(AGENCY.value))
    found = errors(rl.compare({"blended": blended_run(tmp_path, shuffled), "own": own}))
    assert (found["blended"] < 1.05 * found["own"]).all()


def test_nothing_is_learned_from_the_test_or_taken_from_later_issues(blended, tmp_path):
    spoilt = AGENCY.assign(value=AGENCY.value.mask(AGENCY.issue_time > IN_FLOOD, 500))
    first, second = (
        run.hindcast[run.hindcast.issue_time <= IN_FLOOD]
        for run in (blended, blended_run(tmp_path, spoilt))
    )
    np.testing.assert_allclose(first[["forecast", "q95"]], second[["forecast", "q95"]], 0, 1e-9)


def test_the_forecast_is_the_hindcast_and_credits_the_agency(blended):
    explanation = blended.explain(IN_FLOOD)
    last = explanation.forecast.forecasts[-1]
    row = blended.hindcast.set_index(["issue_time", "lead_hours"]).loc[IN_FLOOD, 6]
    assert (last.value, last.quantiles[0.95]) == pytest.approx((row.forecast, row.q95))
    assert max(last.contributions, key=last.contributions.get) == "agency"
    for table in (explanation.features, explanation.drivers):
        parts = table.query("lead_hours == 6").contribution
        assert last.base + parts.sum() == pytest.approx(last.value)
    assert "forecast flow (agency)" in last.reason


def test_when_it_is_late_the_rest_carry_on_with_their_own_band(own, blended, tmp_path):
    AGENCY[AGENCY.issue_time < IN_FLOOD - 3 * HOUR].to_csv(tmp_path / "agency.csv", index=False)
    late, alone = blended.forecast(IN_FLOOD, data=tmp_path), own.forecast(IN_FLOOD)
    assert (late.status, alone.status) == ("degraded", "ok")
    for ours, theirs in zip(late.forecasts, alone.forecasts, strict=True):
        assert ours.value == pytest.approx(theirs.value)
        widths = [one.quantiles[0.95] - one.quantiles[0.05] for one in (ours, theirs)]
        assert widths[0] == pytest.approx(widths[1], rel=0.5)
    assert (blended.tables["outages"].query("series == 'agency'").coverage > 0.8).all()


def test_the_rain_that_it_foresaw_counts_once_and_a_what_if_in_full(tmp_path):
    rain = showers(2400)
    flow = 1 + pd.Series(rain).shift(fill_value=0).ewm(alpha=0.3).mean().to_numpy()
    river = hourly(flow=flow, rain=rain)
    forecasts(river.flow).to_csv(tmp_path / "agency.csv", index=False)
    outlook = forecasts(river.rain / 0.75, noise=0)
    outlook.to_csv(tmp_path / "outlook.csv", index=False)
    agency = {"file": tmp_path / "agency.csv", "issue_column": "issue_time", "forecast_of": "flow"}
    weather = {"file": tmp_path / "outlook.csv", "issue_column": "issue_time", "kind": "rain"}
    given = {"agency": agency}, {"weather": weather}, {"agency": agency, "weather": weather}
    names = "agency", "weather", "both"
    runs = {n: quick_run(river, LEADS, series=one) for n, one in zip(names, given, strict=True)}
    found = errors(rl.compare(runs))
    assert (found["both"] < 1.1 * found["agency"]).all()

    def added(run):
        wet, dry = (run.forecast(river.index[2100], rain=one) for one in ("20mm/3h", None))
        return wet.forecasts[-1].value - dry.forecasts[-1].value

    assert added(runs["both"]) == pytest.approx(added(runs["weather"]), rel=0.1)


def test_a_release_that_it_foresaw_counts_once_and_a_further_one_in_full(tmp_path):
    release = np.repeat(np.random.default_rng(0).choice([5.0, 20, 60], 200), 9)
    flow = 1 + pd.Series(release[:1500]).shift(2, fill_value=5).ewm(alpha=0.5).mean().to_numpy()
    river = hourly(flow=flow, rain=showers(1500))
    hourly(release=release).to_csv(tmp_path / "plan.csv")
    forecasts(river.flow).to_csv(tmp_path / "agency.csv", index=False)
    series = {
        "agency": {"file": tmp_path / "agency.csv", "issue_column": "issue_time"}
        | {"forecast_of": "flow"},
        "release": {"file": tmp_path / "plan.csv", "kind": "flow", "known_ahead": True},
    }
    run = quick_run(river, LEADS, series=series)
    test = run.hindcast.query("part == 'test' and lead_hours == 6")
    assert (test.forecast - test.observed).std() < 0.15 * (test.persistence - test.observed).std()
    low, high = (run.forecast(river.index[1400], plan={"release": flow}) for flow in (100, 200))
    assert high.forecasts[-1].value - low.forecasts[-1].value == pytest.approx(100, rel=0.15)


def test_a_site_of_a_basin_takes_one_too(folder, blended):
    agency = {"file": folder / "agency.csv", "issue_column": "issue_time", "forecast_of": "flow"}
    tables = study_tables(RIVER, LEADS, split=SPLIT, series={"agency": agency})
    del tables["target"]["series"]
    tables["sites"] = {
        "top": {"series": "flow_upstream", "inputs": ["rain_forest"], "explain": False},
        "weir": {"series": "flow", "inputs": ["flow_upstream", "rain_forest", "agency"]},
    }
    site = rl.run(rl.Study.from_dict(tables), data=RIVER)["weir"]
    found = errors(rl.compare({"site": site, "alone": blended}))
    assert (found["site"] < 1.2 * found["alone"]).all()
    assert {"routing", "routing_scores", "outside_forecasts"} <= set(site.tables)
    with pytest.raises(rl.InputError, match="need those of the sites above"):
        site.predict()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"forecast_of": "flow_upstream"}, 'must name the target, "flow"'),
        ({"issue_column": None}, "needs issue times"),
        ({"kind": "level"}, "needs the kind of the target"),
    ],
)
def test_a_wrong_forecast_of_is_refused(change, words):
    agency = {"file": "agency.csv", "issue_column": "issue_time", "forecast_of": "flow"} | change
    with pytest.raises(rl.InputError, match=words):
        rl.Study.from_dict(study_tables(RIVER, series={"agency": agency}))


def test_it_needs_an_archive(tmp_path):
    with pytest.raises(rl.InputError, match="too few forecasts at the study's leads"):
        blended_run(tmp_path, AGENCY[AGENCY.issue_time > IN_FLOOD])

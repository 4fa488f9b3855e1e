"""Whole runs: the simulated catchment's truth, the tables, the report and the command."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import hourly, quick_run, showers, simulated_records, study_tables

import riverlens as rl
from riverlens.clock import HOUR
from riverlens.diagnostics.gauges import link_p_value
from riverlens.diagnostics.what_if import WhatIfRecord
from riverlens.errors import InputError
from riverlens.explain import effect_thresholds, partial_dependence, tornado
from riverlens.models.kinds import build_dataset
from riverlens.records import read_records
from riverlens.simulator import simulate_catchment

METHODS = {"shap", "permutation", "impurity", "tornado"}
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def catchment():
    return simulate_catchment(2, seed=0)


@pytest.fixture(scope="module")
def run(catchment):
    places = {"flow": [50, 179.9], "rain_forest": [50.1, -179.9]}
    return quick_run(
        catchment.records,
        ("1h", "3h", "6h"),
        model={"type": "hybrid", "n_estimators": 15},
        split={"refit": False},
        series={"rain_forest": {"label": HOSTILE}},
        explain={"rows": 300, "places": places},
    )


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    return run.save(tmp_path_factory.mktemp("explained") / "run").parent


@pytest.fixture(scope="module")
def record(run, catchment):
    return WhatIfRecord(build_dataset(run.study, read_records(run.study, data=run.given)))


@pytest.fixture(scope="module")
def moving(run):
    """The records, and the test period's issue times from the largest forecast change down."""
    rows = run.hindcast.query("part == 'test' and lead_hours == 6")
    order = (rows.forecast - rows.persistence).abs().sort_values(ascending=False).index
    return run.read(None, None), list(rows.issue_time[order])


def test_importance_has_four_methods_whose_shares_add_up(run):
    table = run.importance
    assert list(table) == ["part", "lead_hours", "method", "feature", "series", "share"]
    totals = table.groupby(["lead_hours", "method"]).share.sum().unstack()
    assert set(totals) == METHODS
    np.testing.assert_allclose(totals, 1)
    assert table.share.min() >= 0
    groups = run.tables["importance_groups"].query("by != 'accumulation'")
    np.testing.assert_allclose(groups.groupby(["lead_hours", "method", "by"]).share.sum(), 1)


def test_every_method_finds_the_dominant_gauge_and_ranks_the_irrelevant_one_last(run, catchment):
    shares = run.importance.pivot_table("share", "series", ["lead_hours", "method"], "sum")
    losses = run.tables["gauge_permutation"].pivot_table("shuffled_rmse", "series", "lead_hours")
    for table in (shares, losses):
        assert set(table.idxmin()) == {catchment.truth.irrelevant_gauge}
        assert set(table.filter(like="rain", axis=0).idxmax()) == {catchment.truth.dominant_gauge}


def test_travel_times_are_right_within_a_step(run, catchment):
    found = run.tables["travel_times"].set_index("series")
    for name, truth in catchment.truth.travel_times.items():
        assert abs(found.travel_hours[name] - truth / HOUR) <= 1, name
    assert found.finding[catchment.truth.irrelevant_gauge] == "unclear"


def test_a_gauge_of_pure_noise_gets_no_travel_time():
    rain, noise = showers(1500), showers(1500, seed=5)
    records = hourly(flow=1 + np.roll(rain, 6), rain=rain, flow_noise=5 + noise)
    run = quick_run(records, ["2h"])
    found = run.tables["travel_times"].set_index("series")
    assert found.finding["flow_noise"] in ("chance", "unclear")
    assert found.p_value["rain"] < 0.01 < found.p_value["flow_noise"]
    assert "after flow at noise" not in run.report()


def test_the_test_against_chance_passes_few_unrelated_series_and_most_related_ones():
    random, passed = np.random.default_rng(0), []
    for _ in range(200):
        cause, other = (pd.Series(random.normal(size=3000)).rolling(6).mean() for _ in "ab")
        effects = other, other + 0.4 * cause.shift(7)
        passed.append([link_p_value(cause, effect, 24) <= 0.01 for effect in effects])
    by_chance, truly = np.mean(passed, axis=0)
    assert by_chance <= 0.04
    assert truly >= 0.95


@given(st.integers(0, 400))
def test_a_reason_names_the_largest_driver_that_explain_lists(run, moving, rank):
    explanation = run.explain_issue(run.situation(moving[0], at := moving[1][rank]), at)
    for one in explanation.forecast.forecasts:
        if one.reason.startswith("Steady") or "among the gauges" in one.reason:
            continue
        drivers = explanation.drivers[explanation.drivers.lead_hours == one.lead / HOUR]
        way = np.sign(one.value - one.persistence)
        top = drivers.loc[(way * drivers.contribution).idxmax()]
        assert one.reason.startswith("Rising" if way > 0 else "Falling")
        if "as the river recedes" in one.reason:
            assert way < 0
            continue
        assert way > 0 or "no clear cause" not in one.reason
        if "largest term" in one.reason:
            assert f"{top.label} ({top.state})" in one.reason
            continue
        gauge, first = run.feature_set.gauges[top.series], one.reason.split(", and from")[0]
        assert gauge.label in first
        assert way * one.contributions[top.series] > 0
        assert (top.aspect == "trend") == (f"a {'rise' if way > 0 else 'fall'} of" in first)
        if top.aspect == "trend":
            assert f"of {top.state.split()[1]} " in first
            assert top.state.startswith("up") == (way > 0)


def test_a_storm_adds_more_on_wet_ground_until_it_saturates(run, catchment):
    found = run.tables["wetness_thresholds"].set_index("lead_hours").loc[6]
    curve = run.tables["storm_response"].query("lead_hours == 6 and rain == @found.rain")
    x, y = curve.antecedent_rain, curve.added
    # The true share of rain that runs off goes with the square of the store, and levels off too.
    week = catchment.records.filter(like="rain").mean(axis="columns").rolling(168).sum()
    runoff = (catchment.truth.soil**2).groupby(week // 10 * 10 + 5).median()
    truth = effect_thresholds(runoff.index, runoff)
    assert found.saturates == pytest.approx(truth.saturates, abs=20)
    assert found["shape"] == "rises"
    assert y.iloc[-1] > 1.3 * y.iloc[0] > 0
    early, late = (np.polyfit(x[part], y[part], 1)[0] for part in (slice(5), slice(5, None)))
    assert late < early / 2


def test_a_delayed_copy_of_the_rain_is_named_at_its_lag():
    rain = showers(1500)
    records = hourly(flow=1 + np.roll(rain, 6), rain=rain)
    run = quick_run(records, ["2h"])
    of_rain = run.importance.query("series == 'rain'")
    leaders = of_rain.loc[of_rain.groupby("method").share.idxmax()]
    assert set(leaders.feature) == {"rain lag 4h"}
    assert list(run.tables["travel_times"].travel_hours) == [6]


def test_physical_checks_pass_a_river_and_fail_one_that_rain_drains(run):
    check = "check == 'More rain does not lower the river'"
    assert run.tables["physical_checks"].query(check).passed.all()
    rain = showers(1500)
    backwards = quick_run(hourly(flow=50 - np.roll(rain, 3), rain=rain), model={"type": "hybrid"})
    assert not backwards.tables["physical_checks"].query(check).passed.any()
    assert "physical checks at some lead" in backwards.report()


def test_floods_are_explained_in_every_phase(run):
    floods = run.tables["local_floods"]
    moments = floods[floods.is_moment]
    assert set(moments.groupby(["lead_hours", "peak_time"]).phase.nunique()) == {3}
    assert moments.lime_effective_samples.min() > 100
    both = floods.merge(run.hindcast, on=["lead_hours", "valid_time"])
    assert len(both) == len(floods)
    np.testing.assert_allclose(both.forecast_x, both.forecast_y)
    shares = run.tables["phase_shares"].query("by == 'kind' and lead_hours == 6")
    rain = shares.pivot_table("share", "group", "phase").loc["recent rain"]
    assert rain["rising limb"] > rain["falling limb"]


def test_fast_paths_equal_asking_the_hybrid_itself(run, record):
    model, inputs = run.forecasters["verified"].model.by_lead[3 * HOUR], record.inputs[-200:]
    column = int(np.abs(model.linear.coefficients).argmax())

    def asked(X, value, last_known):
        X = np.where(np.arange(X.shape[1]) == column, value, X)
        return model.predict(replace(inputs[: len(X)], X=X, last_known=last_known)).mean()

    curve = partial_dependence(model, inputs, [column], points=5)
    slow = [asked(inputs.X, value, inputs.last_known) for value in curve.value]
    np.testing.assert_allclose(curve.effect, slow)
    ends = tornado(model, inputs).iloc[column]
    middle, level = np.nanmean(inputs.X, axis=0)[None], inputs.last_known.mean(keepdims=True)
    assert ends.at_highest == pytest.approx(asked(middle, ends.highest, level))


def test_the_ter_recipe_on_a_plain_forest():
    records = simulated_records()[["flow", "rain_forest"]]
    explain = {"on": "train", "seeds": 2, "floods": [records.flow.idxmax().date()], "moments": 6}
    explain |= {"lime_bins": [2, 10], "lime_widths": [0.5, 1], "lime_samples": 300}
    run = quick_run(records, model={"type": "forest"}, explain=explain)
    assert set(run.importance.part) == {"train"}
    assert len(run.tables["lime_search"]) == 4
    assert set(run.tables["local_floods"].peak_time) == {records.flow.idxmax()}
    assert run.tables["agreement"].query("across == 'seeds'").series_overlap.min() > 0.8
    checks = run.tables["physical_checks"].set_index("check").passed
    assert not checks["Twice the record storm adds more than the record"]
    assert "only that the moment itself is fitted" in run.report()
    assert run.explain().lime_fits.width[0] == run.tables["lime_search"].width[0]
    again = rl.Study.from_dict(tomllib.loads(run.study.to_toml(run.study.series["flow"].file[0])))
    assert again.explain == run.study.explain


@pytest.mark.parametrize(
    ("columns", "leads"),
    [({"flow": 3.0}, ["3h"]), ({"rain_forest": 0.0}, ["3h"]), ({}, [])],
    ids=["constant target", "no rain", "simulation"],
)
def test_awkward_studies_are_explained(columns, leads):
    run = quick_run(simulated_records(0.2)[["flow", "rain_forest"]].assign(**columns), leads)
    assert set(run.importance.method) == METHODS
    assert "Can the explanations be trusted?" in run.report()
    explanation = run.explain()
    (one,) = explanation.forecast.forecasts
    assert one.base + explanation.drivers.contribution.sum() == pytest.approx(one.value)
    json.dumps(explanation.to_dict(), allow_nan=False)


def test_the_command_gives_shap_and_lime_in_the_gauges_units(run, folder, riverlens, catchment):
    at = run.tables["local_floods"].query("lead_hours == 3 and phase == 'peak' and is_moment")
    moment = at.iloc[0]
    issued = moment.valid_time - 3 * HOUR
    status, text, _ = riverlens("explain", folder, "--at", issued)
    assert status == 0
    assert f"{catchment.records.rain_forest[:issued].iloc[-12:].sum():.3g} mm in 12 h" in text
    assert "effective samples" in text

    one = json.loads(riverlens("explain", folder, "--at", issued, "--format", "json")[1])
    one = one["forecasts"][1]
    by_series = pd.DataFrame(one["drivers"]).groupby("series").contribution.sum()
    assert by_series.to_dict() == pytest.approx(one["contributions"])
    assert one["lime"]["r2"] == pytest.approx(moment.lime_r2, abs=1e-6)
    features = pd.DataFrame(one["features"]).set_index("feature")
    assert features.reading["flow scaled lag 0h"] == catchment.records.flow[issued]
    assert riverlens("explain", folder, "--format", "jsno")[0] == 2


def test_the_map_spans_the_date_line(run):
    forest = run.tables["stations"].set_index("series").loc["rain_forest"]
    assert (forest.east_km, forest.north_km) == pytest.approx((14.3, 11.1), abs=0.1)


def test_every_figure_draws_offline(folder, open_page):
    page = open_page(folder / "report.html")
    for title in ("Importance", "Effects", "Along floods", "Can the explanations be trusted?"):
        section = page.locator("section", has=page.get_by_role("heading", name=title, exact=True))
        section.evaluate(
            """section => {
                section.querySelectorAll('details').forEach(folded => folded.open = true);
                section.querySelectorAll('.plot').forEach(p => p.checkVisibility() && draw(p));
            }"""
        )
        assert section.locator(".plot:visible").count() > 0
        assert section.locator(".plot:visible:not(:has(svg))").count() == 0


@pytest.mark.parametrize(
    ("explain", "words"),
    [
        ({"floods": -1}, "count from 0"),
        ({"floods": ["last May"]}, "no date"),
        ({"lime_bins": 1}, "lime_bins"),
        ({"places": {"flow": [144, -37]}}, "places"),
    ],
)
def test_bad_settings_are_refused(explain, words):
    with pytest.raises(InputError, match=words):
        rl.Study.from_dict(study_tables(simulated_records(), explain=explain))


def test_a_place_needs_its_series():
    with pytest.raises(InputError, match='Did you mean "flow"'):
        quick_run(simulated_records(0.2)[["flow"]], explain={"places": {"flwo": [0, 0]}})

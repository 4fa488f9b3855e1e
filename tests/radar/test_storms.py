"""Whole runs on the simulator's moving storms, where the truth is known."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import riverlens as rl
from riverlens.clock import DAY, HOUR, Clock
from riverlens.diagnostics.rain_maps import floods
from riverlens.diagnostics.rain_maps.view import MOST_CELLS_A_SIDE, Mesh
from riverlens.radar.basin import Basin
from riverlens.radar.grids.source import open_grids
from riverlens.radar.tracking import Tracker
from riverlens.simulator import simulate_radar_catchment
from riverlens.study.radar import ObjectSettings

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def catchment():
    return simulate_radar_catchment(1, seed=2)


@pytest.fixture(scope="module")
def study_path(catchment, tmp_path_factory):
    return catchment.write(tmp_path_factory.mktemp("storms"))


def quick_study(path, **radar):
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    tables["target"] = {"series": "flow", "leads": ["3h"]}
    tables["series"]["flow"]["label"] = HOSTILE
    tables["radar"]["radar"] |= radar
    tables |= {"model": {"n_estimators": 16}, "events": {"train": "events"}}
    tables |= {"split": {"folds": 2, "refit": False}, "explain": {"rows": 300}}
    return rl.Study.from_dict(tables, path.parent)


@pytest.fixture(scope="module")
def run(study_path):
    return rl.run(quick_study(study_path, features=["bands", "tracks", "pixels"], lags=["1h"]))


def test_the_simulators_storms_are_found_where_they_are(catchment, study_path):
    grids = open_grids(rl.Study.load(study_path), "radar", Clock(HOUR, "UTC"))
    times, truth = catchment.records.index, catchment.truth.storms
    tracker = Tracker(grids.basin, ObjectSettings(), HOUR, DAY)
    seen = pd.concat(tracker.add(frames) for _, frames in grids.frames(times)).set_axis(times)

    # Only a storm that is alone, and wholly over the catchment, has its true centre in view.
    places = truth.east_km + 1j * truth.north_km
    edge = grids.basin.outline[0] @ [1, 1j]
    room = np.abs(places.to_numpy()[:, None] - edge).min(axis=1)
    cells = catchment.truth.cells.east_km + 1j * catchment.truth.cells.north_km
    within = np.abs(places.to_numpy()[:, None] - cells.to_numpy()).min(axis=1) < 1
    clear = within & (room > 2 * truth.radius_km) & ~truth.time.duplicated(keep=False)
    truth = truth.assign(distance=places.abs().where(clear))
    truth["speed"] = -truth.groupby("storm").distance.diff(2) / 2
    seen = seen.loc[truth.time].reset_index(drop=True)

    assert truth.speed.count() > 20
    assert truth.speed.min() < -1 < 1 < truth.speed.max()
    assert (seen.distance - truth.distance).abs().quantile(0.95) < 0.4
    assert (seen.speed - truth.speed).abs().quantile(0.95) < 0.3
    assert (seen.duration == truth.age_hours)[clear].mean() > 0.7


# Chance would give 0.5. Over four seeds of the forest, pixels get 0.78 to 0.80 and bands 0.73.
@pytest.mark.parametrize(("by", "least"), [("pixels", 0.74), ("bands", 0.67)])
def test_the_map_finds_the_cells_that_matter(run, catchment, by, least):
    weights = run.tables["rain_importance"].query("by == @by").merge(run.tables["radar_cells"])
    places = ["east_km", "north_km"]
    both = weights.round(dict.fromkeys(places, 1)).merge(
        catchment.truth.cells, on=places, suffixes=("", "_true")
    )
    assert len(both) == len(catchment.truth.cells)
    clay = both.share_true > both.share_true.mean()
    assert clay.mean() == 0.5
    assert both.share[clay].sum() / both.share.sum() > least
    assert both.relative.mean() == pytest.approx(1)


def test_the_map_holds_the_pixels_own_shap_values(run):
    pixels = {f.name for f in run.feature_set.features if f.detail and f.detail.kind == "pixel"}
    shap = run.tables["importance"].query("method == 'shap'")
    mapped = run.tables["rain_importance"].query("by == 'pixels'")
    assert mapped.share.sum() == pytest.approx(shap.share[shap.feature.isin(pixels)].sum())


def test_a_floods_map_is_the_sum_of_its_grids(run, study_path):
    flood = run.tables["radar_floods"].iloc[0]
    assert flood.peak == run.tables["events"].peak.max()
    with xr.open_dataset(study_path.with_name("rain.nc")) as grids:
        span = slice(*(flood[end].tz_localize(None) for end in ("first", "last")))
        total = grids.rain.sel(time=span).sum("time")
    drawn = run.tables["flood_rain"].query("flood == 1").merge(run.tables["radar_cells"])
    x, y = xr.DataArray(520_000 + 1000 * drawn.east_km), xr.DataArray(5e6 + 1000 * drawn.north_km)
    np.testing.assert_allclose(drawn.rain_mm, total.sel(x=x, y=y, method="nearest"), atol=0.051)
    assert flood.mean_mm == pytest.approx(drawn.rain_mm.mean(), abs=0.05)
    assert flood.mean_mm > 20


def test_the_classes_share_out_the_hindcast(run):
    classes = run.tables["storm_skill"].query("part == 'test'")
    hindcast = run.hindcast.query("part == 'test'")
    assert len(classes) >= 3
    for column, theirs in (("rmse", "forecast"), ("persistence_rmse", "persistence")):
        squares = ((hindcast[theirs] - hindcast.observed) ** 2).sum()
        assert (classes.rows * classes[column] ** 2).sum() == pytest.approx(squares)


def test_the_report_uses_the_models_cutoffs(run):
    cutoffs = {f.detail.cutoffs for f in run.feature_set.features if f.detail} - {None, ()}
    facts = run.tables["radars"].iloc[0]
    assert cutoffs == {(facts.long_after_hours, facts.extensive_from_km2)}


def test_the_slider_moves_the_storm_and_the_cursor(run, open_page, tmp_path):
    report = run.save(tmp_path / "run")
    assert rl.load(tmp_path / "run").report() == report.read_text(encoding="utf-8")
    page = open_page(report)
    plot = page.locator("h3:has-text('step by step') + figure .plot")
    plot.scroll_into_view_if_needed()
    rail = plot.locator(".slider-rail-touch-rect")
    rail.scroll_into_view_if_needed()
    shown = """(plot) => [
        plot.calcdata[0][0].z.flatMap((row) => [...row]).reduce((sum, mm) => sum + (mm || 0), 0),
        plot._fullLayout.shapes[1].x0,
    ]"""
    opening = plot.evaluate(shown)
    first = run.tables["storm_steps"].query("flood == 1").iloc[0]

    grip, box = plot.locator(".slider-grip-rect").bounding_box(), rail.bounding_box()
    page.mouse.move(grip["x"] + 5, grip["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"], grip["y"] + 5, steps=3)
    page.mouse.up()
    plot.locator(".gtitle", has_text=f"{first.time:%Y-%m-%d %H:%M}").wait_for()
    rain, cursor = plot.evaluate(shown)
    cells = run.tables["storm_frames"].query("flood == 1 and frame == 0")
    assert rain == pytest.approx(cells.rain_mm.sum(), rel=1e-5)
    assert rain < opening[0]
    assert pd.Timestamp(cursor, tz="UTC") == first.time < pd.Timestamp(opening[1], tz="UTC")
    assert page.locator("main img").count() == 0


def test_a_bare_radar_with_gaps_gets_bounded_maps(tmp_path, monkeypatch):
    catchment = simulate_radar_catchment(0.5, seed=2)
    peak = catchment.records.flow.argmax()
    catchment.rain[peak - 4 : peak - 2] = np.nan
    for limit, value in {"MOST_MAPS": 4, "MOST_REPLAYS": 1, "MOST_FRAMES": 5}.items():
        monkeypatch.setattr(floods, limit, value)
    bare = {"features": [], "bands": None, "outlet": None, "tracks": {"long_after": "9h"}}
    run = rl.run(quick_study(catchment.write(tmp_path), **bare))
    assert run.tables["radar_floods"].missing_steps.tolist() == [2, 0, 0, 0]
    assert 3 <= len(run.tables["storm_steps"]) <= 5
    assert run.tables["storm_steps"].distance_km.isna().all()
    report = run.report()
    for words in ("The radar missed 2 h", "For a map, give it", "long-lasting from 9 h"):
        assert words in report


def test_a_large_turned_grid_is_drawn_small_with_its_places_kept():
    south, east = 0.1 * np.indices((333, 120))
    places = (east - 1j * south - (3 - 20j)) * np.exp(0.1j)
    inside = np.ones(east.shape, bool)
    basin = Basin(inside, np.full(east.shape, 0.01), places.real, places.imag, (), has_outlet=True)
    mesh = Mesh(basin)
    cells = mesh.table()
    assert cells.north_km.nunique() <= MOST_CELLS_A_SIDE
    assert cells.area_km2.sum() == pytest.approx(333 * 120 * 0.01)
    whole = cells.area_km2 == cells.area_km2.max()
    drawn = pd.DataFrame(mesh.place(mesh.mean(places.real), mesh.mean(places.imag)))
    np.testing.assert_allclose(drawn[whole], cells.loc[whole, list(drawn)], atol=1e-3)


def test_the_simulator_is_plausible_and_repeatable(catchment):
    flow_mm = catchment.truth.flow.mean() * 3.6 / len(catchment.truth.cells)
    assert 0.2 < flow_mm / catchment.rain[:, 8:18, 8:28].mean() < 0.9
    assert (catchment.truth.flow.diff().iloc[-3:] > 0).all()
    np.testing.assert_array_equal(catchment.rain, simulate_radar_catchment(1, seed=2).rain)

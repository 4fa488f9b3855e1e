"""One LSTM for many catchments, some of them held out or without a gauge."""

import numpy as np
import pandas as pd
import pytest
from lstm_regions import DAYS, TEST, YIELDS, catchment, region_study, write_region

import riverlens as rl
from riverlens.common.files import csv_text
from riverlens.common.tasks import LocalTasks
from riverlens.errors import InputError
from riverlens.models.lstm import training
from riverlens.regional import result as regional_result
from riverlens.scores import SCORES
from riverlens.storage import table_files

DRY = catchment("dry", 0.55)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("region")
    gappy = catchment("c")
    gappy.loc[::10, "flow"] = np.nan
    gappy.loc["2003-11-01":"2003-11-09", "rain"] = np.nan
    hourly = catchment("d").set_axis(pd.date_range("2001-01-01", periods=len(DAYS), freq="h"))
    write_region(
        folder,
        c=gappy,
        d=catchment("d")["2001":],
        dry=DRY.drop(columns="flow"),
        blank=DRY.assign(flow=np.nan).iloc[:15],
        hourly=hourly.rename_axis("time"),
    )
    own = catchment("own", 0.8)
    own.assign(flow=own.flow * 100 / 86.4).to_csv(folder / "own.csv")
    return folder


@pytest.fixture(scope="module")
def region(home):
    units = {"flow": "m3/s", "rain": "mm", "temperature": "degC"}
    own = {
        "attributes": {"yields": 0.8, "same": 3, "area": 100},
        "series": {name: {"file": "own.csv", "unit": unit} for name, unit in units.items()},
    }
    study = region_study(
        home, catchments={"hold_out": ["e"], "extra": {"own": own}}, model={"updates": 300}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regional_result, "MOST_WITH_OWN_SCRIPT", 3)
        return rl.run(study, out=home / "run")


class TrainedError(Exception):
    """Ends a run once its networks exist, since verifying them takes longer."""


@pytest.fixture
def networks(monkeypatch):
    """What a study's networks are, or would be, without the rest of its run."""
    train_networks = training.train_networks

    def train_and_stop(*arguments):
        raise TrainedError(train_networks(*arguments))

    def of(study):
        with pytest.raises(TrainedError) as stop:
            rl.run(study)
        return stop.value.args[0]

    monkeypatch.setattr(training, "train_networks", train_and_stop)
    return of


def test_a_catchment_with_impossible_numbers_trains_nothing(networks, tmp_path, caplog):
    flooded = catchment("c").assign(rain=lambda table: 100 + 20 * table.rain)
    trained = networks(region_study(write_region(tmp_path, ["007", "b"], c=flooded)))
    assert list(trained.scalers) == ["007", "b"]
    assert "Catchment c is left out. the scores would be false" in caplog.text


def numbers(members):
    return np.concatenate([values.ravel() for weights in members for values in weights.values()])


def test_each_catchment_takes_the_part_that_its_record_allows(region):
    status = region.tables["catchments"].set_index("catchment").status.to_dict()
    fitted = dict.fromkeys(["007", "b", "c", "d", "own"], "fitted")
    others = {"e": "held out", "dry": "ungauged", "blank": "ungauged", "hourly": "failed"}
    assert status == fitted | others
    assert "step of 1 h" in region.failures["hourly"]
    assert set(region["d"].hindcast.part) == {"validation"}
    assert np.isfinite(region.tables["training"].train_loss).all()


def test_the_attributes_carry_the_model_to_a_held_out_catchment(region):
    nse = region.tables["overview"].query("part == 'test'").set_index("catchment").nse
    assert nse.drop("007").min() > 0.8
    # Without its attribute, a catchment that yields a third of the mean would fall far below 0.
    assert nse["007"] > 0.5
    assert any("In the 1 held out" in finding for finding in region.findings())


def test_a_forcing_file_without_flow_gives_a_simulation_with_honest_bands(region):
    table = region.tables["simulation"].query("catchment == 'dry'")
    assert table.observed.isna().all()
    assert SCORES["nse"].compute(DRY.flow.to_numpy(), table.forecast.to_numpy()) > 0.8
    assert 0.8 < DRY.flow.between(table.q05.to_numpy(), table.q95.to_numpy()).mean() < 0.98
    issued = region["dry"].forecast(at="2000-06-01").to_dict()["forecasts"][0]
    assert issued["value"] == pytest.approx(table.forecast.iloc[152], abs=1e-5)
    assert "not verified" in region["dry"].findings()[0]


def test_a_record_shorter_than_the_window_borrows_nothing(region):
    short, whole = (region[key].tables["simulation"].forecast for key in ("blank", "dry"))
    np.testing.assert_allclose(short, whole[:15], atol=1e-6)


def test_the_tables_name_their_catchments(region, home):
    for name in ("hindcast", "scores", "events", "influence", "importance"):
        table = pd.read_csv(home / "run/tables" / f"{name}.csv", dtype={"catchment": str})
        assert {"007", "e", "own"} <= set(table.catchment)
    own = region.hindcast.query("catchment == 'own' and part == 'test'").observed
    np.testing.assert_allclose(own, catchment("own", 0.8).flow[: TEST[1]], rtol=1e-6)


@pytest.mark.usefixtures("region")
@pytest.mark.parametrize("inside", [".", "catchments/b", "catchments/dry"])
def test_every_kind_of_page_draws_with_the_shared_script(home, open_page, inside):
    path = home / "run" / inside / "report.html"
    page = open_page(path)
    # A figure is drawn only when it nears the screen.
    page.locator(".plot").first.scroll_into_view_if_needed()
    page.wait_for_selector(".plot svg")
    assert (path.stat().st_size < 2e6) == (inside != ".")


def test_neither_the_test_period_nor_a_held_out_flow_reaches_the_networks(tmp_path, networks):
    def trained(name, **changed):
        folder = write_region(tmp_path / name, ["b", "c", "e"], **changed)
        return networks(region_study(folder, catchments={"hold_out": "e"}, tuning={"draws": 2}))

    spoilt, early = catchment("b"), catchment("b")
    spoilt.loc[: TEST[1]] *= 3
    early.loc["2001-02"] *= 3
    usual = trained("usual")
    changed = trained("changed", b=spoilt, e=catchment("e").assign(flow=lambda e: 2 * e.flow))
    assert np.array_equal(numbers(usual.verified), numbers(changed.verified))
    assert np.array_equal(usual.scalers["b"].spread, changed.scalers["b"].spread)
    assert not np.array_equal(numbers(usual.refitted), numbers(changed.refitted))
    assert not np.array_equal(numbers(usual.verified), numbers(trained("early", b=early).verified))


def test_a_share_gives_every_catchment_the_same_test_date(tmp_path):
    folder = write_region(tmp_path, ["b"], c=catchment("c")[:"2003-06"])
    result = rl.run(region_study(folder, split={"test": 0.25, "refit": False}))
    periods = result.tables["periods"].query("part == 'test'")
    assert periods["first"].nunique() == 1
    assert periods.rows.sum() == pytest.approx(0.25 * (2 * len(DAYS) - 184), abs=2)


def test_flows_that_are_no_depths_each_keep_their_own_scale(tmp_path, networks, caplog):
    large = catchment("b").assign(flow=lambda b: 1000 * b.flow)
    folder = write_region(tmp_path, ["c", "e"], b=large)
    volumes = {"flow": {"kind": "flow", "unit": "m3/s"}}
    trained = networks(region_study(folder, series=volumes, catchments={"hold_out": "e"}))
    ratio = trained.scalers["b"].scale.span / trained.scalers["c"].scale.span
    assert ratio == pytest.approx(1000 * YIELDS["b"] / YIELDS["c"], rel=0.2)
    assert 'takes a depth, not "m3/s"' in caplog.text


@pytest.mark.parametrize(
    ("cell", "fault"), [("", "no value"), ("wet", '"wet", which is no number')]
)
def test_a_faulty_attribute_is_named_before_anything_is_read(tmp_path, riverlens, cell, fault):
    path = write_region(tmp_path) / "rivers/attributes.csv"
    path.write_text(path.read_text().replace("c,0.4,", f"c,{cell},"))
    study, jobs = region_study(tmp_path), []
    with pytest.raises(InputError, match=f'"c" has {fault}.* attribute "yields"'):
        rl.run(study, tasks=LocalTasks(lambda items, total, label: jobs.append(label) or items))
    assert jobs == []
    (tmp_path / "study.toml").write_text(study.to_toml(tmp_path))
    status, _, err = riverlens("check", tmp_path / "study.toml")
    assert status == 2
    assert '"yields"' in err


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"catchments": {"hold_out": ["x"]}}, 'hold_out names "x"'),
        ({"catchments": {"hold_out": list(YIELDS)}}, "no catchment is left to learn from"),
        ({"split": {"test": "2030-01-01"}}, "test holds no reading of any catchment"),
        ({"series": {"flow": {"kind": "flow", "column": "q"}}}, 'has readings of "flow"'),
    ],
)
def test_a_region_that_cannot_be_trained_is_refused(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        rl.run(region_study(write_region(tmp_path), **tables))


def test_a_table_written_in_pieces_is_the_same_text(region, monkeypatch):
    monkeypatch.setattr(table_files, "_ROWS_AT_ONCE", 1000)
    assert table_files._csv_bytes(region.hindcast).decode() == csv_text(region.hindcast)


def test_a_region_forecasts_with_leads_where_it_has_a_flow(tmp_path):
    folder = write_region(tmp_path, ["b", "c"], dry=DRY.drop(columns="flow"))
    result = rl.run(region_study(folder, target={"leads": ["1d", "2d"]}))
    assert list(result.failures) == ["dry"]
    rows = result["c"].hindcast.set_index("issue_time").loc[pd.Timestamp("2000-06-01", tz="UTC")]
    issued = result["c"].forecast(at="2000-06-01").to_frame()
    np.testing.assert_allclose(issued.value, rows.forecast, atol=1e-5)


def test_the_camels_gb_layout_trains_on_its_attributes(real_records, networks):
    settings = {"folder": "camels-gb", "layout": "camels-gb", "attributes": ["p_mean", "aridity"]}
    columns = {"flow": {"column": "streamflow"}, "rain": {"column": "precipitation"}}
    series = {name: column | {"kind": name} for name, column in columns.items()}
    trained = networks(region_study(real_records / "formats", catchments=settings, series=series))
    np.testing.assert_allclose(np.abs([*trained.attributes.values()]), np.ones((2, 2)))
    assert np.isfinite(trained.tables["training"].train_loss).all()

"""A catchment of the user's own among others: its units, its attributes and its young gauge."""

import numpy as np
import pytest
from lstm_regions import catchment, region_study, single_study, write_region

import riverlens as rl
from riverlens.errors import InputError
from riverlens.models.kinds import build_dataset
from riverlens.models.lstm.training import TrainingData
from riverlens.records import read_records
from riverlens.regional import enrolment
from riverlens.regional.catchments import Region
from riverlens.scores import SCORES

OWN = catchment("own", 0.8)


def extra(folder, name, table, yields=0.8, **units):
    table.to_csv(folder / f"{name}.csv")
    units = {"flow": "mm/d", "rain": "mm", "temperature": None} | units
    series = {key: {"file": f"{name}.csv", "unit": unit} for key, unit in units.items()}
    return {name: {"attributes": {"yields": yields, "same": 3}, "series": series}}


@pytest.fixture(scope="module")
def region(tmp_path_factory):
    folder = write_region(tmp_path_factory.mktemp("own"), ["b", "c"])
    extras = (
        extra(folder, "kelvin", OWN.assign(temperature=OWN.temperature + 273.15), temperature="K")
        | extra(folder, "unitless", OWN.assign(flow=5 * OWN.flow), flow=None)
        | extra(folder, "young", OWN.assign(flow=OWN.flow[:"2000-12-31"]), temperature="degC")
    )
    series = {"temperature": {"kind": "temperature"}}
    study = region_study(
        folder, catchments={"extra": extras}, series=series, split={"refit": False}
    )
    return rl.run(study, out=folder / "run")


def test_a_series_that_may_be_in_another_unit_is_not_learned_from(region):
    assert set(region.failures) == {"kelvin", "unitless"}
    assert '"temperature" has a mean of 283' in region.failures["kelvin"]
    assert '"flow" without a unit' in region.failures["unitless"]


def test_a_gauge_with_readings_only_in_the_test_period_scores_its_simulation(region):
    # The first day has no persistence to share its row with.
    simulated = region["young"].tables["simulation"].forecast[1:366].to_numpy()
    nse = SCORES["nse"].compute(OWN.flow[1:366].to_numpy(), simulated)
    scores = region.scores.query("catchment == 'young' and metric == 'nse'")
    assert list(scores.value) == pytest.approx([nse])
    assert f"NSE is {nse:.2f}" in region["young"].findings()[0]


def test_a_share_never_holds_out_the_users_own(tmp_path):
    catchments = {"hold_out": 0.5, "extra": extra(tmp_path, "own", OWN)}
    settings = region_study(tmp_path, catchments=catchments).catchments
    drawn = {key for n in range(20) for key in enrolment.held_out(settings, ["b", "c", "own"], n)}
    assert drawn == {"b", "c"}


def test_an_attribute_in_another_unit_is_doubted_and_a_code_is_no_value(tmp_path, caplog):
    def check(yields):
        study = region_study(tmp_path, catchments={"extra": extra(tmp_path, "own", OWN, yields)})
        enrolment.check_region(Region(study, study.catchments))

    write_region(tmp_path)
    check(1.0)
    assert not caplog.text
    check(80)
    assert '"yields" at 80' in caplog.text
    with pytest.raises(InputError, match='"own" has no value for the attribute "yields"'):
        check(-999)


def test_flow_from_before_the_weathers_record_is_not_learned_from(tmp_path):
    table = catchment("b")
    table.loc[:"2001", ["rain", "temperature"]] = np.nan
    study = single_study(write_region(tmp_path, [], b=table), split={"test": "2003-07-01"})
    (observed,) = TrainingData.of(
        build_dataset(study, read_records(study))
    ).samples.observed.values()
    np.testing.assert_array_equal(observed, table.flow.where(table.rain.notna()))


@pytest.mark.parametrize("name", ["area", "area_gages2"])
def test_the_attribute_of_area_turns_a_flow_into_a_depth(tmp_path, name):
    own = extra(write_region(tmp_path, ["b"]), "own", OWN, flow="m3/s")
    own["own"]["attributes"][name] = 43.2
    study = region_study(tmp_path, catchments={"extra": own})
    depths = Region(study, study.catchments).read("own").records.values.flow
    np.testing.assert_allclose(depths, 2 * OWN.flow)

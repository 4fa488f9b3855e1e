import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import hourly, showers, simulated_records, study_tables

from riverlens import InputError, Study
from riverlens.clock import HOUR
from riverlens.features import learn_features
from riverlens.models.kinds import kind_of
from riverlens.numerics.windows import window_mean
from riverlens.records import read_records

NAN = np.nan


def learn(frame, leads=("3h",), train_mask=None, **tables):
    study = Study.from_dict(study_tables(frame, leads, **tables))
    records = read_records(study, data=frame)
    mask = np.arange(len(records.values)) < (train_mask or len(records.values))
    return learn_features(study, records, mask, kind_of(study).inputs), records


def column(frame, rule, **tables):
    features = {"defaults": False, "add": [rule]}
    feature_set, records = learn(frame, features=features, model={"type": "forest"}, **tables)
    return feature_set.inputs(records.values, records.clock).X[:, 0]


@given(st.integers(1, 40), st.integers(0, 99))
def test_window_means_are_those_of_pandas(steps, seed):
    random = np.random.default_rng(seed)
    values = np.where(random.random(60) < 0.3, NAN, random.random(60))
    expected = pd.Series(values).rolling(steps, min_periods=-(-steps // 2)).mean()
    np.testing.assert_allclose(window_mean(values, steps), expected)


def test_a_sum_ends_its_lag_before_the_issue_time():
    frame = hourly(flow=np.arange(6.0), rain=[1.0, 2, 4, 8, 16, 32])
    sums = column(frame, {"kind": "rain", "take": "sum", "windows": "2h", "lags": "1h"})
    np.testing.assert_array_equal(sums[2:], [3, 6, 12, 24])


def test_a_gap_holds_the_last_reading_for_a_while_and_never_the_next():
    frame = hourly(flow=np.arange(6.0), flow_up=[1, NAN, NAN, NAN, 90, 80])
    held = column(frame, {"series": "flow_up"}, series={"flow_up": {"max_age": "2h"}})
    np.testing.assert_array_equal(held, [1, 1, 1, NAN, 90, 80])


def test_a_gauge_that_comes_back_makes_no_false_jump():
    frame = hourly(flow=np.arange(6.0), flow_up=[0, NAN, NAN, NAN, 4, 5])
    changes = column(frame, {"series": "flow_up", "take": "change", "windows": "1h"})
    np.testing.assert_array_equal(changes[4:], [1, 1])


def test_a_late_reading_misses_its_own_step():
    frame = hourly(flow=np.arange(4.0), flow_up=[1.0, 2, 3, 4])
    late = column(frame, {"series": "flow_up"}, series={"flow_up": {"latency": "10min"}})
    np.testing.assert_array_equal(late, [NAN, 1, 2, 3])


def test_a_dead_rain_gauge_is_not_dry():
    frame = hourly(flow=np.arange(4.0), rain1=[1, NAN, NAN, 0], rain10=[2, 5, NAN, 0])
    np.testing.assert_array_equal(column(frame, {"series": "rain1"}), [1, 5, NAN, 0])


@pytest.mark.parametrize("leads", [("3h",), ()])
def test_the_stated_history_gives_the_same_row_bit_for_bit(leads):
    feature_set, records = learn(simulated_records(), leads, series={"flow": {"latency": "1h"}})
    whole = feature_set.inputs(records.values, records.clock).X
    steps = feature_set.history(records.clock) // HOUR
    for row in range(steps, len(whole), 97):
        recent = records.values.iloc[row - steps : row + 1]
        np.testing.assert_array_equal(feature_set.inputs(recent, records.clock).X[-1], whole[row])


def test_nothing_is_learned_from_outside_the_training_rows():
    frame = simulated_records()
    changed = frame.copy()
    changed.iloc[3000:] *= 3
    settings = {"train_mask": 3000, "features": {"suggested_lags": True}}
    assert learn(frame, **settings)[0] == learn(changed, **settings)[0]


@pytest.mark.parametrize(
    ("step", "lead"), [("15min", "15min"), ("15min", "12h"), ("1D", "1d"), ("7h", "7h")]
)
def test_defaults_follow_the_step_and_the_lead(step, lead):
    feature_set, records = learn(hourly(step=step, flow=np.arange(99.0), rain=showers(99)), [lead])
    table = feature_set.describe()
    changes = table.window_hours[table["take"] == "change"]
    assert changes.min() == records.clock.step / HOUR
    assert changes.max() >= 2 * pd.Timedelta(lead.replace("d", "D")) / HOUR
    assert table.feature.is_unique
    assert table.label.is_unique


def test_a_simulation_has_no_river_among_its_inputs():
    feature_set, _ = learn(simulated_records(), ())
    assert all(name.startswith("rain") for name in feature_set.series_shares())
    with pytest.raises(InputError, match="only the weather"):
        learn(simulated_records(), (), features={"add": [{"kind": "flow"}]})


def test_suggested_lags_reach_a_known_delay():
    rain = showers(2000)
    frame = hourly(flow=np.roll(rain, 6) + 1, rain=rain)
    feature_set, _ = learn(frame, features={"defaults": False, "suggested_lags": True})
    assert max(f.lag for f in feature_set.features if f.series == "rain") == 6 * HOUR


def test_the_irrelevant_gauge_weighs_least_in_the_catchments_rain():
    weights = dict(learn(simulated_records(2))[0].rain)
    assert (min(weights, key=weights.get), max(weights, key=weights.get)) == (
        "rain_coast",
        "rain_forest",
    )
    assert sum(weights.values()) == pytest.approx(1)

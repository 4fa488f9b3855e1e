import dataclasses
import datetime as dt
import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomlkit
from events.rivers import floods, hours, learn, series
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from riverlens.clock import DAY, HOUR, Clock
from riverlens.errors import InputError
from riverlens.events import (
    EventRule,
    find_events,
    flood_phases,
    giandotti,
    in_flood,
    learn_event_rule,
    require_events,
)
from riverlens.study.events import EventSettings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PEAKS = {100: 40, 300: 10, 500: 80, 700: 20}
RIVER = floods(PEAKS)


def find(flow, **settings):
    return find_events(flow, learn(flow, **settings))


def spans(events):
    return list(zip(hours(events.start), hours(events.end), strict=True))


def assert_well_formed(events, flow):
    assert ((events.start <= events.peak_time) & (events.peak_time <= events.end)).all()
    assert (events.start.iloc[1:] > events.end.shift().iloc[1:]).all()
    assert events.peak.tolist() == flow[events.peak_time].tolist()


@pytest.mark.parametrize("step", ["15min", "1h", "150min"])
def test_the_same_floods_give_the_same_events_at_any_step(step):
    events = find(floods(PEAKS, step=step))
    assert hours(events.peak_time) == list(PEAKS)
    assert events.peak.tolist() == [41, 11, 81, 21]
    np.testing.assert_allclose(spans(events), [(at - 5, at + 10) for at in PEAKS], atol=0.5)


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1e-6, 0), (0.01, 2543.001), (1, -30)])
def test_unit_and_datum_do_not_matter(factor, offset):
    assert spans(find(RIVER * factor + offset, largest=3)) == spans(find(RIVER, largest=3))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"threshold": 15}, [100, 500, 700]),
        ({"percentile": 98.5}, [100, 500]),
        ({"largest": 1}, [500]),
        ({"return_period_years": 500 / 8766}, [100, 500]),
        ({"threshold": 1000}, []),
    ],
)
def test_each_way_to_set_the_threshold(settings, expected):
    assert hours(find(RIVER, **settings).peak_time) == expected


def test_a_percentile_has_the_plotting_position_of_rank_over_count_plus_one():
    assert learn(series(np.arange(1, 100)), percentile=90).threshold == pytest.approx(90)


def test_of_two_dependent_peaks_the_higher_stays():
    assert hours(find(floods({100: 40, 120: 50}), separation="19h").peak_time) == [100, 120]
    assert hours(find(floods({100: 40, 120: 50}), separation="20h").peak_time) == [120]
    # The trough is 10, against a lower peak of 40.
    joined = series(np.interp(np.arange(600), [95, 100, 120, 140, 150], [0, 40, 10, 50, 0]))
    slow = {"baseflow_recession": "3000d", "separation": "12h", "threshold": 5}
    assert hours(find(joined, trough_ratio=0.26, **slow).peak_time) == [100, 140]
    assert hours(find(joined, trough_ratio=0.24, **slow).peak_time) == [140]


def test_ripples_on_a_long_recession_are_no_floods():
    time = np.arange(3000)
    flow = series(np.where(time < 50, 0, 100 * np.exp(-time / 400)) * (1 + 0.02 * np.sin(time)))
    assert len(find(flow, threshold=1, baseflow_recession="50h", quick_share=0.2)) == 1


def test_a_flash_flood_of_one_step_is_kept():
    assert hours(find(series(np.where(np.arange(200) == 70, 90, 1))).peak_time) == [70]


def test_a_gap_over_the_crest_leaves_one_flood():
    flow = RIVER.copy()
    flow.iloc[499:502] = np.nan
    assert hours(find(flow).peak_time) == [100, 300, 502, 700]


def test_a_flood_that_destroys_its_gauge_is_kept():
    flow = RIVER.copy()
    flow.iloc[499:650] = np.nan
    assert spans(find(flow))[2] == (495, 498)


def test_floods_cut_by_the_ends_of_the_record_have_no_peak():
    assert hours(find(RIVER.iloc[102:699]).peak_time) == [300, 500]


def test_fixed_windows_meet_at_the_trough():
    events = find(floods({8: 30, 100: 40, 120: 50}), before="12h", after="12h")
    assert spans(events) == [(0, 20), (88, 110), (111, 132)]
    assert spans(find(floods({100: 40, 300: 40}), before="12h")) == [(88, 110), (288, 310)]


def test_geometry_sets_the_windows():
    assert giandotti(100, 40, 625) == 5 * HOUR
    geometry = {"area_km2": 100, "length_km": 40, "relief_m": 625}
    assert spans(find(RIVER, largest=1, geometry=geometry)) == [(490, 520)]
    assert spans(find(RIVER, largest=1, geometry=geometry, before="0h")) == [(500, 520)]
    with pytest.raises(InputError, match="above zero"):
        giandotti(100, 40, 0)


def test_own_windows_take_whole_days_and_local_times():
    windows = [["2020-01-22 03:00", "2020-01-22 12:00"], [dt.date(2020, 1, 5)] * 2]
    rule = learn_event_rule(RIVER, Clock(HOUR, "+10:00"), EventSettings(windows=windows))
    events = find_events(RIVER, rule)
    assert spans(events) == [(87, 110), (497, 506)]
    assert hours(events.peak_time) == [100, 500]


def test_own_windows_on_a_dated_record():
    flow, clock = series([1, 1, 5, 9, 3, 1], "24h"), Clock(DAY, dated=True)
    rule = learn_event_rule(flow, clock, EventSettings(windows=[["2020-01-02", "2020-01-04"]]))
    event = find_events(flow, rule).iloc[0]
    assert (clock.words(event.start), clock.words(event.end)) == ("2020-01-02", "2020-01-04")


def test_a_rule_learned_without_the_test_period_finds_its_floods():
    training = RIVER.where(np.arange(1000) < 400)
    rule = learn(training, largest=1)
    assert rule == learn(RIVER.iloc[:400], largest=1)
    assert hours(find_events(RIVER, rule).peak_time) == [100, 500]


@pytest.mark.parametrize("value", [0, 3.2])
def test_a_river_that_never_moves_has_no_floods(value):
    flow = series(np.full(300, value))
    events = find(flow)
    assert events.empty
    assert events.peak_time.dt.tz is not None
    assert flood_phases(flow, events).isna().all()


def test_trickles_in_a_dry_river_are_no_floods():
    flow = floods({100: 40, 900: 0.01, 1500: 60}, hours=3000, base=0)
    assert hours(find(flow).peak_time) == [100, 1500]


REACHES = st.sampled_from([None, "0h", "24h", "9d"])


@given(st.lists(st.integers(0, 30) | st.just(np.nan), min_size=30, max_size=150), REACHES, REACHES)
def test_events_are_ordered_and_a_lower_threshold_only_adds_to_them(values, before, after):
    flow = series([0, 1, *values], "12h")
    rule = learn(flow, before=before, after=after)
    high, low = (find_events(flow, dataclasses.replace(rule, threshold=t)) for t in (20, 2))
    assert_well_formed(low, flow)
    assert hours(high.peak_time) == hours(low.peak_time[low.peak > 20])


def test_too_few_events_get_a_threshold_that_would_do():
    rule = learn(RIVER, threshold=50)
    assert len(require_events(RIVER, rule, 1)) == 1
    with pytest.raises(InputError, match="1 flood above 50, and 3 are needed") as error:
        require_events(RIVER, rule, 3)
    offered = re.search(r"threshold = (\S+) would give 3", str(error.value))[1]
    assert len(find(RIVER, threshold=float(offered))) == 3
    with pytest.raises(InputError, match="No threshold gives more than 4"):
        require_events(RIVER, rule, 5)
    with pytest.raises(InputError, match="Add windows"):
        require_events(RIVER, learn(RIVER, windows=[["2020-01-05", "2020-01-06"]]), 2)


def test_flood_conditions_include_the_rise_below_the_threshold():
    rule = learn(RIVER, threshold=70)
    assert in_flood([1, 50, 500, np.nan], rule).tolist() == [False, True, True, False]
    assert not in_flood(1.0, rule)


def test_rule_and_settings_survive_their_files():
    given = {"windows": [[dt.datetime(2020, 1, 5, 1), "2020-01-06"]], "separation": "1d"}
    rule, settings = learn(RIVER, **given), EventSettings(**given)
    assert EventRule(**json.loads(json.dumps(dataclasses.asdict(rule), allow_nan=False))) == rule
    text = tomlkit.dumps(settings.model_dump(exclude_none=True))
    assert EventSettings(**tomllib.loads(text)) == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 5, "largest": 2}, "threshold and largest each choose"),
        ({"treshold": 5}, 'Did you mean "threshold"'),
        ({"percentile": 0.9}, "greater than or equal to 1"),
        ({"largest": 9}, "only 4 independent peaks"),
        ({"return_period_years": 2}, "only 0.11 years"),
        ({"before": "90min"}, r"\[events\] before .* no multiple"),
        ({"baseflow_recession": "5h", "overland_recession": "60h"}, "slowest"),
        ({"overland_recession": "0h"}, "above zero"),
        ({"windows": ["2020-01-05", "2020-01-06"]}, r"list of \[start, end\]"),
        ({"windows": [["05/01/2020", "2020-01-06"]]}, "year first"),
        ({"windows": [["2020-01-05", "2020-01-06"]], "after": "1h"}, "Remove before, after"),
        ({"windows": [["2020-01-06", "2020-01-05"]]}, "ends before it starts"),
        ({"windows": [["2021-01-05", "2021-01-06"]]}, "outside the record"),
        ({"windows": [["2020-01-05", "2020-01-06"], ["2020-01-06", "2020-01-07"]]}, "overlap"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((InputError, ValidationError), match=message):
        learn(RIVER, **settings)


def test_an_empty_or_irregular_series_is_refused():
    with pytest.raises(InputError, match="no values"):
        learn(RIVER * np.nan)
    with pytest.raises(InputError, match="at one step"):
        learn(RIVER.drop(RIVER.index[5:8]))


@pytest.mark.parametrize("name", ["loddon", "acheron", "severn", "paute", "hupsel", "daily"])
def test_defaults_give_sensible_floods_on_real_rivers(real_records, name):
    path = real_records / ("daily/britain/55026.csv" if name == "daily" else f"hourly/{name}.csv")
    table = pd.read_csv(path, index_col=0, parse_dates=True).tz_localize("UTC")
    flow = table["discharge_spec" if name == "daily" else "flow"]
    events = find(flow)
    assert_well_formed(events, flow)
    assert 3 < len(events) / ((flow.index[-1] - flow.index[0]) / (365 * DAY)) < 50
    assert events.peak.max() == flow.max()
    assert 12 * HOUR < (events.end - events.start).median() < 14 * DAY
    assert flood_phases(flow, events).notna().mean() < 0.3
    if name != "daily":
        finer = find(flow.resample("30min").interpolate(limit=1))
        largest = [set(found.nlargest(10, "peak").peak_time) for found in (events, finer)]
        assert largest[0] == largest[1]

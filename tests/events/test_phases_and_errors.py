import numpy as np
import pytest
from events.rivers import floods, learn

from riverlens.events import event_scores, find_events, flood_phases

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RIVER = floods({100: 40, 300: 80})
ERRORS = ["peak_error_percent", "timing_error_hours", "volume_error_percent"]


@pytest.fixture(scope="module")
def events():
    return find_events(RIVER, learn(RIVER))


def test_phases_follow_the_hydrograph(events):
    phases = flood_phases(RIVER, events)
    assert phases.iloc[95:111].tolist() == ["rising limb"] * 5 + ["peak"] * 2 + ["falling limb"] * 9
    assert phases.count() == 32


def test_a_window_that_starts_at_its_peak_has_no_rising_limb(events):
    phases = flood_phases(RIVER, events.assign(start=events.peak_time))
    assert set(phases.dropna()) == {"peak", "falling limb"}


def test_errors_are_positive_when_too_high_or_late(events):
    np.testing.assert_allclose(event_scores(RIVER, 1.1 * RIVER, events)[ERRORS], [[10, 0, 10]] * 2)
    late = event_scores(RIVER, RIVER.shift(2), events)
    assert late.timing_error_hours.tolist() == [2, 2]
    assert late.peak_error_percent.tolist() == [0, 0]


def test_a_level_is_scored_above_its_datum(events):
    scored = event_scores(RIVER + 2543, 0.9 * RIVER + 2543, events, datum=2543)
    np.testing.assert_allclose(scored[ERRORS], [[-10, 0, -10]] * 2)


def test_a_flood_without_a_forecast_is_a_miss(events):
    forecast = RIVER.drop(RIVER.index[[*range(95, 99), *range(298, 306)]])
    scored = event_scores(RIVER, forecast, events)
    assert scored.missed.tolist() == [False, True]
    assert scored.missing_share.tolist() == [0.25, 0.5]
    np.testing.assert_array_equal(scored[ERRORS], [[0, 0, 0], [np.nan] * 3])


def test_a_flood_without_observations_is_no_miss(events):
    scored = event_scores(RIVER.iloc[200:], RIVER, events)
    assert not scored.missed.any()
    assert scored.peak_error_percent.isna().tolist() == [True, False]


def test_no_floods_give_an_empty_table_of_the_same_form(events):
    none, some = (event_scores(RIVER, RIVER, chosen) for chosen in (events.iloc[:0], events))
    assert none.empty
    assert none.dtypes.equals(some.dtypes)
